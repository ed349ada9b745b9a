//! The rows of all the groups by position. A group is decoded once, and then kept.

use std::sync::Arc;

use headrace_engine::runtime::pool;
use headrace_engine::sync::Mutex;
use headrace_engine::{Chunk, Column, Error, ErrorKind, Result, Value};

use super::dictionaries;
use super::part::{self, Decoder, Part, Purpose, Slab};
use super::table::{Group, Table};

/// A decoded group, or the damage in it.
type Kept = Result<Arc<Slab>>;

pub struct Catalog {
    table: Arc<Table>,
    step: &'static str,
    parts: Vec<Part>,
    /// The position of each part's first row, and then the length.
    starts: Vec<u64>,
    kept: Mutex<Vec<Option<Kept>>>,
    /// Held while decoding. It counts the parts that were kept when dictionaries were last joined.
    decoding: Mutex<usize>,
}

/// Calls `work` with a decoder for each of `parts`, in parallel.
fn each<T: Send>(
    table: &Table,
    parts: &[&Part],
    purpose: Purpose,
    work: impl Fn(Decoder) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    /// What is fetched is held until it is decoded.
    const MOST_FETCHED_BYTES: u64 = 256 << 20;
    let (mut results, mut rest) = (Vec::with_capacity(parts.len()), parts);
    while !rest.is_empty() {
        let mut bytes = 0u64;
        let fits = |part: &&&Part| {
            bytes = bytes.saturating_add(part.bytes());
            bytes <= MOST_FETCHED_BYTES
        };
        let some;
        (some, rest) = rest.split_at(rest.iter().take_while(fits).count().max(1));
        let fetched = some.iter().zip(part::fetch(table, some, purpose)).collect();
        results.extend(pool::map(fetched, |(part, stored)| {
            let group: &Group = part.group.as_ref().map_err(Error::clone)?;
            work(Decoder::new(table, group, stored?, purpose, matches!(purpose, Purpose::Rows)))
        }));
    }
    results
}

impl Catalog {
    /// Reads the columns that the filter needs, of the groups that it does not decide whole.
    pub fn new(table: Arc<Table>, step: &'static str, mut parts: Vec<Part>) -> Result<Self> {
        let doubtful = Vec::from_iter(parts.iter().filter(|part| part.rows().is_none()));
        let mut counts =
            each(&table, &doubtful, Purpose::Count, |all| all.count(&table)).into_iter();
        let (mut starts, mut end) = (vec![0], 0u64);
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
        let kept = Mutex::new(vec![None; parts.len()]);
        Ok(Self { table, step, parts, starts, kept, decoding: Mutex::new(0) })
    }

    pub fn rows(&self) -> u64 {
        self.starts[self.parts.len()]
    }

    /// The `wanted` parts, decoded.
    fn slabs(&self, wanted: &[usize]) -> Result<Vec<Kept>> {
        let at_hand = || {
            let kept = self.kept.lock();
            Vec::from_iter(wanted.iter().map(|&at| kept[at].clone()))
        };
        if let Some(all) = at_hand().into_iter().collect() {
            return Ok(all);
        }
        let mut joined = pool::waiting(|| self.decoding.lock());
        let lacking = wanted.iter().zip(at_hand()).filter(|(_, kept)| kept.is_none());
        let lacking = Vec::from_iter(lacking.map(|(&at, _)| at));
        let parts = Vec::from_iter(lacking.iter().map(|&at| &self.parts[at]));
        let decoded = each(&self.table, &parts, Purpose::Rows, |mut all| all.slab(&self.table));
        let mut passing = Vec::new();
        for (at, slab) in lacking.into_iter().zip(decoded) {
            match slab {
                // Another try may succeed.
                Err(error) if error.kind() != ErrorKind::Data => passing.push((at, error)),
                slab => self.kept.lock()[at] = Some(slab.map(Arc::new)),
            }
        }
        if wanted.len() > 2 {
            self.join_dictionaries(&mut joined)?;
        }
        let failure =
            |at: &usize| passing.iter().find(|(failed, _)| failed == at).map(|it| it.1.clone());
        let slab = |(at, kept): (_, Option<Kept>)| kept.or_else(|| failure(at).map(Err));
        let all: Option<_> = wanted.iter().zip(at_hand()).map(slab).collect();
        all.ok_or_else(|| Error::internal("nothing was decoded"))
    }

    /// Gives the kept groups one dictionary for each column, so that rows drawn from many of them
    /// still have one. It is done again only when twice as many are kept, or all.
    fn join_dictionaries(&self, joined: &mut usize) -> Result<()> {
        let kept = self.kept.lock().clone();
        let is_used = |at: usize| self.starts[at] < self.starts[at + 1];
        let are_all = kept.iter().enumerate().all(|(at, kept)| kept.is_some() || !is_used(at));
        let slabs = kept.into_iter().enumerate().filter_map(|(at, kept)| Some((at, kept?.ok()?)));
        let slabs = Vec::from_iter(slabs);
        if slabs.len() == *joined || (slabs.len() < 2 * *joined && !are_all) {
            return Ok(());
        }
        *joined = slabs.len();
        let columns =
            dictionaries::join(slabs.iter().map(|(_, slab)| slab.column.clone()).collect())?;
        let mut kept = self.kept.lock();
        for ((at, slab), column) in slabs.iter().zip(columns) {
            kept[*at] = Some(Ok(slab.held_as(column).into()));
        }
        Ok(())
    }

    pub fn fetch(&self, positions: &[u64]) -> Result<Chunk> {
        // Each place is one of the `wanted` parts, and a row of its slab.
        let (mut wanted, mut slots) = (Vec::new(), vec![0u32; self.parts.len()]);
        let place = |&position: &u64| {
            let at = self.starts.partition_point(|&start| start <= position) - 1;
            if slots[at] == 0 {
                wanted.push(at);
                slots[at] = wanted.len() as u32;
            }
            (slots[at] as usize - 1, (position - self.starts[at]) as usize)
        };
        let places = Vec::from_iter(positions.iter().map(place));
        let slabs = self.slabs(&wanted)?;
        let id = |&(slot, row): &(usize, usize)| {
            self.parts[wanted[slot]].id(slabs[slot].as_ref().map_or(row, |slab| slab.origin(row)))
        };
        let ids = places.iter().map(id).collect();
        let columns: Option<Vec<_>> =
            slabs.iter().map(|slab| Some(&slab.as_ref().ok()?.column)).collect();
        let column = match columns.as_deref() {
            Some([only]) => only.gather(&Vec::from_iter(places.iter().map(|place| place.1)))?,
            Some(columns) => Column::interleave(columns, &places)?,
            None => {
                let row = |&(slot, row): &(usize, usize)| match &slabs[slot] {
                    Ok(slab) => Ok(slab.column.get(row)),
                    Err(error) => self.parts[wanted[slot]]
                        .failure(row, error.clone(), self.step)
                        .map(Value::Failed),
                };
                Column::Rows(places.iter().map(row).collect::<Result<_>>()?)
            }
        };
        Ok(Chunk { ids, column })
    }
}
