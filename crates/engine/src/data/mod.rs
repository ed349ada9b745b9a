//! Elements, and chunks of them.

mod arrays;
pub mod buffer;
mod builder;
mod chunk;
mod column;
mod concat;
mod dictionary;
mod dtype;
mod interleave;
mod lazy;
mod list;
pub(crate) mod mapping;
mod marked;
mod nullable;
pub(crate) mod nulls;
mod offsets;
mod origin;
pub(crate) mod reading;
mod runs;
mod spec;
pub mod stack;
mod strings;
mod table;
mod tensor;
#[cfg(test)]
pub(crate) mod tests;
mod value;
mod wrapped;

pub use builder::ColumnBuilder;
pub use chunk::{Chunk, Element, FileName, Id};
pub use column::Column;
pub use dictionary::{Dictionary, Entries};
pub use dtype::{DType, Scalar};
pub use lazy::{AxisSlice, Lazy, View};
pub use list::List;
pub use nullable::Nullable;
pub use offsets::Offsets;
pub use origin::Origin;
pub use spec::{Dims, LeafType, Spec};
pub use strings::{Strings, StringsBuilder};
pub use table::Table;
pub use tensor::{Shape, Tensor, shape_text};
pub use value::{Blob, Keys, Layout, NamedTuple, Objects, Opaque, Value};
pub use wrapped::Wrapped;
