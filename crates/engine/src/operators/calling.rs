//! Calling a step's function on chunks, with as much parallelism as the function allows.

use std::sync::Arc;

use crate::runtime::pool::{self, Lease};
use crate::runtime::{Pace, ReadAhead, activity};
use crate::sync::Mutex;
use crate::{Chunk, Column, Concurrency, Pass, Plan, Result, Stream, Task, Value};

/// Calls one of a step's functions.
#[derive(Clone, Default)]
pub struct Caller {
    /// Which of the step's functions.
    index: usize,
    threads: Arc<Mutex<Option<Arc<Lease>>>>,
}

impl Caller {
    pub fn of_function(index: usize) -> Self {
        Self { index, ..Self::default() }
    }

    fn concurrency(&self, plan: &Plan) -> Concurrency {
        plan.functions[self.index].concurrency()
    }

    /// The function's result for each element, on this thread. Failed elements stay as they are.
    pub fn call_here(&self, plan: &Plan, chunk: Chunk, pass: &Pass) -> Result<Chunk> {
        if chunk.column.has_failures() {
            let mut rows = chunk.column.into_rows();
            let sound: Vec<_> =
                (0..rows.len()).filter(|&row| rows[row].failure().is_none()).collect();
            let input = Chunk {
                ids: sound.iter().map(|&row| chunk.ids[row]).collect(),
                column: Column::Rows(
                    sound
                        .iter()
                        .map(|&row| std::mem::replace(&mut rows[row], Value::None))
                        .collect(),
                ),
            };
            let results = self.call_here(plan, input, pass)?.column.into_rows();
            sound.into_iter().zip(results).for_each(|(row, result)| rows[row] = result);
            return Ok(Chunk { ids: chunk.ids, column: Column::Rows(rows) });
        }
        if chunk.is_empty() {
            return Ok(chunk);
        }
        let _span = activity::step(plan);
        let (function, mut calls) = (&plan.functions[self.index], pass.calls(plan, &chunk.ids));
        let column = if pass.optimizes() {
            function.apply(chunk.column, &mut calls)
        } else {
            let rows = chunk.column.into_rows().into_iter().zip(calls.chunks_mut(1));
            Column::Rows(
                rows.flat_map(|(row, call)| {
                    function.apply(Column::Rows(vec![row]), call).force().into_rows()
                })
                .collect(),
            )
        };
        if calls.iter().any(|call| call.draws > 0) {
            plan.note_draws(pass);
        }
        let results = Chunk { ids: chunk.ids, column };
        Ok(if results.column.has_failures() {
            results.locate_failures(plan.label())
        } else {
            results
        })
    }

    /// Like `call_here`, sharing the work among threads where the function allows.
    pub fn call(&self, plan: &Plan, chunk: Chunk, pass: &Pass) -> Result<Chunk> {
        let pace = &plan.step.own_pace;
        let cut = |most: usize| {
            let size = pace.piece_of(chunk.len()).min(most);
            (0..chunk.len())
                .step_by(size)
                .map(|start| chunk.slice(start..chunk.len().min(start + size)))
                .collect()
        };
        let call = |piece: Chunk| paced(pace, piece.len(), || self.call_here(plan, piece, pass));
        let results = match self.concurrency(plan) {
            Concurrency::Serial => return self.call_here(plan, chunk, pass),
            Concurrency::Pure => pool::map(cut(usize::MAX), call),
            Concurrency::Limited(threads) => {
                self.lease(threads).map(cut(chunk.len().div_ceil(threads).max(1)), call)
            }
        };
        Chunk::concat(results.into_iter().collect::<Result<_>>()?)
    }

    fn lease(&self, threads: usize) -> Arc<Lease> {
        let mut lease = self.threads.lock();
        lease.take_if(|lease| !lease.is_alive());
        lease.get_or_insert_with(|| Arc::new(Lease::new(threads))).clone()
    }

    /// The function's results for the elements of the step's input at `positions`.
    pub fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let input = &plan.inputs[0];
        if !plan.is_undivided() {
            return self.call_here(plan, input.fetch(positions, pass)?, pass);
        }
        // Nothing above has cut this fetch into pieces, so each side of the function does.
        let chunk = if input.is_undivided() {
            input.fetch(positions, pass)?
        } else {
            let pace = &plan.step.input_pace;
            let fetch = |piece: &[u64]| {
                paced(pace, piece.len(), || {
                    let _span = activity::step(input);
                    Ok(input.fetch(piece, pass)?.force())
                })
            };
            let pieces =
                pool::map(positions.chunks(pace.piece_of(positions.len())).collect(), fetch);
            Chunk::concat(pieces.into_iter().collect::<Result<_>>()?)?
        };
        if self.concurrency(plan) == Concurrency::Serial {
            pass.wait_turn()?;
        }
        self.call(plan, chunk, pass)
    }

    /// A stream of what `work` makes of each chunk of `input`, given the means to call the function
    /// on it. `work` must keep the number of rows, unless the stream goes straight into a [`ReadAhead`].
    pub fn stream<W>(
        &self,
        plan: &Plan,
        input: Box<dyn Stream>,
        pass: &Pass,
        work: W,
    ) -> Box<dyn Stream>
    where
        W: Fn(Chunk, &dyn Fn(Chunk) -> Result<Chunk>) -> Result<Chunk> + Send + Sync + 'static,
    {
        let concurrency = self.concurrency(plan);
        let (caller, step, inner) = (self.clone(), plan.clone(), pass.clone());
        let work = move |chunk| {
            work(chunk, &|chunk| match concurrency {
                Concurrency::Limited(_) => caller.call(&step, chunk, &inner),
                _ => caller.call_here(&step, chunk, &inner),
            })
        };
        if concurrency != Concurrency::Serial {
            return each_chunk(input, work);
        }
        let forced = each_chunk(input, |chunk| Ok(chunk.force()));
        let ahead = Box::new(ReadAhead::new(forced, plan.step.input_pace.clone(), pass));
        Box::new(EachChunk { input: ahead, work: Arc::new(work), in_order: true })
    }
}

/// Runs `work`, and records what its `rows` cost.
pub(super) fn paced(
    pace: &Pace,
    rows: usize,
    work: impl FnOnce() -> Result<Chunk>,
) -> Result<Chunk> {
    let (result, busy) = pool::busy(work);
    pace.record(rows, busy, result.as_ref().map_or(0, Chunk::held_bytes));
    result
}

/// Adds `work`, which keeps the number of rows, to each of a stream's tasks.
pub fn each_chunk(
    input: Box<dyn Stream>,
    work: impl Fn(Chunk) -> Result<Chunk> + Send + Sync + 'static,
) -> Box<dyn Stream> {
    Box::new(EachChunk { input, work: Arc::new(work), in_order: false })
}

struct EachChunk {
    input: Box<dyn Stream>,
    work: Arc<dyn Fn(Chunk) -> Result<Chunk> + Send + Sync>,
    /// Whether the work is done as the stream is pulled, rather than left to the pool.
    in_order: bool,
}

impl Stream for EachChunk {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let Some(task) = self.input.next(want)? else { return Ok(None) };
        let work = self.work.clone();
        let task = task.then(move |chunk| work(chunk));
        Ok(Some(if self.in_order { Task::Ready(task.run()?) } else { task }))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        self.input.skip(count)
    }
}
