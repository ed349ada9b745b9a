//! Decoding packed varints a word at a time. Their lengths are too random to branch on.

use headrace_engine::protobuf::{Field, Malformed, for_each_varint, read_varint};

/// The bit of each byte which says that another follows.
const MORE: u64 = 0x8080_8080_8080_8080;

/// Joins the low seven bits of each byte.
#[inline(always)]
fn join_bits(word: u64) -> u64 {
    let pairs = (word & 0x007f_007f_007f_007f) | ((word & 0x7f00_7f00_7f00_7f00) >> 1);
    let fours = (pairs & 0x0000_3fff_0000_3fff) | ((pairs & 0x3fff_0000_3fff_0000) >> 2);
    (fours & 0x0fff_ffff) | ((fours >> 32) << 28)
}

/// The integer in `data[4..]`, if that is exactly one varint.
#[inline(always)]
pub fn only_integer(data: &[u8]) -> Option<i64> {
    let length = data.len().checked_sub(4).filter(|&length| length > 0)?;
    if length > 8 {
        let mut rest = &data[4..];
        return read_varint(&mut rest).ok().filter(|_| rest.is_empty()).map(|value| value as i64);
    }
    // Two loads that stay within `data`. Whatever is no part of the varint is shifted out.
    let low = u32::from_le_bytes(*data[length.saturating_sub(4)..].first_chunk()?);
    let high = u32::from_le_bytes(*data.last_chunk()?);
    let shift = 8 * (8 - length);
    let word = ((u64::from(high) << 32) | u64::from(low)) >> shift;
    (word & MORE == (MORE >> 8) >> shift).then(|| join_bits(word) as i64)
}

/// Appends the values of one occurrence of a repeated integer field, packed or not.
#[inline(always)]
pub fn append_integers(field: Field<'_>, all: &mut Vec<i64>) -> Result<(), Malformed> {
    let rest = match field {
        Field::Bytes(packed) if packed.len() >= BLOCK + 8 => {
            Field::Bytes(append_blocks(packed, all)?)
        }
        short => short,
    };
    for_each_varint(rest, |value| all.push(value as i64))
}

const BLOCK: usize = 32;

/// Appends all but the last few values, and returns the bytes of those.
fn append_blocks<'a>(mut packed: &'a [u8], all: &mut Vec<i64>) -> Result<&'a [u8], Malformed> {
    // Multiplying by it moves the top bit of each byte into the highest byte.
    const GATHER: u64 = 0x0002_0408_1020_4081;
    while let Some(block) = packed.first_chunk::<{ BLOCK + 8 }>() {
        let mut last_bytes = 0;
        for (at, word) in block[..BLOCK].as_chunks().0.iter().enumerate() {
            let bits = (!u64::from_le_bytes(*word) & MORE).wrapping_mul(GATHER) >> 56;
            last_bytes |= (bits as u32) << (8 * at);
        }
        if last_bytes == 0 {
            return Err(Malformed);
        }
        let mut start = 0;
        while last_bytes != 0 {
            let end = last_bytes.trailing_zeros() as usize + 1;
            let value = match (end - start, block[start..].first_chunk()) {
                (length @ 1..=8, Some(word)) => {
                    join_bits(u64::from_le_bytes(*word) & (u64::MAX >> (64 - 8 * length)))
                }
                _ => read_varint(&mut &block[start..end])?,
            };
            all.push(value as i64);
            (start, last_bytes) = (end, last_bytes & (last_bytes - 1));
        }
        packed = &packed[start..];
    }
    Ok(packed)
}
