//! What a file format has to provide.

use std::sync::Arc;

use headrace_engine::{Column, Error, Result, Spec};
use serde::de::DeserializeOwned;

use super::IndexStore;
use crate::storage::{self, File, Reader};

/// A way of keeping records in a file. Register it with [`register`](super::register).
///
/// The implementing struct holds the parameters other than `index`. Errors need not name the
/// step, the file or the record, which are added. There are two kinds of bad input:
///
/// - A bad record whose neighbours can still be found is a `Value::Failed` row.
/// - Damage that hides the rest of the file is an `Err` from [`Format::open`] or
///   [`Records::next`], after the records before it. It becomes one failed row that is marked as
///   a gap, and reading goes on with the next file.
///
/// An error that is not [of an element](Error::is_of_element) ends the pass instead.
pub trait Format: DeserializeOwned + Send + Sync + 'static {
    /// The name of the operator.
    const NAME: &'static str;
    /// How many files a shuffle draws from at once.
    const FILES_AT_ONCE: usize = 16;
    /// Whether `open` reads through a `Reader`, so that a download is worth starting early.
    const READS_THROUGH: bool = true;

    /// The files that paths and patterns name.
    fn find(patterns: &[&str]) -> Result<Vec<File>> {
        storage::files(patterns)
    }

    /// Checks the parameters, and works out whatever follows from them and the first file, such
    /// as a schema. There is no file if the paths come from a dataset that varies or is empty.
    fn prepare(&mut self, _first: Option<&File>) -> Result<()> {
        Ok(())
    }

    /// Like [`Format::prepare`], for a format that the first file may not tell enough. It is given
    /// every file that is not empty.
    fn prepare_from_all(&mut self, files: &[&File]) -> Result<()> {
        self.prepare(files.first().copied())
    }

    /// What is sure of every record.
    fn spec(&self) -> Spec {
        Spec::Unknown
    }

    /// Starts reading a file in order. A file of no bytes has no records, and is never opened.
    fn open(self: &Arc<Self>, file: &File) -> Result<Box<dyn Records>>;

    /// What it takes to fetch the file's records by position. It may look at the file's start.
    fn access(&self, _file: &File) -> Result<Access> {
        Ok(Access::InOrder("this format can only be read in order".into()))
    }

    /// Finds the records of a file whose [`Access`] allows it.
    fn index(self: &Arc<Self>, _file: &File, _store: &IndexStore) -> Result<Box<dyn Index>> {
        Err(Error::internal("a format that is read in order was indexed"))
    }

    /// Lines for `explain`.
    fn explain(&self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// The file says where its records are, so it is indexed wherever it is and however large.
    Direct,
    /// The file must be read through once. Unasked, that is done for local files up to 32 GB in all.
    Scanned,
    /// It cannot be done, for this reason.
    InOrder(String),
}

impl Access {
    /// Records have byte offsets only in a file that is read as it is stored.
    pub fn if_raw(self, reader: &Reader) -> Self {
        if reader.is_raw() { self } else { Self::InOrder("it is compressed or re-encoded".into()) }
    }
}

/// One file being read in order. One thread at a time calls it, so it should only find where
/// records begin, and leave checksums and parsing to its [`PendingRecords`].
pub trait Records: Send {
    /// The next 1 to `want` records, or `None` at the end. It is not called after that or an error.
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>>;

    /// Passes over up to `count` records more quickly than `next` would, and returns how many.
    /// The rest are taken from `next`, and dropped unmade.
    fn skip(&mut self, _count: u64) -> Result<u64> {
        Ok(0)
    }
}

/// The records of one file by position. They are the same as those read in order.
pub trait Index: Send + Sync {
    /// How many records come before the end or the damage.
    fn count(&self) -> u64;

    /// What hides the rest of the file, if anything does.
    fn damage(&self) -> Option<&Error> {
        None
    }

    /// One row for each of `records`, which ascend, may repeat, and are below the count.
    fn fetch(&self, records: &[u64]) -> Result<Column>;
}

/// A promise of an exact number of records. An `Err` from its work fails each of them.
pub struct PendingRecords {
    pub(super) count: usize,
    pub(super) work: Box<dyn FnOnce() -> Result<Column> + Send>,
}

impl PendingRecords {
    pub fn new(count: usize, work: impl FnOnce() -> Result<Column> + Send + 'static) -> Self {
        Self { count, work: Box::new(work) }
    }

    pub fn ready(column: Column) -> Self {
        Self::new(column.len(), || Ok(column))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn run(self) -> Result<Column> {
        (self.work)()
    }
}
