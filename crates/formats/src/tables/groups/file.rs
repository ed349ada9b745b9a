//! What a format of row groups has to provide.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{Column, Result};

use crate::storage::File;
use crate::tables::arrow::Type;

/// One open file, whose rows come in groups and whose columns lie apart.
pub trait TableFile: Send + Sync + 'static {
    fn file(&self) -> &File;

    /// The name and the type of each field.
    fn fields(&self) -> &[(Arc<str>, Type)];

    /// How many rows each group has.
    fn group_rows(&self) -> Vec<usize>;

    /// Roughly the memory that a field of a group takes once it is decoded. The order of a
    /// shuffle depends on it, so it must never change.
    fn decoded_bytes(&self, group: usize, field: usize) -> u64;

    /// Adds where a field of a group is stored to `ranges`.
    fn add_ranges(&self, group: usize, field: usize, ranges: &mut Vec<Range<u64>>);

    /// How many rows of a group are null in a field, if the file says.
    fn null_count(&self, group: usize, field: usize) -> Option<usize>;

    /// Two rows of type `kind`, between which a field of a group lies, if the file says.
    fn bounds(&self, _group: usize, _field: usize, _kind: &Type) -> Option<Column> {
        None
    }

    /// Starts decoding a field of a group, `batch` rows at a time.
    fn reader(
        self: Arc<Self>,
        group: usize,
        field: usize,
        batch: usize,
        stored: &Arc<Stored>,
    ) -> Result<Box<dyn FieldReader>>;
}

pub trait TableFormat: TableFile + Sized {
    /// The name of the operator.
    const NAME: &'static str;

    /// The files that paths, patterns and folders name.
    fn find(patterns: &[&str]) -> Result<Vec<File>>;

    /// Reads what the file says of its contents.
    fn open(file: File) -> Result<Self>;
}

pub trait FieldReader: Send {
    /// The next batch, which has this many `rows`, as the type `kind`.
    fn next(&mut self, rows: usize, kind: &Type) -> Result<Column>;
}

/// A file, with the parts of it that were fetched ahead.
pub struct Stored {
    file: File,
    /// In order, each after its offset.
    fetched: Vec<(u64, Bytes)>,
}

impl Stored {
    pub fn new(file: &File, mut fetched: Vec<(u64, Bytes)>) -> Arc<Self> {
        fetched.sort_unstable_by_key(|(start, _)| *start);
        Arc::new(Self { file: file.clone(), fetched })
    }

    /// The bytes of `range`, if they were fetched.
    pub fn fetched(&self, range: &Range<u64>) -> Option<Bytes> {
        let before = self.fetched.partition_point(|(start, _)| *start <= range.start);
        let (start, part) = self.fetched[..before].last()?;
        let (from, to) = (range.start - start, range.end.checked_sub(*start)?);
        (from <= to && to <= part.len() as u64).then(|| part.slice(from as usize..to as usize))
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.fetched(&range).map_or_else(|| self.file.read_range(range), Ok)
    }
}
