//! A place in one file.

use std::sync::Arc;

use headrace_engine::{Result, Task};

use super::files::Shard;
use super::{Format, Index, Records, Rows};
use crate::storage::File;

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
}

enum State {
    Waiting(Option<File>),
    Reading(Box<dyn Records>),
    Ended,
}

impl<F: Format> Cursor<F> {
    pub fn new(format: Arc<F>, shard: Arc<Shard>) -> Self {
        Self { format, shard, state: State::Waiting(None), record: 0 }
    }

    /// Begins the download of a remote file.
    pub fn prefetch(&mut self) {
        if matches!(self.state, State::Waiting(None)) && self.shard.file.is_remote() {
            self.state = State::Waiting(Some(self.shard.file.prefetched()));
        }
    }

    fn records(&mut self) -> Result<Option<&mut Box<dyn Records>>> {
        if let State::Waiting(prefetched) = &mut self.state {
            let file = prefetched.take().map_or_else(|| self.shard.current(), Ok)?;
            self.state = match file.size() {
                0 => State::Ended,
                _ => State::Reading(self.format.open(&file)?),
            };
        }
        Ok(if let State::Reading(records) = &mut self.state { Some(records) } else { None })
    }

    /// The next 1 to `want` records. It may be called again after the end.
    pub fn next(&mut self, want: usize) -> Result<Option<Piece>> {
        let (origin, first) = (self.shard.origin, self.record);
        match self.records().and_then(|records| records.map_or(Ok(None), |open| open.next(want))) {
            Ok(Some(Rows { count, work })) => {
                self.record += count as u64;
                let chunk = move || origin.chunk(first..first + count as u64, work());
                Ok(Some(Piece::Records(Task::new(count, chunk))))
            }
            Ok(None) => {
                self.state = State::Ended;
                Ok(None)
            }
            Err(error) => {
                self.state = State::Ended;
                Ok(Some(Piece::Gap(Task::Ready(origin.gap(first, error)?))))
            }
        }
    }

    /// Passes over `count` records, and returns how many there were. Damage is an error.
    pub fn skip(&mut self, count: u64) -> Result<u64> {
        let (start, end) = (self.record, self.record.saturating_add(count));
        let mut advance = || {
            while self.record < end {
                let left = end - self.record;
                let Some(records) = self.records()? else { break };
                match records.skip(left)? {
                    0 => match records.next(left.min(4096) as usize)? {
                        Some(rows) => self.record += rows.count as u64,
                        None => self.state = State::Ended,
                    },
                    skipped => self.record += skipped,
                }
            }
            Ok(())
        };
        match advance() {
            Ok(()) => Ok(self.record - start),
            Err(error) => Err(self.locate_gap(error)),
        }
    }

    /// Like `skip`, at once. The rest of the file is then read through `index`.
    pub fn seek(&mut self, count: u64, index: &Arc<dyn Index>) -> Result<u64> {
        if matches!(self.state, State::Ended) {
            return Ok(0);
        }
        let skipped = count.min(index.count().saturating_sub(self.record));
        self.record += skipped;
        self.state = State::Reading(Box::new(ByIndex { index: index.clone(), next: self.record }));
        match index.damage() {
            Some(damage) if skipped < count => Err(self.locate_gap(damage.clone())),
            _ => Ok(skipped),
        }
    }

    fn locate_gap(&self, error: headrace_engine::Error) -> headrace_engine::Error {
        error.gap().in_file(&self.shard.file).at(format_args!("record {}", self.record))
    }
}

struct ByIndex {
    index: Arc<dyn Index>,
    next: u64,
}

impl Records for ByIndex {
    fn next(&mut self, want: usize) -> Result<Option<Rows>> {
        let (index, first) = (self.index.clone(), self.next);
        let count = self.skip(want as u64)?;
        if count == 0 {
            return index.damage().cloned().map_or(Ok(None), Err);
        }
        let fetch = move || index.fetch(&Vec::from_iter(first..first + count));
        Ok(Some(Rows::new(count as usize, fetch)))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let skipped = count.min(self.index.count().saturating_sub(self.next));
        self.next += skipped;
        Ok(skipped)
    }
}
