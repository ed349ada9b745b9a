//! Many files as one stream: one after another, or mixed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use headrace_engine::random::{Permutation, mix};
use headrace_engine::runtime::{Elements, check_cancelled};
use headrace_engine::{Result, Stream, Task};

use super::Format;
use super::cursor::{Cursor, Piece};
use super::files::{Files, Shard, paths_in};
use crate::storage;

/// The files that a pass has yet to read.
pub(super) struct Upcoming<F> {
    format: Arc<F>,
    ready: VecDeque<Cursor<F>>,
    from: Supply<F>,
    has_given_records: bool,
    start: SystemTime,
}

enum Supply<F> {
    /// The files in an order, and how many have been taken.
    Fixed(Arc<Files<F>>, Option<Permutation>, u64),
    /// A dataset of paths, and the step that reads it.
    Paths(Elements, &'static str),
}

impl<F: Format> Upcoming<F> {
    /// How many remote files start to download before they are needed.
    const PREFETCHED: usize = 4;

    /// With a `key`, the files come in an order drawn from it.
    pub fn fixed(format: Arc<F>, files: Arc<Files<F>>, key: Option<u64>) -> Self {
        let order = key.map(|key| Permutation::new(files.shards.len() as u64, key));
        Self::new(format, Supply::Fixed(files, order, 0))
    }

    pub fn named_by(format: Arc<F>, paths: Elements, step: &'static str) -> Self {
        Self::new(format, Supply::Paths(paths, step))
    }

    fn new(format: Arc<F>, from: Supply<F>) -> Self {
        Self {
            format,
            ready: VecDeque::new(),
            from,
            has_given_records: false,
            start: SystemTime::now(),
        }
    }

    fn next(&mut self) -> Result<Option<Cursor<F>>> {
        check_cancelled()?;
        let cursor = |shard| Cursor::new(self.format.clone(), shard, self.start);
        match &mut self.from {
            Supply::Fixed(files, order, taken) => {
                while self.ready.len() <= Self::PREFETCHED && *taken < files.shards.len() as u64 {
                    let number = order.as_ref().map_or(*taken, |order| order.get(*taken));
                    self.ready.push_back(cursor(files.shards[number as usize].clone()));
                    *taken += 1;
                }
            }
            Supply::Paths(paths, step) => {
                while self.ready.is_empty()
                    && let Some(element) = paths.pull()?
                {
                    let files = F::find(&paths_in(&element.value)?)?;
                    self.ready.extend(shards_named_by(element.id.key, files, step).map(cursor));
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    fn prefetch(&mut self) {
        self.ready.iter_mut().take(Self::PREFETCHED).for_each(Cursor::prefetch);
    }

    fn end(&self) -> Option<Task> {
        if let (Supply::Fixed(files, ..), false) = (&self.from, self.has_given_records) {
            files.warn_empty();
        }
        None
    }
}

/// The files that one element of a dataset of paths names. They take their numbers from its id, so
/// that records keep their ids however the paths are shuffled or sharded.
pub(super) fn shards_named_by(
    key: u64,
    files: Vec<storage::File>,
    step: &'static str,
) -> impl Iterator<Item = Arc<Shard>> {
    files.into_iter().zip(0..).map(move |(file, later)| {
        Shard::new(step, file, if later == 0 { key } else { mix(key, later) } as usize, None)
    })
}

pub(super) struct InOrder<F> {
    upcoming: Upcoming<F>,
    current: Option<Cursor<F>>,
}

impl<F: Format> InOrder<F> {
    /// Fewer records than this are passed over more quickly than their file is indexed.
    const WORTH_AN_INDEX: u64 = 10_000;

    pub fn new(upcoming: Upcoming<F>) -> Self {
        Self { upcoming, current: None }
    }

    fn current(&mut self) -> Result<Option<Cursor<F>>> {
        self.current.take().map_or_else(|| self.upcoming.next(), |cursor| Ok(Some(cursor)))
    }
}

impl<F: Format> Stream for InOrder<F> {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        while let Some(mut cursor) = self.current()? {
            cursor.prefetch();
            self.upcoming.prefetch();
            if let Some(Piece::Records(task) | Piece::Gap(task)) = cursor.next(want)? {
                (self.current, self.upcoming.has_given_records) = (Some(cursor), true);
                return Ok(Some(task));
            }
        }
        Ok(self.upcoming.end())
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let mut left = count;
        while left > 0
            && let Some(mut cursor) = self.current()?
        {
            let shard = cursor.shard.clone();
            left -= match &self.upcoming.from {
                Supply::Fixed(files, ..)
                    if (shard.has_index() || count >= Self::WORTH_AN_INDEX)
                        && files.why_not_indexed()?.is_none() =>
                {
                    cursor.seek(left, files.index_of(&shard)?)?
                }
                _ => cursor.skip(left)?,
            };
            self.current = (left == 0).then_some(cursor);
        }
        self.upcoming.has_given_records |= left < count;
        Ok(count - left)
    }
}

/// Short runs of records, each from one of several open files. Only the key decides the order.
pub(super) struct Mixed<F> {
    upcoming: Upcoming<F>,
    open: Vec<Cursor<F>>,
    draw: u64,
    /// Which open file the current run is from, and how much of the run is left.
    run: (usize, usize),
    /// A gap or an error, kept until the records before it are handed on.
    held: Option<Result<Task>>,
}

impl<F: Format> Mixed<F> {
    const RUN: usize = 8;

    pub fn new(upcoming: Upcoming<F>, key: u64) -> Self {
        Self { upcoming, open: Vec::new(), draw: key, run: (0, 0), held: None }
    }

    fn next_piece(&mut self, want: usize) -> Result<Option<Piece>> {
        loop {
            if self.run.1 == 0 {
                while self.open.len() < F::FILES_AT_ONCE
                    && let Some(mut cursor) = self.upcoming.next()?
                {
                    cursor.prefetch();
                    self.upcoming.prefetch();
                    self.open.push(cursor);
                }
                if self.open.is_empty() {
                    return Ok(None);
                }
                self.draw = mix(self.draw, 1);
                self.run = ((self.draw % self.open.len() as u64) as usize, Self::RUN);
            }
            let (chosen, left) = &mut self.run;
            let piece = self.open[*chosen].next(want.min(*left))?;
            if let Some(Piece::Records(task)) = &piece {
                *left -= task.rows();
            } else {
                self.open.swap_remove(*chosen);
                *left = 0;
            }
            if piece.is_some() {
                self.upcoming.has_given_records = true;
                return Ok(piece);
            }
        }
    }
}

impl<F: Format> Stream for Mixed<F> {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let (mut tasks, mut left) = (Vec::new(), want);
        while left > 0 && self.held.is_none() {
            match self.next_piece(left) {
                Ok(Some(Piece::Records(task))) => left -= tasks.push_mut(task).rows(),
                Ok(Some(Piece::Gap(task))) => self.held = Some(Ok(task)),
                Ok(None) => break,
                Err(error) => self.held = Some(Err(error)),
            }
        }
        if !tasks.is_empty() {
            return Ok(Some(Task::join(tasks)));
        }
        Ok(self.held.take().transpose()?.or_else(|| self.upcoming.end()))
    }
}
