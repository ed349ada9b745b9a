//! The product of an array and a small matrix or a vector, as in a change of colour space.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use headrace_engine::{DType, Error, Result, Shape, Spec, input, shape_text, with_word};
use num_traits::Zero;
use serde::Deserialize;

use crate::array::{Array, ArrayKernel, common_dtype, dims, rows_of};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Matmul {}

impl ArrayKernel for Matmul {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let (left, right, dtype) = (input(inputs, 0)?, input(inputs, 1)?, common_dtype(inputs)?);
        let (shape, depth): (Shape, _) = match (left.shape(), right.shape()) {
            ([outer @ .., depth], [same, width @ ..]) if depth == same && width.len() <= 1 => {
                (outer.iter().chain(width).copied().collect(), *depth)
            }
            (left, right) => {
                let (left, right) = (shape_text(left), shape_text(right));
                return Err(Error::data(format!("cannot multiply shapes {left} and {right}")));
            }
        };
        let rows = rows_of(inputs);
        Array::build(rows, dtype, &shape, &mut |out| {
            let size = out.len() / rows.unwrap_or(1);
            for (row, out) in out.chunks_exact_mut(size).enumerate() {
                let (a, b) = (left.row_in(left.bytes(), row), right.row_in(right.bytes(), row));
                match dtype {
                    DType::F32 => multiply(a, b, depth, out, |sum: f32, a, b| sum + a * b),
                    DType::F64 => multiply(a, b, depth, out, |sum: f64, a, b| sum + a * b),
                    _ if dtype.is_integer() => with_word!(dtype.size(), T => {
                        multiply(a, b, depth, out, |sum: T, a, b| sum.wrapping_add(a.wrapping_mul(b)))
                    }),
                    _ => {
                        return Err(Error::wrong_type(format!("cannot multiply {dtype} matrices")));
                    }
                }
            }
            Ok(())
        })
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        let width = inputs.get(1)?.dims()?.get(1..)?;
        dims::reshaped_spec(inputs, |dims| Some([dims.split_last()?.1, width].concat()))
    }
}

fn multiply<T: Pod + Zero>(
    left: &[u8],
    right: &[u8],
    depth: usize,
    out: &mut [u8],
    add_product: impl Fn(T, T, T) -> T,
) {
    let (left, right, out): (&[T], &[T], &mut [T]) =
        (cast_slice(left), cast_slice(right), cast_slice_mut(out));
    out.fill(T::zero());
    let Some(width) = right.len().checked_div(depth) else { return };
    if let [red, green, blue] = *right
        && depth == 3
    {
        // Colours to grey, in a loop that vectorizes.
        for (out, &[r, g, b]) in out.iter_mut().zip(left.as_chunks().0) {
            *out = add_product(add_product(add_product(T::zero(), r, red), g, green), b, blue);
        }
        return;
    }
    for (out, row) in out.chunks_exact_mut(width).zip(left.chunks_exact(depth)) {
        if width < 8 {
            for (column, out) in out.iter_mut().enumerate() {
                let term = |sum, k: usize| add_product(sum, row[k], right[k * width + column]);
                *out = (0..depth).fold(T::zero(), term);
            }
        } else {
            for (&a, weights) in row.iter().zip(right.chunks_exact(width)) {
                out.iter_mut().zip(weights).for_each(|(out, &b)| *out = add_product(*out, a, b));
            }
        }
    }
}
