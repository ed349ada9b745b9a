//! Puts a block's coefficients from the file's zigzag order into rows.

use std::array::from_fn;

use super::ffi::Coefficients;

/// For each place in row order, the place in zigzag order.
#[rustfmt::skip]
const PLACES: [u16; 64] = [
     0,  1,  5,  6, 14, 15, 27, 28,  2,  4,  7, 13, 16, 26, 29, 42,
     3,  8, 12, 17, 25, 30, 41, 43,  9, 11, 18, 24, 31, 40, 44, 53,
    10, 19, 23, 32, 39, 45, 52, 54, 20, 22, 33, 38, 46, 51, 55, 60,
    21, 34, 37, 47, 50, 56, 59, 61, 35, 36, 48, 49, 57, 58, 62, 63,
];

/// The same for bytes.
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little")))]
const BYTES: [u8; 128] = {
    let (mut bytes, mut at) = ([0; 128], 0);
    while at < 128 {
        (bytes[at], at) = (PLACES[at / 2] as u8 * 2 + at as u8 % 2, at + 1);
    }
    bytes
};

pub fn put_in_rows(blocks: &mut [Coefficients]) {
    #[cfg(target_arch = "x86_64")]
    {
        use headrace_engine::simd::Level;
        if Level::Avx512.is_allowed() {
            // SAFETY: the level that is allowed has these features.
            return unsafe { x86::with_avx512(blocks) };
        } else if Level::Avx2.is_allowed() {
            // SAFETY: as above.
            return unsafe { x86::with_avx2(blocks) };
        }
    }
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    if headrace_engine::simd::Level::Neon.is_allowed() {
        // SAFETY: the level that is allowed has this feature.
        return unsafe { with_neon(blocks) };
    }
    one_by_one(blocks);
}

fn one_by_one(blocks: &mut [Coefficients]) {
    for Coefficients(block) in blocks {
        *block = from_fn(|place| block[usize::from(PLACES[place])]);
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{BYTES, Coefficients, PLACES};

    #[target_feature(enable = "avx512bw")]
    pub fn with_avx512(blocks: &mut [Coefficients]) {
        let [upper, lower]: [__m512i; 2] = cast(PLACES);
        for Coefficients(block) in blocks {
            let [a, b]: [__m512i; 2] = cast(*block);
            let rows =
                [_mm512_permutex2var_epi16(a, upper, b), _mm512_permutex2var_epi16(a, lower, b)];
            *block = cast(rows);
        }
    }

    /// A shuffle reaches only 16 bytes, so each pair of rows is gathered from each such part.
    #[target_feature(enable = "avx2")]
    pub fn with_avx2(blocks: &mut [Coefficients]) {
        const NOTHING: u8 = 0x80;
        const MASKS: [[[u8; 32]; 8]; 4] = {
            let (mut masks, mut at) = ([[[NOTHING; 32]; 8]; 4], 0);
            while at < 128 {
                masks[at / 32][BYTES[at] as usize / 16][at % 32] = BYTES[at] % 16;
                at += 1;
            }
            masks
        };
        for Coefficients(block) in blocks {
            let parts: [__m128i; 8] = cast(*block);
            let mut rows = [_mm256_setzero_si256(); 4];
            for (rows, masks) in rows.iter_mut().zip(MASKS) {
                for (part, mask) in parts.into_iter().zip(masks) {
                    let picked = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(part), cast(mask));
                    *rows = _mm256_or_si256(*rows, picked);
                }
            }
            *block = cast(rows);
        }
    }
}

#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
#[target_feature(enable = "neon")]
fn with_neon(blocks: &mut [Coefficients]) {
    use std::arch::aarch64::*;

    use bytemuck::cast;

    let places: [uint8x16_t; 8] = cast(BYTES);
    for Coefficients(block) in blocks {
        let [first, second]: [uint8x16x4_t; 2] = cast(*block);
        *block = cast(places.map(|places| {
            vqtbx4q_u8(vqtbl4q_u8(first, places), second, vsubq_u8(places, vdupq_n_u8(64)))
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn diagonals_go_back_and_forth() {
        let mut places = Vec::from_iter(0..64);
        places.sort_by_key(|place| {
            let (y, x) = (place / 8, place % 8);
            (y + x, if (y + x) % 2 == 0 { x } else { y })
        });
        let value = |place: usize| place as i16 * 517 - 9000;
        for put in [put_in_rows, one_by_one] {
            let mut blocks = [Coefficients(from_fn(|at| value(places[at])))];
            put(&mut blocks);
            assert_eq!(blocks[0].0, from_fn(value));
        }
    }
}
