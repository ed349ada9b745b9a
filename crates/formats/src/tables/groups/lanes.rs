//! Row groups read in order, or several at once, a slab of rows at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use headrace_engine::resume::{
    self, Bookmark, History, Order, Turn, Visit, Wanted, Weaver, Woven, ends_early,
};
use headrace_engine::runtime::{check_cancelled, pool};
use headrace_engine::{Chunk, Column, Error, Result, Stream, Task, Value};

use super::file::Stored;
use super::part::{self, Decoder, Part, Purpose, Slab};
use super::table::Table;

struct Lane {
    /// Among the stream's groups.
    number: u64,
    part: Arc<Part>,
    decoder: Result<Decoder>,
    /// Decoded rows that are yet to be handed on, and how many of them have been.
    slab: Option<(Arc<Slab>, usize)>,
    /// The row of the group that the next slab starts at.
    row: usize,
}

impl Lane {
    fn new(number: u64, part: &Part, stored: Result<Arc<Stored>>, table: &Table) -> Self {
        let decoder = stored.and_then(|stored| {
            let group = part.group.as_ref().map_err(Error::clone)?;
            Ok(Decoder::new(table, group, stored, Purpose::Rows, false))
        });
        Self { number, part: part.clone().into(), decoder, slab: None, row: 0 }
    }

    /// Whether it is known to have nothing more, not even a gap.
    fn is_finished(&self) -> bool {
        self.slab.is_none() && self.decoder.as_ref().is_ok_and(Decoder::is_finished)
    }

    /// Up to `most` of the rows that have been decoded.
    fn take(&mut self, most: usize) -> Option<Run> {
        let (slab, start) = self.slab.take()?;
        let end = slab.column.len().min(start.saturating_add(most));
        self.slab = (end < slab.column.len()).then(|| (slab.clone(), end));
        Some(Run { part: self.part.clone(), slab, rows: start..end })
    }

    /// The failed row that stands for the rest of the group, if that cannot be decoded.
    fn gap(&self, step: &str) -> Result<Option<Chunk>> {
        let Err(error) = &self.decoder else { return Ok(None) };
        let gap = Value::Failed(self.part.failure(self.row, error.clone().gap(), step)?);
        Ok(Some(Chunk { ids: vec![self.part.id(self.row)], column: Column::Rows(vec![gap]) }))
    }

    /// Decodes its first `end` rows, and gives the `earlier` ones among them.
    fn seek(&mut self, earlier: &[u64], end: u64, table: &Table, step: &str) -> Result<Chunk> {
        let (mut position, mut left, mut chunks) = (0, earlier, Vec::new());
        while position < end {
            self.decode(table);
            let Some(run) = self.take((end - position) as usize) else {
                let gap = self.gap(step)?.filter(|_| left == [position] && position + 1 == end);
                chunks.push(gap.ok_or_else(|| {
                    self.decoder.as_ref().err().cloned().unwrap_or_else(ends_early)
                })?);
                break;
            };
            let (start, len) = (position, run.rows.len());
            position += len as u64;
            let (wanted, later) = left.split_at(left.partition_point(|&at| at < position));
            if !wanted.is_empty() {
                let rows = Vec::from_iter(wanted.iter().map(|at| (at - start) as usize));
                chunks.push(join(&[run], len)?.gather(&rows)?);
            }
            left = later;
        }
        resume::join(chunks)
    }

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
    parts: Vec<Part>,
    weaver: Weaver,
    is_mixed: bool,
    /// How many of the groups have had a lane. In order, that runs ahead of the weaver.
    begun: usize,
    /// What has been fetched for the groups after those.
    fetched: VecDeque<Result<Arc<Stored>>>,
    open: VecDeque<Lane>,
    /// A gap or an error, kept until the rows before it are handed on.
    held: Option<Result<Chunk>>,
}

impl Lanes {
    const MOST_OPEN: usize = 16;
    /// How many rows a group gives in one turn.
    const TURN: u64 = 16;

    pub fn new(table: Arc<Table>, step: &'static str, parts: Vec<Part>, is_mixed: bool) -> Self {
        let mixed = is_mixed.then(|| Order::Rotation {
            width: Self::MOST_OPEN,
            block: Self::TURN,
            sizes: parts.iter().map(Part::bytes).collect(),
            room: 1 << 30,
        });
        let weaver = Weaver::new(mixed.unwrap_or(Order::Sequence));
        let (fetched, open) = (VecDeque::new(), VecDeque::new());
        Self { table, step, parts, weaver, is_mixed, begun: 0, fetched, open, held: None }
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
        let parts =
            self.parts[self.begun + self.fetched.len()..].iter().enumerate().take_while(fits);
        let parts = Vec::from_iter(parts.map(|(_, part)| part));
        self.fetched.extend(part::fetch(&self.table, &parts, Purpose::Rows));
    }

