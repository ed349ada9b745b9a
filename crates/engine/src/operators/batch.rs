//! `batch`: consecutive elements, stacked.

use std::num::NonZeroUsize;

use serde::Serialize;

use super::ragged_batch::ragged;
use crate::data::sounds;
use crate::data::stack::stack_as;
use crate::resume::spans::{Spanner, Spans};
use crate::resume::{Bookmark, History, Wanted, count_to};
use crate::runtime::{activity, pool, take_tasks};
use crate::{
    Cardinality, Chunk, Element, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream,
    Task, Value,
};

crate::parameters! {
    #[derive(Clone, Copy, Serialize)]
    pub struct Batch as "batch" {
        batch_size: NonZeroUsize,
        drop_remainder: bool = false,
        /// Gives each batch as a list of its elements, for the user's own function to collate.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        as_list: bool = false,
        /// With `as_list`, gives a tuple of one nest instead, whose leaves are the lists of theirs.
        /// Single numbers are stacked.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        ragged: bool = false,
    }
}

/// Batches that take no more bytes than this together have their elements made together.
const SMALL_BATCHES: usize = 128 << 10;

/// Makes one batch of the elements that some tasks give.
type Assemble = fn(&Batch, Vec<Task>, &Plan, &Pass) -> Result<Element>;

impl Batch {
    /// Tasks for the elements of `input` at `positions`, sized for the step `plan` to run in parallel.
    pub(crate) fn pieces(
        input: &Plan,
        positions: Vec<u64>,
        plan: &Plan,
        pass: &Pass,
    ) -> Result<Vec<Task>> {
        let size = plan.step.input_pace.piece_of_batch(positions.len());
        if input.limits_parallelism() {
            let chunk = input.fetch(&positions, pass)?;
            // Only lazy arrays and large copies are left to do.
            if size >= chunk.len() || !(chunk.column.has_lazy() || chunk.held_bytes() > 1 << 20) {
                return Ok(vec![Task::Ready(chunk)]);
            }
            let starts = (0..chunk.len()).step_by(size);
            return Ok(starts
                .map(|start| Task::Ready(chunk.slice(start..chunk.len().min(start + size))))
                .collect());
        }
        let piece = |positions: &[u64]| {
            let (input, positions, pass) = (input.clone(), positions.to_vec(), pass.clone());
            Task::new(positions.len(), move || input.fetch(&positions, &pass))
        };
        Ok(positions.chunks(size).map(piece).collect())
    }

    fn assemble(&self, pieces: Vec<Task>, plan: &Plan, pass: &Pass) -> Result<Element> {
        let _span = activity::step(plan);
        if !self.as_list {
            return stack_as(pieces, &|| plan.inputs[0].spec(), &plan.step.input_pace, pass);
        }
        let chunks = pool::map(pieces, |piece| Ok(piece.run()?.force()));
        let chunk = Chunk::concat(chunks.into_iter().collect::<Result<_>>()?)?;
        if let Some((row, error)) = sounds::first_clash(&chunk.column) {
            let error = chunk.ids[row].locate(error).in_step("batch");
            return Ok(Element { id: chunk.ids[0], value: Value::Failed(error) });
        }
        if self.ragged && !chunk.column.has_failures() {
            let (id, column) = (chunk.ids[0], chunk.column.for_consumer());
            let batch = ragged(Chunk { ids: chunk.ids, column }, &plan.inputs[0].spec(), pass);
            return Ok(Element { id, value: batch.map(|batch| Value::tuple([batch])).into() });
        }
        let rows: Result<_> =
            chunk.column.into_rows().into_iter().map(Value::into_result).collect();
        Ok(Element { id: chunk.ids[0], value: rows.map(Value::objects).into() })
    }

    pub(super) fn fetch_with(
        &self,
        assemble: Assemble,
        plan: &Plan,
        positions: &[u64],
        pass: &Pass,
    ) -> Result<Chunk> {
        let (input, size) = (&plan.inputs[0], self.batch_size.get() as u64);
        let len = input.cardinality()?.known().unwrap_or(u64::MAX);
        let rows_of = |position: u64| {
            let start = position.saturating_mul(size);
            start..len.min(start.saturating_add(size))
        };
        let batch_bytes = (size as usize).saturating_mul(plan.step.input_pace.bytes_per_row());
        let together = SMALL_BATCHES.checked_div(batch_bytes).unwrap_or(1).max(1);
        let mut batches = Vec::with_capacity(positions.len());
        for group in positions.chunks(if self.as_list { 1 } else { together }) {
            if let &[position] = group {
                let rows = rows_of(position);
                pass.check_fits(rows.size_hint().0.saturating_mul(size_of::<u64>()), "a batch")?;
                let pieces = Self::pieces(input, rows.collect(), plan, pass)?;
                batches.push(assemble(self, pieces, plan, pass)?);
                continue;
            }
            let rows = Vec::from_iter(group.iter().copied().flat_map(rows_of));
            let (chunk, mut end) = (input.fetch(&rows, pass)?, 0);
            for &position in group {
                let start = end;
                end += rows_of(position).count();
                batches.push(assemble(
                    self,
                    vec![Task::Ready(chunk.slice(start..end))],
                    plan,
                    pass,
                )?);
            }
        }
        Ok(batches.into_iter().collect())
    }

