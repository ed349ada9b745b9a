//! Weighted sums of rows of bytes on x86-64, where one instruction multiplies and adds two rows.
//! The compiler does not find that by itself.

use std::arch::x86_64::*;

use bytemuck::{bytes_of, pod_read_unaligned};
use headrace_engine::simd::Level;

/// Takes weights with `BITS` bits after the point. False, with nothing written, if the processor
/// lacks the instructions or the row is shorter than a vector.
#[inline(always)]
pub fn sum<const BITS: u32>(from: &[u8], stride: usize, weights: &[i16], to: &mut [u8]) -> bool {
    // SAFETY: the level that is allowed has the features.
    unsafe {
        match to.len() {
            64.. if Level::Avx512.is_allowed() => with_avx512::<BITS>(from, stride, weights, to),
            32.. if Level::Avx2.is_allowed() => with_avx2::<BITS>(from, stride, weights, to),
            _ => return false,
        }
    }
    true
}

macro_rules! version {
    ($name:ident, $feature:literal, $Vector:ty, $splat:ident, $low:ident, $high:ident, $dot:ident,
     $add:ident, $shift:ident, $to_words:ident, $to_bytes:ident) => {
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name<const BITS: u32>(from: &[u8], stride: usize, weights: &[i16], to: &mut [u8]) {
            const LANES: usize = size_of::<$Vector>();
            let ((pairs, odd), last) = (weights.as_chunks::<2>(), to.len() - LANES);
            for start in (0..to.len()).step_by(LANES).map(|start| start.min(last)) {
                let load = |row: usize| pod_read_unaligned(&from[start + row * stride..][..LANES]);
                let (mut sums, zero) = ([$splat(1 << (BITS - 1)); 4], $splat(0));
                let mut add = |a: $Vector, b: $Vector, weights: [i16; 2]| {
                    let (low, high) = ($low(a, b), $high(a, b));
                    let words =
                        [$low(low, zero), $high(low, zero), $low(high, zero), $high(high, zero)];
                    for (sum, words) in sums.iter_mut().zip(words) {
                        *sum = $add(*sum, $dot(words, $splat(bytemuck::cast(weights))));
                    }
                };
                for (pair, &weights) in pairs.iter().enumerate() {
                    add(load(2 * pair), load(2 * pair + 1), weights);
                }
                if let &[weight] = odd {
                    add(load(2 * pairs.len()), zero, [weight, 0]);
                }
                let shifted = |quarter: usize| $shift(sums[quarter], $splat(BITS as i32));
                let words = |half: usize| $to_words(shifted(2 * half), shifted(2 * half + 1));
                to[start..][..LANES].copy_from_slice(bytes_of(&$to_bytes(words(0), words(1))));
            }
        }
    };
}

#[rustfmt::skip]
version!(
    with_avx2, "avx2", __m256i, _mm256_set1_epi32, _mm256_unpacklo_epi8, _mm256_unpackhi_epi8,
    _mm256_madd_epi16, _mm256_add_epi32, _mm256_srav_epi32, _mm256_packs_epi32, _mm256_packus_epi16
);
#[rustfmt::skip]
version!(
    with_avx512, "avx512bw", __m512i, _mm512_set1_epi32, _mm512_unpacklo_epi8, _mm512_unpackhi_epi8,
    _mm512_madd_epi16, _mm512_add_epi32, _mm512_srav_epi32, _mm512_packs_epi32, _mm512_packus_epi16
);
