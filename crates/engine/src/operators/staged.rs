//! The frame of a step that reads chunks in order and keeps state between them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Caller;
use crate::resume::restarts::{InHand, Point, Restarts, Stretch, Stretches};
use crate::resume::{Bookmark, History, Journal, Kind, Wanted, count_to, ends_early, join};
use crate::runtime::{Pace, ReadAhead, replay};
use crate::{Chunk, Column, Element, Error, Id, Layout, Pass, Plan, Result, Stream, Task, Value};

pub(super) trait Stage: Send + 'static {
    fn push(&mut self, chunk: Chunk, out: &mut Outbox) -> Result<()>;

    /// Called once, if the input ends without an error.
    fn finish(&mut self, _out: &mut Outbox) -> Result<()> {
        Ok(())
    }

    /// Whether it tells its outbox where it can [restart](Stage::restart). If not, it resumes by
    /// running again from the start.
    fn restarts(&self) -> bool {
        false
    }

    /// Lets go of all that it holds, and takes up what it once gave [`Outbox::passed`]. `held` has
    /// those elements.
    fn restart(&mut self, _held: Chunk, _in_hand: &InHand) -> Result<()> {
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
    /// How many elements have been added, and how many of the input the stage has passed.
    made: u64,
    read: u64,
    /// `made` at the last point in the journal, and `read` at the last restart.
    noted: (u64, u64),
    journal: Journal<Restarts>,
}

impl Outbox {
    pub fn chunk(&mut self, chunk: Chunk) {
        if !chunk.is_empty() {
            self.made += chunk.len() as u64;
            self.tasks.push_back(Task::Ready(chunk));
        }
    }

    /// Adds an element that any thread may make, and that a skip never makes.
    pub fn later(&mut self, make: impl FnOnce() -> Result<Element> + Send + 'static) {
        self.made += 1;
        self.tasks.push_back(Task::new(1, || Ok(Chunk::from_iter([make()?]))));
    }

    pub fn fail(&mut self, id: Id, error: Error, step: &Plan) {
        self.chunk(failure(id, error, step));
    }

    /// The position in the input of the first element that the stage has not passed.
    pub fn position(&self) -> u64 {
        self.read
    }

    /// The stage has dealt with `count` more elements, and could restart here with the `held`
    /// elements that `in_hand` lists.
    #[inline]
    pub fn passed(&mut self, count: usize, held: usize, in_hand: impl FnOnce() -> InHand) {
        /// A restart may list so many elements for each that has been read since the last.
        const MOST_LISTED: u64 = 16;
        self.read += count as u64;
        if self.made > self.noted.0 && self.journal.is_kept() {
            self.note(
                ((self.read - self.noted.1) * MOST_LISTED >= held as u64).then(in_hand),
                false,
            );
        }
    }

    fn note(&mut self, in_hand: Option<InHand>, follows_gap: bool) {
        let (made, read) = (self.made, self.read);
        self.noted = (made, if in_hand.is_some() { read } else { self.noted.1 });
        self.journal.write(|log| log.points.push(Point { made, read, in_hand, follows_gap }));
    }

    /// The stage has been given the input up to position `read`.
    fn reach(&mut self, read: u64) {
        self.read = read;
        if self.made > self.noted.0 {
            self.note(None, false);
        }
    }

    /// Forgets what has been added, and goes on from another place.
    fn restart(&mut self, made: u64, read: u64, in_hand: InHand) {
        *self = Self { made, read, journal: self.journal.clone(), ..Self::default() };
        self.note(Some(in_hand), true);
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

/// What has been added, for a seek. Its gaps have been reported before, so it skips them.
impl Stream for Outbox {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        Ok(self.take(want))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let mut left = count as usize;
        while left > 0
            && let Some(task) = self.take(left)
        {
            left -= task.rows();
        }
        Ok(count - left as u64)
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

impl<S: Stage> Staged<S> {
    fn push(&mut self, chunk: Chunk) -> Result<()> {
        let end = self.out.read + chunk.len() as u64;
        let outcome = self.stage.push(chunk, &mut self.out);
        self.out.reach(end);
        outcome
    }

    fn finish(&mut self) -> Result<()> {
        let outcome = self.stage.finish(&mut self.out);
        self.out.reach(self.out.read);
        outcome.map(|()| self.out.close())
    }

    /// Does a stretch of its work again, on `input` of which it has `all` that is needed. Gives
    /// the `wanted` elements, and leaves those after them in the outbox.
    fn redo(
        &mut self,
        stretch: &Stretch,
        (input, all): (&Wanted, &Chunk),
        wanted: &Wanted,
    ) -> Result<Chunk> {
        let Stretch { made, in_hand, input: rows } = stretch;
        self.out.restart(*made, rows.start, in_hand.clone());
        self.stage.restart(input.select(all, in_hand.held.iter().copied())?, in_hand)?;
        if !rows.is_empty() {
            self.push(input.select(all, rows.clone())?)?;
        }
        if self.out.made < wanted.next {
            self.finish()?;
        }
        count_to(&mut self.out, *made, wanted)
    }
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
                Ok(Some(chunk)) => self.push(chunk),
                Ok(None) => self.finish(),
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
            let elements = source.skip(count / rows)?;
            skipped = elements * rows;
            self.out.restart(self.out.made + skipped, self.out.read + elements, InHand::default());
        }
        Ok(skipped + replay(self, count - skipped)?)
    }

    fn history(&mut self) -> History {
        match self.source.as_mut().filter(|_| self.stage.restarts()) {
            Some(source) => self.out.journal.begin(Restarts::new(source.history())),
            None => History::default(),
        }
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let (Some(numbers), Some(source)) = (bookmark.read(Kind::RESTARTS)?, &mut self.source)
        else {
            return count_to(self, 0, wanted);
        };
        let stretches = Stretches::load(numbers);
        let input = stretches.of_input();
        let all = source.seek(bookmark.input(0), &input)?;
        self.out.journal.write(|log| log.points.clear());
        let (mut chunks, mut left) = (Vec::new(), &wanted.earlier[..]);
        for (index, stretch) in stretches.0.iter().enumerate() {
            let later = stretches.0.get(index + 1).map(|later| later.made);
            let (earlier, rest) =
                left.split_at(left.partition_point(|&at| later.is_none_or(|made| at < made)));
            let next = match later {
                Some(_) => earlier.last().ok_or_else(ends_early)? + 1,
                None => wanted.next,
            };
            chunks.push(self.redo(
                stretch,
                (&input, &all),
                &Wanted { earlier: earlier.to_vec(), next },
            )?);
            left = rest;
        }
        if self.out.end.is_some() {
            self.source = None;
        }
        join(chunks)
    }
}