    pub(super) fn stream_with(
        &self,
        assemble: Assemble,
        plan: &Plan,
        pass: &Pass,
    ) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Batches {
            batch: *self,
            assemble,
            input: plan.inputs[0].open(pass)?,
            plan: plan.clone(),
            pass: pass.clone(),
            error: None,
            read: 0,
            spanner: Spanner::default(),
        }))
    }
}

impl Operator for Batch {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { batches: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        let size = self.batch_size.get() as u64;
        Ok(plan.inputs[0]
            .cardinality()?
            .map(|len| if self.drop_remainder { len / size } else { len.div_ceil(size) }))
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        self.fetch_with(Self::assemble, plan, positions, pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        self.stream_with(Self::assemble, plan, pass)
    }

    fn spec(&self, plan: &Plan) -> Spec {
        let size = self.drop_remainder.then_some(self.batch_size.get());
        if self.as_list { Spec::Unknown } else { plan.inputs[0].spec().batched(size) }
    }

    /// Stored states know a ragged batch by the name of the function that follows it.
    fn identity(&self, plan: &Plan) -> Result<String> {
        Ok(plan.arguments().replace(", ragged=true", ""))
    }
}

struct Batches {
    batch: Batch,
    assemble: Assemble,
    input: Box<dyn Stream>,
    plan: Plan,
    pass: Pass,
    /// An error of the input, kept until the batches before it are handed on.
    error: Option<crate::Error>,
    read: u64,
    spanner: Spanner,
}

impl Batches {
    fn next_batch(&mut self) -> Result<Option<Task>> {
        let size = self.batch.batch_size.get();
        let mut pieces = Vec::new();
        take_tasks(
            &mut *self.input,
            size,
            self.plan.step.input_pace.piece_of_batch(size),
            &mut pieces,
        )?;
        let rows: usize = pieces.iter().map(Task::rows).sum();
        self.spanner.count(&mut self.read, rows as u64, size as u64);
        if rows == 0 {
            return Ok(None);
        }
        if rows < size && self.batch.drop_remainder {
            // The remainder is dropped, but not an error that says why there is one.
            let chunk = Task::join(pieces).run()?;
            let gap = chunk.column.failures().find(|(_, error)| error.is_gap());
            return Ok(gap.map(|(row, _)| Task::Ready(chunk.slice(row..row + 1))));
        }
        let (batch, assemble, plan, pass) =
            (self.batch, self.assemble, self.plan.clone(), self.pass.clone());
        Ok(Some(Task::new(1, move || {
            Ok(Chunk::from_iter([assemble(&batch, pieces, &plan, &pass)?]))
        })))
    }
}

impl Stream for Batches {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let mut batches = Vec::new();
        while self.error.is_none() && batches.len() < want {
            match self.next_batch() {
                Ok(Some(batch)) => batches.push(batch),
                Ok(None) => break,
                Err(error) => self.error = Some(error),
            }
        }
        if batches.is_empty() {
            self.error.clone().map_or(Ok(None), Err)
        } else {
            Ok(Some(Task::join(batches)))
        }
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let size = self.batch.batch_size.get() as u64;
        let rows = self.input.skip(count.saturating_mul(size))?;
        self.spanner.count(&mut self.read, rows, count.saturating_mul(size));
        Ok(if self.batch.drop_remainder { rows / size } else { rows.div_ceil(size) })
    }

    fn history(&mut self) -> History {
        let size = self.batch.batch_size.get() as u64;
        self.spanner.history(Spans::new(size, size), self.input.history())
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let Some(rows) = self.spanner.seek(&mut *self.input, bookmark, wanted)? else {
            return count_to(self, 0, wanted);
        };
        self.read = rows.wanted.next;
        let Self { batch, assemble, plan, pass, .. } = &*self;
        rows.each(&wanted.earlier, |rows| assemble(batch, vec![Task::Ready(rows)], plan, pass))
    }
}
