//! Row groups read in order, or several at once, a slab of rows at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use headrace_engine::runtime::{check_cancelled, pool};
use headrace_engine::{Chunk, Column, Error, Result, Stream, Task, Value};

use super::file::Stored;
use super::part::{self, Decoder, Part, Purpose, Slab};
use super::table::Table;

struct Lane {
    part: Arc<Part>,
    decoder: Result<Decoder>,
    /// Decoded rows that are yet to be handed on, and how many of them have been.
    slab: Option<(Arc<Slab>, usize)>,
    /// The row of the group that the next slab starts at.
    row: usize,
}

impl Lane {
    fn lacks_slab(&self) -> bool {
        self.slab.is_none() && self.decoder.as_ref().is_ok_and(|decoder| !decoder.is_finished())
    }

    fn decode(&mut self, table: &Table) {
        while let (true, Ok(decoder)) = (self.lacks_slab(), &mut self.decoder) {
            match check_cancelled().and_then(|()| decoder.slab(table)) {
                Ok(slab) => {
                    self.row = decoder.row;
                    self.slab = (!slab.column.is_empty()).then(|| (slab.into(), 0));
                }
                Err(error) => self.decoder = Err(error),
            }
        }
    }
}

/// Consecutive rows of one slab.
struct Run {
    part: Arc<Part>,
    slab: Arc<Slab>,
    rows: Range<usize>,
}

enum Step {
    Rows(Run),
    /// The failed row that stands for the rest of a group.
    Gap(Chunk),
}

pub struct Lanes {
    table: Arc<Table>,
    step: &'static str,
    waiting: VecDeque<Part>,
    /// What has been fetched for the first of those that are waiting.
    fetched: VecDeque<Result<Arc<Stored>>>,
    open: VecDeque<Lane>,
    /// If the groups are mixed, how much is left of the front one's turn.
    turn: Option<usize>,
    /// A gap or an error, kept until the rows before it are handed on.
    held: Option<Result<Chunk>>,
}

impl Lanes {
    const MOST_OPEN: usize = 16;
    /// How many rows a group gives in one turn.
    const TURN: usize = 16;

    pub fn new(table: Arc<Table>, step: &'static str, parts: Vec<Part>, is_mixed: bool) -> Self {
        let (turn, fetched, open) =
            (is_mixed.then_some(Self::TURN), VecDeque::new(), VecDeque::new());
        Self { table, step, waiting: parts.into(), fetched, open, turn, held: None }
    }

    /// Makes sure that the next `count` groups are fetched. Small ones after them come along, since
    /// a request costs more than they do.
    fn fetch(&mut self, count: usize) {
        if self.fetched.len() >= count {
            return;
        }
        let (needed, mut bytes) = (count - self.fetched.len(), 0u64);
        let fits = |&(at, part): &(usize, &Part)| {
            bytes = bytes.saturating_add(part.bytes().max(1 << 10));
            at < needed || bytes <= 2 * Decoder::SLAB_BYTES
        };
        let parts = self.waiting.iter().skip(self.fetched.len()).enumerate().take_while(fits);
        let parts = Vec::from_iter(parts.map(|(_, part)| part));
        self.fetched.extend(part::fetch(&self.table, &parts, Purpose::Rows));
    }

    /// Opens more groups, and decodes a slab of each that has none.
    fn refill(&mut self) {
        // In order, small groups are decoded together only to keep the threads busy.
        let most_bytes = if self.turn.is_some() { 1 << 30 } else { 4 * Decoder::SLAB_BYTES };
        let mut bytes = self.open.iter().map(|lane| lane.part.bytes()).fold(0, u64::saturating_add);
        let fits = |&(at, part): &(usize, &Part)| {
            bytes = bytes.saturating_add(part.bytes());
            at + self.open.len() == 0 || bytes <= most_bytes
        };
        let room = Self::MOST_OPEN - self.open.len();
        let count = self.waiting.iter().take(room).enumerate().take_while(fits).count();
        self.fetch(count);
        let table = &*self.table;
        for (part, stored) in self.waiting.drain(..count).zip(self.fetched.drain(..count)) {
            let decoder = stored.and_then(|stored| {
                let group = part.group.as_ref().map_err(Error::clone)?;
                Ok(Decoder::new(table, group, stored, Purpose::Rows, false))
            });
            self.open.push_back(Lane { part: part.into(), decoder, slab: None, row: 0 });
        }
        let lacking = self.open.iter_mut().filter(|lane| lane.lacks_slab()).collect();
        pool::map(lacking, |lane: &mut Lane| {
            lane.decode(table);
            Ok(())
        });
    }

