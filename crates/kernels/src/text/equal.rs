//! `==` on arrays of strings.

use headrace_engine::{
    Call, Column, DType, Error, ItemUse, Kernel, Result, Spec, Tensor, Value, input,
};
use serde::Deserialize;

use super::{rows, strings};
use crate::array::{Array, dims};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Equal {}

impl Kernel for Equal {
    fn call(&self, inputs: &[Value], _: &mut Call) -> Result<Value> {
        let (left, right) = (input(inputs, 0)?, input(inputs, 1)?);
        let (lefts, rights) = (strings(left)?, strings(right)?);
        for text in lefts.iter().chain(rights) {
            // NumPy drops them from some kinds of operand, and not from others.
            if text.as_bytes()?.ends_with(&[0]) {
                return Err(Error::data("a string that ends in a zero byte cannot be compared"));
            }
        }
        let shape = dims::broadcast([left.shape(), right.shape()])?;
        let positions = |side: &Value| Array::positions(side.shape())?.broadcast_to(&shape);
        let (these, those) = (positions(left)?, positions(right)?);
        let (these, those) = (these.integers()?, those.integers()?);
        let equal = Tensor::build_bytes(DType::Bool, &shape, |out| {
            for (out, (&this, &that)) in out.iter_mut().zip(these.iter().zip(&*those)) {
                let (this, that) = (&lefts[this as usize], &rights[that as usize]);
                *out = u8::from(this.as_bytes()? == that.as_bytes()?);
            }
            Ok(())
        });
        equal.map(Value::from)
    }

    fn call_columns(&self, inputs: &[Column], _: &mut [Call]) -> Option<Column> {
        let ([Column::Same(one, _), all] | [all, Column::Same(one, _)]) = inputs else {
            return None;
        };
        let (one, all) = (one.as_bytes().ok()?, rows(all)?);
        all.iter().chain([&one]).all(|text| !text.ends_with(&[0])).then_some(())?;
        let equal = Vec::from_iter(all.iter().map(|text| u8::from(*text == one)));
        Tensor::from_bytes(DType::Bool, &[equal.len()], &equal).ok().map(Column::Dense)
    }

    fn item_use(&self) -> ItemUse {
        ItemUse::Maps
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        dims::typed(DType::Bool, dims::broadcast_specs(inputs))
    }
}
