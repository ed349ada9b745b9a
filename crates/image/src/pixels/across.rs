//! Filters along rows without transposing them, on processors with AVX-512 VBMI and VNNI.
//!
//! One permutation brings four taps to each of 16 results. A weight is a few signed bytes, so as
//! many dot products of bytes give the same sums as products of 32 bits.

use std::arch::x86_64::*;
use std::ops::Range;

use bytemuck::{cast, pod_read_unaligned};
use headrace_engine::simd::Level;

const LANES: usize = 16;
/// The rows that share each load of the taps.
const ROWS: usize = 4;
const VECTOR: usize = 64;
/// The most bytes that a permutation chooses from.
const WINDOW: usize = 2 * VECTOR;

/// Four taps for each lane: their places in the window, and their weights' digits from low to high.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Taps<const DIGITS: usize> {
    places: [u32; LANES],
    digits: [[u32; LANES]; DIGITS],
}

/// For weights of `DIGITS` bytes, with `BITS` bits after the point.
pub struct Across<const DIGITS: usize, const BITS: u32> {
    /// Where in a row each group of results has its window.
    starts: Vec<usize>,
    /// The same number for each group.
    taps: Vec<Taps<DIGITS>>,
    /// The bytes of a window that are used.
    reach: usize,
    row_size: usize,
}

impl<const DIGITS: usize, const BITS: u32> Across<DIGITS, BITS> {
    /// Gives nothing if the processor lacks the instructions, or the image shrinks too much.
    pub fn new<W: Copy + Into<i32>>(
        runs: &[Range<usize>],
        mut weights: &[W],
        channels: usize,
    ) -> Option<Self> {
        let longest = runs.iter().map(Range::len).max()?;
        let largest = weights.iter().map(|&weight| weight.into().abs()).max()?;
        let fits = largest < 127 << (8 * (DIGITS - 1)) && longest * channels <= WINDOW;
        if !(Level::Avx512Vbmi.is_allowed() && fits) {
            return None;
        }
        let (row_size, each, mut reach) = (runs.len() * channels, longest.div_ceil(4), 0);
        let firsts = (0..row_size).step_by(LANES);
        let starts: Vec<_> = firsts.map(|first| runs[first / channels].start * channels).collect();
        let empty = Taps { places: [0; _], digits: [[0; _]; _] };
        let mut taps = vec![empty; starts.len() * each];
        for (x, run) in runs.iter().enumerate() {
            for (quad, weights) in weights.split_off(..run.len())?.chunks(4).enumerate() {
                let mut digits = [0; DIGITS];
                for (tap, &weight) in weights.iter().enumerate() {
                    let bytes = ((weight.into() + 0x8080) ^ 0x8080).to_le_bytes();
                    for (digit, byte) in digits.iter_mut().zip(bytes) {
                        *digit |= u32::from(byte) << (8 * tap);
                    }
                }
                for channel in 0..channels {
                    let (group, lane) =
                        ((x * channels + channel) / LANES, (x * channels + channel) % LANES);
                    reach = reach.max(run.end * channels - starts[group]);
                    if reach > WINDOW {
                        return None;
                    }
                    let first = (run.start + 4 * quad) * channels + channel - starts[group];
                    let taps = &mut taps[group * each + quad];
                    let steps = (channels as u32).wrapping_mul(0x0302_0100);
                    taps.places[lane] = (first as u32 * 0x0101_0101).wrapping_add(steps);
                    (0..DIGITS).for_each(|digit| taps.digits[digit][lane] = digits[digit]);
                }
            }
        }
        Some(Self { starts, taps, reach, row_size })
    }

    /// Fills `out` with packed rows, from rows that start `stride` bytes apart.
    pub fn filter(&self, from: &[u8], stride: usize, out: &mut [u8]) {
        for (number, out) in out.chunks_mut(ROWS * self.row_size).enumerate() {
            let from = &from[number * ROWS * stride..];
            // SAFETY: `new` has found that the processor has these features.
            unsafe {
                match self.reach {
                    ..=VECTOR => self.filter_rows::<false>(from, stride, out),
                    _ => self.filter_rows::<true>(from, stride, out),
                }
            }
        }
    }

    #[target_feature(enable = "avx512vbmi,avx512vnni,avx512bw")]
    fn filter_rows<const IS_WIDE: bool>(&self, from: &[u8], stride: usize, out: &mut [u8]) {
        let groups = self.taps.chunks_exact(self.taps.len() / self.starts.len());
        let (rows, zero) = (out.len() / self.row_size, _mm512_setzero_si512());
        for (group, (&start, taps)) in self.starts.iter().zip(groups).enumerate() {
            let (mut windows, mut sums) = ([[zero; 2]; ROWS], [[zero; DIGITS]; ROWS]);
            for row in 0..ROWS {
                let at = row * stride + start;
                windows[row] =
                    [load(from, at), if IS_WIDE { load(from, at + VECTOR) } else { zero }];
                sums[row][0] = _mm512_set1_epi32(1 << (BITS - 1));
            }
            for taps in taps {
                for ([first, second], sums) in windows.into_iter().zip(&mut sums) {
                    let levels = match IS_WIDE {
                        true => _mm512_permutex2var_epi8(first, cast(taps.places), second),
                        false => _mm512_permutexvar_epi8(cast(taps.places), first),
                    };
                    for (sum, digits) in sums.iter_mut().zip(taps.digits) {
                        *sum = _mm512_dpbusd_epi32(*sum, levels, cast(digits));
                    }
                }
            }
            let mut totals = [zero; ROWS];
            for (total, sums) in totals.iter_mut().zip(sums) {
                for sum in sums.into_iter().rev() {
                    *total = _mm512_add_epi32(_mm512_slli_epi32::<8>(*total), sum);
                }
                *total = _mm512_srai_epi32::<BITS>(*total);
            }
            let [a, b, c, d] = totals;
            let levels = _mm512_packus_epi16(_mm512_packs_epi32(a, b), _mm512_packs_epi32(c, d));
            let order = cast([0u32, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]);
            let levels: [[u8; LANES]; ROWS] = cast(_mm512_permutexvar_epi32(order, levels));
            let (first, len) = (group * LANES, self.row_size - group * LANES);
            for (row, levels) in levels.into_iter().enumerate() {
                if row < rows && len >= LANES {
                    out[row * self.row_size + first..][..LANES].copy_from_slice(&levels);
                } else if row < rows {
                    std::hint::cold_path();
                    out[row * self.row_size + first..][..len].copy_from_slice(&{ levels }[..len]);
                }
            }
        }
    }
}

/// With zeros for whatever is past the end.
#[inline]
#[target_feature(enable = "avx512bw")]
fn load(from: &[u8], at: usize) -> __m512i {
    if let Some(bytes) = from.get(at..at + VECTOR) {
        return pod_read_unaligned(bytes);
    }
    let rest = from.get(at..).unwrap_or_default();
    // SAFETY: the mask leaves out whatever lies past the slice.
    unsafe { _mm512_maskz_loadu_epi8((1 << rest.len()) - 1, rest.as_ptr().cast()) }
}
