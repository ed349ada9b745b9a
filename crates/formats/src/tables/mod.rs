//! Formats whose records are dicts, and files that hold arrays.

pub mod arrays;
mod cells;
pub mod csv;
mod fields;
mod framed;
pub mod json;
mod number;
pub mod parquet;
pub mod webdataset;

use headrace_engine::Registry;

use crate::source;

pub fn register(registry: &mut Registry) {
    arrays::register(registry);
    registry.add_kernel::<csv::DecodeCsv>("decode_csv");
    registry.add_operator::<parquet::ParquetSource>("parquet");
    source::register::<framed::Framed<csv::Csv>>(registry);
    source::register::<framed::Framed<json::JsonLines>>(registry);
    source::register::<webdataset::WebDataset>(registry);
}
