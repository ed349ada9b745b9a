//! Arrays whose items are computed only when, and where, they are needed.

use std::any::Any;

use crate::{DType, Origin, Result, Tensor, Value};

/// `len` positions of an axis, from `start`, `step` apart. All lie within the axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AxisSlice {
    pub start: usize,
    pub len: usize,
    pub step: isize,
}

/// A rearrangement of an array, with one entry for each of its axes.
#[derive(Clone, Copy, Debug)]
pub enum View<'a> {
    Slice(&'a [AxisSlice]),
    Transpose(&'a [usize]),
}

/// A promise of an array, such as an image that is not decoded yet.
///
/// Kernels that understand it add their work to the promise, so steps fuse however the function
/// is spelled. `batch` then has the result written once, straight into its row.
pub trait Lazy: Any + Send + Sync {
    fn dtype(&self) -> DType;

    fn shape(&self) -> &[usize];

    /// Computes the items. `out` has the array's size and is aligned for its dtype.
    fn write(&self, out: &mut [u8]) -> Result<()>;

    /// The memory that the promise holds meanwhile.
    fn held_bytes(&self) -> usize;

    /// The fused stages, for `explain`.
    fn stages(&self) -> Vec<String>;

    /// What the computed array stands for.
    fn origin(&self) -> Origin {
        Origin::Native
    }

    /// Absorbs an item-by-item function, or declines.
    ///
    /// `function` broadcasts its argument against arrays of the `operands` shapes. The promise may
    /// call it on a table of every value that it can take, of its own rank and dtype.
    fn map_items(
        &self,
        _operands: &[&[usize]],
        _function: &dyn Fn(Tensor) -> Result<Tensor>,
    ) -> Option<Value> {
        None
    }

    /// Absorbs the function that `before` absorbed to become `after`, without calling it, or declines.
    fn map_items_like(&self, _before: &dyn Lazy, _after: &dyn Lazy) -> Option<Value> {
        None
    }

    /// Absorbs a slice or a transposition, or declines.
    fn view(&self, _view: View<'_>) -> Option<Value> {
        None
    }
}

impl dyn Lazy {
    pub fn compute(&self) -> Result<Tensor> {
        let array = Tensor::build_bytes(self.dtype(), self.shape(), |out| self.write(out))?;
        Ok(array.with_origin(self.origin()))
    }

    pub fn downcast<T: Lazy>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}
