//! A scan's coded data, without its restart markers or the zero that the file puts after each 0xFF.

use std::ops::Range;

use headrace_engine::Result;
use headrace_engine::simd::multiversion;
use wide::u8x16;

use super::lanes::OVERRUN;
use crate::pixels::Scratch;

const STRIDE: usize = 64;

pub struct Unstuffed {
    /// Zeros follow the last interval, for lanes to overrun.
    pub bytes: Scratch,
    /// Where each restart interval starts, and where the last one ends.
    bounds: Vec<usize>,
}

impl Unstuffed {
    pub fn with_room_for(file: &[u8]) -> Result<Self> {
        Ok(Self { bytes: Scratch::new(file.len() + OVERRUN)?, bounds: Vec::new() })
    }

    /// Copies up to so many `intervals`. Any marker but the next restart marker ends the data.
    pub fn fill(&mut self, mut data: &[u8], intervals: usize) {
        let mut len = 0;
        self.bounds.push(0);
        for marker in (0xD0..=0xD7).cycle().take(intervals) {
            let copied;
            (copied, data) = copy_to_marker(data, &mut self.bytes[len..]);
            len += copied;
            self.bounds.push(len);
            match data.strip_prefix(&[0xFF, marker]) {
                Some(rest) => data = rest,
                None => break,
            }
        }
        self.bytes[len..][..OVERRUN].fill(0);
    }

    /// The bits of a restart interval, unless the data ends before it.
    pub fn interval(&self, number: usize) -> Option<Range<usize>> {
        Some(self.bounds.get(number)? * 8..self.bounds.get(number + 1)? * 8)
    }
}

/// Gives the number of bytes written, and what is left of `from`.
#[multiversion(Avx2)]
fn copy_to_marker<'a>(mut from: &'a [u8], to: &mut [u8]) -> (usize, &'a [u8]) {
    let mut len = 0;
    loop {
        while let (Some(part), Some(out)) = (from.first_chunk(), to[len..].first_chunk_mut()) {
            let Some(written) = copy_stride(part, out) else { break };
            (len, from) = (len + written, &from[STRIDE..]);
        }
        let plain = from.iter().take_while(|&&byte| byte != 0xFF).count();
        to[len..][..plain].copy_from_slice(&from[..plain]);
        (len, from) = (len + plain, &from[plain..]);
        match *from {
            [0xFF, 0, ..] => (to[len], len, from) = (0xFF, len + 1, &from[2..]),
            [0xFF, 0xFF, ..] => from = &from[1..],
            _ => return (len, from),
        }
    }
}

/// Copies `STRIDE` bytes, unless they have a marker or many stuffed zeros. The branches that would
/// find a few cannot be predicted, so two are dropped whether they are there or not.
#[inline(always)]
fn copy_stride(from: &[u8; 2 * STRIDE + 2], to: &mut [u8; 2 * STRIDE + 2]) -> Option<usize> {
    let matches = |start: usize, byte: u8| {
        let vectors: [u8x16; STRIDE / 16] = bytemuck::pod_read_unaligned(&from[start..][..STRIDE]);
        let mask = |vector: &u8x16| u64::from(vector.simd_eq(u8x16::splat(byte)).to_bitmask());
        vectors.iter().rev().fold(0, |found, vector| found << 16 | mask(vector))
    };
    let first = matches(0, 0xFF);
    let (second, count) = (first & first.wrapping_sub(1), first.count_ones() as usize);
    if first & !matches(1, 0) != 0 || count > 2 || first >> (STRIDE - 1) != 0 {
        return None;
    }
    let [first, second] = [first, second].map(|found| found.trailing_zeros() as usize);
    for (start, dropped) in [(0, 0), (first + 2, 1), (second + 2, 2)] {
        to[start - dropped..][..STRIDE].copy_from_slice(&from[start..][..STRIDE]);
    }
    Some(STRIDE - count)
}
