//! Choosing between two arrays by a mask.

use headrace_engine::{DType, Error, ItemUse, Result, Shape, Spec, Value, input, with_word};
use serde::Deserialize;

use super::elementwise::{self, Loop, map3};
use crate::array::{Array, ArrayKernel, common_dtype, dims};
use crate::shape::check_mask;

/// `np.where(condition, chosen, otherwise)`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Where {}

impl ArrayKernel for Where {
    fn item_use(&self) -> ItemUse {
        ItemUse::Maps
    }

    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        if inputs.len() != 3 || inputs[0].dtype() != DType::Bool {
            return Err(Error::wrong_type("expected a bool condition and two arrays"));
        }
        let dtype = common_dtype(&inputs[1..])?;
        let inner: Loop = with_word!(dtype.size(), T => |runs, out| {
            map3(runs, out, |condition: u8, a: T, b: T| if condition != 0 { a } else { b })
        });
        elementwise::map(inputs, dtype, inner, &|| Error::internal("a choice was refused"))
    }

    fn defer(&self, inputs: &[Value]) -> Option<Value> {
        elementwise::defer(self, inputs)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::array_spec(inputs.get(1)?.dtype(), dims::broadcast_specs(inputs))
    }
}

/// The array after `array[mask] = scalar`, from those three.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FillMasked {}

impl ArrayKernel for FillMasked {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let (array, mask, fill) = (input(inputs, 0)?, input(inputs, 1)?, input(inputs, 2)?);
        check_mask(mask, array.shape())?;
        let mut shape = Shape::from(mask.shape());
        shape.resize(array.shape().len(), 1);
        Where {}.apply(&[mask.reshape(&shape)?, fill.reshape(&[])?, array.clone()])
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        inputs.first().cloned()
    }
}
