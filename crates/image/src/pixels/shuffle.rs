//! Mirrors a row and picks its channels, several pixels to one byte shuffle.

use headrace_engine::simd::Level;
use smallvec::SmallVec;
use wide::u8x16;

use super::transpose::{load, store};

const VECTOR: usize = 16;
/// The size of a vector where the processor can permute any of its bytes.
const WIDE: usize = 64;

pub struct Shuffle {
    /// For each byte of a new pixel, its place in the old one.
    places: SmallVec<[usize; VECTOR]>,
    pixel_size: usize,
    keeps_pixels: bool,
    mirrors: bool,
    /// Whether the pattern is for [`WIDE`] vectors.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    is_wide: bool,
    /// The pixels that one shuffle makes, and its pattern.
    group: usize,
    pattern: [u8; WIDE],
}

impl Shuffle {
    pub fn new(
        pixel_size: usize,
        item_size: usize,
        picks: Option<&[usize]>,
        mirrors: bool,
    ) -> Self {
        let places: SmallVec<_> = match picks {
            Some(picks) => {
                picks.iter().flat_map(|pick| pick * item_size..(pick + 1) * item_size).collect()
            }
            None => (0..pixel_size).collect(),
        };
        let vector = cfg_select! {
            target_arch = "x86_64" => { if Level::Avx512Vbmi.is_allowed() { WIDE } else { VECTOR } }
            _ => { VECTOR }
        };
        let (group, mut pattern) = (vector / pixel_size.max(places.len()), [0; WIDE]);
        for (pixel, pattern) in (0..group).zip(pattern.chunks_mut(places.len())) {
            let start =
                if mirrors { vector - (pixel + 1) * pixel_size } else { pixel * pixel_size };
            pattern.iter_mut().zip(&places).for_each(|(to, place)| *to = (start + place) as u8);
        }
        let keeps_pixels = places.iter().copied().eq(0..pixel_size);
        Self { places, pixel_size, keeps_pixels, mirrors, is_wide: vector == WIDE, group, pattern }
    }

    pub fn changes_nothing(&self) -> bool {
        self.keeps_pixels && !self.mirrors
    }

    #[inline]
    pub fn write(&self, from: &[u8], to: &mut [u8]) {
        if self.changes_nothing() {
            return to.copy_from_slice(from);
        }
        #[cfg(target_arch = "x86_64")]
        if self.is_wide && self.group > 0 {
            // SAFETY: that is true only where the processor has AVX-512 VBMI and BW.
            return unsafe { self.with_vbmi(from, to) };
        }
        let (size, width) = (self.pixel_size, from.len() / self.pixel_size);
        let done = if self.group > 0 { self.whole_groups(from, to) } else { 0 };
        for (x, to) in
            (done..width).zip(to[done * self.places.len()..].chunks_exact_mut(self.places.len()))
        {
            let from = &from[if self.mirrors { width - 1 - x } else { x } * size..][..size];
            if self.keeps_pixels && size > VECTOR {
                to.copy_from_slice(from);
            } else {
                to.iter_mut().zip(&self.places).for_each(|(to, &place)| *to = from[place]);
            }
        }
    }

