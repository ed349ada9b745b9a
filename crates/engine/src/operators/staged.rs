//! The frame of a step that reads chunks in order and keeps state between them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Caller;
use crate::runtime::{Pace, ReadAhead, replay};
use crate::{Chunk, Column, Element, Error, Id, Layout, Pass, Plan, Result, Stream, Task, Value};

pub(super) trait Stage: Send + 'static {
    fn push(&mut self, chunk: Chunk, out: &mut Outbox) -> Result<()>;

    /// Called once, if the input ends without an error.
    fn finish(&mut self, _out: &mut Outbox) -> Result<()> {
        Ok(())
    }

    /// The most rows to push at once when `want` are asked for.
    fn appetite(&self, _want: usize) -> usize {
        usize::MAX
    }

    /// How many rows each element becomes, if that is fixed and the stage keeps no state, so that
    /// a skip can go to the input.
    fn rows_per_element(&self) -> Option<u64> {
        None
    }
}

/// What a stage has made and not yet handed on.
#[derive(Default)]
pub(super) struct Outbox {
    tasks: VecDeque<Task>,
    /// How many rows of the first task, which is then a ready one, have been handed on.
    handed: usize,
    end: Option<Result<()>>,
}

impl Outbox {
    pub fn chunk(&mut self, chunk: Chunk) {
        if !chunk.is_empty() {
            self.tasks.push_back(Task::Ready(chunk));
        }
    }

    /// Adds an element that any thread may make, and that a skip never makes.
    pub fn later(&mut self, make: impl FnOnce() -> Result<Element> + Send + 'static) {
        self.tasks.push_back(Task::new(1, || Ok(Chunk::from_iter([make()?]))));
    }

    pub fn fail(&mut self, id: Id, error: Error, step: &Plan) {
        self.chunk(failure(id, error, step));
    }

    /// Ends the stream after what has been added.
    pub fn close(&mut self) {
        self.end = Some(Ok(()));
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// A task for the next 1 to `want` elements.
    pub fn take(&mut self, want: usize) -> Option<Task> {
        if let Task::Ready(chunk) = self.tasks.front()? {
            let (start, end) = (self.handed, chunk.len().min(self.handed.saturating_add(want)));
            if end < chunk.len() {
                self.handed = end;
                return Some(Task::Ready(chunk.slice(start..end)));
            }
            let rest = (start > 0).then(|| Task::Ready(chunk.slice(start..end)));
            self.handed = 0;
            return rest.or(self.tasks.pop_front());
        }
        let pending =
            self.tasks.iter().take(want).take_while(|task| !matches!(task, Task::Ready(_)));
        let count = pending.count();
        Some(Task::join(self.tasks.drain(..count).collect()))
    }
}

/// One failed element.
pub(super) fn failure(id: Id, error: Error, step: &Plan) -> Chunk {
    Chunk::from_iter([Element { id, value: Value::Failed(error) }]).locate_failures(step.label())
}

struct Staged<S> {
    source: Option<ReadAhead>,
    stage: S,
    out: Outbox,
}

fn staged(
    input: Box<dyn Stream>,
    pace: &Arc<Pace>,
    pass: &Pass,
    stage: impl Stage,
) -> Box<dyn Stream> {
    let source = Some(ReadAhead::new(input, pace.clone(), pass));
    Box::new(Staged { source, stage, out: Outbox::default() })
}

/// Runs `stage` on the step's input, whose arrays may be lazy.
pub(super) fn on_input(plan: &Plan, pass: &Pass, stage: impl Stage) -> Result<Box<dyn Stream>> {
    Ok(staged(plan.inputs[0].open(pass)?, &plan.step.input_pace, pass, stage))
}

/// Runs `stage` on the step's input, with every lazy array computed.
pub(super) fn on_forced(plan: &Plan, pass: &Pass, stage: impl Stage) -> Result<Box<dyn Stream>> {
    Ok(staged(forced(&plan.inputs[0], pass)?, &plan.step.input_pace, pass, stage))
}

pub(super) fn forced(input: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
    Ok(super::each_chunk(input.open(pass)?, |chunk| Ok(chunk.force())))
}

/// Runs `stage` on pairs of the step's first function's result and its argument. The calls are
/// made ahead, as much in parallel as the function allows. [`unpair`] takes the pairs apart.
pub(super) fn on_keyed(plan: &Plan, pass: &Pass, stage: impl Stage) -> Result<Box<dyn Stream>> {
    let input = plan.inputs[0].open(pass)?;
    let pairs = Caller::default().stream(plan, input, pass, |chunk, call| {
        let (len, keys) = (chunk.len(), call(chunk.clone())?.force().column);
        Ok(Chunk {
            ids: chunk.ids,
            column: Column::zip(Layout::Tuple, vec![keys, chunk.column], len),
        })
    });
    Ok(staged(pairs, &plan.step.output_pace, pass, stage))
}

/// The keys and the elements. A row that failed has failed in both.
pub(super) fn unpair(Chunk { ids, column }: Chunk) -> (Column, Chunk) {
    let (keys, column) = match column {
        Column::Nest(_, mut columns) => (columns.remove(0), columns.remove(0)),
        rows => {
            let halves = rows.into_rows().into_iter().map(|row| match row {
                Value::Nest(_, mut pair) => (pair.remove(0), pair.remove(0)),
                failed => (failed.clone(), failed),
            });
            let (keys, rows) = halves.unzip();
            (Column::Rows(keys), Column::Rows(rows))
        }
    };
    (keys, Chunk { ids, column })
}

impl<S: Stage> Stream for Staged<S> {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        loop {
            if let Some(task) = self.out.take(want) {
                return Ok(Some(task));
            }
            let Some(source) = &mut self.source else {
                return self.out.end.clone().unwrap_or(Ok(())).map(|()| None);
            };
            let outcome = match source.chunk(self.stage.appetite(want)) {
                Ok(Some(chunk)) => self.stage.push(chunk, &mut self.out),
                Ok(None) => self.stage.finish(&mut self.out).map(|()| self.out.close()),
                Err(error) => Err(error),
            };
            if outcome.is_err() {
                self.out.end = Some(outcome);
            }
            if self.out.end.is_some() {
                self.source = None;
            }
        }
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let mut skipped = 0;
        if let (Some(source), Some(rows)) = (&mut self.source, self.stage.rows_per_element())
            && self.out.is_empty()
        {
            skipped = source.skip(count / rows)? * rows;
        }
        Ok(skipped + replay(self, count - skipped)?)
    }
}
