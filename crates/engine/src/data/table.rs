//! Turning bytes into the items that they stand for.
//!
//! Any chain of item-by-item functions of a byte has 256 results. So it is computed 256 times,
//! exactly as written, and an image takes one pass however long the chain.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::{Scalar, Tensor, with_word};

pub struct Table {
    items: Tensor,
    /// For each channel, the first byte of every item, then the second, and so on.
    #[cfg(target_arch = "x86_64")]
    planes: std::sync::OnceLock<Vec<[u8; 256]>>,
}

impl Table {
    /// `items` holds 256 for each channel, or 256 for all of them.
    pub fn new(items: Tensor) -> Self {
        Self {
            items,
            #[cfg(target_arch = "x86_64")]
            planes: Default::default(),
        }
    }

    /// The items of the table that changes nothing.
    pub const IDENTITY: [u8; 256] = {
        let (mut items, mut code) = ([0; 256], 0);
        while code < 256 {
            (items[code], code) = (code as u8, code + 1);
        }
        items
    };

    pub fn items(&self) -> &Tensor {
        &self.items
    }

    /// Whether a lookup is as quick on this processor as the cheapest arithmetic.
    pub fn is_vectorized() -> bool {
        #[cfg(target_arch = "x86_64")]
        return is_x86_feature_detected!("avx512vbmi") && is_x86_feature_detected!("avx512bw");
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// Writes an item for each of `codes`, which are of one channel if that is given, and whole
    /// pixels if not. `out` is aligned for the items.
    pub fn look_up(&self, codes: &[u8], channel: Option<usize>, out: &mut [u8]) {
        let (items, size) = (self.items.bytes(), self.items.dtype().size());
        let all = self.items.count() / 256;
        let (first, channels) = channel.map_or((0, all), |channel| (channel % all, 1));
        #[cfg(target_arch = "x86_64")]
        if Self::is_vectorized() && channels <= 4 {
            return with_word!(size, T => {
                let planes = self.planes.get_or_init(|| {
                    items.chunks(256 * size).flat_map(vbmi::planes::<{ size_of::<T>() }>).collect()
                });
                let planes = &planes[first * size..][..channels * size];
                // SAFETY: the processor has just been found to have these features.
                unsafe { vbmi::look_up::<{ size_of::<T>() }>(planes, codes, out) }
            });
        }
        let items = &items[first * 256 * size..][..channels * 256 * size];
        with_word!(size, T => one_by_one::<T>(items, codes, out))
    }
}

fn one_by_one<T: Scalar>(items: &[u8], codes: &[u8], out: &mut [u8]) {
    #[inline(always)]
    fn pixels<T: Copy>(tables: &[[T; 256]], codes: &[u8], out: &mut [T]) {
        for (to, from) in out.chunks_exact_mut(tables.len()).zip(codes.chunks_exact(tables.len())) {
            for ((to, &from), table) in to.iter_mut().zip(from).zip(tables) {
                *to = table[usize::from(from)];
            }
        }
    }
    let (tables, out) = (cast_slice::<_, T>(items).as_chunks().0, cast_slice_mut(out));
    match tables.len() {
        1 => pixels(&tables[..1], codes, out),
        3 => pixels(&tables[..3], codes, out),
        _ => pixels(tables, codes, out),
    }
}

/// 64 lookups at a time, one byte of the items after another. `S` is the size of an item.
#[cfg(target_arch = "x86_64")]
mod vbmi {
    use std::arch::x86_64::*;
    use std::array::from_fn;

    use bytemuck::cast;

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
    fn look_up_in<const S: usize, const C: usize>(
        planes: &[[u8; 256]],
        codes: &[u8],
        out: &mut [u8],
    ) {
        let (planes, order) = (&planes[..S * C], cast(const { order::<S>() }));
        let mut channels: __m512i = cast(const { self::order::<S>() }.map(|at| at % C as u8));
        for (codes, out) in codes.chunks(64).zip(out.chunks_mut(64 * S)) {
            // SAFETY: the mask leaves out whatever lies past the slice.
            let codes =
                unsafe { _mm512_maskz_loadu_epi8(first(codes.len()), codes.as_ptr().cast()) };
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
                Some(out) => *out = items.map(cast),
                None => {
                    out.copy_from_slice(&items.map(cast::<_, [u8; 64]>).as_flattened()[..out.len()])
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;
    use crate::random::mix;

    #[test]
    fn each_code_becomes_its_channels_item() {
        for (size, channels, pixels) in [1, 2, 4, 8].into_iter().flat_map(|size| {
            (1..=5).flat_map(move |channels| [0, 1, 21, 64, 333].map(|n| (size, channels, n)))
        }) {
            let words: Vec<_> = (0..32 * size * channels).map(|i| mix(1, i as u64)).collect();
            let items: &[u8] = cast_slice(&words);
            let codes: Vec<_> = (0..pixels * channels).map(|i| mix(2, i as u64) as u8).collect();
            let item = |(at, &code): (usize, &u8)| {
                &items[(at % channels * 256 + usize::from(code)) * size..][..size]
            };
            let expected: Vec<_> = codes.iter().enumerate().flat_map(item).copied().collect();
            let mut words = vec![0u64; codes.len()];
            let out = &mut cast_slice_mut(&mut words)[..expected.len()];
            let dtype = [DType::U8, DType::U16, DType::U32, DType::U64][size.ilog2() as usize];
            let table = Table::new(Tensor::from_bytes(dtype, &[channels, 256], items).unwrap());
            table.look_up(&codes, None, out);
            assert_eq!(out, expected, "{channels} channels of {size} bytes");
            out.fill(0);
            with_word!(size, T => one_by_one::<T>(items, &codes, out));
            assert_eq!(out, expected);
        }
    }
}
