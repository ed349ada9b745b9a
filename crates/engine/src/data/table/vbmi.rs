//! 64 lookups at a time, one byte of the items after another. `S` is the size of an item.

use std::arch::x86_64::*;
use std::array::from_fn;

use bytemuck::cast;

use crate::data::uncached::is_uncached;

pub fn planes<const S: usize>(items: &[u8]) -> [[u8; 256]; S] {
    let items = &items.as_chunks::<S>().0[..256];
    from_fn(|plane| from_fn(|code| items[code][plane]))
}

/// Where to take each of 64 codes from, so that `interleave` leaves their items in order.
const fn order<const S: usize>() -> [u8; 64] {
    let (mut order, mut at, run) = ([0; 64], 0, 16 / S);
    while at < 64 {
        let vector = ((at % 16 / run) as u8).reverse_bits().unbounded_shr(8 - S.ilog2());
        order[at] = (vector as usize * 64 / S + at / 16 * run + at % run) as u8;
        at += 1;
    }
    order
}

#[inline]
#[target_feature(enable = "avx512vbmi,avx512bw")]
fn interleave<const S: usize>(mut vectors: [__m512i; S]) -> [__m512i; S] {
    for stage in 0..S.ilog2() {
        let earlier = vectors;
        for pair in 0..S / 2 {
            let (a, b) = (earlier[2 * pair], earlier[2 * pair + 1]);
            (vectors[pair], vectors[S / 2 + pair]) = match stage {
                0 => (_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)),
                1 => (_mm512_unpacklo_epi16(a, b), _mm512_unpackhi_epi16(a, b)),
                _ => (_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b)),
            };
        }
    }
    vectors
}

#[inline]
#[target_feature(enable = "avx512vbmi,avx512bw")]
fn pick(plane: [u8; 256], codes: __m512i) -> __m512i {
    let [a, b, c, d]: [__m512i; 4] = cast(plane);
    let (low, high) =
        (_mm512_permutex2var_epi8(a, codes, b), _mm512_permutex2var_epi8(c, codes, d));
    _mm512_mask_blend_epi8(_mm512_movepi8_mask(codes), low, high)
}

fn first(count: usize) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

#[target_feature(enable = "avx512vbmi,avx512bw")]
pub fn look_up<const S: usize>(planes: &[[u8; 256]], codes: &[u8], out: &mut [u8]) {
    match planes.len() / S {
        1 => look_up_in::<S, 1>(planes, codes, out),
        2 => look_up_in::<S, 2>(planes, codes, out),
        3 => look_up_in::<S, 3>(planes, codes, out),
        _ => look_up_in::<S, 4>(planes, codes, out),
    }
}

#[target_feature(enable = "avx512vbmi,avx512bw")]
fn look_up_in<const S: usize, const C: usize>(planes: &[[u8; 256]], codes: &[u8], out: &mut [u8]) {
    let (planes, order) = (&planes[..S * C], cast(const { order::<S>() }));
    let mut channels: __m512i = cast(const { self::order::<S>() }.map(|at| at % C as u8));
    let streams = out.as_ptr().addr().is_multiple_of(64) && is_uncached(out);
    for (codes, out) in codes.chunks(64).zip(out.chunks_mut(64 * S)) {
        // SAFETY: the mask leaves out whatever lies past the slice.
        let codes = unsafe { _mm512_maskz_loadu_epi8(first(codes.len()), codes.as_ptr().cast()) };
        let codes = _mm512_permutexvar_epi8(order, codes);
        let mut bytes = [_mm512_setzero_si512(); S];
        for channel in 0..C {
            let its = _mm512_cmpeq_epi8_mask(channels, _mm512_set1_epi8(channel as i8));
            for (plane, bytes) in bytes.iter_mut().enumerate() {
                let found = pick(planes[channel * S + plane], codes);
                *bytes =
                    if channel == 0 { found } else { _mm512_mask_mov_epi8(*bytes, its, found) };
            }
        }
        let next = _mm512_add_epi8(channels, _mm512_set1_epi8((64 % C) as i8));
        channels = _mm512_min_epu8(next, _mm512_sub_epi8(next, _mm512_set1_epi8(C as i8)));
        let items = interleave(bytes);
        match out.as_chunks_mut::<64>().0.first_chunk_mut::<S>() {
            Some(out) if streams => {
                for (out, items) in out.iter_mut().zip(items) {
                    // SAFETY: the 64 bytes are aligned, and nothing uses them before the fence.
                    unsafe { _mm512_stream_si512(out.as_mut_ptr().cast(), items) };
                }
            }
            Some(out) => *out = items.map(cast),
            None => {
                out.copy_from_slice(&items.map(cast::<_, [u8; 64]>).as_flattened()[..out.len()])
            }
        }
    }
    if streams {
        _mm_sfence();
    }
}
