//! Riegeli's chunks, which ArrayRecord files are made of.
//!
//! A chunk is a 40-byte header and its data, interrupted by a 24-byte header at the start of every
//! 64 KiB block of the file. The data of a simple chunk is the records' sizes, then the records.

use std::cell::RefCell;
use std::io::Read;

use bytes::{Buf, Bytes};
use headrace_engine::{Buffer, Error, ErrorKind, Result, limits};
use highway::{HighwayHash, HighwayHasher, Key};

use headrace_engine::protobuf::{read_bytes, read_varint};

pub const BLOCK: u64 = 64 << 10;
const BLOCK_HEADER: u64 = 24;
const CHUNK_HEADER: usize = 40;

fn hash(bytes: &[u8]) -> u64 {
    let [first, second] = [*b"Riegeli/", *b"records\n"].map(u64::from_le_bytes);
    HighwayHasher::new(Key([first, second, first, second])).hash64(bytes)
}

pub(super) fn damaged(offset: u64) -> Error {
    Error::data(format!("the chunk at byte {offset} is damaged"))
        .remedy("Copy or write the file again, or read past it with ignore_errors()")
}

pub struct DecodedChunk {
    records: Bytes,
    ends: Vec<usize>,
}

impl DecodedChunk {
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn record(&self, number: usize) -> Bytes {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.records.slice(start..self.ends[number])
    }

    pub fn held_bytes(&self) -> usize {
        self.records.len() + size_of_val(&self.ends[..])
    }
}

fn without_block_headers(stored: &Bytes, offset: u64) -> Bytes {
    let (mut pieces, mut position, mut rest) = (Vec::new(), offset, stored.clone());
    while !rest.is_empty() {
        let within = position % BLOCK;
        let length = if within < BLOCK_HEADER { BLOCK_HEADER - within } else { BLOCK - within };
        let piece = rest.split_to(rest.len().min(length as usize));
        pieces.extend((within >= BLOCK_HEADER).then_some(piece));
        position += length;
    }
    if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() }
}

/// Checks and decodes the chunk that `stored` starts with, which lies at `offset` in its file.
pub fn decode_chunk(stored: &Bytes, offset: u64) -> Result<DecodedChunk> {
    let mut data = without_block_headers(stored, offset);
    let header: [u8; CHUNK_HEADER] = *data.first_chunk().ok_or_else(|| damaged(offset))?;
    let [header_hash, size, data_hash, kind_and_count, _] =
        std::array::from_fn(|_| data.get_u64_le());
    data.truncate(size.min(data.len() as u64) as usize);
    if hash(&header[8..]) != header_hash || hash(&data) != data_hash {
        return Err(damaged(offset));
    }
    if kind_and_count as u8 == b't' {
        return Err(Error::data("the records are transposed, which cannot be read")
            .remedy("Write the file without the transpose option"));
    }
    let decoded = decode_simple(&data).map_err(|error| match error.kind() {
        ErrorKind::Limit | ErrorKind::Memory => error,
        _ => damaged(offset),
    })?;
    let is_whole = kind_and_count as u8 == b'r'
        && decoded.count() as u64 == kind_and_count >> 8
        && decoded.ends.last().unwrap_or(&0) == &decoded.records.len();
    if is_whole { Ok(decoded) } else { Err(damaged(offset)) }
}

fn decode_simple(data: &Bytes) -> Result<DecodedChunk> {
    let mut rest = &data[..];
    let codec = read_bytes(&mut rest, 1)?[0];
    let length = read_varint(&mut rest)?;
    let sizes = expand(codec, data.slice_ref(read_bytes(&mut rest, length)?))?;
    let (mut sizes, mut ends, mut end) = (&sizes[..], Vec::new(), 0usize);
    while !sizes.is_empty() {
        end = end.saturating_add(read_varint(&mut sizes)? as usize);
        ends.push(end);
        limits::DECOMPRESSED_BYTES.check(size_of_val(&ends[..]) as u64)?;
    }
    Ok(DecodedChunk { records: expand(codec, data.slice_ref(rest))?, ends })
}

/// Compressed data starts with the size that it expands to.
fn expand(codec: u8, stored: Bytes) -> Result<Bytes> {
    thread_local! {
        static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
    }
    if codec == 0 {
        return Ok(stored);
    }
    let mut input = &stored[..];
    let size = read_varint(&mut input)?;
    limits::DECOMPRESSED_BYTES.check(size)?;
    let mut out = Buffer::new(size as usize)?;
    let written = match codec {
        b'z' => ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(input, &mut out[..]))?,
        b's' => snap::raw::Decoder::new().decompress(input, &mut out).map_err(Error::data)?,
        b'b' => {
            let window = input.len().clamp(1, 64 << 10);
            brotli::Decompressor::new(input, window).read_exact(&mut out).map(|()| out.len())?
        }
        _ => return Err(Error::data("unknown compression")),
    };
    if written == out.len() { Ok(out.into_bytes()) } else { Err(Error::data("wrong size")) }
}
