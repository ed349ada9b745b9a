//! Calling a step's function on chunks, with as much parallelism as the function allows.

use std::sync::Arc;
use std::time::Duration;

use crate::cache;
use crate::data::clips;
use crate::resume::{Bookmark, History, Wanted, in_pieces};
use crate::runtime::pool::{self, Lease};
use crate::runtime::{Pace, ReadAhead, activity};
use crate::sync::Mutex;
use crate::{
    Call, Chunk, Column, Concurrency, Error, Function, Pass, Plan, Result, Stream, Task, Value,
};

type Apply = fn(&dyn Function, Column, &mut [Call]) -> Column;
type Work = dyn Fn(Chunk, Option<u64>) -> Result<Chunk> + Send + Sync;
/// The means to call a step's function on a chunk.
type Calls<'a> = &'a dyn Fn(Chunk) -> Result<Chunk>;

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
        self.apply_here(|function, input, calls| function.apply(input, calls), plan, chunk, pass)
    }

    fn apply_here(&self, apply: Apply, plan: &Plan, chunk: Chunk, pass: &Pass) -> Result<Chunk> {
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
            let results = self.apply_here(apply, plan, input, pass)?.column.into_rows();
            sound.into_iter().zip(results).for_each(|(row, result)| rows[row] = result);
            return Ok(Chunk { ids: chunk.ids, column: Column::Rows(rows) });
        }
        if chunk.is_empty() {
            return Ok(chunk);
        }
        let _span = activity::step(plan);
        let (function, mut calls) = (&*plan.functions[self.index], pass.calls(plan, &chunk.ids));
        let clips = clips::lengths(&chunk.column);
        let column = cache::on_behalf_of(plan, pass, || {
            if pass.optimizes() {
                return apply(function, chunk.column, &mut calls);
            }
            let rows = chunk.column.into_rows().into_iter().zip(calls.chunks_mut(1));
            Column::Rows(
                rows.flat_map(|(row, call)| {
                    apply(function, Column::Rows(vec![row]), call).force().into_rows()
                })
                .collect(),
            )
        });
        if calls.iter().any(|call| call.draws > 0) {
            plan.note_draws(pass);
        }
        let results = Chunk { ids: chunk.ids, column: clips::restored(&clips, column) };
        Ok(if results.column.has_failures() {
            results.locate_failures(plan.label())
        } else {
            results
        })
    }

    /// Like `call_here`, sharing the work among threads where the function allows.
    pub fn call(&self, plan: &Plan, chunk: Chunk, pass: &Pass) -> Result<Chunk> {
        let apply: Apply = |function, input, calls| function.apply(input, calls);
        match self.concurrency(plan) {
            Concurrency::Serial => self.call_here(plan, chunk, pass),
            Concurrency::Pure => self.share(apply, None, plan, &chunk, pass),
            Concurrency::Limited(threads) => self.share(apply, Some(threads), plan, &chunk, pass),
        }
    }

    /// Shares the calls among so many threads of the step's own, or else among the pool's.
    fn share(
        &self,
        apply: Apply,
        threads: Option<usize>,
        plan: &Plan,
        chunk: &Chunk,
        pass: &Pass,
    ) -> Result<Chunk> {
        let pace = &plan.step.own_pace;
        let most = chunk.len().div_ceil(threads.unwrap_or(1)).max(1);
        let size = pace.piece_of(chunk.len()).min(most);
        let pieces = (0..chunk.len())
            .step_by(size)
            .map(|start| chunk.slice(start..chunk.len().min(start + size)))
            .collect();
        let call =
            |piece: Chunk| paced(pace, piece.len(), || self.apply_here(apply, plan, piece, pass));
        let results = match threads {
            None => pool::map(pieces, call),
            Some(threads) => self.lease(threads).map(pieces, call),
        };
        Chunk::concat(results.into_iter().collect::<Result<_>>()?)
    }

    /// Calls a serial function once `wait_turn` returns, or ahead of that if it comes to the same.
    fn call_in_turn(
        &self,
        plan: &Plan,
        chunk: Chunk,
        pass: &Pass,
        wait_turn: &dyn Fn() -> Result<()>,
    ) -> Result<Chunk> {
        let function = &plan.functions[self.index];
        let apply: Apply = |function, input, calls| function.apply_ahead(input, calls);
        let ahead =
            function.width().map(|width| self.share(apply, Some(width), plan, &chunk, pass));
        wait_turn()?;
        match (ahead, function.width()) {
            (Some(results), Some(_)) => results,
            // It has come to have a width while this thread waited.
            (None, Some(_)) => self.call_in_turn(plan, chunk, pass, &no_wait),
            _ => self.call_here(plan, chunk, pass),
        }
    }

    fn lease(&self, threads: usize) -> Arc<Lease> {
        let mut lease = self.threads.lock();
        lease.take_if(|lease| !lease.is_alive());
        lease.get_or_insert_with(|| Arc::new(Lease::new(threads))).clone()
    }

    /// The function's results for the elements of the step's input at `positions`.
    pub fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let input = &plan.inputs[0];
        if !plan.limits_parallelism() {
            return self.call_here(plan, input.fetch(positions, pass)?, pass);
        }
        // Nothing above has cut this fetch into pieces, so each side of the function does.
        let chunk = if input.limits_parallelism() {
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
            return self.call_in_turn(plan, chunk, pass, &|| pass.wait_turn());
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
        W: Fn(Chunk, Calls) -> Result<Chunk> + Send + Sync + 'static,
    {
        self.stream_at(plan, input, pass, move |chunk, _, call| work(chunk, call))
    }

    /// Like `stream`, and `work` is told the chunk's place as by [`each_chunk_at`].
    pub(super) fn stream_at<W>(
        &self,
        plan: &Plan,
        input: Box<dyn Stream>,
        pass: &Pass,
        work: W,
    ) -> Box<dyn Stream>
    where
        W: Fn(Chunk, Option<u64>, Calls) -> Result<Chunk> + Send + Sync + 'static,
    {
        let concurrency = self.concurrency(plan);
        let (caller, step, inner) = (self.clone(), plan.clone(), pass.clone());
        let work = move |chunk, start| {
            work(chunk, start, &|chunk| match concurrency {
                Concurrency::Limited(_) => caller.call(&step, chunk, &inner),
                _ => caller.call_here(&step, chunk, &inner),
            })
        };
        if concurrency != Concurrency::Serial {
            return each_chunk_at(input, work);
        }
        let input = Box::new(made_ahead(plan, input, pass));
        Box::new(EachChunk { input, work: Arc::new(work), in_order: true, position: 0 })
    }

    /// A serial function's result for each element of `input`.
    pub(super) fn map_in_order(
        &self,
        plan: &Plan,
        input: Box<dyn Stream>,
        pass: &Pass,
    ) -> Box<dyn Stream> {
        let (input, caller) = (made_ahead(plan, input, pass), self.clone());
        let (plan, pass) = (plan.clone(), pass.clone());
        Box::new(InOrder { input, caller, plan, pass, surplus: None, error: None })
    }
}

