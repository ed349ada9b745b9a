//! Streams that are shuffled file by file pair up only if their files are cut at the same records.

use std::sync::OnceLock;

use super::OPT_OUT;
use crate::{Chunk, Error, Pass, Plan, Properties, Result, Stream, Task};

/// How much of each branch is compared before the first pair is given.
const MOST_RECORDS: usize = 1 << 20;
const MOST_BYTES: usize = 128 << 20;

fn cut_differently() -> Error {
    Error::plan("the branches are shuffled with one seed, but their files are cut at different records, so they would be mispaired")
        .in_step("zip")
        .remedy(format!("Zip first and shuffle after; {OPT_OUT}"))
}

/// The stream that the branch's first shuffle reads through a buffer.
fn buffered(branch: &Plan) -> Result<Option<&Plan>> {
    let Some(shuffle) = branch.lineage().filter(|step| step.properties.permutes).last() else {
        return Ok(None);
    };
    let input = &shuffle.inputs[0];
    Ok((!shuffle.is_indexed()? && !input.properties.mixes_fully).then_some(input))
}

/// Each record's number in its file, in the order of `mixed`, less that of the first. An error ends
/// them, and the pass itself reports it.
fn first_records(mut mixed: Box<dyn Stream>) -> Vec<u64> {
    let (mut records, mut bytes) = (Vec::new(), 0);
    while records.len() < MOST_RECORDS
        && bytes < MOST_BYTES
        && let Ok(Some(Ok(chunk))) = mixed.next(64).map(|task| task.map(Task::run))
    {
        bytes += chunk.held_bytes();
        records.extend(chunk.ids.iter().map(|id| id.record));
    }
    records.iter().map(|record| record.wrapping_sub(records[0])).collect()
}

/// Compares the order in which the branches' sources begin to feed their buffers.
pub fn check_cuts(branches: &[Plan], pass: &Pass) -> Result<()> {
    let mut sources = Vec::<&Plan>::new();
    for branch in branches {
        let source = buffered(branch)?;
        sources.extend(source.filter(|source| !sources.iter().any(|known| known.is(source))));
    }
    if sources.len() < 2 || !sources.iter().any(|source| source.properties.sequential) {
        return Ok(());
    }
    let order = |source: &&Plan| {
        let mixed = source.operator.stream_mixed(source, 0, pass)?;
        Ok(mixed.map_or_else(|| Vec::from_iter(0..MOST_RECORDS as u64), first_records))
    };
    let orders: Vec<_> = sources.iter().map(order).collect::<Result<_>>()?;
    let is_alike = |order: &Vec<u64>| order.iter().zip(&orders[0]).all(|(a, b)| a == b);
    if orders.iter().all(is_alike) { Ok(()) } else { Err(cut_differently()) }
}

/// Checks, as the pass goes, that paired records have the same numbers in their files, but for a
/// header that one branch leaves out.
pub struct SameRecords {
    /// The branches that are shuffled file by file, each with how far it is from the first.
    branches: Vec<(usize, OnceLock<u64>)>,
}

impl SameRecords {
    pub fn new(branches: &[Plan]) -> Result<Self> {
        let is_one_for_one = |step: &&Plan| {
            let Properties { row_wise, permutes, repeats, .. } = step.properties;
            row_wise || permutes || repeats
        };
        let mut found = Vec::new();
        for (number, branch) in branches.iter().enumerate() {
            let base = branch.lineage().find(|step| !is_one_for_one(step));
            if buffered(branch)?.is_some_and(|source| source.properties.sequential)
                || base.is_some_and(|base| {
                    base.properties.opens && base.any_step(|step| step.permutes)
                })
            {
                found.push((number, OnceLock::new()));
            }
        }
        Ok(Self { branches: found })
    }

    /// `chunks` has one for each branch.
    pub fn check(&self, chunks: &[Chunk]) -> Result<()> {
        let [(first, _), others @ ..] = &self.branches[..] else { return Ok(()) };
        for (other, offset) in others {
            let pairs = chunks[*first].ids.iter().zip(&chunks[*other].ids);
            let records = pairs.filter(|(a, b)| a.file.is_some() && b.file.is_some());
            let mut offsets = records.map(|(a, b)| a.record.wrapping_sub(b.record));
            if offsets.any(|found| found != *offset.get_or_init(|| found)) {
                return Err(cut_differently());
            }
        }
        Ok(())
    }
}
