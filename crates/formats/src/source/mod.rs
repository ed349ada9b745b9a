//! One source operator for every format that keeps records in files.
//!
//! A [`Format`] says how to read one file in order and, if it can, by position. [`FileSource`]
//! does the rest: finding the files, ids, mixing, skipping, indexing and reporting damage.

mod cursor;
mod files;
mod format;
mod offsets;
mod operator;
mod portions;
mod streams;
mod witness;

pub use cursor::by_index;
pub use format::{Access, Format, Index, PendingRecords, Records};
pub use offsets::{IndexStore, Offsets, cache_folder};
pub use operator::{FileSource, parts};

pub(crate) use files::paths_in;

/// Adds the operator that reads `F`.
pub fn register<F: Format>(registry: &mut headrace_engine::Registry) {
    registry.add_operator::<FileSource<F>>(F::NAME);
}
