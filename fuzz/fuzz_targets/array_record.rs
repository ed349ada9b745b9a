//! ArrayRecord: a file up to the end of its footer. Hashes and the postscript are made here.

#![no_main]

use headrace_fuzz::{read_both_ways, start};
use highway::{HighwayHash, HighwayHasher, Key};
use serde_json::json;

const BLOCK: usize = 64 << 10;
const BLOCK_HEADER: usize = 24;
const CHUNK_HEADER: usize = 40;
/// Field 2 of the postscript: the number that marks an ArrayRecord file.
const MAGIC: &[u8] = b"\x10\xde\xc0\xeb\xfe\x84\xce\xc3\xc9\x71";

fn hash(bytes: &[u8]) -> [u8; 8] {
    let [first, second] = [*b"Riegeli/", *b"records\n"].map(u64::from_le_bytes);
    HighwayHasher::new(Key([first, second, first, second])).hash64(bytes).to_le_bytes()
}

/// Puts right the hashes of the chunk that `rest` starts with, and returns its size.
fn seal(rest: &mut [u8]) -> Option<usize> {
    let (header, data) = rest.split_at_mut_checked(CHUNK_HEADER)?;
    let data = data.get(..usize::from_le_bytes(header.as_chunks().0[1]))?;
    header[16..24].copy_from_slice(&hash(data));
    let sum = hash(&header[8..]);
    header[..8].copy_from_slice(&sum);
    Some(CHUNK_HEADER + data.len())
}

fn postscript(footer: usize) -> Vec<u8> {
    let offset = [8, footer as u8 | 0x80, (footer >> 7) as u8 | 0x80, (footer >> 14) as u8];
    let data = [&[0, 1, (offset.len() + MAGIC.len()) as u8], &offset[..], MAGIC].concat();
    let header = [0, data.len(), 0, 1 << 8 | usize::from(b'r'), 0].map(usize::to_le_bytes);
    let mut chunk = [header.as_flattened(), &data].concat();
    seal(&mut chunk);
    chunk
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    let mut file = input[..input.len().min(BLOCK)].to_vec();
    let (mut last, mut next) = (0, BLOCK_HEADER);
    while let Some(size) = file.get_mut(next..).and_then(seal) {
        (last, next) = (next, next + size);
    }
    file.resize(BLOCK + BLOCK_HEADER, 0);
    file.extend(postscript(last));
    file.resize(2 * BLOCK, 0);
    read_both_ways("array_record", &file, json!({}));
});
