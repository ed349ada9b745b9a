//! The rows of all the groups by position. A group is decoded once, and then kept.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use headrace_engine::runtime::pool;
use headrace_engine::sync::Mutex;
use headrace_engine::{Chunk, Column, Error, ErrorKind, Result, Value};

use super::part::{self, Decoder, Part, Purpose, RowNumbers, Slab};
use super::table::{Group, Table};
use super::{blocks, dictionaries};

/// Where the rows of a decoded group are.
struct Location {
    block: usize,
    start: usize,
    numbers: RowNumbers,
}

pub struct Catalog {
    table: Arc<Table>,
    step: &'static str,
    parts: Vec<Part>,
    /// The position of each part's first row, and then the length.
    starts: Vec<u64>,
    /// For each part that has been decoded, its rows or the damage in it.
    locations: Vec<OnceLock<Result<Location>>>,
    /// Each holds the rows of one group, or of several small ones.
    blocks: Mutex<Vec<Arc<Column>>>,
    /// Held while decoding. It counts the blocks whose dictionaries were last joined.
    decoding: Mutex<usize>,
}

/// Splits the `numbers` of some of `parts` into runs of up to `most_bytes`, or of one part.
fn runs<'a>(parts: &[Part], mut numbers: &'a [usize], most_bytes: u64) -> Vec<&'a [usize]> {
    let next = || {
        let mut bytes = 0u64;
        let fits = |&&at: &&usize| {
            bytes = bytes.saturating_add(parts[at].bytes());
            bytes <= most_bytes
        };
        let len = numbers.iter().take_while(fits).count().max(1);
        numbers.split_off(..len)
    };
    std::iter::from_fn(next).collect()
}

/// Calls `work` with a decoder for each of the parts with these `numbers`, in parallel. `finish`
/// takes the numbers and results of a block's worth at a time.
fn each<T: Send, R: Send>(
    table: &Table,
    parts: &[Part],
    numbers: &[usize],
    purpose: Purpose,
    work: impl Fn(Decoder) -> Result<T> + Sync,
    finish: impl Fn(&[usize], Vec<Result<T>>) -> Result<Vec<R>> + Sync,
) -> Result<Vec<R>> {
    /// What is fetched is held until it is decoded.
    const MOST_FETCHED_BYTES: u64 = 256 << 20;
    let decode = |(&at, stored): (&usize, Result<_>)| {
        let group: &Group = parts[at].group.as_ref().map_err(Error::clone)?;
        work(Decoder::new(table, group, stored?, purpose, matches!(purpose, Purpose::Rows)))
    };
    let mut results = Vec::new();
    for some in runs(parts, numbers, MOST_FETCHED_BYTES) {
        let wanted = Vec::from_iter(some.iter().map(|&at| &parts[at]));
        let mut stored = part::fetch(table, &wanted, purpose).into_iter();
        let fetched = runs(parts, some, blocks::MOST_BYTES).into_iter();
        let fetched = fetched.map(|run| (run, Vec::from_iter(run.iter().zip(&mut stored))));
        for run in pool::map(fetched.collect(), |(run, all)| finish(run, pool::map(all, decode))) {
            results.extend(run?);
        }
    }
    Ok(results)
}

impl Catalog {
    /// Reads the columns that the filter needs, of the groups that it does not decide whole.
    pub fn new(table: Arc<Table>, step: &'static str, mut parts: Vec<Part>) -> Result<Self> {
        let doubtful = Vec::from_iter((0..parts.len()).filter(|&at| parts[at].rows().is_none()));
        let count = |all: Decoder| all.count(&table);
        let counts = each(&table, &parts, &doubtful, Purpose::Count, count, |_, all| Ok(all))?;
        let (mut counts, mut starts, mut end) = (counts.into_iter(), vec![0], 0u64);
        for part in &mut parts {
            let rows = match part.rows().map(Ok).or_else(|| counts.next()).unwrap_or(Ok(0)) {
                Ok(rows) => rows,
                Err(error) if error.kind() == ErrorKind::Data => {
                    part.group = Err(part.id(0).locate(error).gap());
                    1
                }
                Err(error) => return Err(error.in_file(part.name.as_str())),
            };
            end = end.saturating_add(rows as u64);
            starts.push(end);
        }
        let locations = parts.iter().map(|_| OnceLock::new()).collect();
        let (blocks, decoding) = Default::default();
        Ok(Self { table, step, parts, starts, locations, blocks, decoding })
    }

    pub fn rows(&self) -> u64 {
        self.starts[self.parts.len()]
    }