    /// Does as many pixels as vectors can reach, and returns their number.
    fn whole_groups(&self, from: &[u8], to: &mut [u8]) -> usize {
        #[cfg(target_arch = "x86_64")]
        if Level::Sse4.is_allowed() {
            // SAFETY: that level has SSSE3.
            return unsafe { self.with_ssse3(from, to) };
        }
        #[cfg(target_arch = "aarch64")]
        if Level::Neon.is_allowed() {
            let pattern = load(&self.pattern, 0);
            return self.each_group(from, to, |bytes| bytes.shuffle(pattern));
        }
        0
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512vbmi,avx512bw")]
    fn with_vbmi(&self, from: &[u8], to: &mut [u8]) {
        use std::arch::x86_64::*;
        let (read, written) = (self.group * self.pixel_size, self.group * self.places.len());
        let (mut from, mut to, pattern) = (from, to, bytemuck::cast(self.pattern));
        // Whole vectors need no masks. The next group writes over the spare bytes.
        while from.len() >= WIDE && to.len() >= WIDE {
            let at = if self.mirrors { from.len() - WIDE } else { 0 };
            let bytes = bytemuck::pod_read_unaligned(&from[at..at + WIDE]);
            to[..WIDE]
                .copy_from_slice(bytemuck::bytes_of(&_mm512_permutexvar_epi8(pattern, bytes)));
            from = if self.mirrors { &from[..from.len() - read] } else { &from[read..] };
            to = &mut to[written..];
        }
        let first = |count: usize| u64::MAX >> (WIDE - count);
        let shuffle = |(from, to): (&[u8], &mut [u8])| {
            // The pattern for mirroring counts back from the end of a whole vector.
            let unused = if self.mirrors { WIDE - from.len() } else { 0 };
            let pattern = _mm512_sub_epi8(pattern, _mm512_set1_epi8(unused as i8));
            // SAFETY: the masks leave out whatever lies past the slices.
            unsafe {
                let bytes = _mm512_maskz_loadu_epi8(first(from.len()), from.as_ptr().cast());
                let shuffled = _mm512_permutexvar_epi8(pattern, bytes);
                _mm512_mask_storeu_epi8(to.as_mut_ptr().cast(), first(to.len()), shuffled);
            }
        };
        if self.mirrors {
            from.rchunks(read).zip(to.chunks_mut(written)).for_each(shuffle);
        } else {
            from.chunks(read).zip(to.chunks_mut(written)).for_each(shuffle);
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "ssse3")]
    fn with_ssse3(&self, from: &[u8], to: &mut [u8]) -> usize {
        use bytemuck::cast;
        let pattern = cast(load(&self.pattern, 0));
        self.each_group(from, to, |bytes| {
            cast(std::arch::x86_64::_mm_shuffle_epi8(cast(bytes), pattern))
        })
    }

    #[inline(always)]
    fn each_group(&self, from: &[u8], to: &mut [u8], shuffle: impl Fn(u8x16) -> u8x16) -> usize {
        let Self { group, pixel_size, mirrors, .. } = *self;
        let (new_size, mut done) = (self.places.len(), 0);
        while done * pixel_size + VECTOR <= from.len() && done * new_size + VECTOR <= to.len() {
            let at =
                if mirrors { from.len() - VECTOR - done * pixel_size } else { done * pixel_size };
            store(to, done * new_size, shuffle(load(from, at)));
            done += group;
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use headrace_engine::random::mix;

    use super::*;

    #[test]
    fn rows_of_any_width_are_mirrored_and_picked() {
        let choices: [(usize, &[usize]); 6] = [
            (1, &[0]),
            (1, &[0, 0, 0]),
            (3, &[0, 1, 2]),
            (3, &[1]),
            (4, &[2, 1, 0]),
            (20, &[19, 0]),
        ];
        for (channels, picks) in choices {
            for (item, mirrors) in [(1, false), (1, true), (4, false), (4, true)] {
                let shuffle = Shuffle::new(channels * item, item, Some(picks), mirrors);
                for width in 1..70 {
                    let len = (width * channels * item) as u64;
                    let from = Vec::from_iter((0..len).map(|at| mix(1, at) as u8));
                    let mut pixels = Vec::from_iter(from.chunks(channels * item));
                    if mirrors {
                        pixels.reverse();
                    }
                    let mut expected = Vec::new();
                    for pixel in pixels {
                        for pick in picks {
                            expected.extend_from_slice(&pixel[pick * item..][..item]);
                        }
                    }
                    let mut to = vec![0; expected.len()];
                    shuffle.write(&from, &mut to);
                    assert_eq!(to, expected, "{picks:?} of {channels}, {width} wide, {mirrors}");
                }
            }
        }
    }
}
