//! Row groups read in order, or several at once, a slab of rows at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::ArrayRef;
use headrace_engine::runtime::{check_cancelled, pool};
use headrace_engine::{Chunk, Column, Error, ErrorKind, FileName, Id, Result, Stream, Task, Value};

use super::file::FieldReader;
use super::table::{Group, Table};

/// A row group, or the damage that hides a file's row groups.
#[derive(Clone)]
pub struct Part {
    pub name: FileName,
    pub file_number: usize,
    pub group: Result<Group>,
}

impl Part {
    /// Damage takes up one position, so that every pass meets it.
    pub fn rows(&self) -> usize {
        self.group.as_ref().map_or(1, |group| group.rows)
    }

    pub fn bytes(&self) -> u64 {
        self.group.as_ref().map_or(0, |group| group.bytes)
    }

    pub fn id(&self, row: usize) -> Id {
        let first = self.group.as_ref().map_or(0, |group| group.first);
        Id::in_file(self.name, self.file_number, first + row as u64)
    }

    /// The value that stands for rows lost to `error`, unless it ends the pass.
    pub fn failure(&self, row: usize, error: Error) -> Result<Value> {
        match error.kind() {
            ErrorKind::Cancelled | ErrorKind::Memory | ErrorKind::Internal => Err(error),
            _ => Ok(Value::Failed(self.id(row).locate(error).in_step("parquet"))),
        }
    }
}

struct Lane {
    part: Part,
    readers: Vec<Option<FieldReader>>,
    /// Decoded rows that are yet to be handed on, and how many.
    slab: Option<Result<(Arc<[ArrayRef]>, usize)>>,
    /// How many rows of the slab, and of the group, have been handed on.
    used: usize,
    row: usize,
}

impl Lane {
    /// Large enough to share out between threads, small enough to stay in their caches.
    const SLAB_BYTES: u64 = 4 << 20;

    /// Decodes the next slab, its columns in parallel.
    fn decode(&mut self) -> Result<(Arc<[ArrayRef]>, usize)> {
        let group = self.part.group.as_ref().map_err(Error::clone)?;
        let row_bytes = (group.bytes / group.rows as u64).max(1);
        let batch = ((Self::SLAB_BYTES / row_bytes) as usize).clamp(1, 1 << 16).min(group.rows);
        let rows = batch.min(group.rows - self.row);
        let decode = |(column, reader): (usize, &mut Option<FieldReader>)| match reader {
            Some(reader) => reader.next(rows),
            None => reader.insert(group.reader(column, batch)?).next(rows),
        };
        let arrays = pool::map(self.readers.iter_mut().enumerate().collect(), decode);
        Ok((arrays.into_iter().collect::<Result<_>>()?, rows))
    }
}

pub struct Lanes {
    table: Arc<Table>,
    waiting: VecDeque<Part>,
    open: VecDeque<Lane>,
    /// If the groups are mixed, how much is left of the front one's turn.
    turn: Option<usize>,
}

impl Lanes {
    const MOST_OPEN: usize = 16;
    /// How many rows a group gives in one turn.
    const TURN: usize = 16;

    pub fn new(table: Arc<Table>, parts: impl Iterator<Item = Part>, is_mixed: bool) -> Self {
        let turn = is_mixed.then_some(Self::TURN);
        Self { table, waiting: parts.collect(), open: VecDeque::new(), turn }
    }

    /// Opens more groups, and decodes a slab of each that has none.
    fn refill(&mut self) {
        // In order, small groups are decoded together only to keep the threads busy.
        let most_bytes = if self.turn.is_some() { 1 << 30 } else { 4 * Lane::SLAB_BYTES };
        let mut bytes = self.open.iter().map(|lane| lane.part.bytes()).fold(0, u64::saturating_add);
        while self.open.len() < Self::MOST_OPEN
            && let Some(part) = self.waiting.pop_front_if(|part| {
                self.open.is_empty() || bytes.saturating_add(part.bytes()) <= most_bytes
            })
        {
            bytes = bytes.saturating_add(part.bytes());
            let readers = std::iter::repeat_with(|| None).take(self.table.width()).collect();
            self.open.push_back(Lane { part, readers, slab: None, used: 0, row: 0 });
        }
        let lacking = self.open.iter_mut().filter(|lane| lane.slab.is_none()).collect();
        pool::map(lacking, |lane: &mut Lane| {
            (lane.slab, lane.used) = (Some(lane.decode()), 0);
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
}

impl Stream for Lanes {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if self.open.front().is_none_or(|lane| lane.slab.is_none()) {
            self.refill();
            check_cancelled()?;
        }
        let Some(lane) = self.open.front_mut() else { return Ok(None) };
        let (part, first, start) = (lane.part.clone(), lane.row, lane.used);
        let slab = lane.slab.clone().unwrap_or_else(|| Err(Error::internal("nothing was decoded")));
        let (arrays, len) = match slab {
            Ok(slab) => slab,
            Err(error) => {
                let column = Column::Rows(vec![part.failure(first, error.gap())?]);
                self.end_lane();
                return Ok(Some(Task::Ready(Chunk { ids: vec![part.id(first)], column })));
            }
        };
        let rows = want.min(len - start).min(self.turn.unwrap_or(usize::MAX));
        (lane.row, lane.used) = (first + rows, start + rows);
        if lane.used == len {
            lane.slab = None;
        }
        self.turn = self.turn.map(|left| left - rows);
        if lane.row == part.rows() {
            self.end_lane();
        } else if self.turn == Some(0) {
            self.open.rotate_left(1);
            self.turn = Some(Self::TURN);
        }
        let table = self.table.clone();
        Ok(Some(Task::new(rows, move || {
            let arrays: Vec<_> = arrays.iter().map(|array| array.slice(start, rows)).collect();
            let column = table.column(&arrays, rows).map_err(|e| e.in_file(part.name.as_str()))?;
            Ok(Chunk { ids: (first..first + rows).map(|row| part.id(row)).collect(), column })
        })))
    }

    /// Whole groups that are next in order are not read at all.
    fn skip(&mut self, count: u64) -> Result<u64> {
        let mut left = count;
        while left > 0 {
            let can_jump = self.turn.is_none() && self.open.is_empty();
            let is_within = |part: &mut Part| part.group.is_ok() && part.rows() as u64 <= left;
            if can_jump && let Some(part) = self.waiting.pop_front_if(is_within) {
                left -= part.rows() as u64;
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