    /// Decodes the parts of `rows` that are not kept yet. It gives those that failed for a reason
    /// that another try may not meet.
    fn decode(&self, rows: &[(usize, usize)]) -> Result<HashMap<usize, Error>> {
        let is_lacking = |at: &usize| self.locations[*at].get().is_none();
        let wanted = || rows.chunk_by(|a, b| a.0 == b.0).map(|run| run[0].0);
        let mut lacking = Vec::from_iter(wanted().filter(is_lacking));
        if lacking.is_empty() {
            return Ok(HashMap::new());
        }
        lacking.sort_unstable();
        lacking.dedup();
        let mut joined = pool::waiting(|| self.decoding.lock());
        lacking.retain(is_lacking);
        let slab = |mut all: Decoder| all.slab(&self.table);
        let keep = |run: &[usize], slabs| self.keep(run, slabs);
        let failures = each(&self.table, &self.parts, &lacking, Purpose::Rows, slab, keep)?;
        if wanted().count() > 2 {
            self.join_dictionaries(&mut joined)?;
        }
        Ok(failures.into_iter().collect())
    }

    /// Keeps the `slabs` of the parts in `run`, and gives the failures that may pass.
    fn keep(&self, run: &[usize], slabs: Vec<Result<Slab>>) -> Result<Vec<(usize, Error)>> {
        let joined = blocks::join(slabs.iter().flatten().map(|it| it.column.clone()).collect())?;
        let (is_joined, mut end, mut failures) = (joined.is_some(), 0, Vec::new());
        let mut blocks = self.blocks.lock();
        blocks.extend(joined.map(Arc::new));
        for (&at, slab) in run.iter().zip(slabs) {
            match slab {
                Ok(Slab { column, numbers }) => {
                    let start = end;
                    if is_joined {
                        end += column.len();
                    } else {
                        blocks.push(Arc::new(column));
                    }
                    let block = blocks.len() - 1;
                    _ = self.locations[at].set(Ok(Location { block, start, numbers }));
                }
                Err(error) if error.kind() == ErrorKind::Data => {
                    _ = self.locations[at].set(Err(error));
                }
                Err(error) => failures.push((at, error)),
            }
        }
        Ok(failures)
    }

    /// Gives the blocks one dictionary for each column, so that rows drawn from many of them still
    /// have one. It is done again only when twice as many are kept, or all.
    fn join_dictionaries(&self, joined: &mut usize) -> Result<()> {
        let is_done = |at: usize| {
            self.locations[at].get().is_some() || self.starts[at] == self.starts[at + 1]
        };
        let count = self.blocks.lock().len();
        if count == *joined || (count < 2 * *joined && !(0..self.parts.len()).all(is_done)) {
            return Ok(());
        }
        let columns = self.blocks.lock().iter().map(|block| Column::clone(block)).collect();
        let columns = dictionaries::join(columns)?;
        (*joined, *self.blocks.lock()) = (count, columns.into_iter().map(Arc::new).collect());
        Ok(())
    }

    pub fn fetch(&self, positions: &[u64]) -> Result<Chunk> {
        // Each is a part, and a row of it.
        let rows = Vec::from_iter(positions.iter().map(|&position| {
            let at = self.starts.partition_point(|&start| start <= position) - 1;
            (at, (position - self.starts[at]) as usize)
        }));
        let failures = self.decode(&rows)?;
        let locate = |at: usize| match failures.get(&at) {
            Some(error) => Err(error),
            None => self.locations[at].get().expect("it has been decoded").as_ref(),
        };
        // Each place is one of the `wanted` blocks, and a row of it.
        let (mut wanted, mut slots) = (Vec::new(), vec![0u32; self.blocks.lock().len()]);
        let (mut places, mut ids) =
            (Vec::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
        for &(at, row) in &rows {
            let Ok(Location { block, start, numbers }) = locate(at) else {
                ids.push(self.parts[at].id(row));
                continue;
            };
            if slots[*block] == 0 {
                wanted.push(*block);
                slots[*block] = wanted.len() as u32;
            }
            places.push((slots[*block] as usize - 1, start + row));
            ids.push(self.parts[at].id(numbers.get(row)));
        }
        let blocks = self.blocks.lock();
        let wanted = Vec::from_iter(wanted.into_iter().map(|block| blocks[block].clone()));
        drop(blocks);
        let column = match &Vec::from_iter(wanted.iter().map(Arc::as_ref))[..] {
            columns if places.len() < rows.len() => {
                let value = |&(at, row): &(usize, usize)| match locate(at) {
                    Ok(it) => Ok(columns[slots[it.block] as usize - 1].get(it.start + row)),
                    Err(error) => {
                        self.parts[at].failure(row, error.clone(), self.step).map(Value::Failed)
                    }
                };
                Column::Rows(rows.iter().map(value).collect::<Result<_>>()?)
            }
            [only] => only.gather(&Vec::from_iter(places.iter().map(|place| place.1)))?,
            columns => Column::interleave(columns, &places)?,
        };
        Ok(Chunk { ids, column })
    }
}
