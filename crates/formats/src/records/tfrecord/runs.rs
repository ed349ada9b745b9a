//! Turning records that lie one after another into rows.

use bytes::Bytes;
use headrace_engine::{Buffer, Column, Offsets, Result, Value, limits};

use super::{FOOTER, HEADER, payload, record_size};

/// A task takes no further run once it has this much. Each task costs some allocations for each
/// feature, and a batch that is one task need not be copied together.
pub const TASK_BYTES: usize = 768 << 10;

/// Whole records with sound headers.
pub struct Run {
    pub block: Bytes,
    /// Where the block lies in the file.
    pub offset: u64,
    /// Where each record starts in the block, and then where the last one ends.
    pub bounds: Vec<usize>,
}

impl Run {
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn bytes(&self) -> usize {
        self.bounds[self.count()] - self.bounds[0]
    }

    fn payloads(&self) -> impl Iterator<Item = Result<&[u8]>> {
        self.bounds.array_windows().map(|&[start, end]| {
            let record = &self.block[start..end];
            payload(record, self.offset + start as u64).map(|within| &record[within])
        })
    }
}

/// The bounds of up to `most` records that lie wholly in `data`: zero, and then where each ends.
pub fn whole_records(data: &[u8], most: usize) -> Vec<usize> {
    let (mut bounds, mut end) = (Vec::with_capacity(1 + most.min(1024)), 0);
    let largest = limits::RECORD_BYTES.get().saturating_add((HEADER + FOOTER) as u64);
    bounds.push(0);
    while bounds.len() <= most
        && let Some(size) = record_size(&data[end..])
        && size <= largest.min((data.len() - end) as u64)
    {
        end += size as usize;
        bounds.push(end);
    }
    bounds
}

/// One row for each record, which fails if its checksum is wrong.
pub fn payloads(runs: &[Run]) -> Result<Column> {
    // Copying so little costs less than counting references to the block.
    const SMALL_RECORD: usize = 1 << 10;
    const FEWEST_RECORDS: usize = 16;
    let count: usize = runs.iter().map(Run::count).sum();
    let bytes = runs.iter().map(Run::bytes).sum::<usize>() - count * (HEADER + FOOTER);
    if count < FEWEST_RECORDS || bytes > count * SMALL_RECORD {
        let mut rows = Vec::with_capacity(count);
        for run in runs {
            let shared = |payload| Value::bytes(run.block.slice_ref(payload));
            rows.extend(run.payloads().map(|payload| Value::from(payload.map(shared))));
        }
        return Ok(Column::Rows(rows));
    }
    let (mut joined, mut end) = (Buffer::new(bytes)?, 0);
    let (mut ends, mut failures) = (Vec::with_capacity(count), Vec::new());
    for payload in runs.iter().flat_map(Run::payloads) {
        match payload {
            Ok(payload) => {
                joined[end..][..payload.len()].copy_from_slice(payload);
                end += payload.len();
            }
            Err(error) => failures.push((ends.len(), Value::Failed(error))),
        }
        ends.push(end);
    }
    Ok(Column::binary(Offsets::from_ends(&ends), joined.into_bytes()).replace_rows(failures))
}