    /// Gives lanes to the groups that the weaver has opened, and decodes a slab of each that has none.
    fn refill(&mut self) {
        // In order, small groups are decoded together only to keep the threads busy.
        let mut bytes = self.open.iter().map(|lane| lane.part.bytes()).fold(0, u64::saturating_add);
        let fits = |part: &&Part| {
            bytes = bytes.saturating_add(part.bytes());
            bytes <= 4 * Decoder::SLAB_BYTES
        };
        let room = if self.is_mixed { 0 } else { Self::MOST_OPEN.saturating_sub(self.open.len()) };
        let ahead = self.parts[self.begun..].iter().take(room).take_while(fits).count();
        let count = ahead.max((self.weaver.count_opened() as usize).saturating_sub(self.begun));
        self.fetch(count);
        let table = &*self.table;
        for (number, stored) in (self.begun..).zip(self.fetched.drain(..count)) {
            self.open.push_back(Lane::new(number as u64, &self.parts[number], stored, table));
        }
        self.begun += count;
        let lacking = self.open.iter_mut().filter(|lane| lane.lacks_slab()).collect();
        pool::map(lacking, |lane: &mut Lane| {
            lane.decode(table);
            Ok(())
        });
    }

    fn advance(&mut self, want: usize) -> Result<Option<Step>> {
        loop {
            let (input, most) = match self.weaver.turn() {
                Turn::Take { input, most } => (input, most),
                Turn::Open(number) => {
                    self.weaver.opened(number < self.parts.len() as u64);
                    continue;
                }
                Turn::End => return Ok(None),
            };
            let index = self.open.iter().position(|lane| lane.number == input);
            let Some(index) = index.filter(|&index| !self.open[index].lacks_slab()) else {
                self.refill();
                check_cancelled()?;
                if self.open.iter().any(Lane::lacks_slab) {
                    return Err(Error::internal("nothing was decoded"));
                }
                continue;
            };
            let lane = &mut self.open[index];
            if let Some(run) = lane.take(most.min(want as u64) as usize) {
                if lane.is_finished() {
                    self.open.remove(index);
                    self.weaver.took_last(run.rows.len() as u64);
                } else {
                    self.weaver.took(run.rows.len() as u64);
                }
                return Ok(Some(Step::Rows(run)));
            }
            let gap = lane.gap(self.step)?;
            self.open.remove(index);
            let Some(gap) = gap else {
                self.weaver.ended();
                continue;
            };
            self.weaver.took_last(1);
            return Ok(Some(Step::Gap(gap)));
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
        let (most_runs, mut runs, mut rows) = (if self.is_mixed { 1024 } else { 1 }, Vec::new(), 0);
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
            let can_jump = !self.is_mixed && self.open.is_empty() && self.held.is_none();
            let rows =
                self.parts.get(self.begun).filter(|part| part.group.is_ok()).and_then(Part::rows);
            if let Some(rows) = rows.filter(|&rows| can_jump && rows as u64 <= left) {
                self.weaver.leapt(1, rows as u64);
                self.begun += 1;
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

    fn history(&mut self) -> History {
        self.weaver.history(History::default())
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        self.seek_woven(bookmark, wanted)
    }
}

impl Woven for Lanes {
    fn weaver(&mut self) -> &mut Weaver {
        &mut self.weaver
    }

    fn seek_inputs(&mut self, visits: &[Visit]) -> Result<Vec<Chunk>> {
        self.begun = self.weaver.count_opened() as usize;
        if self.begun > self.parts.len() {
            return Err(ends_early());
        }
        let (table, parts, step) = (&*self.table, &self.parts, self.step);
        let groups = visits
            .iter()
            .map(|visit| (visit, self.weaver.end_of(visit), self.weaver.is_open(visit.input)));
        let sought = pool::map(groups.collect(), |(visit, end, is_open)| {
            let (part, earlier) = (&parts[visit.input as usize], &visit.wanted.earlier);
            let stored = part::fetch(table, &[part], Purpose::Rows).remove(0);
            let mut lane = Lane::new(visit.input, part, stored, table);
            Ok((lane.seek(earlier, end, table, step)?, is_open.then_some(lane)))
        });
        let (chunks, lanes): (_, Vec<_>) =
            sought.into_iter().collect::<Result<Vec<_>>>()?.into_iter().unzip();
        self.open.extend(lanes.into_iter().flatten());
        Ok(chunks)
    }
}
