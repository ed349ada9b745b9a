//! Elements, and chunks of them.

mod arrays;
pub mod buffer;
mod builder;
mod chunk;
mod column;
mod dtype;
mod lazy;
mod origin;
mod spec;
pub mod stack;
mod table;
mod tensor;
mod value;
mod wrapped;

pub use builder::ColumnBuilder;
pub use chunk::{Chunk, Element, FileName, Id};
pub use column::Column;
pub use dtype::{DType, Scalar};
pub use lazy::{AxisSlice, Lazy, View};
pub use origin::Origin;
pub use spec::{Dims, LeafType, Spec};
pub use table::Table;
pub use tensor::{Shape, Tensor, shape_text};
pub use value::{Blob, Keys, Layout, NamedTuple, Objects, Opaque, Value};
pub use wrapped::Wrapped;
