//! The sizes and depths that a file claims, checked before the decoder acts on them. It would
//! allocate or recurse as far as it is told to, and neither failure can be caught.

use std::io::{self, Read};
use std::ops::Range;

use flate2::bufread::MultiGzDecoder;
use headrace_engine::{Error, Result, catch_decoder_panic, limits};
use lz4_flex::frame::FrameDecoder;
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescPtr;

use crate::tables::fields::quoted;
use headrace_engine::protobuf::{Malformed, read_bytes, read_varint};

pub fn damaged(what: impl std::fmt::Display) -> Error {
    Error::data(format!("the Parquet data is cut or damaged ({what})"))
        .remedy("Copy or write the file again")
}

/// Runs the decoder, which may panic on bad data.
pub fn decoding<T, E: std::fmt::Display>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    catch_decoder_panic(work).map_err(damaged)?.map_err(damaged)
}

/// Refuses a schema that is nested too deeply, or whose groups have more members than it has.
pub fn check_schema(mut footer: &[u8]) -> Result<()> {
    // The schema is its tree in depth-first order, with each node's number of children.
    let mut children = Vec::new();
    let listed =
        walk(&mut footer, STRUCT, &mut Vec::new(), &mut |path, value| match (path, value) {
            ([2], None) => children.push(0),
            ([2, 5], Some(count)) => children.last_mut().into_iter().for_each(|last| *last = count),
            _ => {}
        });
    listed.map_err(|_| damaged("the footer is malformed"))?;
    let mut unvisited: Vec<i64> = Vec::new();
    for &count in &children {
        while unvisited.pop_if(|left| *left == 0).is_some() {}
        unvisited.last_mut().into_iter().for_each(|left| *left -= 1);
        if !(0..children.len() as i64).contains(&count) {
            return Err(damaged("the schema contradicts itself"));
        }
        unvisited.extend((count > 0).then_some(count));
        // A list takes two levels.
        limits::NESTING.check(unvisited.len().div_ceil(2) as u64)?;
    }
    Ok(())
}

/// Where a column chunk is in its file.
pub fn range_of(chunk: &ColumnChunkMetaData) -> Result<Range<u64>> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    let ends = u64::try_from(start).ok().zip(u64::try_from(chunk.compressed_size()).ok());
    ends.map(|(start, length)| start..start + length)
        .ok_or_else(|| damaged("a column's place is negative"))
}

/// What a page's header claims.
#[derive(Default)]
pub struct Header {
    /// Its own size.
    length: usize,
    expanded: i64,
    stored: i64,
    values: i64,
    entries: i64,
    levels: [i64; 2],
}

impl Header {
    /// The header that `bytes` start with, if they hold a whole one.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut header, mut rest) = (Self::default(), bytes);
        let walked = walk(&mut rest, STRUCT, &mut Vec::with_capacity(4), &mut |path, value| {
            let claim = match path {
                [2] => &mut header.expanded,
                [3] => &mut header.stored,
                [5 | 8, 1] => &mut header.values,
                [7, 1] => &mut header.entries,
                [8, 5] => &mut header.levels[0],
                [8, 6] => &mut header.levels[1],
                _ => return,
            };
            *claim = value.unwrap_or(-1);
        });
        walked.ok().map(|()| Self { length: bytes.len() - rest.len(), ..header })
    }

    /// The size of the page with its header.
    pub fn page_size(&self) -> Option<u64> {
        u64::try_from(self.stored).ok().map(|stored| stored + self.length as u64)
    }
}

/// What a column chunk holds, to which its pages are held.
pub struct Sizes {
    column: ColumnDescPtr,
    expanded: i64,
    values: i64,
    codec: Compression,
}

impl Sizes {
    pub fn of(chunk: &ColumnChunkMetaData) -> Self {
        // Some writers understate a column's size, so only a large page is held to it.
        const SMALL_BYTES: i64 = 16 << 20;
        Self {
            column: chunk.column_descr_ptr(),
            expanded: chunk.uncompressed_size().max(SMALL_BYTES),
            values: chunk.num_values(),
            codec: chunk.compression(),
        }
    }

