//! Passes along one axis in which order matters.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use headrace_engine::simd::multiversion;
use headrace_engine::{DType, Error, Result, Shape, Spec, input, with_word};
use serde::Deserialize;

use super::cast::widen;
use super::elementwise::with_number;
use super::loops::is_nan;
use crate::array::{Array, ArrayKernel, dims};

/// `argmax` or `argmin`: the first such position, or that of the first NaN.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArgExtreme {
    largest: bool,
    axis: usize,
}

impl ArrayKernel for ArgExtreme {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let array = widen(input(inputs, 0)?)?;
        let (_, len, inner) = dims::around(array.shape(), self.axis)?;
        if len == 0 {
            return Err(Error::data("an empty axis has no smallest or largest item"));
        }
        let mut shape = Shape::from(array.shape());
        shape.remove(self.axis);
        Array::build(array.rows(), DType::I64, &shape, &mut |out| {
            let (items, out) = (array.bytes(), cast_slice_mut(out));
            with_number!(array.dtype(), T => match self.largest {
                true => find(cast_slice(items), len, inner, out, T::le),
                false => find(cast_slice(items), len, inner, out, T::ge),
            });
            Ok(())
        })
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        let mut dims = inputs.first()?.dims().filter(|dims| self.axis < dims.len())?.clone();
        dims.remove(self.axis);
        dims::array_spec(Some(DType::I64), Some(dims))
    }
}

#[multiversion(Avx2)]
fn find<T: Pod + PartialOrd>(
    items: &[T],
    len: usize,
    inner: usize,
    out: &mut [i64],
    is_no_better: impl Fn(&T, &T) -> bool,
) {
    /// This many neighbours are passed over at once if none of them is better.
    const STRETCH: usize = 128;
    for (block, out) in items.chunks_exact(len * inner).zip(out.chunks_exact_mut(inner)) {
        for (first, out) in out.iter_mut().enumerate() {
            let (mut best, mut found) = (block[first], 0);
            'search: for start in (0..len).step_by(STRETCH) {
                if inner == 1
                    && let Some(stretch) = block[start..].first_chunk::<STRETCH>()
                    && stretch.iter().fold(true, |all, item| all & is_no_better(item, &best))
                {
                    continue;
                }
                for position in start..len.min(start + STRETCH) {
                    let item = block[first + position * inner];
                    if !is_no_better(&item, &best) {
                        (best, found) = (item, position);
                        if is_nan(best) {
                            break 'search;
                        }
                    }
                }
            }
            *out = found as i64;
        }
    }
}

/// The result has the input's dtype.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CumulativeSum {
    axis: usize,
}

impl ArrayKernel for CumulativeSum {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let array = input(inputs, 0)?;
        let (dtype, (_, len, inner)) = (array.dtype(), dims::around(array.shape(), self.axis)?);
        Array::build(array.rows(), dtype, array.shape(), &mut |out| {
            out.copy_from_slice(array.bytes());
            match dtype {
                DType::Bool => accumulate(out, len, inner, |a: u8, b| a | b),
                DType::F16 => accumulate(out, len, inner, |a: half::f16, b| a + b),
                DType::BF16 => accumulate(out, len, inner, |a: half::bf16, b| a + b),
                DType::F32 => accumulate(out, len, inner, |a: f32, b| a + b),
                DType::F64 => accumulate(out, len, inner, |a: f64, b| a + b),
                _ => with_word!(dtype.size(), T => accumulate(out, len, inner, T::wrapping_add)),
            }
            Ok(())
        })
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        inputs.first().cloned()
    }
}

fn accumulate<T: Pod>(items: &mut [u8], len: usize, inner: usize, add: impl Fn(T, T) -> T) {
    for block in cast_slice_mut::<_, T>(items).chunks_exact_mut(len * inner) {
        if inner == 1 {
            let mut sum = block[0];
            for item in &mut block[1..] {
                sum = add(sum, *item);
                *item = sum;
            }
        } else {
            (inner..block.len()).for_each(|i| block[i] = add(block[i - inner], block[i]));
        }
    }
}
