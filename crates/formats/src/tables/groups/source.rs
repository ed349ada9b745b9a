//! The operator that reads a [`TableFormat`].

use std::collections::HashSet;
use std::path::is_separator;
use std::sync::{Arc, OnceLock};

use headrace_engine::random::Permutation;
use headrace_engine::ranks::Portion;
use headrace_engine::{
    Cardinality, Chunk, Error, Json, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream,
    Value,
};
use serde::Deserialize;

use super::catalog::Catalog;
use super::file::TableFormat;
use super::lanes::Lanes;
use super::listing::Listing;
use super::part::Part;
use super::reading::Reading;
use crate::source::{FileSource, paths_in};
use crate::storage::{File, redact};

/// The most that is kept decoded, unasked. It is fixed, so that every machine gives one order.
const MOST_INDEXED_BYTES: u64 = 2 << 30;

#[derive(Deserialize)]
#[serde(bound = "")]
pub struct TableSource<F: TableFormat> {
    index: Option<bool>,
    /// Finds the files, and says what identifies them.
    #[serde(flatten)]
    files: FileSource<Reading<F>>,
    /// The paths that were given. Only folders beneath one of them give columns.
    #[serde(skip)]
    roots: HashSet<String>,
    #[serde(skip)]
    listing: OnceLock<Listing>,
    #[serde(skip)]
    catalog: OnceLock<Catalog>,
}

impl<F: TableFormat> TableSource<F> {
    /// As in pyarrow, a file that is named alone gets no columns from its folders, and a folder none
    /// from its own name or those above.
    fn roots(paths: &Value) -> Result<HashSet<String>> {
        let root = |path: &str| redact(path).trim_end_matches(is_separator).to_owned();
        let is_alone = matches!(paths, Value::Str(_)) || paths.shape() == [1];
        let end = if is_alone { &["", "/"][..] } else { &["/"] };
        Ok(paths_in(paths)?
            .into_iter()
            .flat_map(|path| end.iter().map(move |end| root(path) + end))
            .collect())
    }

    /// The part of a file's path whose folders give columns.
    fn within_root(&self, file: &File) -> String {
        let path = file.to_string();
        let mut ends = path.rmatch_indices(is_separator).map(|(at, _)| at);
        match ends.find(|&end| self.roots.contains(&format!("{}/", &path[..end]))) {
            _ if self.roots.contains(&path) => String::new(),
            Some(end) => path[end..].into(),
            None => path,
        }
    }

    /// There is none if the paths may differ between passes.
    fn read_listing(&self) -> Result<Option<&Listing>> {
        if self.listing.get().is_none() {
            let reading = self.files.format();
            let files = self.files.files().into_iter().flatten();
            let files = Vec::from_iter(
                files.map(|file| (file, reading.partitions(&self.within_root(file)))),
            );
            if files.is_empty() {
                return Ok(None);
            }
            _ = self.listing.set(Listing::read::<F>(files, &reading.options)?);
        }
        Ok(self.listing.get())
    }

    fn listing(&self) -> Result<Option<&Listing>> {
        let listing = self.read_listing()?;
        listing.and_then(|listing| listing.table.refusal.clone()).map_or(Ok(listing), Err)
    }

    fn indexed(&self) -> Result<Option<&Listing>> {
        let fits = |listing: &Listing| listing.decoded_bytes <= MOST_INDEXED_BYTES;
        Ok(self.listing()?.filter(|listing| self.index.unwrap_or_else(|| fits(listing))))
    }

    /// The same source over a part of its listing, which is in the files with these numbers.
    fn with_listing(&self, files: &[usize], listing: Listing) -> Result<Arc<dyn Operator>> {
        Ok(Arc::new(Self {
            index: Some(self.indexed()?.is_some()),
            files: self.files.part(files)?,
            roots: HashSet::new(),
            listing: listing.into(),
            catalog: OnceLock::new(),
        }))
    }

    fn catalog(&self, Listing { table, parts, .. }: &Listing) -> Result<&Catalog> {
        if let Some(catalog) = self.catalog.get() {
            return Ok(catalog);
        }
        let catalog = Catalog::new(table.clone(), F::NAME, parts.clone())?;
        Ok(self.catalog.get_or_init(|| catalog))
    }
}

