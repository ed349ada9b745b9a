//! A place in one file.

use std::sync::Arc;
use std::time::SystemTime;

use headrace_engine::runtime::check_cancelled;
use headrace_engine::{Error, Result, Stream, Task};

use super::files::{Shard, too_few};
use super::{Format, Index, PendingRecords, Records};
use crate::storage::File;

/// Fewer records than this are passed over more quickly than their file is indexed.
pub(super) const WORTH_AN_INDEX: u64 = 10_000;

pub(super) enum Piece {
    Records(Task),
    /// It is ready, so that whatever passes over it sees it. It is the file's last piece.
    Gap(Task),
}

pub(super) struct Cursor<F> {
    format: Arc<F>,
    pub shard: Arc<Shard>,
    state: State,
    /// The number of the next record.
    record: u64,
    pass_start: SystemTime,
}

enum State {
    Waiting(Option<File>),
    Reading(Box<dyn Records>),
    Ended,
}

impl<F: Format> Cursor<F> {
    pub fn new(format: Arc<F>, shard: Arc<Shard>, pass_start: SystemTime) -> Self {
        let record = shard.part.as_ref().map_or(0, |part| part.start);
        Self { format, shard, state: State::Waiting(None), record, pass_start }
    }

    /// Whether the file is yet to be opened.
    pub fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(_))
    }

    /// Begins the download of a remote file.
    pub fn prefetch(&mut self) {
        if F::READS_THROUGH
            && matches!(self.state, State::Waiting(None))
            && self.shard.file.is_remote()
        {
            self.state = State::Waiting(Some(self.shard.file.prefetched()));
        }
    }

    /// At most `count`, and no more than the shard's part has left.
    fn within_part(&self, count: u64) -> u64 {
        self.shard.part.as_ref().map_or(count, |part| count.min(part.end - self.record))
    }

    fn records(&mut self) -> Result<Option<&mut Box<dyn Records>>> {
        if self.is_waiting()
            && self.record >= WORTH_AN_INDEX
            && let Some(index) = self.shard.index()
        {
            self.read_by(index.clone());
        }
        if let State::Waiting(prefetched) = &mut self.state {
            let file = prefetched.take().map_or_else(|| self.shard.current(self.pass_start), Ok)?;
            self.state = match file.size() {
                0 => State::Ended,
                _ => State::Reading(self.format.open(&file)?),
            };
            let first = std::mem::take(&mut self.record);
            self.pass_over(first)?;
        }
        Ok(if let State::Reading(records) = &mut self.state { Some(records) } else { None })
    }

    /// The file has no more records, which is an error if its part has.
    fn end(&mut self) -> Result<()> {
        self.state = State::Ended;
        if self.shard.part.is_some() { Err(too_few()) } else { Ok(()) }
    }

    /// The next 1 to `want` records. It may be called again after the end.
    pub fn next(&mut self, want: usize) -> Result<Option<Piece>> {
        let (origin, want) = (self.shard.origin, self.within_part(want as u64) as usize);
        if want == 0 || matches!(self.state, State::Ended) {
            return Ok(None);
        }
        let rows = self.records().and_then(|open| open.map_or(Ok(None), |open| open.next(want)));
        let first = self.record;
        match rows
            .and_then(|rows| if rows.is_none() { self.end().map(|()| None) } else { Ok(rows) })
        {
            Ok(None) => Ok(None),
            Ok(Some(PendingRecords { count, work })) => {
                self.record += count as u64;
                let chunk = move || origin.chunk(first..first + count as u64, work());
                Ok(Some(Piece::Records(Task::new(count, chunk))))
            }
            Err(error) => {
                self.state = State::Ended;
                Ok(Some(Piece::Gap(Task::Ready(origin.gap(first, error)?))))
            }
        }
    }

    /// Passes over `count` records, and returns how many there were. Damage is an error.
    pub fn skip(&mut self, count: u64) -> Result<u64> {
        if matches!(self.state, State::Ended) {
            return Ok(0);
        }
        let (start, count) = (self.record, self.within_part(count));
        if self.shard.part.is_some() && matches!(self.state, State::Waiting(_)) {
            self.record += count;
        } else {
            self.pass_over(count).map_err(|error| self.locate_gap(error))?;
        }
        Ok(self.record - start)
    }

    fn pass_over(&mut self, count: u64) -> Result<()> {
        let end = self.record.saturating_add(count);
        while self.record < end {
            check_cancelled()?;
            let left = end - self.record;
            let Some(records) = self.records()? else { return self.end() };
            self.record += match records.skip(left)? {
                0 => match records.next(left.min(4096) as usize)? {
                    Some(rows) => rows.count as u64,
                    None => return self.end(),
                },
                skipped => skipped,
            };
        }
        Ok(())
    }

    /// Reads the rest of the file through `index`, so that it skips at once.
    pub fn read_by(&mut self, index: Arc<dyn Index>) {
        if !matches!(self.state, State::Ended) {
            self.state = State::Reading(Box::new(ByIndex { index, next: self.record }));
        }
    }

    /// How many positions the file takes, by reading through it. Damage takes one.
    pub fn count(mut self) -> Result<u64> {
        match self.pass_over(u64::MAX) {
            Ok(()) => Ok(self.record),
            Err(error) if error.is_of_element() => Ok(self.record + 1),
            Err(error) => Err(error.in_file(&self.shard.file)),
        }
    }

    fn locate_gap(&self, error: Error) -> Error {
        error.gap().in_file(&self.shard.file).at(format_args!("record {}", self.record))
    }
}

impl<F: Format> Stream for Cursor<F> {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        Ok(Self::next(self, want)?.map(|(Piece::Records(task) | Piece::Gap(task))| task))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        Self::skip(self, count)
    }
}

/// Reads a file in order through its index, for a format that has no quicker way.
pub fn by_index(index: Arc<dyn Index>) -> Box<dyn Records> {
    Box::new(ByIndex { index, next: 0 })
}

struct ByIndex {
    index: Arc<dyn Index>,
    next: u64,
}

impl Records for ByIndex {
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>> {
        let (index, first) = (self.index.clone(), self.next);
        let count = self.skip(want as u64)?;
        if count == 0 {
            return index.damage().cloned().map_or(Ok(None), Err);
        }
        let fetch = move || index.fetch(&Vec::from_iter(first..first + count));
        Ok(Some(PendingRecords::new(count as usize, fetch)))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let skipped = count.min(self.index.count().saturating_sub(self.next));
        self.next += skipped;
        Ok(skipped)
    }
}
