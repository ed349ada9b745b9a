//! The consumer's end of a pass.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use crate::plan::{Anchor, Doubt, Epochs, Logs, Seeds, Skips, Whereabouts};
use crate::resume::sketch::Sketch;
use crate::resume::{Bookmark, History, Mark, Tracker, Wanted, skip_far, splice};
use crate::runtime::{Purpose, ReadAhead, Run, activity, generation, idle, pool};
use crate::stats::{Event, Meter, Stats};
use crate::{
    Chunk, Column, Error, ErrorKind, Function, Id, Pass, Plan, Result, State, Stream, Task, Value,
    ranks, rules,
};

/// How many functions are checked for changes between two chunks.
const REFRESHED_AT_ONCE: usize = 16;

pub enum Poll {
    /// An element that is the consumer's own, or the error that took its place.
    Ready(Result<Value>),
    Pending,
    End,
}

/// One pass over a plan. It starts no work and uses no epoch until it is first polled.
///
/// After the error of one element the pass goes on with the next. An error that ends the pass is
/// returned again each time, so that it never looks like the end of the data. An outage is one:
/// its element is sound, and a saved state gives it again.
pub struct Iter {
    plan: Plan,
    place: Option<Place>,
    running: Option<Running>,
    ready: std::iter::Zip<std::vec::IntoIter<Id>, std::vec::IntoIter<Value>>,
    end: Option<Result<()>>,
    purpose: Purpose,
    meter: Option<Arc<Meter>>,
    /// A saved [`Sketch`] of the plan.
    sketch: OnceLock<Bookmark>,
}

/// Which pass this is, and how far it has come.
struct Place {
    epochs: Epochs,
    number: u64,
    seeds: Seeds,
    position: u64,
    /// Whether the last element failed. A state saved now tries it again.
    after_failure: bool,
    skips: Arc<Skips>,
    /// The position and the key of the last sound element that this iterator gave.
    last: Option<(u64, u64)>,
    /// That of the state that it was restored from.
    anchor: Option<Anchor>,
    tracker: Arc<Tracker>,
}

impl Place {
    fn new(plan: &Plan, epochs: Epochs, number: u64) -> Self {
        Self {
            epochs,
            number,
            seeds: Seeds::of(plan),
            position: 0,
            after_failure: false,
            skips: Arc::new(Skips::new(plan, Logs::new(), false)),
            last: None,
            anchor: None,
            tracker: Arc::new(Tracker::new(Mark::default(), Bookmark::default(), 0)),
        }
    }

    fn anchor(&self, plan: &Plan) -> Option<Anchor> {
        let own = |(position, key): (u64, u64)| Anchor {
            position,
            id: format!("{key:x}"),
            share: ranks::share_of(plan),
        };
        self.last.map(own).or_else(|| self.anchor.clone())
    }
}

struct Running {
    source: Option<ReadAhead>,
    run: Arc<Run>,
    meter: Arc<Meter>,
    functions: VecDeque<Arc<dyn Function>>,
    generation: u32,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.run.cancel();
        if self.generation != generation() {
            // In the child of a fork, its lock may be held by a thread that does not exist.
            std::mem::forget(self.source.take());
        } else {
            self.meter.end();
            self.run.caches.abandon();
            crate::data::buffer::trim_pool();
            idle::note_freed();
        }
    }
}

impl Iter {
    pub fn new(plan: Plan) -> Self {
        Self {
            plan,
            place: None,
            running: None,
            ready: std::iter::zip(Vec::new(), Vec::new()),
            end: None,
            purpose: Purpose::Use,
            meter: None,
            sketch: OnceLock::new(),
        }
    }

    pub fn with_purpose(plan: Plan, purpose: Purpose) -> Self {
        Self { purpose, ..Self::new(plan) }
    }

    pub fn stats(&self) -> Stats {
        self.meter.as_ref().map(|meter| meter.stats(&self.plan)).unwrap_or_default()
    }

