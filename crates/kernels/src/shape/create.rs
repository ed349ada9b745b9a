//! New arrays.

use headrace_engine::{DType, Error, Result, Shape, Spec, Tensor, input};
use serde::Deserialize;

use super::measure::OfShape;
use crate::array::{Array, ArrayKernel, Int, dims};

/// Of a scalar, this makes `zeros`, `ones` and `full`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BroadcastTo {
    shape: Vec<Int>,
}

impl ArrayKernel for BroadcastTo {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let shape: Shape =
            self.shape.iter().map(|size| size.size(inputs)).collect::<Result<_>>()?;
        input(inputs, 0)?.broadcast_to(&shape)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        let dims = self.shape.iter().map(|size| size.fixed_size()).collect();
        dims::array_spec(inputs.first()?.dtype(), Some(dims))
    }
}

/// The second input, broadcast to the shape of the first.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FullLike {}

impl OfShape for FullLike {
    fn apply(&self, shape: &[usize], rest: &[Array]) -> Result<Array> {
        input(rest, 0)?.broadcast_to(shape)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::array_spec(inputs.get(1)?.dtype(), inputs[0].dims().cloned())
    }
}

/// The int64 items of Python's `range`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arange {
    start: Int,
    stop: Int,
    step: Int,
}

impl ArrayKernel for Arange {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let (start, step) = (self.start.get(inputs)?, self.step.get(inputs)?);
        let len = range_len(start, self.stop.get(inputs)?, step)?;
        let items = Tensor::build(&[len], |out| {
            let item = |index: i64| start.wrapping_add(index.wrapping_mul(step));
            out.iter_mut().zip(0..).for_each(|(out, index)| *out = item(index));
            Ok(())
        });
        items.map(Array::from)
    }

    fn spec(&self, _: &[Spec]) -> Option<Spec> {
        let len = || range_len(self.start.fixed()?, self.stop.fixed()?, self.step.fixed()?).ok();
        dims::array_spec(Some(DType::I64), Some(vec![len()]))
    }
}

pub fn range_len(start: i64, stop: i64, step: i64) -> Result<usize> {
    if step == 0 {
        return Err(Error::data("a step cannot be zero"));
    }
    let distance = if (stop > start) == (step > 0) { stop.abs_diff(start) } else { 0 };
    Ok(distance.div_ceil(step.unsigned_abs()) as usize)
}