fn no_wait() -> Result<()> {
    Ok(())
}

fn made_ahead(plan: &Plan, input: Box<dyn Stream>, pass: &Pass) -> ReadAhead {
    let forced = each_chunk(input, |chunk| Ok(chunk.force()));
    ReadAhead::new(forced, plan.step.input_pace.clone(), pass)
}

struct InOrder {
    input: ReadAhead,
    caller: Caller,
    plan: Plan,
    pass: Pass,
    /// Results that were made before they were wanted.
    surplus: Option<Chunk>,
    /// What the input raised after the elements of `surplus`.
    error: Option<Error>,
}

impl InOrder {
    /// The next elements to call the function on: if it has a width, enough to keep that busy.
    fn gather(&mut self, want: usize) -> Result<Option<Chunk>> {
        /// So many for each call at once that few of them idle at the end.
        const PIECES: usize = 8;
        self.error.take().map_or(Ok(()), Err)?;
        let Some(width) = self.plan.functions[self.caller.index].width() else {
            return self.input.chunk(want);
        };
        self.input.start()?;
        let mut left = want.max(width * PIECES * self.plan.step.own_pace.rows());
        let mut chunks = Vec::new();
        // Only the first is waited for, since a source may wait for the consumer.
        while left > 0 && (chunks.is_empty() || self.input.wait(Duration::from_millis(1))) {
            match self.input.chunk(left) {
                Ok(Some(chunk)) => left -= chunks.push_mut(chunk).len(),
                Ok(None) => break,
                Err(error) if chunks.is_empty() => return Err(error),
                Err(error) => (self.error, left) = (Some(error), 0),
            }
        }
        (!chunks.is_empty()).then(|| Chunk::concat(chunks)).transpose()
    }
}

impl Stream for InOrder {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let results = match self.surplus.take() {
            Some(results) => results,
            None => {
                let Some(chunk) = self.gather(want)? else { return Ok(None) };
                self.caller.call_in_turn(&self.plan, chunk, &self.pass, &no_wait)?
            }
        };
        if results.len() <= want {
            return Ok(Some(Task::Ready(results)));
        }
        self.surplus = Some(results.slice(want..results.len()));
        Ok(Some(Task::Ready(results.slice(0..want))))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let made = self.surplus.as_ref().map_or(0, Chunk::len).min(count as usize);
        if made > 0 {
            self.next(made)?;
        }
        if made as u64 == count {
            return Ok(count);
        }
        self.error.take().map_or(Ok(()), Err)?;
        Ok(made as u64 + self.input.skip(count - made as u64)?)
    }

    fn history(&mut self) -> History {
        self.input.history()
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let earlier = self.input.seek(bookmark, wanted)?;
        if earlier.is_empty() {
            return Ok(earlier);
        }
        self.caller.call_in_turn(&self.plan, earlier, &self.pass, &no_wait)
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
    each_chunk_at(input, move |chunk, _| work(chunk))
}

/// Like [`each_chunk`], and `work` is told each chunk's first position. The earlier elements of a
/// seek have none, and it must keep them all.
pub(crate) fn each_chunk_at(
    input: Box<dyn Stream>,
    work: impl Fn(Chunk, Option<u64>) -> Result<Chunk> + Send + Sync + 'static,
) -> Box<dyn Stream> {
    Box::new(EachChunk { input, work: Arc::new(work), in_order: false, position: 0 })
}

struct EachChunk {
    input: Box<dyn Stream>,
    work: Arc<Work>,
    position: u64,
    /// Whether the work is done as the stream is pulled, rather than left to the pool.
    in_order: bool,
}

impl Stream for EachChunk {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let Some(task) = self.input.next(want)? else { return Ok(None) };
        let (work, start) = (self.work.clone(), self.position);
        self.position += task.rows() as u64;
        let task = task.then(move |chunk| work(chunk, Some(start)));
        Ok(Some(if self.in_order { Task::Ready(task.run()?) } else { task }))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        self.input.skip(count).inspect(|skipped| self.position += skipped)
    }

    fn history(&mut self) -> History {
        self.input.history()
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let (earlier, work) = (self.input.seek(bookmark, wanted)?, &self.work);
        self.position = wanted.next;
        if self.in_order && !earlier.is_empty() {
            return work(earlier, None);
        }
        in_pieces(earlier, |piece| work(piece, None))
    }
}
