//! Blends the four pixels round the centre of each pixel of the result.

use bytemuck::{cast_slice, cast_slice_mut};
use headrace_engine::simd::multiversion;
use headrace_engine::{DType, Lazy, Result, Tensor};

use super::points::{Points, RUN, Span, offset};
use crate::pixels::shuffle::Shuffle;
use crate::pixels::{Raster, Rect};
use crate::sources::{Mapping, pad};

pub fn sample(mapping: &Mapping, region: Rect, out: &mut [u8]) -> Result<()> {
    let (input, seen) = (&mapping.input, mapping.seen(region));
    let zeros =
        || Tensor::from_bytes(DType::U8, &[input.pixel_size()], &vec![0; input.pixel_size()]);
    let fill = mapping.stages[0].fill.clone().map_or_else(zeros, Ok)?;
    // Past the frame there is room for a neighbour, and for a load of eight bytes.
    let size = (seen.height + 3, seen.width + 10);
    let framed = pad(input.clone().crop(seen), (1, 1), size, fill).render()?;
    blend(mapping, &framed, seen, region, out);
    Ok(())
}

#[multiversion]
fn blend(mapping: &Mapping, framed: &Raster, seen: Rect, region: Rect, out: &mut [u8]) {
    let (from, stride, size) = (framed.bytes(), framed.stride, framed.pixel_size);
    let rows = Span::new(seen.top, seen.bottom() + 1);
    let columns = Span::new(seen.left, seen.right() + 1);
    let (dtype, mut misses) = (mapping.input.dtype(), [0; RUN]);
    let (is_alone, blank) = (mapping.stages.len() == 1, from[..size].repeat(RUN));
    let pack = Shuffle::new(4, 1, Some(&[0, 1, 2, 3][..size.min(4)]), false);
    for (y, row) in (region.top..).zip(out.chunks_exact_mut(region.width * size)) {
        for (first, to) in (region.left..).step_by(RUN).zip(row.chunks_mut(RUN * size)) {
            // The frame adds one, and interpolation counts from a pixel's centre.
            let points = Points::new(mapping, y, first, 0.5, &mut misses);
            if is_alone && !points.any_within(rows, columns) {
                to.copy_from_slice(&blank[..to.len()]);
                continue;
            }
            let places = Places::new(&points, framed, rows, columns);
            match (dtype, size) {
                (DType::U8, 1) => places.blend_bytes::<1>(from, stride, &pack, to),
                (DType::U8, 2) => places.blend_bytes::<2>(from, stride, &pack, to),
                (DType::U8, 3) => places.blend_bytes::<3>(from, stride, &pack, to),
                (DType::U8, _) => places.blend_bytes::<4>(from, stride, &pack, to),
                (_, 12) => places.blend_floats(from, stride, 12, to),
                _ => places.blend_floats(from, stride, size, to),
            }
            if !is_alone && misses != [0; RUN] {
                fill_misses(mapping, &misses, size, to);
            }
        }
    }
}

fn fill_misses(mapping: &Mapping, misses: &[u8], size: usize, to: &mut [u8]) {
    for (to, &stage) in to.chunks_exact_mut(size).zip(misses).filter(|(_, stage)| **stage > 0) {
        if let Some(fill) = &mapping.stages[usize::from(stage)].fill {
            to.copy_from_slice(fill.bytes());
        }
    }
}

/// For each pixel of a run, the input pixel at or before it, and how far it is towards the next.
struct Places {
    offsets: [usize; RUN],
    across: [f32; RUN],
    down: [f32; RUN],
}

impl Places {
    /// Points outside the image land in the frame round it, so nothing later needs a test.
    #[inline(always)]
    fn new(points: &Points, framed: &Raster, rows: Span, columns: Span) -> Self {
        let mut places = Self { offsets: [0; RUN], across: [0.0; RUN], down: [0.0; RUN] };
        // Numbers of 32 bits have loops of their own, where vectors hold twice as many.
        let (mut row, mut column) = ([0; RUN], [0; RUN]);
        for i in 0..RUN {
            (column[i], places.across[i]) = columns.split(points.x[i]);
            (row[i], places.down[i]) = rows.split(points.y[i]);
        }
        for (i, to) in places.offsets.iter_mut().enumerate() {
            *to = offset(row[i], column[i], framed.stride, framed.pixel_size);
        }
        places
    }

    /// One load takes a pixel and its right neighbour.
    #[inline(always)]
    fn blend_bytes<const CHANNELS: usize>(
        &self,
        from: &[u8],
        stride: usize,
        pack: &Shuffle,
        to: &mut [u8],
    ) {
        const BITS: u32 = 11;
        let (mut upper, mut lower) = ([0u64; RUN], [0u64; RUN]);
        let last = from.len().checked_sub(stride + 8).expect("the frame has two rows");
        for i in 0..RUN {
            assert!(self.offsets[i] <= last);
            // SAFETY: eight bytes from `last`, and those a row further on, lie within `from`.
            unsafe {
                let start = from.as_ptr().add(self.offsets[i]);
                upper[i] = u64::from_le(start.cast::<u64>().read_unaligned());
                lower[i] = u64::from_le(start.add(stride).cast::<u64>().read_unaligned());
            }
        }
        let mut corners = [[0u32; RUN]; 4];
        for i in 0..RUN {
            (corners[0][i], corners[1][i]) = (upper[i] as u32, (upper[i] >> (8 * CHANNELS)) as u32);
            (corners[2][i], corners[3][i]) = (lower[i] as u32, (lower[i] >> (8 * CHANNELS)) as u32);
        }
        // Whole words vectorise, where three bytes would not.
        let mut words = [0u32; RUN];
        for (i, to) in words.iter_mut().enumerate() {
            // Adding 2^23 leaves a small number's nearest integer in the low bits.
            let fixed =
                |share: f32| (share * (1 << BITS) as f32 + 8388608.0).to_bits() as i32 & 0xFFF;
            let (across, down) = (fixed(self.across[i]), fixed(self.down[i]));
            let mut word = 0;
            for channel in 0..CHANNELS {
                let along = |left: usize| {
                    let item = |pixel: u32| (pixel >> (8 * channel) & 255) as i32;
                    let (left, right) = (item(corners[left][i]), item(corners[left + 1][i]));
                    (left << BITS) + (right - left) * across
                };
                let (upper, lower) = (along(0), along(2));
                let sum = (upper << BITS) + (lower - upper) * down + (1 << (2 * BITS - 1));
                word |= ((sum >> (2 * BITS)) as u32) << (8 * channel);
            }
            *to = word.to_le();
        }
        pack.write(cast_slice(&words[..to.len() / CHANNELS]), to);
    }

    #[inline(always)]
    fn blend_floats(&self, from: &[u8], stride: usize, size: usize, to: &mut [u8]) {
        let (from, to): (&[f32], &mut [f32]) = (cast_slice(from), cast_slice_mut(to));
        let (stride, channels) = (stride / 4, size / 4);
        for (i, to) in (0..RUN).zip(to.chunks_exact_mut(channels)) {
            let pair = |start: usize| &from[self.offsets[i] / 4 + start..][..2 * channels];
            let (upper, lower) = (pair(0), pair(stride));
            for (channel, to) in to.iter_mut().enumerate() {
                let along = |pair: &[f32]| {
                    pair[channel] + (pair[channels + channel] - pair[channel]) * self.across[i]
                };
                *to = along(upper) + (along(lower) - along(upper)) * self.down[i];
            }
        }
    }
}
