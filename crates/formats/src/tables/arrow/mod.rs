//! Arrow's types and arrays, to and from the engine's columns.

mod batches;
mod cast;
mod convert;
mod export;
mod held;
mod tensors;
mod types;

pub use arrow_array::ffi_stream::FFI_ArrowArrayStream as ArrayStream;
pub(super) use batches::ArrowBatches;
pub(super) use convert::{Converter, nulls};
pub use held::Arrays;
pub(super) use types::{Clock, Type, Unit};