    fn end_lane(&mut self) {
        self.open.pop_front();
        if self.turn.is_some() {
            self.turn = Some(Self::TURN);
            self.refill();
        }
    }

    fn advance(&mut self, want: usize) -> Result<Option<Step>> {
        loop {
            if self.open.front().is_none_or(Lane::lacks_slab) {
                self.refill();
                check_cancelled()?;
            }
            let Some(lane) = self.open.front_mut() else { return Ok(None) };
            let Some((slab, start)) = lane.slab.take() else {
                if lane.lacks_slab() {
                    return Err(Error::internal("nothing was decoded"));
                }
                let (part, row, error) =
                    (lane.part.clone(), lane.row, lane.decoder.as_ref().err().cloned());
                self.end_lane();
                let Some(error) = error else { continue };
                let gap = Value::Failed(part.failure(row, error.gap(), self.step)?);
                return Ok(Some(Step::Gap(Chunk {
                    ids: vec![part.id(row)],
                    column: Column::Rows(vec![gap]),
                })));
            };
            let len = slab.column.len();
            let end = start + want.min(len - start).min(self.turn.unwrap_or(usize::MAX));
            lane.slab = (end < len).then(|| (slab.clone(), end));
            let run = Run { part: lane.part.clone(), slab, rows: start..end };
            self.turn = self.turn.map(|left| left - run.rows.len());
            if lane.slab.is_none() && !lane.lacks_slab() {
                self.end_lane();
            } else if self.turn == Some(0) {
                self.open.rotate_left(1);
                self.turn = Some(Self::TURN);
            }
            return Ok(Some(Step::Rows(run)));
        }
    }
}

/// The rows of `runs`, one after another.
fn join(runs: &[Run], rows: usize) -> Result<Chunk> {
    let mut ids = Vec::with_capacity(rows);
    for Run { part, slab, rows } in runs {
        part.add_ids(slab, rows.clone(), &mut ids);
    }
    if let [only] = runs {
        return Ok(Chunk { ids, column: only.slab.column.slice(only.rows.clone()) });
    }
    let (mut columns, mut places) = (Vec::<&Column>::new(), Vec::with_capacity(rows));
    for Run { slab, rows, .. } in runs {
        let known = columns.iter().rposition(|column| std::ptr::eq(*column, &slab.column));
        let at = known.unwrap_or(columns.len());
        columns.extend(known.is_none().then_some(&slab.column));
        places.extend(rows.clone().map(|row| (at, row)));
    }
    Ok(Chunk { ids, column: Column::interleave(&columns, &places)? })
}

impl Stream for Lanes {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        // A turn is too little for a task, and a task should not pin many slabs.
        let (most_runs, mut runs, mut rows) =
            (if self.turn.is_some() { 1024 } else { 1 }, Vec::new(), 0);
        while self.held.is_none() && rows < want && runs.len() < most_runs {
            match self.advance(want - rows) {
                Ok(Some(Step::Rows(run))) => rows += runs.push_mut(run).rows.len(),
                Ok(Some(Step::Gap(chunk))) => self.held = Some(Ok(chunk)),
                Ok(None) => break,
                Err(error) => self.held = Some(Err(error)),
            }
        }
        if runs.is_empty() {
            return Ok(self.held.take().transpose()?.map(Task::Ready));
        }
        Ok(Some(Task::new(rows, move || join(&runs, rows))))
    }

    /// Whole groups that are next in order are not read at all.
    fn skip(&mut self, count: u64) -> Result<u64> {
        let mut left = count;
        while left > 0 {
            let can_jump = self.turn.is_none() && self.open.is_empty() && self.held.is_none();
            let rows = self.waiting.front().filter(|part| part.group.is_ok()).and_then(Part::rows);
            if let Some(rows) = rows.filter(|&rows| can_jump && rows as u64 <= left) {
                self.waiting.pop_front();
                self.fetched.pop_front();
                left -= rows as u64;
                continue;
            }
            let Some(task) = self.next(left.min(1 << 16) as usize)? else { break };
            if let Task::Ready(chunk) = &task
                && let Some((_, gap)) = chunk.column.failures().next()
            {
                return Err(gap.clone());
            }
            left -= task.rows() as u64;
        }
        Ok(count - left)
    }
}