    pub fn wrong_header(&self) -> Error {
        damaged(format!("column {}: a page's header is wrong", quoted(self.column.path().string())))
    }

    /// Refuses a page that expands past the limit, or claims more than its column holds.
    pub fn check(&self, header: &Header, page: &[u8]) -> Result<()> {
        let Header { length, expanded, values, entries, levels, .. } = *header;
        // Levels are stored as they are, ahead of what is compressed.
        let packed = page[length..].get(levels[0].wrapping_add(levels[1]) as usize..);
        let is_sound = (0..=self.expanded).contains(&expanded)
            && (0..=self.values).contains(&values)
            && (0..=expanded.max(2)).contains(&entries);
        let packed = packed.filter(|_| is_sound).ok_or_else(|| self.wrong_header())?;
        limits::DECOMPRESSED_BYTES.check(expanded as u64)?;
        if overflows(packed, self.codec, expanded as u64) {
            Err(self.wrong_header())
        } else {
            Ok(())
        }
    }
}

/// With these codecs the decoder goes on past a page's stated size. So a page that could pass the
/// limit is first expanded here, without being kept.
fn overflows(packed: &[u8], codec: Compression, stated: u64) -> bool {
    let can_pass_limit =
        |ratio: u64| packed.len() as u64 * ratio > limits::DECOMPRESSED_BYTES.get();
    let decoder: Box<dyn Read> = match codec {
        Compression::GZIP(_) if can_pass_limit(1032) => Box::new(MultiGzDecoder::new(packed)),
        Compression::LZ4 if can_pass_limit(255) => Box::new(FrameDecoder::new(packed)),
        Compression::BROTLI(_) => Box::new(brotli::Decompressor::new(packed, 64 << 10)),
        _ => return false,
    };
    // Damage is left for the decoder to report.
    io::copy(&mut decoder.take(stated + 1), &mut io::sink()).is_ok_and(|size| size > stated)
}

const STRUCT: u8 = 12;

/// Reads one value of Thrift's compact protocol. `visit` is given the field numbers that lead to
/// each integer, with its value, and to each struct, with none.
fn walk(
    data: &mut &[u8],
    kind: u8,
    path: &mut Vec<i64>,
    visit: &mut impl FnMut(&[i64], Option<i64>),
) -> Result<(), Malformed> {
    const DEEPEST: usize = 32;
    let byte = |data: &mut &[u8]| read_bytes(data, 1).map(|byte| (byte[0] >> 4, byte[0] & 15));
    let integer = |data: &mut &[u8]| read_varint(data).map(|n| (n >> 1) as i64 ^ -(n as i64 & 1));
    match kind {
        1..=3 => _ = byte(data)?,
        4..=6 => visit(path, Some(integer(data)?)),
        7 => _ = read_bytes(data, 8)?,
        8 => _ = read_varint(data).and_then(|length| read_bytes(data, length))?,
        9 | 10 => {
            let (short, kind) = byte(data)?;
            let count = if short == 15 { read_varint(data)? } else { short.into() };
            // Parquet has no lists of lists, which would escape the bound on depth.
            if matches!(kind, 9 | 10) {
                return Err(Malformed);
            }
            (0..count).try_for_each(|_| walk(data, kind, path, visit))?;
        }
        STRUCT if path.len() < DEEPEST => {
            visit(path, None);
            let mut field = 0i64;
            while let (step, kind @ 1..) = byte(data)? {
                field = if step == 0 { integer(data)? } else { field.wrapping_add(step.into()) };
                // A field's type holds a boolean's value.
                if kind > 2 {
                    path.push(field);
                    walk(data, kind, path, visit)?;
                    path.pop();
                }
            }
        }
        _ => return Err(Malformed),
    }
    Ok(())
}
