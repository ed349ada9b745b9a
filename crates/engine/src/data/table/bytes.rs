//! Looks bytes up in one table of bytes, with shuffles that reach only a part of it.

use bytemuck::cast;

use crate::simd::Level;

/// Does as many codes as fill whole vectors, and returns their number.
pub fn look_up(items: &[u8; 256], codes: &[u8], out: &mut [u8]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if Level::Avx2.is_allowed() {
        // SAFETY: that level has AVX2.
        return unsafe { with_avx2(items, codes, out) };
    }
    #[cfg(target_arch = "aarch64")]
    if Level::Neon.is_allowed() {
        // SAFETY: that level has NEON.
        return unsafe { with_neon(items, codes, out) };
    }
    0
}

/// A shuffle reaches a row of 16 items, and gives zero for a negative place. So with each row held
/// as its difference from the one before, the shuffles of a half's 8 rows add up to the item.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn with_avx2(items: &[u8; 256], codes: &[u8], out: &mut [u8]) -> usize {
    use std::arch::x86_64::*;
    let rows: [__m128i; 16] = cast(*items);
    let mut steps = [_mm256_setzero_si256(); 16];
    for (row, step) in steps.iter_mut().enumerate() {
        let before = if row % 8 == 0 { _mm_setzero_si128() } else { rows[row - 1] };
        *step = _mm256_broadcastsi128_si256(_mm_xor_si128(rows[row], before));
    }
    let vectors = codes.as_chunks::<32>().0.iter().zip(out.as_chunks_mut::<32>().0);
    let done = 32 * vectors.len();
    for (&codes, out) in vectors {
        let mut places = _mm256_and_si256(cast(codes), _mm256_set1_epi8(127));
        let (mut low, mut high) = (_mm256_setzero_si256(), _mm256_setzero_si256());
        for row in 0..8 {
            low = _mm256_xor_si256(low, _mm256_shuffle_epi8(steps[row], places));
            high = _mm256_xor_si256(high, _mm256_shuffle_epi8(steps[8 + row], places));
            places = _mm256_sub_epi8(places, _mm256_set1_epi8(16));
        }
        *out = cast(_mm256_blendv_epi8(low, high, cast(codes)));
    }
    done
}

/// A shuffle reaches 64 items, and leaves a lane as it was if its place is beyond them.
#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "neon")]
fn with_neon(items: &[u8; 256], codes: &[u8], out: &mut [u8]) -> usize {
    use std::arch::aarch64::*;
    let quarters: [uint8x16x4_t; 4] = cast(*items);
    let vectors = codes.as_chunks::<16>().0.iter().zip(out.as_chunks_mut::<16>().0);
    let done = 16 * vectors.len();
    for (&codes, out) in vectors {
        let mut places = cast(codes);
        let mut found = vqtbl4q_u8(quarters[0], places);
        for &quarter in &quarters[1..] {
            places = vsubq_u8(places, vdupq_n_u8(64));
            found = vqtbx4q_u8(found, quarter, places);
        }
        *out = cast(found);
    }
    done
}
