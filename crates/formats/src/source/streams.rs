//! Many files as one stream: one after another, or mixed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use headrace_engine::random::{Permutation, mix};
use headrace_engine::resume::{
    Bookmark, History, Order, Turn, Visit, Wanted, Weaver, Woven, count_to, ends_early,
};
use headrace_engine::runtime::{Elements, check_cancelled, pool, replay};
use headrace_engine::{Chunk, Result, Stream, Task};

use super::Format;
use super::cursor::{Cursor, Piece, WORTH_AN_INDEX};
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

    /// Passes over `count` files. It is called only before any is downloaded ahead.
    fn pass_over(&mut self, count: u64) -> Result<()> {
        if let Supply::Fixed(_, _, taken) = &mut self.from {
            *taken = *taken - self.ready.len() as u64 + count;
            self.ready.clear();
            return Ok(());
        }
        (0..count).try_for_each(|_| self.next()?.map(drop).ok_or_else(ends_early))
    }

    /// The files, if so many records of `shard` are best passed over through an index.
    fn indexed(&self, shard: &Shard, count: u64) -> Result<Option<&Arc<Files<F>>>> {
        Ok(match &self.from {
            Supply::Fixed(files, ..)
                if (shard.index().is_some() || count >= WORTH_AN_INDEX)
                    && files.why_not_indexed()?.is_none() =>
            {
                Some(files)
            }
            _ => None,
        })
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

/// The records of many files: in order, or in short runs from several open files. Only the key
/// decides the order of the runs.
pub(super) struct Reading<F> {
    upcoming: Upcoming<F>,
    weaver: Weaver,
    is_mixed: bool,
    /// Each with its number.
    open: Vec<(u64, Cursor<F>)>,
    /// A gap or an error, kept until the records before it are handed on.
    held: Option<Result<Task>>,
}

impl<F: Format> Reading<F> {
    const RUN: u64 = 8;

    /// With a `key`, the files are mixed.
    pub fn new(upcoming: Upcoming<F>, key: Option<u64>) -> Self {
        let mixed = key.map(|key| Order::Random { width: F::FILES_AT_ONCE, run: Self::RUN, key });
        let weaver = Weaver::new(mixed.unwrap_or(Order::Sequence));
        Self { upcoming, weaver, is_mixed: key.is_some(), open: Vec::new(), held: None }
    }

    /// Which open file's turn it is, and for how many records.
    fn turn(&mut self) -> Result<Option<(usize, u64)>> {
        loop {
            match self.weaver.turn() {
                Turn::Open(number) => {
                    let cursor = self.upcoming.next()?;
                    self.weaver.opened(cursor.is_some());
                    self.open.extend(cursor.map(|cursor| (number, cursor)));
                }
                Turn::Take { input, most } => {
                    let index = self.open.iter().position(|(number, _)| *number == input);
                    return Ok(index.map(|index| (index, most)));
                }
                Turn::End => return Ok(None),
            }
        }
    }

    fn next_piece(&mut self, want: usize) -> Result<Option<Piece>> {
        while let Some((index, most)) = self.turn()? {
            if self.open[index].1.is_waiting() {
                self.open.iter_mut().for_each(|(_, cursor)| cursor.prefetch());
                self.upcoming.prefetch();
            }
            let piece = self.open[index].1.next(most.min(want as u64) as usize)?;
            match &piece {
                Some(Piece::Records(task)) => self.weaver.took(task.rows() as u64),
                Some(Piece::Gap(_)) => self.weaver.took_last(1),
                None => self.weaver.ended(),
            }
            if !matches!(piece, Some(Piece::Records(_))) {
                self.open.swap_remove(index);
            }
            if piece.is_some() {
                self.upcoming.has_given_records = true;
                return Ok(piece);
            }
        }
        Ok(None)
    }
}

impl<F: Format> Stream for Reading<F> {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let (mut tasks, mut left) = (Vec::new(), want);
        while left > 0 && self.held.is_none() && (self.is_mixed || tasks.is_empty()) {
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

    fn skip(&mut self, count: u64) -> Result<u64> {
        if self.is_mixed || self.held.is_some() {
            return replay(self, count);
        }
        let mut left = count;
        while left > 0
            && let Some((index, _)) = self.turn()?
        {
            let cursor = &mut self.open[index].1;
            if let Some(files) = self.upcoming.indexed(&cursor.shard, count)? {
                let index = files.index_of(&cursor.shard)?.clone();
                cursor.read_by(index);
            }
            let skipped = cursor.skip(left)?;
            self.weaver.took(skipped);
            left -= skipped;
            if left > 0 {
                self.open.clear();
                self.weaver.ended();
            }
        }
        self.upcoming.has_given_records |= left < count;
        Ok(count - left)
    }

    fn history(&mut self) -> History {
        self.weaver.history(History::default())
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        self.seek_woven(bookmark, wanted)
    }
}

impl<F: Format> Woven for Reading<F> {
    fn weaver(&mut self) -> &mut Weaver {
        &mut self.weaver
    }

    fn seek_inputs(&mut self, visits: &[Visit]) -> Result<Vec<Chunk>> {
        let (mut files, mut passed) = (Vec::new(), 0);
        for visit in visits {
            self.upcoming
                .pass_over(visit.input - std::mem::replace(&mut passed, visit.input + 1))?;
            let cursor = self.upcoming.next()?.ok_or_else(ends_early)?;
            let indexed = self.upcoming.indexed(&cursor.shard, visit.wanted.next)?.cloned();
            let wanted = Wanted { next: self.weaver.end_of(visit), ..visit.wanted.clone() };
            files.push((cursor, indexed, wanted, self.weaver.is_open(visit.input)));
        }
        self.upcoming.pass_over(self.weaver.count_opened() - passed)?;
        self.upcoming.has_given_records = true;
        let sought = pool::map(files, |(mut cursor, indexed, wanted, is_open)| {
            if let Some(files) = indexed {
                let index = files.index_of(&cursor.shard)?.clone();
                cursor.read_by(index);
            }
            cursor.prefetch();
            let earlier = count_to(&mut cursor, 0, &wanted)?;
            Ok((earlier, is_open.then_some(cursor)))
        });
        let mut chunks = Vec::new();
        for (visit, sought) in visits.iter().zip(sought) {
            let (earlier, cursor) = sought?;
            chunks.push(earlier);
            self.open.extend(cursor.map(|cursor| (visit.input, cursor)));
        }
        Ok(chunks)
    }
}
