//! Formats whose records are dicts, and files that hold arrays.

pub mod arrays;
pub mod arrow;
mod cells;
pub mod csv;
mod fields;
mod folders;
mod framed;
mod groups;
mod ipc;
pub mod json;
mod number;
mod parquet;
pub mod webdataset;

pub use folders::files;
use headrace_engine::{Registry, Result};

use self::groups::{TableFormat, TableSource};
use crate::source;
use crate::storage::File;

/// The files that the Parquet reader finds by these paths, patterns and folders.
pub fn parquet_files(patterns: &[&str]) -> Result<Vec<File>> {
    parquet::ParquetFile::find(patterns)
}

/// The files that the Arrow reader finds by these paths, patterns and folders.
pub fn arrow_files(patterns: &[&str]) -> Result<Vec<File>> {
    ipc::IpcFile::find(patterns)
}

pub fn register(registry: &mut Registry) {
    arrays::register(registry);
    registry.declare_operator::<arrow::ArrowBatches>();
    registry.add_kernel::<csv::DecodeCsv>("decode_csv");
    registry.add_operator::<TableSource<ipc::IpcFile>>(ipc::IpcFile::NAME);
    registry.add_operator::<TableSource<parquet::ParquetFile>>(parquet::ParquetFile::NAME);
    source::register::<framed::Framed<csv::Csv>>(registry);
    source::register::<framed::Framed<json::JsonLines>>(registry);
    source::register::<webdataset::WebDataset>(registry);
}
