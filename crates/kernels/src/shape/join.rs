//! Joining arrays of one dtype, along a new axis or one that they have.

use std::ops::Range;

use headrace_engine::{Column, Error, Offsets, Result, Shape, Spec, Tensor, Value, shape_text};
use serde::Deserialize;

use crate::array::{Array, ArrayKernel, Window, common_dtype, dims, rows_of};

fn mismatch(first: &Array, other: &Array) -> Error {
    let (first, other) = (shape_text(first.shape()), shape_text(other.shape()));
    Error::data(format!("cannot join arrays of shapes {first} and {other}"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Concatenate {
    axis: usize,
}

/// What one input adds to each list.
struct Part {
    items: Tensor,
    /// Without any, each row has all the items.
    offsets: Option<Offsets>,
}

impl Part {
    fn of(column: &Column) -> Option<Self> {
        if let Column::Same(Value::Tensor(items), _) = column {
            return (!items.shape().is_empty())
                .then(|| Self { items: items.clone(), offsets: None });
        }
        let list = column.to_list()?;
        Some(Self {
            items: list.items().as_dense()?.clone(),
            offsets: Some(list.offsets().clone()),
        })
    }

    #[inline]
    fn run(&self, row: usize) -> Range<usize> {
        self.offsets.as_ref().map_or_else(|| 0..self.items.shape()[0], |offsets| offsets.range(row))
    }
}

impl ArrayKernel for Concatenate {
    fn splices(&self) -> bool {
        true
    }

    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let (axis, dtype, rows) = (self.axis, common_dtype(inputs)?, rows_of(inputs));
        let (mut shape, mut total) = (Shape::from(inputs[0].shape()), 0);
        dims::axis_size(&shape, axis)?;
        for part in inputs {
            shape[axis] = dims::axis_size(part.shape(), axis)?;
            if *shape != *part.shape() {
                return Err(mismatch(&inputs[0], part));
            }
            total += shape[axis];
        }
        shape[axis] = total;
        Array::build(rows, dtype, &shape, &mut |out| {
            let (whole, mut start) = (Window::whole(dtype, &shape, true), 0);
            inputs.iter().try_for_each(|part| {
                let (mut place, len) = (whole.clone(), part.shape()[axis]);
                place.narrow(axis, start, len);
                start += len;
                part.write(rows, &place, out)
            })
        })
    }

    fn apply_to_lists(&self, inputs: &[Column]) -> Option<Column> {
        (self.axis == 0).then_some(())?;
        let parts: Vec<_> = inputs.iter().map(Part::of).collect::<Option<_>>()?;
        let first = &parts[0].items;
        parts.iter().all(|part| part.items.has_rows_like(first)).then_some(())?;
        let (rows, size) = (0..inputs[0].len(), first.row_size());
        let lengths = rows.clone().map(|row| parts.iter().map(|part| part.run(row).len()).sum());
        let offsets = Offsets::from_lengths(lengths);
        let bytes = Vec::from_iter(parts.iter().map(|part| part.items.bytes()));
        let items = first.build_like(&first.shape_with_rows(offsets.span().end), |mut out| {
            for row in rows {
                for (part, bytes) in parts.iter().zip(&bytes) {
                    let run = part.run(row);
                    let out = out.split_off_mut(..run.len() * size).expect("sized for all runs");
                    out.copy_from_slice(&bytes[run.start * size..run.end * size]);
                }
            }
        });
        Some(Column::list(offsets, Column::Dense(items.ok()?)))
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::reshaped_spec(inputs, |dims| {
            let mut dims = dims.clone();
            let sizes = inputs.iter().map(|part| *part.dims()?.get(self.axis)?);
            *dims.get_mut(self.axis)? = sizes.sum();
            Some(dims)
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stack {
    axis: usize,
}

impl ArrayKernel for Stack {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let (axis, dtype, rows) = (self.axis, common_dtype(inputs)?, rows_of(inputs));
        let first = &inputs[0];
        if let Some(odd) = inputs.iter().find(|part| part.shape() != first.shape()) {
            return Err(mismatch(first, odd));
        }
        let mut shape = Shape::from(first.shape());
        shape.insert(dims::position(axis as i64, shape.len() + 1)?, inputs.len());
        Array::build(rows, dtype, &shape, &mut |out| {
            let whole = Window::whole(dtype, &shape, true);
            inputs.iter().enumerate().try_for_each(|(position, part)| {
                let mut place = whole.clone();
                place.narrow(axis, position, 1);
                place.axes.remove(axis);
                part.write(rows, &place, out)
            })
        })
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::reshaped_spec(inputs, |dims| {
            let (before, after) = dims.split_at_checked(self.axis)?;
            Some([before, &[Some(inputs.len())], after].concat())
        })
    }
}
