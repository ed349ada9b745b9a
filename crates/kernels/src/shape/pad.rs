//! `np.pad`, with a constant or with items of the array itself.

use headrace_engine::{Error, ErrorKind, ItemUse, Result, Shape, Spec, Tensor, input};
use serde::Deserialize;

use super::gather::{Picks, take};
use crate::array::{Array, ArrayKernel, Int, Window, common_dtype, dims, rows_of};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    /// The second input, a scalar.
    Constant,
    Edge,
    Reflect,
    Symmetric,
    Wrap,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pad {
    /// Before and after each axis.
    widths: Vec<[Int; 2]>,
    mode: Mode,
}

impl Mode {
    /// Where in an axis of `size` the item comes from that lies `at` from its start.
    fn source(self, at: i64, size: i64) -> usize {
        let mirrored = |period: i64, turn: i64| {
            let at = at.rem_euclid(period.max(1));
            if at < size { at } else { turn - at }
        };
        (match self {
            Self::Constant | Self::Edge => at.clamp(0, size - 1),
            Self::Reflect => mirrored(2 * size - 2, 2 * size - 2),
            Self::Symmetric => mirrored(2 * size, 2 * size - 1),
            Self::Wrap => at.rem_euclid(size),
        }) as usize
    }

    fn extend(self, array: Array, axis: usize, before: usize, len: usize) -> Result<Array> {
        let size = array.shape()[axis];
        if len == size {
            return Ok(array);
        }
        if size == 0 {
            return Err(Error::data("an empty axis can only be padded with a constant"));
        }
        let positions = Tensor::build::<u64>(&[len], |out| {
            let source = |at| self.source(at, size as i64) as u64;
            out.iter_mut().zip(-(before as i64)..).for_each(|(out, at)| *out = source(at));
            Ok(())
        })?;
        let positions = bytemuck::cast_slice(positions.bytes());
        take(&array, axis..axis + 1, &Picks { positions, rows: None, shape: &[len] })
    }
}

impl ArrayKernel for Pad {
    fn item_use(&self) -> ItemUse {
        if self.mode == Mode::Constant { ItemUse::Pads } else { ItemUse::Moves }
    }

    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let array = input(inputs, 0)?;
        dims::check_rank(array.shape(), self.widths.len())?;
        let (mut starts, mut shape) = (Shape::new(), Shape::new());
        for ([before, after], size) in self.widths.iter().zip(array.shape()) {
            let before = before.size(inputs)?;
            let len = size.checked_add(before + after.size(inputs)?);
            starts.push(before);
            shape
                .push(len.ok_or_else(|| Error::new(ErrorKind::Memory, "the padding is too wide"))?);
        }
        if self.mode != Mode::Constant {
            // The last axis, whose runs are the shortest, goes first, while the array is smallest.
            return (0..shape.len()).rev().try_fold(array.clone(), |array, axis| {
                self.mode.extend(array, axis, starts[axis], shape[axis])
            });
        }
        let fill = input(inputs, 1)?;
        let (dtype, rows) = (common_dtype(&inputs[..2])?, rows_of([array, fill]));
        Array::build(rows, dtype, &shape, &mut |out| {
            let mut place = Window::whole(dtype, &shape, true);
            fill.write(rows, &place, out)?;
            for (axis, &len) in array.shape().iter().enumerate() {
                place.narrow(axis, starts[axis], len);
            }
            array.write(rows, &place, out)
        })
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        let padded = |(size, [before, after]): (&Option<usize>, &[Int; 2])| {
            (*size)?.checked_add(before.fixed_size()? + after.fixed_size()?)
        };
        dims::reshaped_spec(inputs, |dims| {
            Some(dims.iter().zip(&self.widths).map(padded).collect())
        })
    }
}
