//! Runs an array function on one element, on columns, on lazy arrays and on arrays of objects.

use std::sync::Arc;

use headrace_engine::{Call, Column, ItemUse, Kernel, Objects, Result, Spec, Value};
use serde::Deserialize;
use smallvec::SmallVec;

use super::Array;

pub trait ArrayKernel: Send + Sync + 'static {
    fn item_use(&self) -> ItemUse {
        ItemUse::Other
    }

    /// See [`Kernel::splices`].
    fn splices(&self) -> bool {
        self.item_use() == ItemUse::Pads
    }

    /// An error on columns has their rows done one by one.
    fn apply(&self, inputs: &[Array]) -> Result<Array>;

    /// Does columns of which some are lists, by their offsets.
    fn apply_to_lists(&self, _inputs: &[Column]) -> Option<Column> {
        None
    }

    /// The result without computing the lazy inputs, if it can be had.
    fn defer(&self, _inputs: &[Value]) -> Option<Value> {
        None
    }

    fn spec(&self, _inputs: &[Spec]) -> Option<Spec> {
        None
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct OnArrays<K>(pub K);

headrace_engine::forward_parameters!(OnArrays);

type Arrays = SmallVec<[Array; 3]>;

fn call(kernel: &dyn ArrayKernel, inputs: &[Value]) -> Result<Value> {
    if inputs.iter().any(Value::has_lazy)
        && let Some(deferred) = kernel.defer(inputs)
    {
        return Ok(deferred);
    }
    if let [Value::Objects(objects), rest @ ..] = inputs
        && kernel.item_use() == ItemUse::Moves
    {
        return rearrange(kernel, objects, rest);
    }
    let arrays: Arrays = inputs.iter().map(Array::of).collect::<Result<_>>()?;
    kernel.apply(&arrays).map(Array::into_value)
}

/// Moves objects as the kernel moves their positions.
fn rearrange(kernel: &dyn ArrayKernel, objects: &Objects, rest: &[Value]) -> Result<Value> {
    let arrays = [Array::positions(&objects.shape)].into_iter().chain(rest.iter().map(Array::of));
    let moved = kernel.apply(&arrays.collect::<Result<Arrays>>()?)?;
    let mut items: Vec<_> =
        moved.integers()?.iter().map(|&from| objects.items[from as usize].clone()).collect();
    Ok(match moved.shape() {
        [] => items.remove(0),
        shape => Value::Objects(Arc::new(Objects { shape: shape.into(), items })),
    })
}

fn call_columns(kernel: &dyn ArrayKernel, inputs: &[Column], len: usize) -> Option<Column> {
    if inputs.iter().any(|input| matches!(input, Column::List(_))) {
        return kernel.apply_to_lists(inputs);
    }
    let arrays: Arrays = inputs.iter().map(Array::of_column).collect::<Option<_>>()?;
    Some(kernel.apply(&arrays).ok()?.into_column(len))
}

impl<K: ArrayKernel> Kernel for OnArrays<K> {
    fn call(&self, inputs: &[Value], _: &mut Call) -> Result<Value> {
        call(&self.0, inputs)
    }

    fn call_columns(&self, inputs: &[Column], calls: &mut [Call]) -> Option<Column> {
        call_columns(&self.0, inputs, calls.len())
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn item_use(&self) -> ItemUse {
        self.0.item_use()
    }

    fn splices(&self) -> bool {
        self.0.splices()
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        self.0.spec(inputs).unwrap_or(Spec::Unknown)
    }
}
