//! Mirrors a row and picks its channels, several pixels to one byte shuffle.

use smallvec::SmallVec;
use wide::u8x16;

use super::transpose::{load, store};

const VECTOR: usize = 16;

pub struct Shuffle {
    /// For each byte of a new pixel, its place in the old one.
    places: SmallVec<[usize; VECTOR]>,
    pixel_size: usize,
    keeps_pixels: bool,
    mirrors: bool,
    /// The pixels that one shuffle makes, and its pattern.
    group: usize,
    pattern: u8x16,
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
        let (group, mut pattern) = (VECTOR / pixel_size.max(places.len()), [0; VECTOR]);
        for (pixel, pattern) in (0..group).zip(pattern.chunks_mut(places.len())) {
            let start =
                if mirrors { VECTOR - (pixel + 1) * pixel_size } else { pixel * pixel_size };
            pattern.iter_mut().zip(&places).for_each(|(to, place)| *to = (start + place) as u8);
        }
        let keeps_pixels = places.iter().copied().eq(0..pixel_size);
        Self {
            places,
            pixel_size,
            keeps_pixels,
            mirrors,
            group,
            pattern: u8x16::from_array(pattern),
        }
    }

    pub fn write(&self, from: &[u8], to: &mut [u8]) {
        if self.keeps_pixels && !self.mirrors {
            return to.copy_from_slice(from);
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

    /// Does as many pixels as whole vectors can reach, and returns their number.
    fn whole_groups(&self, from: &[u8], to: &mut [u8]) -> usize {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("ssse3") {
            // SAFETY: the processor has just been found to support SSSE3.
            return unsafe { self.with_ssse3(from, to) };
        }
        self.each_group(from, to, |bytes| bytes.shuffle_wrapping(self.pattern))
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "ssse3")]
    fn with_ssse3(&self, from: &[u8], to: &mut [u8]) -> usize {
        use bytemuck::cast;
        let pattern = cast(self.pattern);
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
