//! `shard`: one element in every so many.

use std::num::NonZeroU64;

use serde::Serialize;

use super::staged::Outbox;
use crate::resume::verdicts::{Block, Verdicts};
use crate::resume::{Bookmark, History, Wanted, count_to};
use crate::runtime::{check_cancelled, replay};
use crate::{
    Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Stream, Task,
};

/// When fewer rows than this are wanted they are costly, and the others' are passed over unmade.
const MANY_ROWS: usize = 64;
const MOST_PULLED: u64 = 1 << 14;

crate::parameters! {
    #[derive(Clone, Copy, Serialize)]
    pub struct Shard as "shard" {
        num_shards: NonZeroU64,
        index: u64,
    }
}

impl Shard {
    /// How many of the first `len` elements are this shard's.
    fn among(self, len: u64) -> u64 {
        len.saturating_sub(self.index).div_ceil(self.num_shards.get())
    }

    /// The input's position for one of the shard's.
    fn source(self, position: u64) -> u64 {
        position.saturating_mul(self.num_shards.get()).saturating_add(self.index)
    }
}

impl Operator for Shard {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if self.index >= self.num_shards.get() {
            return Err(Error::plan(format!(
                "index is {}, but must be below num_shards, {}",
                self.index, self.num_shards
            )));
        }
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { shards: true, strides: true, ..Properties::default() }
    }

    /// Refuses to read one shard of a reshuffled order in another epoch than the rest. Taking each
    /// shard in turn through each epoch, as ranks do, stays allowed.
    fn begin_pass(&self, plan: &Plan, number: u64) -> Result<()> {
        let (count, is_chosen) = (self.num_shards.get(), plan.step.memory.lock().was_chosen);
        let input = &plan.inputs[0];
        let Some(order) = super::leaks::reshuffling(input).filter(|_| count > 1) else {
            return Ok(());
        };
        let mut memory = order.step.memory.lock();
        let mut siblings = memory.shards_read.range((count, 0)..=(count, u64::MAX));
        let astray = siblings.find(|&(&(_, index), &read)| {
            index != self.index && number != read && number != read.saturating_add(1)
        });
        if let Some(((_, index), read)) = astray.filter(|_| !is_chosen) {
            return Err(Error::plan(format!(
                "shard {} is at epoch {number}, but shard {index} was last read in epoch {read}. {} draws anew in every epoch, so they would overlap",
                self.index, order.name
            ))
            .remedy("To hold data out, call split or shard before it. To read shards as ranks would, give each its epoch with set_epoch"));
        }
        memory.shards_read.insert((count, self.index), number);
        Ok(())
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        Ok(plan.inputs[0].cardinality()?.map(|len| self.among(len)))
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        plan.inputs[0]
            .fetch(&Vec::from_iter(positions.iter().map(|&position| self.source(position))), pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Striding {
            shard: *self,
            input: plan.inputs[0].open(pass)?,
            read: 0,
            comes_ready: false,
            ready: Outbox::default(),
            verdicts: Verdicts::default(),
        }))
    }
}

struct Striding {
    shard: Shard,
    input: Box<dyn Stream>,
    /// How many of the input's elements have gone by.
    read: u64,
    /// Whether the input's last task left no work to save.
    comes_ready: bool,
    ready: Outbox,
    /// Gaps keep its positions from being mere arithmetic.
    verdicts: Verdicts,
}

impl Striding {
    /// Passes over the input up to position `end`, and says how many of the shard's went by.
    fn pass_over(&mut self, end: u64) -> Result<u64> {
        let (shard, start) = (self.shard, self.read);
        self.read += self.input.skip(end - start)?;
        let (first, len) = (shard.among(start), self.read - start);
        let (own, row) = (shard.among(self.read) - first, shard.source(first) - start);
        self.verdicts.add(start, || Block::spaced(len, own, row, shard.num_shards.get()));
        Ok(own)
    }
}

impl Stream for Striding {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        loop {
            if let Some(task) = self.ready.take(want) {
                return Ok(Some(task));
            }
            check_cancelled()?;
            let (shard, first) = (self.shard, self.shard.among(self.read));
            let is_costly = want < MANY_ROWS && !self.comes_ready;
            if is_costly {
                self.pass_over(shard.source(first))?;
            }
            let (start, last) =
                (self.read, if is_costly { first } else { first + want as u64 - 1 });
            let end = shard.source(last).saturating_add(1);
            let Some(task) = self.input.next((end - start).min(MOST_PULLED) as usize)? else {
                return Ok(None);
            };
            self.read += task.rows() as u64;
            self.comes_ready = matches!(task, Task::Ready(_));
            let mut rows = Vec::from_iter(
                (first..shard.among(self.read)).map(|own| (shard.source(own) - start) as usize),
            );
            let Task::Ready(chunk) = task else {
                self.verdicts.add(start, || Block::new(task.rows(), &rows));
                if rows.is_empty() {
                    super::refuse_gap(&task.run()?)?;
                    continue;
                }
                return Ok(Some(Task::new(rows.len(), move || {
                    let chunk = task.run()?;
                    let lost = gaps(&chunk).find(|(row, _)| !rows.contains(row));
                    lost.map_or_else(|| chunk.gather(&rows), |(_, gap)| Err(gap.clone()))
                })));
            };
            // Elements are missing from every shard after a gap, so every shard reports it.
            rows.extend(gaps(&chunk).map(|(row, _)| row));
            rows.sort_unstable();
            rows.dedup();
            self.verdicts.add(start, || Block::new(chunk.len(), &rows));
            self.ready.chunk(chunk.gather(&rows)?);
        }
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        if count == 0 || !self.ready.is_empty() {
            return replay(self, count);
        }
        let first = self.shard.among(self.read);
        let end = self.shard.source(first.saturating_add(count - 1)).saturating_add(1);
        self.pass_over(end)
    }

    fn history(&mut self) -> History {
        let input = self.input.history();
        if input.is_kept() { self.verdicts.history(input) } else { input }
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let Some((earlier, read)) = self.verdicts.seek(&mut *self.input, bookmark, wanted)? else {
            return count_to(self, 0, wanted);
        };
        self.read = read;
        Ok(earlier)
    }
}

fn gaps(chunk: &Chunk) -> impl Iterator<Item = (usize, &Error)> {
    chunk.column.failures().filter(|(_, error)| error.is_gap())
}
