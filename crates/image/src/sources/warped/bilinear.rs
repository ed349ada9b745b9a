//! Blends the four pixels round the centre of each pixel of the result.

use bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};
use headrace_engine::{DType, Lazy, Result, Tensor};
use multiversion::multiversion;

use super::points::{Points, RUN, Span};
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

#[multiversion(targets = "simd")]
fn blend(mapping: &Mapping, framed: &Raster, seen: Rect, region: Rect, out: &mut [u8]) {
    let (from, stride, size) = (framed.bytes(), framed.stride, framed.pixel_size);
    let rows = Span::new(seen.top, seen.bottom() + 1);
    let columns = Span::new(seen.left, seen.right() + 1);
    let (dtype, mut misses) = (mapping.input.dtype(), [0; RUN]);
    for (y, row) in (region.top..).zip(out.chunks_exact_mut(region.width * size)) {
        for (first, to) in (region.left..).step_by(RUN).zip(row.chunks_mut(RUN * size)) {
            // The frame adds one, and interpolation counts from a pixel's centre.
            let points = Points::new(mapping, y, first, 0.5, &mut misses);
            let places = Places::new(&points, framed, rows, columns);
            match (dtype, size) {
                (DType::U8, 1) => places.blend_bytes::<1>(from, stride, to),
                (DType::U8, 2) => places.blend_bytes::<2>(from, stride, to),
                (DType::U8, 3) => places.blend_bytes::<3>(from, stride, to),
                (DType::U8, _) => places.blend_bytes::<4>(from, stride, to),
                (_, 12) => places.blend_floats(from, stride, 12, to),
                _ => places.blend_floats(from, stride, size, to),
            }
            if misses != [0; RUN] {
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
        for i in 0..RUN {
            let ((column, across), (row, down)) =
                (columns.split(points.x[i]), rows.split(points.y[i]));
            places.offsets[i] = row as usize * framed.stride + column as usize * framed.pixel_size;
            (places.across[i], places.down[i]) = (across, down);
        }
        places
    }

    /// One load takes a pixel and its right neighbour.
    #[inline(always)]
    fn blend_bytes<const CHANNELS: usize>(&self, from: &[u8], stride: usize, to: &mut [u8]) {
        const BITS: u32 = 11;
        let (mut upper, mut lower) = ([0u64; RUN], [0u64; RUN]);
        for i in 0..RUN {
            let both = &from[self.offsets[i]..][..stride + 8];
            upper[i] = u64::from_le(pod_read_unaligned(&both[..8]));
            lower[i] = u64::from_le(pod_read_unaligned(&both[stride..]));
        }
        let mut pixels = [[0; CHANNELS]; RUN];
        for i in 0..RUN {
            // Adding 2^23 leaves a small number's nearest integer in the low bits.
            let fixed =
                |share: f32| (share * (1 << BITS) as f32 + 8388608.0).to_bits() as i32 & 0xFFF;
            let (across, down) = (fixed(self.across[i]), fixed(self.down[i]));
            for (channel, out) in pixels[i].iter_mut().enumerate() {
                let along = |pair: u64| {
                    let item = |pixel: u32| (pixel >> (8 * channel) & 255) as i32;
                    let (left, right) = (item(pair as u32), item((pair >> (8 * CHANNELS)) as u32));
                    (left << BITS) + (right - left) * across
                };
                let (upper, lower) = (along(upper[i]), along(lower[i]));
                let sum = (upper << BITS) + (lower - upper) * down + (1 << (2 * BITS - 1));
                *out = (sum >> (2 * BITS)) as u8;
            }
        }
        to.copy_from_slice(&pixels.as_flattened()[..to.len()]);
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