    /// See [`Meter::events`].
    pub fn events(&self) -> Vec<Vec<Event>> {
        self.meter.as_ref().map(|meter| meter.events()).unwrap_or_default()
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// How many elements of the pass have gone by, failed ones included.
    pub fn position(&self) -> u64 {
        self.place.as_ref().map_or(0, |place| place.position)
    }

    /// The next element, if it comes within `timeout`.
    pub fn poll(&mut self, timeout: Duration) -> Poll {
        loop {
            if let Some((id, value)) = self.ready.next() {
                match self.advance(id, value.failure()) {
                    Ok(()) => return Poll::Ready(value.into_result()),
                    Err(error) => self.fail(error),
                }
            }
            match &self.end {
                Some(Ok(())) => return Poll::End,
                Some(Err(error)) => return Poll::Ready(Err(error.clone())),
                None => match self.refill(timeout) {
                    Ok(true) => {}
                    Ok(false) => return Poll::Pending,
                    Err(error) => self.fail(error),
                },
            }
        }
    }

    fn fail(&mut self, error: Error) {
        (self.end, self.running) = (Some(Err(error)), None);
        self.ready = std::iter::zip(Vec::new(), Vec::new());
    }

    /// Counts an element as received, unless the pass must end before it.
    fn advance(&mut self, id: Id, failure: Option<&Error>) -> Result<()> {
        let Some(place) = &mut self.place else { return Ok(()) };
        if let Some(outage) = failure.filter(|error| error.is_outage()) {
            return Err(outage.clone());
        }
        // An adapter that reads ahead saves a position before the anchor.
        if let Some(anchor) = &place.anchor
            && anchor.position == place.position
            && place.skips.doubt() > Doubt::None
        {
            anchor.check(&self.plan, Some(id))?;
        }
        let failed = failure.is_some();
        if !failed {
            place.last = Some((place.position, id.key));
        }
        self.meter.iter().for_each(|meter| _ = meter.elements.fetch_add(1, Relaxed));
        (place.position, place.after_failure) = (place.position + 1, failed);
        place.tracker.received.store(place.position, Relaxed);
        if self.purpose == Purpose::Use {
            place.epochs.progress(place.number, place.position, false);
        }
        Ok(())
    }

    /// Takes the next chunk or the end, and says whether either came in time.
    fn refill(&mut self, timeout: Duration) -> Result<bool> {
        if self.running.as_ref().is_none_or(|running| running.generation != generation()) {
            self.running = Some(self.start()?);
        }
        let Some(Running { source: Some(source), functions, meter, run, .. }) = &mut self.running
        else {
            return Ok(false);
        };
        if !source.wait(Duration::ZERO) {
            meter.waiting(&self.plan);
            // The consumer may be a step's function, on a compute slot that this pass needs.
            if !pool::waiting(|| source.wait(timeout)) {
                return run.pool.check_staffed().map(|()| false);
            }
        }
        meter.arrived();
        let due = functions.len().min(REFRESHED_AT_ONCE);
        functions.iter().take(due).for_each(|function| function.refresh_in_passing());
        functions.rotate_left(due);
        match source.next_result()? {
            Some(chunk) => self.ready = std::iter::zip(chunk.ids, chunk.column.into_rows()),
            None => {
                self.end = Some(Ok(()));
                meter.end();
                if let Some(place) = self.place.as_ref().filter(|_| self.purpose == Purpose::Use) {
                    place.epochs.progress(place.number, place.position, true);
                }
            }
        }
        Ok(true)
    }

    fn start(&mut self) -> Result<Running> {
        crate::simd::check_setting()?;
        let place = match &mut self.place {
            Some(place) => place,
            unset => {
                let epochs = Epochs::of(&self.plan);
                let number =
                    if self.purpose == Purpose::Use { epochs.begin()? } else { epochs.next() };
                unset.insert(Place::new(&self.plan, epochs, number))
            }
        };
        self.plan.refresh_functions();
        // Under a shard, steps that draw keep no count of their own.
        let purpose = if place.epochs.is_sharded() && self.purpose == Purpose::Use {
            Purpose::Look
        } else {
            self.purpose
        };
        let mut pass = Pass::new(&self.plan, place.number, place.seeds.clone(), purpose);
        place.skips = Arc::new(Skips::new(&self.plan, place.skips.logs(), place.position > 0));
        place.anchor = place.anchor(&self.plan);
        pass.skips = Some(place.skips.clone());
        let (origin, course) = (place.tracker.mark(place.position), place.tracker.course.clone());
        place.tracker = Arc::new(Tracker::new(origin, course, place.position));
        let meter = Meter::new(pass.run.clone(), &self.plan, place.tracker.clone());
        let meter = self.meter.insert(Arc::new(meter));
        for step in self.plan.steps().into_iter().filter(|_| self.purpose == Purpose::Use) {
            // The earlier pass is freed outside the lock.
            let _earlier = step.step.latest.lock().replace(meter.clone());
        }
        let meter = meter.clone();
        let delivery = Delivery {
            plan: self.plan.clone(),
            pass: pass.clone(),
            skip: place.position,
            skips: place.skips.clone(),
            anchor: place.anchor.clone(),
            tracker: place.tracker.clone(),
            stream: None,
            unfinished: Some(mpsc::channel()),
        };
        let mut source = ReadAhead::new(
            Box::new(delivery),
            self.plan.as_written().step.delivery_pace.clone(),
            &pass,
        );
        source.start()?;
        idle::start_sweeper();
        let functions =
            self.plan.steps().into_iter().flat_map(|step| step.functions.clone()).collect();
        Ok(Running {
            source: Some(source),
            run: pass.run,
            meter,
            functions,
            generation: generation(),
        })
    }

    /// What the consumer has received. What was read ahead does not count.
    pub fn state(&self) -> Result<State> {
        let received = |place: &Place| place.position - u64::from(place.after_failure);
        self.state_at(self.place.as_ref().map_or(0, received))
    }

    /// The state at another position of this pass: an earlier one, for an adapter that reads ahead,
    /// or a later one, to skip elements.
    pub fn state_at(&self, position: u64) -> Result<State> {
        let plan = &self.plan;
        if self.sketch.get().is_none() {
            _ = self.sketch.set(Sketch::of(plan)?.save());
        }
        let mut whereabouts =
            Whereabouts { sketch: self.sketch.wait().clone(), ..Whereabouts::default() };
        let Some(place) = &self.place else {
            let (seeds, at) = (Seeds::of(plan), (plan.epoch(), position));
            return State::new(plan, &seeds, at, Default::default(), whereabouts, false);
        };
        let mark = place.tracker.mark(position.min(place.position));
        // A function gets its state back only by seeing all elements again.
        if !mark.bookmark.is_empty() && !plan.steps().into_iter().any(Plan::keeps_state) {
            whereabouts.mark = mark;
        }
        whereabouts.course = place.tracker.course.clone();
        let so_far = (place.skips.logs(), place.anchor(plan));
        let is_midway = position > 0 && !matches!(self.end, Some(Ok(())));
        State::new(plan, &place.seeds, (place.number, position), so_far, whereabouts, is_midway)
    }

    /// Goes on from `state`. Later passes over the dataset follow as they would have.
    pub fn restore(&mut self, state: &State) -> Result<()> {
        let Whereabouts { mark, course, .. } = state.whereabouts()?;
        state.restore(&self.plan)?;
        let (epochs, records) = (Epochs::of(&self.plan), state.steps.clone().unwrap_or_default());
        epochs.choose(state.epoch);
        epochs.begin_at(state.epoch, state.epoch.saturating_add(1))?;
        let place = Place {
            position: state.position,
            skips: Arc::new(Skips::new(&self.plan, records.skipped, true)),
            anchor: records.last,
            tracker: Arc::new(Tracker::new(mark, course, state.position)),
            ..Place::new(&self.plan, epochs, state.epoch)
        };
        *self = Self { place: Some(place), ..Self::new(self.plan.clone()) };
        Ok(())
    }

    /// Makes this the pass `number` of a sharded plan, on which the ranks have agreed.
    pub fn settle(&mut self, number: u64) -> Result<()> {
        let epochs = Epochs::of(&self.plan);
        epochs.begin_at(number, number)?;
        let place = Place::new(&self.plan, epochs, number);
        *self = Self { place: Some(place), ..Self::new(self.plan.clone()) };
        Ok(())
    }
}

impl Iterator for Iter {
    type Item = Result<Value>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.poll(Duration::from_secs(1)) {
                Poll::Ready(result) => return Some(result),
                Poll::End => return None,
                Poll::Pending => {}
            }
        }
    }
}

