//! NumPy's universal functions, on operands of one dtype.

use headrace_engine::{DType, Error, ItemUse, Result, Spec, Value};
use serde::Deserialize;
use smallvec::SmallVec;

use super::cast::{cast, widen};
use super::elementwise;
use super::loops::Op;
use crate::array::{Array, ArrayKernel, common_dtype, dims};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ufunc {
    op: Op,
}

impl Ufunc {
    fn result_dtype(&self, operands: DType) -> DType {
        if self.op.gives_bool() { DType::Bool } else { operands }
    }
}

impl ArrayKernel for Ufunc {
    fn item_use(&self) -> ItemUse {
        ItemUse::Maps
    }

    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let (op, dtype, count) = (self.op, common_dtype(inputs)?, inputs.len());
        let inner = op.inner_loop(dtype).filter(|_| count == op.arity()).ok_or_else(|| {
            Error::wrong_type(format!("{op:?} does not take {count} operands of {dtype}"))
        })?;
        let mut operands: SmallVec<[_; 3]> = inputs.iter().map(widen).collect::<Result<_>>()?;
        // Of two zeros, NumPy keeps the first for float16 and the second for other floats.
        if dtype == DType::F16 && matches!(op, Op::Maximum | Op::Minimum) {
            operands.reverse();
        }
        let refusal = || Error::data("an integer cannot be raised to a negative power");
        let computed = self.result_dtype(operands[0].dtype());
        cast(&elementwise::map(&operands, computed, inner, &refusal)?, self.result_dtype(dtype))
    }

    fn defer(&self, inputs: &[Value]) -> Option<Value> {
        elementwise::defer(self, inputs)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        let dtype = inputs.iter().find_map(Spec::dtype).map(|dtype| self.result_dtype(dtype));
        dims::array_spec(dtype, dims::broadcast_specs(inputs))
    }
}
