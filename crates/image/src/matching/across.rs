//! Filters along rows without transposing them, on processors with AVX-512 VBMI and VNNI.
//!
//! One permutation brings four taps to each of 16 results. A weight is three signed bytes, so
//! three dot products of bytes give the same sums as products of 32 bits.

use std::arch::x86_64::*;
use std::ops::Range;

use bytemuck::{cast, pod_read_unaligned};
use headrace_engine::simd::Level;

use crate::pixels::Raster;

const LANES: usize = 16;
/// The bytes that a permutation chooses from.
const WINDOW: usize = 128;

/// Four taps for each lane: their places in the window, and their weights' digits from low to high.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Taps {
    places: [u32; LANES],
    digits: [[u32; LANES]; 3],
}

pub struct Across {
    /// Where in a row each group of results has its window.
    starts: Vec<usize>,
    /// The same number for each group.
    taps: Vec<Taps>,
}

impl Across {
    /// Gives nothing if the processor lacks the instructions, or the image shrinks too much.
    pub fn new(runs: &[Range<usize>], mut weights: &[i32], channels: usize) -> Option<Self> {
        let longest = runs.iter().map(Range::len).max()?;
        let fit = weights.iter().all(|weight| weight.abs() < 127 << 16);
        if !(Level::Avx512Vbmi.is_allowed() && fit && longest * channels <= WINDOW) {
            return None;
        }
        let firsts = (0..runs.len() * channels).step_by(LANES);
        let starts: Vec<_> = firsts.map(|first| runs[first / channels].start * channels).collect();
        let each = longest.div_ceil(4);
        let mut taps = vec![Taps::default(); starts.len() * each];
        for (x, run) in runs.iter().enumerate() {
            for (quad, weights) in weights.split_off(..run.len())?.chunks(4).enumerate() {
                let mut digits = [0; 3];
                for (tap, weight) in weights.iter().enumerate() {
                    let bytes = ((weight + 0x8080) ^ 0x8080).to_le_bytes();
                    (0..3).for_each(|digit| digits[digit] |= u32::from(bytes[digit]) << (8 * tap));
                }
                for channel in 0..channels {
                    let (group, lane) =
                        ((x * channels + channel) / LANES, (x * channels + channel) % LANES);
                    if run.end * channels - starts[group] > WINDOW {
                        return None;
                    }
                    let first = (run.start + 4 * quad) * channels + channel - starts[group];
                    let taps = &mut taps[group * each + quad];
                    taps.places[lane] = first as u32 * 0x0101_0101 + channels as u32 * 0x0302_0100;
                    (0..3).for_each(|digit| taps.digits[digit][lane] = digits[digit]);
                }
            }
        }
        Some(Self { starts, taps })
    }

    /// Writes packed rows, from weights with `BITS` bits after the point.
    pub fn filter<const BITS: u32>(&self, input: &Raster, out: &mut [u8]) {
        // Windows reach past a row's end, so the last rows are read from a longer copy.
        let mut longer = vec![0; input.row_size() + WINDOW];
        for (y, to) in out.chunks_exact_mut(out.len() / input.height).enumerate() {
            let mut from = &input.bytes()[y * input.stride..];
            if from.len() < longer.len() {
                longer[..input.row_size()].copy_from_slice(input.row(y));
                from = &longer;
            }
            // SAFETY: `new` has found that the processor has these features.
            unsafe { self.filter_row::<BITS>(from, to) };
        }
    }

    #[target_feature(enable = "avx512vbmi,avx512vnni,avx512bw")]
    fn filter_row<const BITS: u32>(&self, from: &[u8], to: &mut [u8]) {
        let groups = self.taps.chunks_exact(self.taps.len() / self.starts.len());
        for ((&start, taps), to) in self.starts.iter().zip(groups).zip(to.chunks_mut(LANES)) {
            let [first, second]: [__m512i; 2] = pod_read_unaligned(&from[start..][..WINDOW]);
            let zero = _mm512_setzero_si512();
            let (mut low, mut middle, mut high) = (_mm512_set1_epi32(1 << (BITS - 1)), zero, zero);
            for taps in taps {
                let levels = _mm512_permutex2var_epi8(first, cast(taps.places), second);
                low = _mm512_dpbusd_epi32(low, levels, cast(taps.digits[0]));
                middle = _mm512_dpbusd_epi32(middle, levels, cast(taps.digits[1]));
                high = _mm512_dpbusd_epi32(high, levels, cast(taps.digits[2]));
            }
            let upper =
                _mm512_add_epi32(_mm512_slli_epi32::<8>(middle), _mm512_slli_epi32::<16>(high));
            let sums = _mm512_srai_epi32::<BITS>(_mm512_add_epi32(low, upper));
            let levels: [u8; LANES] = cast(_mm512_cvtusepi32_epi8(_mm512_max_epi32(sums, zero)));
            match to.first_chunk_mut() {
                Some(to) => *to = levels,
                None => to.copy_from_slice(&levels[..to.len()]),
            }
        }
    }
}
