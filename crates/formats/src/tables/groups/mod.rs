//! Tables that are stored column by column in groups of rows, as Parquet and Arrow files are. Only
//! the wanted columns are fetched and decoded.
//!
//! A row cannot be decoded without its neighbours. So a table that fits in memory is indexed by
//! keeping its row groups once they are decoded, and a larger one is shuffled as a stream of
//! several row groups at once.

mod blocks;
mod catalog;
mod comparison;
mod dictionaries;
mod file;
mod filters;
mod lanes;
mod listing;
mod part;
mod partitions;
mod reading;
mod schema;
mod source;
mod table;

pub use file::{FieldReader, Stored, TableFile, TableFormat};
pub use source::TableSource;
