//! Parquet files.

mod claims;
mod field;
mod file;
mod pages;

pub use file::ParquetFile;
