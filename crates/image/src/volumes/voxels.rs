//! The loops that move and blend voxels.

use std::ops::{AddAssign, Mul};

use bytemuck::cast_slice_mut;
use headrace_engine::{DType, Lazy, Result, Scalar, Shape, Tensor};
use num_traits::AsPrimitive;

use crate::convert::{cast_rounding, from_f64s};
use crate::lazy::Image;
use crate::pixels::weights::{Axis, Filter, Weights};
use crate::pixels::{Scratch, with_size};
use crate::sources::resize;

/// Depth, height and width.
pub type Size = [usize; 3];

/// For each position of the result along each axis, the input's position, if it has one.
pub type Picks = [Vec<Option<usize>>; 3];

fn shape_like(volume: &Tensor, size: Size) -> Shape {
    size.iter().chain(&volume.shape()[3..]).copied().collect()
}

#[inline(always)]
fn pick_voxels(from: &[u8], columns: &[Option<usize>], fill: &[u8], size: usize, to: &mut [u8]) {
    for (to, column) in to.chunks_exact_mut(size).zip(columns) {
        to.copy_from_slice(&column.map_or(fill, |column| &from[column * size..])[..size]);
    }
}

fn reverse_voxels<const N: usize>(from: &[u8], to: &mut [u8]) {
    let from = from[..to.len()].as_chunks::<N>().0.iter().rev();
    to.as_chunks_mut::<N>().0.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
}

pub fn gather(volume: &Tensor, picks: &Picks, fill: f64) -> Result<Tensor> {
    let ([slices, rows, columns], shape, dtype) = (picks, volume.shape(), volume.dtype());
    let channels: usize = shape[3..].iter().product();
    let (fill, size) =
        (from_f64s(dtype, &[channels], &vec![fill; channels])?, channels * dtype.size());
    let is_run =
        |first: &usize| columns.iter().copied().eq((*first..).map(Some).take(columns.len()));
    let (fill, run) = (fill.bytes(), columns[0].filter(is_run));
    let is_reversed = columns.iter().copied().eq((0..shape[2]).rev().map(Some));
    Tensor::build_bytes(dtype, &shape_like(volume, picks.each_ref().map(Vec::len)), |out| {
        let places = slices.iter().flat_map(|slice| rows.iter().map(move |row| slice.zip(*row)));
        for (to, place) in out.chunks_exact_mut((columns.len() * size).max(1)).zip(places) {
            let Some((slice, row)) = place else {
                to.chunks_exact_mut(size).for_each(|to| to.copy_from_slice(fill));
                continue;
            };
            let from = &volume.bytes()[(slice * shape[1] + row) * shape[2] * size..];
            match run {
                Some(first) => to.copy_from_slice(&from[first * size..][..to.len()]),
                None if is_reversed => with_size!(size,
                    N => reverse_voxels::<N>(from, to),
                    _ => pick_voxels(from, columns, fill, size, to)),
                None => with_size!(size,
                    N => pick_voxels(from, columns, fill, N, to),
                    _ => pick_voxels(from, columns, fill, size, to)),
            }
        }
        Ok(())
    })
}

/// Keeps the dtype, and rounds only once.
pub fn interpolate(volume: &Tensor, size: Size, filter: Filter) -> Result<Tensor> {
    let blended = match volume.dtype() {
        dtype if dtype.size() <= 2 || dtype == DType::F32 => blend::<f32>(volume, size, filter),
        _ => blend::<f64>(volume, size, filter),
    };
    cast_rounding(&blended?, volume.dtype())
}

/// Resizes each slice as an image, and then mixes the slices.
fn blend<T>(volume: &Tensor, size: Size, filter: Filter) -> Result<Tensor>
where
    T: Scalar + AddAssign + Mul<Output = T>,
    f64: AsPrimitive<T>,
{
    let (depth, shape) = (volume.shape()[0], shape_like(volume, size));
    let axis = Axis { pixels: depth, start: 0.0, len: depth as f64, reduction: 1 };
    let weights = Weights::resizing(axis, size[0], 0..size[0], filter);
    let len: usize = shape[1..].iter().product();
    // The share of each slice of the input in each slice of the result that uses it.
    let (mut uses, mut shares) = (vec![Vec::new(); depth], weights.shares.iter());
    for (target, run) in weights.runs.iter().enumerate() {
        run.clone().zip(&mut shares).for_each(|(slice, &share)| uses[slice].push((target, share)));
    }
    Tensor::build::<T>(&shape, |out| {
        out.fill(0.0f64.as_());
        let mut resized = Scratch::new(len * size_of::<T>())?;
        for (slice, uses) in uses.iter().enumerate().filter(|(_, uses)| !uses.is_empty()) {
            let floats = Image::of(&cast_rounding(&volume.row(slice), T::DTYPE)?.into())?;
            resize(floats, (size[1], size[2]), filter, true)?.write(&mut resized)?;
            let from: &[T] = cast_slice_mut(&mut resized);
            for &(target, share) in uses.iter().filter(|(_, share)| *share != 0.0) {
                let (to, share): (_, T) = (&mut out[target * len..][..len], share.as_());
                to.iter_mut().zip(from).for_each(|(to, &from)| *to += from * share);
            }
        }
        Ok(())
    })
}
