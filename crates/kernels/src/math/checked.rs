//! Arithmetic on Python's integers, for as long as they fit in int64.

use bytemuck::cast_slice_mut;
use headrace_engine::{DType, Error, Result, Spec, input};
use serde::Deserialize;

use super::loops::integer_divmod;
use crate::array::{Array, ArrayKernel, dims, rows_of};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Op {
    Add,
    Subtract,
    Multiply,
    FloorDivide,
    Remainder,
    Power,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checked {
    op: Op,
}

impl Op {
    fn apply(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::FloorDivide => a.checked_div(b).map(|_| integer_divmod(a, b).0),
            Self::Remainder => (b != 0).then(|| integer_divmod(a, b).1),
            Self::Power => a.checked_pow(b.try_into().ok()?),
        }
    }
}

impl ArrayKernel for Checked {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let scalars = |index| {
            let array: &Array = input(inputs, index)?;
            dims::check_rank(array.shape(), 0).and_then(|()| array.integers())
        };
        let (op, lefts, rights) = (self.op, scalars(0)?, scalars(1)?);
        Array::build(rows_of(inputs), DType::I64, &[], &mut |out| {
            let pairs = lefts.iter().cycle().zip(rights.iter().cycle());
            for (out, (&a, &b)) in cast_slice_mut(out).iter_mut().zip(pairs) {
                *out = op.apply(a, b).ok_or_else(|| {
                    Error::data(format!("{op:?} of {a} and {b} has no int64 result"))
                })?;
            }
            Ok(())
        })
    }

    fn spec(&self, _: &[Spec]) -> Option<Spec> {
        Some(Spec::array(DType::I64, &[]))
    }
}
