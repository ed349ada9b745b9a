//! The inputs of a step that mixes datasets, and its account of what each has given.

use std::sync::Arc;

use super::Caller;
use super::filter::fail_rows;
use super::weave::{Draw, Lane, Weave};
use crate::resume::choices::{Choice, Choices, Totals};
use crate::resume::route::Router;
use crate::resume::{Bookmark, History, Journal, Route, Visit, Wanted, join};
use crate::{Chunk, Column, Layout, Pass, Plan, Result, Stream, Value};

pub(super) struct Mixer {
    pub totals: Totals,
    /// `None` for those that have ended or are never chosen.
    lanes: Vec<Option<Lane>>,
    /// The choices that the journal has yet to get.
    recent: Vec<Choice>,
    journal: Journal<Router<Choices>>,
    plan: Plan,
    /// How many of the step's inputs come before those that it mixes.
    first: usize,
    pass: Pass,
}

impl Mixer {
    /// It opens the inputs that are `used`. `weights` is a hash of them.
    pub fn open(
        plan: &Plan,
        first: usize,
        used: impl Iterator<Item = usize>,
        weights: u64,
        pass: &Pass,
    ) -> Result<Self> {
        let count = plan.inputs.len() - first;
        let mut mixer = Self {
            totals: Totals::new(count, weights),
            lanes: (0..count).map(|_| None).collect(),
            recent: Vec::new(),
            journal: Journal::default(),
            plan: plan.clone(),
            first,
            pass: pass.clone(),
        };
        for input in used {
            mixer.lanes[input] = Some(mixer.open_lane(input)?);
        }
        Ok(mixer)
    }

    fn open_lane(&self, input: usize) -> Result<Lane> {
        let (plan, stream) =
            (self.plan.clone(), self.plan.inputs[self.first + input].open(&self.pass)?);
        let lane = |stream| Lane::new(stream, input as u64, Arc::default(), self.pass.clone());
        if plan.functions.is_empty() {
            return Ok(lane(stream));
        }
        let pairs = Caller::default().stream(&self.plan, stream, &self.pass, move |chunk, call| {
            let sizes = call(chunk.clone())?.force().column;
            let whole = |row| sizes.get(row).into_result().and_then(|size: Value| size.to_i64());
            let wholes = Vec::from_iter((0..chunk.len()).map(whole));
            let Chunk { ids, column } = fail_rows(chunk, &wholes, &plan);
            Ok(Chunk { column: Column::zip(Layout::Tuple, vec![sizes, column], ids.len()), ids })
        });
        Ok(lane(pairs).measured())
    }

    pub fn is_open(&self, input: usize) -> bool {
        self.lanes[input].is_some()
    }

    #[inline]
    pub fn note(&mut self, choice: Choice) {
        self.totals.add(choice);
        if self.journal.is_kept() {
            self.recent.push(choice);
        }
    }

    /// Draws from an input that is open.
    #[inline]
    pub fn draw(&mut self, input: usize, weave: &mut Weave) -> Result<Draw> {
        let Some(lane) = &mut self.lanes[input] else { return Ok(Draw::Ended) };
        let outcome = lane.draw(weave)?;
        match outcome {
            Draw::Added => {
                let size = lane.last_size();
                self.note(Choice::Took { input: input as u32, size });
            }
            Draw::Ended => {
                self.lanes[input] = None;
                self.note(Choice::Ended(input as u32));
            }
            Draw::Later => {}
        }
        Ok(outcome)
    }

    pub fn flush(&mut self) {
        self.journal.write(|log| log.trail.later.extend(self.recent.drain(..)));
    }

    /// `chooser` is the history of the stream of choices, if there is one.
    pub fn history(&mut self, chooser: History) -> History {
        let lanes = self.lanes.iter_mut().map(|lane| lane.as_mut().map(|it| it.source.history()));
        let inputs = (0..).zip(lanes.map(Option::unwrap_or_default).chain([chooser]));
        self.journal.begin(Router::new(Choices::new(self.totals.clone()), inputs))
    }

    /// Goes to a bookmark, unless it is empty. `chooser` seeks the stream of choices.
    pub fn seek(
        &mut self,
        bookmark: &Bookmark,
        wanted: &Wanted,
        chooser: impl FnOnce(&Visit) -> Result<Chunk>,
    ) -> Result<Option<Chunk>> {
        let Some(route) = Route::read(bookmark, wanted)? else { return Ok(None) };
        let weights = std::mem::replace(&mut self.totals, Totals::at(&route)).weights;
        // New weights are shares of what is to come, and do not make up for the past.
        if std::mem::replace(&mut self.totals.weights, weights) != weights {
            self.totals.inputs.iter_mut().for_each(|given| given.size_before = given.size);
        }
        let route = Route { note: self.totals.route().note, ..route };
        self.journal.write(|log| log.begin_at(wanted, &route));
        let (visits, mut chunks) = (route.visits(bookmark), Vec::new());
        for (input, visit) in visits[..self.lanes.len()].iter().enumerate() {
            let lane = self.lanes[input].take();
            let goes_on = lane.is_some() && !self.totals.inputs[input].has_ended;
            let mut lane = match lane {
                Some(lane) => lane,
                None if visit.wanted.next == 0 => {
                    chunks.push(join(Vec::new())?);
                    continue;
                }
                // It has lost its weight, but keeps its place.
                None => {
                    let mut lane = self.open_lane(input)?;
                    let history = self.journal.is_kept().then(|| lane.source.history());
                    self.journal
                        .write(|log| log.inputs.extend(history.map(|it| (visit.input, it))));
                    lane
                }
            };
            chunks.push(lane.seek(visit.bookmark, &visit.wanted)?);
            self.lanes[input] = goes_on.then_some(lane);
        }
        chunks.push(chooser(&visits[self.lanes.len()])?);
        route.pick(&visits, chunks).map(Some)
    }
}
