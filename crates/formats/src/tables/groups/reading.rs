//! One file at a time, which is all that can be done when paths differ between passes.

use std::marker::PhantomData;
use std::sync::Arc;

use headrace_engine::{Result, Spec, Stream, Task};
use serde::Deserialize;

use super::file::TableFormat;
use super::lanes::Lanes;
use super::listing::Succession;
use super::partitions::{self, Partition};
use super::table::Options;
use crate::source::{Format, PendingRecords, Records};
use crate::storage::File;

#[derive(Deserialize)]
#[serde(transparent, bound = "")]
pub struct Reading<F> {
    pub options: Options,
    #[serde(skip)]
    files: Succession,
    #[serde(skip)]
    format: PhantomData<F>,
}

impl<F> Reading<F> {
    /// What the folders in `path` say, if they give columns.
    pub fn partitions(&self, path: &str) -> Vec<Partition> {
        if self.options.partitions == Some(false) { Vec::new() } else { partitions::parse(path) }
    }
}

impl<F: TableFormat> Format for Reading<F> {
    const NAME: &'static str = F::NAME;
    const FILES_AT_ONCE: usize = 4;
    const READS_THROUGH: bool = false;

    fn find(patterns: &[&str]) -> Result<Vec<File>> {
        F::find(patterns)
    }

    fn spec(&self) -> Spec {
        self.files.table().map_or(Spec::Unknown, |table| table.spec())
    }

    fn open(self: &Arc<Self>, file: &File) -> Result<Box<dyn Records>> {
        let (opened, folders) =
            (Arc::new(F::open(file.clone())?), self.partitions(&file.to_string()));
        let (table, parts) = self.files.add(opened, &folders, &self.options)?;
        Ok(Box::new(Lanes::new(table, F::NAME, parts, false)))
    }
}

impl Records for Lanes {
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>> {
        let Some(task) = Stream::next(self, want)? else { return Ok(None) };
        if let Task::Ready(chunk) = &task
            && let Some((_, gap)) = chunk.column.failures().next()
        {
            return Err(gap.clone());
        }
        Ok(Some(PendingRecords::new(task.rows(), || Ok(task.run()?.column))))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        Stream::skip(self, count)
    }
}
