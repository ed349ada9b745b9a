//! An image under an affine map.

use bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};
use headrace_engine::runtime::activity;
use headrace_engine::{DType, Lazy, Result, Tensor};
use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::{Source, pad, stages};
use crate::convert::{cast, cast_rounding};
use crate::lazy::Image;
use crate::pixels::{Raster, Rect, with_size};
use crate::steps::Matrix;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sampling {
    Nearest,
    Bilinear,
}

struct Warped {
    input: Image,
    /// From the result's coordinates to the input's.
    back: Matrix,
    size: (usize, usize),
    sampling: Sampling,
    fill: Tensor,
}

/// Pixels that are worked on together, so that each stage is a loop that vectorises.
const RUN: usize = 64;

/// `fill` is one pixel, for whatever lies outside the image.
pub fn warp(
    input: Image,
    back: Matrix,
    size: (usize, usize),
    sampling: Sampling,
    fill: Tensor,
) -> Result<Image> {
    let dtype = input.dtype();
    let is_native = dtype == DType::F32 || dtype == DType::U8 && input.channels() <= 4;
    if sampling == Sampling::Bilinear && !is_native {
        let (floats, fill) = (cast(input, DType::F32)?, cast_rounding(&fill, DType::F32)?);
        return cast(warp(floats, back, size, sampling, fill)?, dtype);
    }
    Ok(input.derive(Warped { input: input.clone(), back, size, sampling, fill }, size))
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
    fn new(warped: &Warped, framed: &Raster, y: usize, first: usize) -> Self {
        let (height, width) = warped.input.size();
        // The frame adds one, and interpolation counts from a pixel's centre.
        let shift = if warped.sampling == Sampling::Nearest { 1.0 } else { 0.5 };
        let [x0, y0] = warped.back.apply(0.5, y as f64 + 0.5).map(|start| (start + shift) as f32);
        let [dx, dy] = warped.back.0.map(|row| row[0] as f32);
        let split = |place: f32, last: usize| {
            let place = if place > 0.0 { place } else { 0.0 };
            let last = last.min(1 << 24) as f32;
            let place = if place < last { place } else { last };
            // SAFETY: the comparisons leave a number from 0 to 2^24, and turn NaN into 0.
            let whole = unsafe { place.to_int_unchecked::<i32>() };
            (whole as u32 as usize, place - whole as f32)
        };
        let mut places = Self { offsets: [0; RUN], across: [0.0; RUN], down: [0.0; RUN] };
        for i in 0..RUN {
            let x = (first as i32 + i as i32) as f32;
            let ((column, across), (row, down)) =
                (split(x0 + dx * x, width + 1), split(y0 + dy * x, height + 1));
            places.offsets[i] = row * framed.stride + column * framed.pixel_size;
            (places.across[i], places.down[i]) = (across, down);
        }
        places
    }

    #[inline(always)]
    fn nearest(&self, from: &[u8], size: usize, to: &mut [u8]) {
        for (to, &offset) in to.chunks_exact_mut(size).zip(&self.offsets) {
            to.copy_from_slice(&from[offset..offset + size]);
        }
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

#[multiversion(targets = "simd")]
fn sample(warped: &Warped, framed: &Raster, region: Rect, out: &mut [u8]) {
    let (from, stride, size) = (framed.bytes(), framed.stride, framed.pixel_size);
    let dtype = warped.input.dtype();
    for (y, row) in (region.top..).zip(out.chunks_exact_mut(region.width * size)) {
        for (first, to) in (region.left..).step_by(RUN).zip(row.chunks_mut(RUN * size)) {
            let places = Places::new(warped, framed, y, first);
            match (warped.sampling, dtype, size) {
                (Sampling::Nearest, ..) => {
                    with_size!(size, N => places.nearest(from, N, to), _ => places.nearest(from, size, to));
                }
                (_, DType::U8, 1) => places.blend_bytes::<1>(from, stride, to),
                (_, DType::U8, 2) => places.blend_bytes::<2>(from, stride, to),
                (_, DType::U8, 3) => places.blend_bytes::<3>(from, stride, to),
                (_, DType::U8, _) => places.blend_bytes::<4>(from, stride, to),
                (.., 12) => places.blend_floats(from, stride, 12, to),
                _ => places.blend_floats(from, stride, size, to),
            }
        }
    }
}

impl Source for Warped {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        let _span = activity::span("warp");
        let (height, width) = self.input.size();
        // Past the frame there is room for a neighbour, and for a load of eight bytes.
        let framed = pad(self.input.clone(), (1, 1), (height + 3, width + 10), self.fill.clone())
            .render()?;
        Raster::build(region.size(), framed.pixel_size, |out| {
            sample(self, &framed, region, out);
            Ok(())
        })
    }

    fn held_bytes(&self) -> usize {
        self.input.held_bytes()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(self.input.stages(), Some("warp"), region, self.size)
    }
}
