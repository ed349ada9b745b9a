//! Functions of an array's shape alone. They never compute a lazy array.

use headrace_engine::{Call, Column, DType, ItemUse, Kernel, Result, Spec, Tensor, Value, input};
use serde::Deserialize;

use crate::array::{Array, dims};

pub trait OfShape: Send + Sync + 'static {
    /// `rest` are the inputs after the measured one.
    fn apply(&self, shape: &[usize], rest: &[Array]) -> Result<Array>;

    /// Whether the result is the length of a list whose items have this many axes.
    fn is_length(&self, _item_rank: usize) -> bool {
        false
    }

    fn spec(&self, _inputs: &[Spec]) -> Option<Spec> {
        Some(Spec::array(DType::I64, &[]))
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Measure<K>(K);

impl<K: OfShape> Kernel for Measure<K> {
    fn call(&self, inputs: &[Value], _: &mut Call) -> Result<Value> {
        let measured = input(inputs, 0)?;
        let rest: Vec<_> = inputs[1..].iter().map(Array::of).collect::<Result<_>>()?;
        let result = match measured {
            Value::Opaque(_) | Value::Nest(..) => {
                self.0.apply(measured.to_tensor()?.shape(), &rest)
            }
            _ => self.0.apply(measured.shape(), &rest),
        };
        result.map(Array::into_value)
    }

    fn call_columns(&self, inputs: &[Column], calls: &mut [Call]) -> Option<Column> {
        if let [Column::List(list)] = inputs
            && self.0.is_length(list.item_rank()?)
        {
            let lengths = Vec::from_iter(list.offsets().lengths().map(|length| length as i64));
            return Tensor::from_slice(&[lengths.len()], &lengths).ok().map(Column::Dense);
        }
        let arrays: Vec<_> = inputs.iter().map(Array::of_column).collect::<Option<_>>()?;
        let (measured, rest) = arrays.split_first()?;
        Some(self.0.apply(measured.shape(), rest).ok()?.into_column(calls.len()))
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn item_use(&self) -> ItemUse {
        ItemUse::Measures
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        self.0.spec(inputs).unwrap_or(Spec::Unknown)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WholeShape {}

impl OfShape for WholeShape {
    fn apply(&self, shape: &[usize], _: &[Array]) -> Result<Array> {
        let sizes: Vec<_> = shape.iter().map(|&size| size as i64).collect();
        Tensor::from_slice(&[sizes.len()], &sizes).map(Array::from)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::array_spec(Some(DType::I64), Some(vec![inputs.first()?.dims().map(Vec::len)]))
    }
}

/// The size of one axis, which may count from the end.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dim {
    axis: i64,
}

impl OfShape for Dim {
    fn is_length(&self, item_rank: usize) -> bool {
        dims::position(self.axis, item_rank + 1).is_ok_and(|axis| axis == 0)
    }

    fn apply(&self, shape: &[usize], _: &[Array]) -> Result<Array> {
        Ok(Tensor::scalar(shape[dims::position(self.axis, shape.len())?] as i64).into())
    }
}

/// The product of the sizes of some axes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Size {
    axes: Vec<usize>,
}

impl OfShape for Size {
    fn is_length(&self, _: usize) -> bool {
        self.axes == [0]
    }

    fn apply(&self, shape: &[usize], _: &[Array]) -> Result<Array> {
        let sizes = self.axes.iter().map(|&axis| dims::axis_size(shape, axis));
        Ok(Tensor::scalar(sizes.product::<Result<usize>>()? as i64).into())
    }
}

/// Each item's position in the flattened array. Indexing these says where an assignment writes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Positions {}

impl OfShape for Positions {
    fn apply(&self, shape: &[usize], _: &[Array]) -> Result<Array> {
        Array::positions(shape)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::array_spec(Some(DType::I64), inputs.first()?.dims().cloned())
    }
}