impl<F: TableFormat> Operator for TableSource<F> {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        self.files.prepare(parts)?;
        if self.index == Some(true) && self.files.files().is_none() {
            return Err(Error::plan("paths that are shuffled or computed cannot be indexed")
                .remedy("Pass them as a list, and shuffle the rows instead"));
        }
        if let Some(paths) = parts.values.first().filter(|_| parts.inputs.is_empty()) {
            self.roots = Self::roots(paths)?;
        }
        // Mistakes show at once, unless that takes many requests which a `map` would make again.
        if self.files.files().into_iter().flatten().filter(|file| file.is_remote()).count() <= 16 {
            self.read_listing()?;
        }
        Ok(())
    }

    fn properties(&self) -> Properties {
        self.files.properties()
    }

    /// A filter on a table too large to index would take a pass of its own to count.
    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        let Some(listing) = self.listing()? else { return Ok(Cardinality::Unknown) };
        Ok(match listing.rows {
            Some(rows) => Cardinality::Known(rows),
            None if self.indexed()?.is_some() => Cardinality::Known(self.catalog(listing)?.rows()),
            None => Cardinality::Unknown,
        })
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(self.indexed()?.is_some())
    }

    fn fetch(&self, _plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let listing = self.indexed()?.ok_or_else(|| Error::internal("a stream was fetched"))?;
        let what = "keeping the decoded table, which index=False avoids,";
        pass.check_fits(listing.decoded_bytes as usize, what)?;
        self.catalog(listing)?.fetch(positions)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let Some(Listing { table, parts, .. }) = self.listing()? else {
            return self.files.stream(plan, pass);
        };
        Ok(Box::new(Lanes::new(table.clone(), F::NAME, parts.clone(), false)))
    }

    fn stream_mixed(&self, plan: &Plan, key: u64, pass: &Pass) -> Result<Option<Box<dyn Stream>>> {
        let Some(Listing { table, parts, .. }) = self.listing()? else {
            return self.files.stream_mixed(plan, key, pass);
        };
        let order = Permutation::new(parts.len() as u64, key);
        let shuffled =
            (0..parts.len() as u64).map(|at| Part::clone(&parts[order.get(at) as usize]));
        Ok(Some(Box::new(Lanes::new(Arc::clone(table), F::NAME, shuffled.collect(), true))))
    }

    /// Only files that hold rows count, so that a filter leaves no rank without any.
    fn file_count(&self) -> Option<usize> {
        self.listing().map_or(self.files.file_count(), |listing| Some(listing?.files.len()))
    }

    fn with_files(&self, numbers: &[usize]) -> Result<Arc<dyn Operator>> {
        let listing =
            self.listing()?.ok_or_else(|| Error::internal("computed paths were divided"))?;
        let listed = Vec::from_iter(numbers.iter().map(|&number| listing.files[number].0));
        self.with_listing(&listed, listing.part(numbers))
    }

    fn with_portion(&self, portion: Portion) -> Result<Arc<dyn Operator>> {
        let listing =
            self.listing()?.ok_or_else(|| Error::internal("computed paths were divided"))?;
        let own = listing.portion(portion);
        let mut listed = Vec::from_iter(own.parts.iter().map(|part| part.file_number));
        listed.dedup();
        self.with_listing(&listed, own)
    }

    fn spec(&self, plan: &Plan) -> Spec {
        match self.listing() {
            Ok(Some(listing)) => listing.table.spec(),
            _ => self.files.spec(plan),
        }
    }

    fn identity(&self, plan: &Plan) -> Result<String> {
        self.files.identity(plan)
    }

    fn witness(&self, plan: &Plan) -> Result<Json> {
        self.files.witness(plan)
    }

    fn expect_witness(&self, plan: &Plan, saved: &Json) -> Result<()> {
        self.files.expect_witness(plan, saved)
    }

    /// Which folders give columns is not among the parameters, so such a table adds its columns.
    fn content_key(&self, plan: &Plan) -> Result<String> {
        let mixed = self.listing()?.map(|it| &it.table.schema).filter(|schema| !schema.is_uniform);
        let columns = mixed.map(|schema| format!(" {:?}", schema.names));
        Ok(self.files.content_key(plan)? + &columns.unwrap_or_default())
    }

    fn explain(&self, plan: &Plan) -> Vec<String> {
        let Ok(Some(listing)) = self.listing() else { return self.files.explain(plan) };
        let Listing { table, parts, decoded_bytes, skipped_files, .. } = listing;
        let shuffling = match self.indexed() {
            Ok(Some(_)) => "a shuffle keeps them in memory",
            _ => "a stream, so a shuffle draws from several at once",
        };
        let mut lines = vec![
            format!("{} of {} columns", table.width, table.schema.names.len()),
            format!(
                "{} row groups, of about {decoded_bytes} bytes when decoded; {shuffling}",
                parts.len()
            ),
        ];
        let doubtful = parts.iter().filter(|part| part.rows().is_none()).count();
        lines.extend(table.filter.as_ref().map(|_| {
            format!("filters skip {skipped_files} files by their folders, and look at the rows of {doubtful} row groups")
        }));
        lines
    }
}
