//! The sizes and depths that a file claims, checked before the decoder acts on them. It would
//! allocate or recurse as far as it is told to, and neither failure can be caught.

use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;
use headrace_engine::{Result, limits};
use lz4_flex::frame::FrameDecoder;
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;

use super::file::damaged;
use crate::protobuf::{Malformed, read_bytes, read_varint};
use crate::tables::fields::quoted;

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

/// Refuses pages that expand past the limit, or claim more than their column holds.
pub fn check_pages(mut pages: &[u8], column: &ColumnChunkMetaData) -> Result<()> {
    // Some writers understate a column's size, so only a large page is held to it.
    const SMALL_BYTES: i64 = 16 << 20;
    while !pages.is_empty() {
        let (mut expanded, mut stored, mut values, mut entries) = (0, 0, 0, 0);
        let mut levels = [0; 2];
        let header = walk(&mut pages, STRUCT, &mut Vec::new(), &mut |path, value| {
            let claim = match path {
                [2] => &mut expanded,
                [3] => &mut stored,
                [5 | 8, 1] => &mut values,
                [7, 1] => &mut entries,
                [8, 5] => &mut levels[0],
                [8, 6] => &mut levels[1],
                _ => return,
            };
            *claim = value.unwrap_or(-1);
        });
        let page = header.and_then(|()| read_bytes(&mut pages, stored as u64)).ok();
        // Levels are stored as they are, ahead of what is compressed.
        let packed = page.and_then(|page| page.get(levels[0].wrapping_add(levels[1]) as usize..));
        let is_sound = (0..=column.uncompressed_size().max(SMALL_BYTES)).contains(&expanded)
            && (0..=column.num_values()).contains(&values)
            && (0..=expanded.max(2)).contains(&entries);
        let wrong = || {
            let name = quoted(column.column_path().string());
            Err(damaged(format!("column {name}: a page's header is wrong")))
        };
        let Some(packed) = packed.filter(|_| is_sound) else { return wrong() };
        limits::DECOMPRESSED_BYTES.check(expanded as u64)?;
        if overflows(packed, column.compression(), expanded as u64) {
            return wrong();
        }
    }
    Ok(())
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
