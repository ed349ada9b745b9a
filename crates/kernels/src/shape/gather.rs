//! Advanced indexing: by arrays of integers, and by masks.

use headrace_engine::simd::multiversion;
use headrace_engine::{DType, Error, ErrorKind, ItemUse, Result, Shape, Spec, input, shape_text};
use serde::Deserialize;

use super::index::fit;
use crate::array::{Array, ArrayKernel, RowCount, Window, common_dtype, dims, rows_of};

/// Positions along an axis: one list for all elements, or one for each of `rows`.
pub struct Picks<'a> {
    pub positions: &'a [usize],
    pub rows: RowCount,
    /// The shape of one list.
    pub shape: &'a [usize],
}

/// Replaces `axes` of the array, taken as one flat axis, by the picked positions.
pub fn take(array: &Array, axes: std::ops::Range<usize>, picks: &Picks) -> Result<Array> {
    let (before, after) = (&array.shape()[..axes.start], &array.shape()[axes.end..]);
    let run = after.iter().product::<usize>() * array.dtype().size();
    let block = array.shape()[axes].iter().product::<usize>() * run;
    let shape: Shape = before.iter().chain(picks.shape).chain(after).copied().collect();
    let (rows, count) = (array.rows().or(picks.rows), picks.shape.iter().product::<usize>());
    let copy = match run {
        1 => copy_runs::<1>,
        2 => copy_runs::<2>,
        3 => copy_runs::<3>,
        4 => copy_runs::<4>,
        8 => copy_runs::<8>,
        12 => copy_runs::<12>,
        _ => copy_runs::<0>,
    };
    Array::build(rows, array.dtype(), &shape, &mut |out| {
        let items = array.bytes();
        if items.len() == block && array.rows().is_none() {
            // One table serves every element.
            copy(items, picks.positions, run, out);
            return Ok(());
        }
        let size = out.len() / rows.unwrap_or(1);
        for (row, out) in out.chunks_exact_mut(size).enumerate() {
            let positions = &picks.positions[picks.rows.map_or(0, |_| row * count)..][..count];
            let blocks = array.row_in(items, row).chunks_exact(block);
            for (block, out) in blocks.zip(out.chunks_exact_mut(count * run)) {
                copy(block, positions, run, out);
            }
        }
        Ok(())
    })
}

/// `RUN` is `run`, or zero for any length.
fn copy_runs<const RUN: usize>(items: &[u8], positions: &[usize], run: usize, out: &mut [u8]) {
    let run = if RUN == 0 { run } else { RUN };
    for (out, position) in out.chunks_exact_mut(run).zip(positions) {
        out.copy_from_slice(&items[position * run..][..run]);
    }
}

#[multiversion(Avx2)]
fn are_below(positions: &[usize], size: usize) -> bool {
    positions.iter().fold(true, |all, position| all & (*position < size))
}

/// Indexes consecutive axes of the first input, from `axis`, with the other inputs.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gather {
    axis: usize,
}

impl ArrayKernel for Gather {
    fn item_use(&self) -> ItemUse {
        ItemUse::Moves
    }

    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        input(inputs, 1)?;
        let (array, indices) = (&inputs[0], &inputs[1..]);
        let (shape, rows) = (dims::broadcast(indices.iter().map(Array::shape))?, rows_of(indices));
        if let [index] = indices {
            // Indices that count from the start are the positions as they stand.
            let (size, along) = (dims::axis_size(array.shape(), self.axis)?, index.integers()?);
            let positions = bytemuck::cast_slice(&along);
            if are_below(positions, size) {
                return take(
                    array,
                    self.axis..self.axis + 1,
                    &Picks { positions, rows, shape: &shape },
                );
            }
        }
        let mut positions = Vec::new();
        for (axis, index) in (self.axis..).zip(indices) {
            let (size, index) =
                (dims::axis_size(array.shape(), axis)?, index.broadcast_to(&shape)?);
            let along = index.integers()?;
            positions.resize(index.count() * rows.unwrap_or(1), 0);
            for positions in positions.chunks_exact_mut(along.len().max(1)) {
                for (position, &at) in positions.iter_mut().zip(&*along) {
                    *position = *position * size + dims::position(at, size)?;
                }
            }
        }
        let picks = Picks { positions: &positions, rows, shape: &shape };
        take(array, self.axis..self.axis + indices.len(), &picks)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::reshaped_spec(inputs, |dims| {
            let after = dims.get(self.axis.checked_add(inputs.len() - 1)?..)?;
            Some([&dims[..self.axis], &dims::broadcast_specs(&inputs[1..])?, after].concat())
        })
    }
}

/// Refuses a mask that is not bool, or does not have the first sizes of `shape`.
pub fn check_mask(mask: &Array, shape: &[usize]) -> Result<()> {
    if mask.dtype() == DType::Bool && shape.starts_with(mask.shape()) {
        return Ok(());
    }
    let (dtype, found, shape) = (mask.dtype(), shape_text(mask.shape()), shape_text(shape));
    let message = format!("a {dtype} mask of shape {found} does not match axes of shape {shape}");
    Err(Error::new(ErrorKind::Index, message))
}

/// Keeps what a mask marks, of the axes from `axis` on.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compress {
    axis: usize,
}

impl ArrayKernel for Compress {
    fn item_use(&self) -> ItemUse {
        ItemUse::Moves
    }

    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let (array, mask) = (input(inputs, 0)?, input(inputs, 1)?);
        dims::axis_size(array.shape(), self.axis)?;
        check_mask(mask, &array.shape()[self.axis..])?;
        // Every position is written and only marked ones are kept, which needs no branch.
        let (mut positions, mut kept) = (vec![0; mask.count()], 0);
        for (position, &mark) in mask.uniform()?.bytes().iter().enumerate() {
            positions[kept] = position;
            kept += usize::from(mark != 0);
        }
        let picks = Picks { positions: &positions[..kept], rows: None, shape: &[kept] };
        take(array, self.axis..self.axis + mask.shape().len(), &picks)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        let end = self.axis.checked_add(inputs.get(1)?.dims()?.len())?;
        dims::reshaped_spec(inputs, |dims| {
            Some([dims.get(..self.axis)?, &[None], dims.get(end..)?].concat())
        })
    }
}

/// The array after `array.flat[positions] = values`, from those three. The last write stays.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Put {}

impl ArrayKernel for Put {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let (array, places) = (input(inputs, 0)?, input(inputs, 1)?);
        let values = fit(input(inputs, 2)?, places.shape())?;
        let (dtype, rows) = (common_dtype(&[array.clone(), values.clone()])?, rows_of(inputs));
        let (positions, items, count) = (places.integers()?, values.bytes(), array.count());
        let size = dtype.size();
        Array::build(rows, dtype, array.shape(), &mut |out| {
            array.write(rows, &Window::whole(dtype, array.shape(), true), out)?;
            for (row, out) in out.chunks_exact_mut(count * size).enumerate() {
                let items = values.row_in(items, row).chunks_exact(size);
                for (&at, item) in places.row_in(&positions, row).iter().zip(items) {
                    out[dims::position(at, count)? * size..][..size].copy_from_slice(item);
                }
            }
            Ok(())
        })
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        inputs.first().cloned()
    }
}