/// The plan's elements, made the consumer's own. Opening is left to the first pull, on the
/// feeder thread, since it may build an index or replay a stream.
struct Delivery {
    plan: Plan,
    pass: Pass,
    skip: u64,
    skips: Arc<Skips>,
    anchor: Option<Anchor>,
    tracker: Arc<Tracker>,
    stream: Option<Box<dyn Stream>>,
    /// Each task holds a sender, so the channel closes when all are done.
    unfinished: Option<(mpsc::Sender<()>, mpsc::Receiver<()>)>,
}

impl Delivery {
    fn open(&self) -> Result<Box<dyn Stream>> {
        let plan = splice::apply(&rules::optimize(&self.plan)?, &self.tracker.course)?;
        let _note = (self.skip > 0)
            .then(|| activity::note(format!("skipping to element {} of the pass", self.skip)));
        let open = || plan.open(&self.pass).map(|mut stream| (stream.history(), stream));
        let ((mut history, mut stream), mut found) = (open()?, 0);
        let Mark { position, bookmark } = &self.tracker.origin;
        if !bookmark.is_empty() {
            stream.seek(bookmark, &Wanted::at(*position))?;
            found = *position;
            // Some step had to count past errors, and only counting from the start checks that.
            if self.skips.doubt() > Doubt::None {
                ((history, stream), found) = (open()?, 0);
            }
        }
        let growing =
            if self.skip > found { plan.if_growing(&history)? } else { History::default() };
        // The anchor's element is made again only if the count is in doubt.
        if let Some(anchor) =
            self.anchor.as_ref().filter(|anchor| (found..self.skip).contains(&anchor.position))
        {
            found += skip_far(&mut *stream, &growing, found, anchor.position - found)?;
            if self.skips.doubt() > Doubt::None {
                let last = stream.next(1)?.map(Task::run).transpose()?;
                anchor.check(&self.plan, last.as_ref().map(|chunk| chunk.ids[0]))?;
                found += u64::from(last.is_some());
            } else {
                found += stream.skip(1)?;
                if self.skips.doubt() == Doubt::Changed {
                    return Err(Skips::lost());
                }
            }
        }
        found += skip_far(&mut *stream, &growing, found, self.skip - found)?;
        self.skips.has_resumed();
        if found < self.skip {
            return Err(Error::new(
                ErrorKind::State,
                format!("the state is at element {}, but the data ends after {found}", self.skip),
            )
            .in_step("load_state_dict")
            .remedy("Restore the data, or start a new pass"));
        }
        self.tracker.begin(history);
        Ok(stream)
    }
}

impl Stream for Delivery {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if self.stream.is_none() {
            self.stream = Some(self.open()?);
        }
        self.tracker.shorten();
        let task = self.stream.as_mut().map_or(Ok(None), |stream| stream.next(want))?;
        if let Some((sender, tasks)) = self.unfinished.take_if(|_| task.is_none()) {
            drop(sender);
            _ = tasks.recv();
            self.pass.run.caches.settle()?;
        }
        let unfinished = self.unfinished.as_ref().map(|(sender, _)| sender.clone());
        let convert = if self.pass.run.shows { Column::for_viewer } else { Column::for_consumer };
        Ok(task.map(|task| {
            task.then(move |chunk| {
                let _unfinished = unfinished;
                let Chunk { ids, column } = chunk.force();
                activity::count(ids.len());
                Ok(Chunk { ids, column: Column::Rows(convert(column).into_exclusive_rows()) })
            })
        }))
    }
}
