//! Separable filtering, for any number of channels.
//!
//! Only a weighted sum of whole rows suits vector instructions. So a strip of the image is
//! filtered downwards, transposed, filtered downwards again and transposed back. Processors that
//! can permute whole vectors of bytes filter those along the rows, in `across`.
//!
//! This is kept in place of `fast_image_resize` because it is quicker with AVX-512, about as quick
//! with AVX2, and can compute part of a result. `python -m benchmarks.micro.crates` races them.

use std::ops::{Add, Mul, Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use headrace_engine::Result;
use headrace_engine::simd::multiversion;

use super::transpose::transpose;
use super::weights::Weights;
use super::{Raster, Scratch};

/// Takes rows that start so many bytes apart, and writes packed ones.
pub type RowFilter = Box<dyn Fn(&[u8], usize, &mut [u8])>;

/// An item type that can be filtered.
pub trait Sample: Pod {
    type Sum: Copy + Add<Output = Self::Sum> + Mul<Output = Self::Sum> + From<Self>;
    type Weight: Copy + Into<Self::Sum>;
    const START: Self::Sum;

    fn push_weights(shares: &[f64], weights: &mut Vec<Self::Weight>);

    fn from_sum(sum: Self::Sum) -> Self;

    /// Writes a weighted sum of rows, if there is a quicker way than the plain loop.
    #[inline(always)]
    fn sum_quickly(_from: &[Self], _stride: usize, _: &[Self::Weight], _to: &mut [Self]) -> bool {
        false
    }

    /// A way to filter along rows that beats transposing them, if there is one.
    fn across(_: &[Range<usize>], _: &[Self::Weight], _channels: usize) -> Option<RowFilter> {
        None
    }
}

const FRACTION_BITS: u32 = 14;

impl Sample for u8 {
    type Sum = i32;
    type Weight = i16;
    const START: i32 = 1 << (FRACTION_BITS - 1);

    /// Rounds the running total, so that a flat area keeps its value however many pixels it has.
    fn push_weights(shares: &[f64], weights: &mut Vec<i16>) {
        const ONE: f64 = (1 << FRACTION_BITS) as f64;
        // Starting above zero lets a cast round down even where the first shares are negative.
        let (mut total, mut given) = (ONE + 0.5, ONE as i32);
        weights.extend(shares.iter().map(|share| {
            total += share * ONE;
            (total as i32 - std::mem::replace(&mut given, total as i32)) as i16
        }));
    }

    #[inline(always)]
    fn from_sum(sum: i32) -> Self {
        (sum >> FRACTION_BITS).clamp(0, 255) as u8
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn sum_quickly(from: &[u8], stride: usize, weights: &[i16], to: &mut [u8]) -> bool {
        super::row_pairs::sum::<FRACTION_BITS>(from, stride, weights, to)
    }

    #[cfg(target_arch = "x86_64")]
    fn across(runs: &[Range<usize>], weights: &[i16], channels: usize) -> Option<RowFilter> {
        let across = super::across::Across::<2, FRACTION_BITS>::new(runs, weights, channels)?;
        Some(Box::new(move |from, stride, out| across.filter(from, stride, out)))
    }
}

macro_rules! float_sample {
    ($($T:ty),*) => {$(
        impl Sample for $T {
            type Sum = $T;
            type Weight = $T;
            const START: $T = 0.0;

            fn push_weights(shares: &[f64], weights: &mut Vec<$T>) {
                weights.extend(shares.iter().map(|&share| share as $T));
            }

            #[inline(always)]
            fn from_sum(sum: $T) -> Self {
                sum
            }
        }
    )*};
}
float_sample!(f32, f64);

pub fn typed_weights<T: Sample>(weights: &Weights) -> Vec<T::Weight> {
    let mut typed = Vec::with_capacity(weights.shares.len());
    for run in &weights.runs {
        T::push_weights(&weights.shares[typed.len()..][..run.len()], &mut typed);
    }
    typed
}

pub fn convolve<T: Sample>(input: &Raster, down: &Weights, across: &Weights) -> Result<Raster> {
    convolve_rows::<T>(input.bytes(), input.stride, input.width, input.pixel_size, down, across)
}

/// As [`convolve`], for rows of so many `columns` that start `stride` bytes apart.
pub fn convolve_rows<T: Sample>(
    input: &[u8],
    stride: usize,
    columns: usize,
    pixel_size: usize,
    down: &Weights,
    across: &Weights,
) -> Result<Raster> {
    let (height, width, item) = (down.runs.len(), across.runs.len(), size_of::<T>());
    let (wide, narrow) = (columns * pixel_size, width * pixel_size);
    let (down_weights, across_weights) = (typed_weights::<T>(down), typed_weights::<T>(across));
    let direct = T::across(&across.runs, &across_weights, pixel_size / item);
    let strip = height.min(if direct.is_some() { 8 } else { 64 / item });
    Raster::build((height, width), pixel_size, |out| {
        let mut sums = Scratch::new(strip * wide.max(narrow))?;
        let mut turned = Scratch::new(strip * wide)?;
        let mut weights = &down_weights[..];
        for (runs, out) in down.runs.chunks(strip).zip(out.chunks_mut(strip * narrow)) {
            let (rows, sums) = (runs.len(), &mut sums[..]);
            let (from, to) = (cast_slice(input), cast_slice_mut(&mut sums[..rows * wide]));
            weights = sum_rows::<T>(from, stride / item, runs, weights, to);
            if let Some(filter) = &direct {
                filter(sums, wide, out);
                continue;
            }
            transpose(sums, wide, (rows, wide / item), item, &mut turned);
            let (stride, to) = (rows * pixel_size / item, &mut sums[..rows * narrow]);
            let (from, to) = (cast_slice(&turned), cast_slice_mut(to));
            sum_rows::<T>(from, stride, &across.runs, &across_weights, to);
            transpose(sums, rows * item, (narrow / item, rows), item, out);
        }
        Ok(())
    })
}

/// Writes one row for each run, and returns the weights that are left.
#[multiversion]
pub fn sum_rows<'a, T: Sample>(
    from: &[T],
    stride: usize,
    runs: &[Range<usize>],
    mut weights: &'a [T::Weight],
    to: &mut [T],
) -> &'a [T::Weight] {
    let len = to.len() / runs.len();
    for (run, to) in runs.iter().zip(to.chunks_exact_mut(len)) {
        let (ours, from) = (&weights[..run.len()], &from[run.start * stride..]);
        weights = &weights[run.len()..];
        match len {
            _ if T::sum_quickly(from, stride, ours, to) => {}
            64.. => sum_row::<T, 64>(from, stride, ours, to),
            16.. => sum_row::<T, 16>(from, stride, ours, to),
            _ => sum_row::<T, 1>(from, stride, ours, to),
        }
    }
    weights
}

#[inline(always)]
fn sum_row<T: Sample, const LANES: usize>(
    from: &[T],
    stride: usize,
    weights: &[T::Weight],
    to: &mut [T],
) {
    let last = to.len() - LANES;
    for start in (0..to.len()).step_by(LANES).map(|start| start.min(last)) {
        let mut sums = [T::START; LANES];
        for (row, &weight) in weights.iter().enumerate() {
            let items = &from[start + row * stride..][..LANES];
            for lane in 0..LANES {
                sums[lane] = sums[lane] + T::Sum::from(items[lane]) * weight.into();
            }
        }
        let to = &mut to[start..][..LANES];
        for lane in 0..LANES {
            to[lane] = T::from_sum(sums[lane]);
        }
    }
}
