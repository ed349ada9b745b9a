//! Parquet. Only the wanted columns are fetched and decoded.
//!
//! A row cannot be decoded without its neighbours. So a table that fits in memory is indexed by
//! keeping its row groups once they are decoded, and a larger one is shuffled as a stream of
//! several row groups at once.

mod catalog;
mod claims;
mod convert;
mod file;
mod lanes;
mod table;

use std::sync::{Arc, OnceLock};

use headrace_engine::random::Permutation;
use headrace_engine::{
    Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream,
};
use serde::Deserialize;

use self::catalog::{Catalog, parts_of};
use self::file::ParquetFile;
use self::lanes::Lanes;
use self::table::Table;
use super::fields::{ColumnRef, Hint};
use crate::source::{FileSource, Format, Records, Rows};
use crate::storage::File;

/// The most that is kept decoded, unasked. It is fixed, so that every machine gives one order.
const MOST_INDEXED_BYTES: u64 = 2 << 30;

/// Reads one file at a time, which is all that can be done when paths differ between passes.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Parquet {
    columns: Option<Vec<ColumnRef>>,
    /// The only keys that the next step uses, if that is known.
    looked_up: Vec<String>,
    record_defaults: Vec<Hint>,
    #[serde(skip)]
    table: OnceLock<Arc<Table>>,
}

impl Parquet {
    /// The columns, which the first file to be opened decides.
    fn table(&self, file: &File) -> Result<Arc<Table>> {
        if let Some(table) = self.table.get() {
            return Ok(table.clone());
        }
        let table = ParquetFile::open(file.clone()).and_then(|file| {
            Table::new(&file, self.columns.as_deref(), &self.looked_up, &self.record_defaults)
        });
        let table = table.map_err(|error| error.in_file(file))?;
        Ok(self.table.get_or_init(|| Arc::new(table)).clone())
    }
}

impl Format for Parquet {
    const NAME: &'static str = "parquet";
    const FILES_AT_ONCE: usize = 4;

    fn prepare(&mut self, first: Option<&File>) -> Result<()> {
        first.map_or(Ok(()), |file| self.table(file).map(drop))
    }

    fn spec(&self) -> Spec {
        self.table.get().map_or(Spec::Unknown, |table| table.spec())
    }

    fn open(self: &Arc<Self>, file: &File) -> Result<Box<dyn Records>> {
        let table = self.table(file)?;
        let parts = parts_of(&table, file, 0)?;
        Ok(Box::new(Lanes::new(table, parts.into_iter(), false)))
    }

    fn explain(&self) -> Vec<String> {
        let line = |table: &Arc<Table>| format!("{} of {} columns", table.width(), table.available);
        self.table.get().map(line).into_iter().collect()
    }
}

impl Records for Lanes {
    fn next(&mut self, want: usize) -> Result<Option<Rows>> {
        let Some(task) = Stream::next(self, want)? else { return Ok(None) };
        if let headrace_engine::Task::Ready(chunk) = &task
            && let Some((_, gap)) = chunk.column.failures().next()
        {
            return Err(gap.clone());
        }
        Ok(Some(Rows::new(task.rows(), || Ok(task.run()?.column))))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        Stream::skip(self, count)
    }
}

#[derive(Deserialize)]
pub struct ParquetSource {
    index: Option<bool>,
    /// Finds the files, and says what identifies them.
    #[serde(flatten)]
    files: FileSource<Parquet>,
    #[serde(skip)]
    catalog: OnceLock<Catalog>,
}

impl ParquetSource {
    /// There is none if the paths may differ between passes.
    fn catalog(&self) -> Result<Option<&Catalog>> {
        if self.catalog.get().is_none() {
            let files: Vec<_> = self.files.files().into_iter().flatten().collect();
            let Some(first) = files.first() else { return Ok(None) };
            _ = self.catalog.set(Catalog::read(self.files.format().table(first)?, files)?);
        }
        Ok(self.catalog.get())
    }

    fn indexed(&self) -> Result<Option<&Catalog>> {
        let fits = |catalog: &Catalog| catalog.decoded_bytes <= MOST_INDEXED_BYTES;
        Ok(self.catalog()?.filter(|catalog| self.index.unwrap_or_else(|| fits(catalog))))
    }
}

impl Operator for ParquetSource {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        self.files.prepare(parts)?;
        if self.index == Some(true) && self.files.files().is_none() {
            return Err(Error::plan("paths that are shuffled or computed cannot be indexed")
                .remedy("Pass them as a list, and shuffle the rows instead"));
        }
        Ok(())
    }

    fn properties(&self) -> Properties {
        self.files.properties()
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(self.catalog()?.map_or(Cardinality::Unknown, |all| Cardinality::Known(all.rows())))
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(self.indexed()?.is_some())
    }

    fn fetch(&self, _plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let catalog = self.indexed()?.ok_or_else(|| Error::internal("a stream was fetched"))?;
        let what = "keeping the decoded table, which index=False avoids,";
        pass.check_fits(catalog.decoded_bytes as usize, what)?;
        catalog.fetch(positions)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let Some(Catalog { table, parts, .. }) = self.catalog()? else {
            return self.files.stream(plan, pass);
        };
        Ok(Box::new(Lanes::new(table.clone(), parts.iter().cloned(), false)))
    }

    fn stream_mixed(&self, plan: &Plan, key: u64, pass: &Pass) -> Result<Option<Box<dyn Stream>>> {
        let Some(Catalog { table, parts, .. }) = self.catalog()? else {
            return self.files.stream_mixed(plan, key, pass);
        };
        let order = Permutation::new(parts.len() as u64, key);
        let shuffled = (0..parts.len() as u64).map(|at| parts[order.get(at) as usize].clone());
        Ok(Some(Box::new(Lanes::new(table.clone(), shuffled, true))))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        self.files.spec(plan)
    }

    fn identity(&self, plan: &Plan) -> Result<String> {
        self.files.identity(plan)
    }

    fn content_key(&self, plan: &Plan) -> Result<String> {
        self.files.content_key(plan)
    }

    fn explain(&self, plan: &Plan) -> Vec<String> {
        let Ok(Some(catalog)) = self.catalog() else { return self.files.explain(plan) };
        let (groups, bytes) = (catalog.parts.len(), catalog.decoded_bytes);
        let shuffling = match self.indexed() {
            Ok(Some(_)) => "a shuffle keeps them in memory",
            _ => "a stream, so a shuffle draws from several at once",
        };
        let mut lines = self.files.format().explain();
        lines
            .push(format!("{groups} row groups, of about {bytes} bytes when decoded; {shuffling}"));
        lines
    }
}
