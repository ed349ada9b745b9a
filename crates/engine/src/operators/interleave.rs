//! `interleave`: blocks of elements from several of a function's datasets in turn.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;

use serde::Serialize;

use super::flat_map::Datasets;
use super::weave::{Draw, Lane, Pattern, Weave, woven};
use crate::runtime::Pace;
use crate::{Cardinality, Error, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream};

/// It is not the number of cores, so that every machine gives one order.
const CYCLE_LENGTH: NonZeroUsize = NonZeroUsize::new(16).unwrap();
/// The most datasets that are opened before their turn.
const MOST_AHEAD: usize = 16;
/// Datasets whose pieces of work have fewer rows than this are worth a thread from the start.
const FEW_ROWS: usize = 8;

crate::parameters! {
    #[derive(Serialize)]
    pub struct Interleave as "interleave" {
        cycle_length: NonZeroUsize = CYCLE_LENGTH,
        block_length: NonZeroUsize = NonZeroUsize::MIN,
    }
    state {
        /// What the inner datasets' elements cost.
        #[serde(skip)]
        pace: Arc<Pace>,
    }
}

impl Operator for Interleave {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 1)
    }

    fn properties(&self) -> Properties {
        Properties { opens: true, ..Properties::default() }
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(woven(Cycle {
            datasets: Some(Datasets::open(plan, pass)?),
            error: None,
            upcoming: VecDeque::new(),
            slots: VecDeque::new(),
            unused_slots: self.cycle_length.get(),
            ahead: self.cycle_length.get().min(MOST_AHEAD),
            block_length: self.block_length.get(),
            drawn: 0,
            pace: self.pace.clone(),
        }))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        Spec::Unknown
    }
}

struct Cycle {
    /// `None` after the last.
    datasets: Option<Datasets>,
    /// Why there are no more, if they did not simply end.
    error: Option<Error>,
    upcoming: VecDeque<Lane>,
    /// The slot whose turn it is comes first. One whose dataset has ended is filled at its next turn.
    slots: VecDeque<Option<Lane>>,
    /// The slots that have not had a turn yet. They come before all others.
    unused_slots: usize,
    ahead: usize,
    block_length: usize,
    /// Elements of the current block so far.
    drawn: usize,
    pace: Arc<Pace>,
}

impl Cycle {
    /// Opens the next dataset and, if datasets are slow to read, the rest of the first cycle and
    /// those that are ready after it.
    fn open_more(&mut self, skipping: bool) -> Result<()> {
        let needed = self.ahead.min(1 + self.unused_slots);
        while let Some(datasets) = &mut self.datasets
            && (self.upcoming.len() < needed
                || (self.upcoming.len() < self.ahead && datasets.is_ready()))
        {
            let inner = match datasets.next() {
                Ok(Some(inner)) => inner,
                end => {
                    (self.datasets, self.error) = (None, end.err());
                    break;
                }
            };
            let is_slow = inner.is_sequential || self.pace.rows() < FEW_ROWS;
            let lane = self.upcoming.push_back_mut(Lane::new(
                inner.stream,
                inner.branch,
                self.pace.clone(),
                inner.pass,
            ));
            if skipping || !is_slow {
                break;
            }
            lane.source.start()?;
        }
        Ok(())
    }

    fn end_turn(&mut self) {
        self.slots.rotate_left(1);
        self.drawn = 0;
        if self.unused_slots > 0 {
            self.add_slot();
        }
    }

    fn add_slot(&mut self) {
        self.unused_slots -= 1;
        self.slots.push_front(None);
    }
}

impl Pattern for Cycle {
    fn draw(&mut self, weave: &mut Weave) -> Result<Draw> {
        if self.slots.is_empty() && self.unused_slots > 0 {
            self.add_slot();
        }
        loop {
            let Some(slot) = self.slots.front_mut() else { return Ok(Draw::Ended) };
            let Some(lane) = slot else {
                let must_wait = self.upcoming.is_empty()
                    && self.datasets.as_ref().is_some_and(|datasets| !datasets.is_ready());
                if must_wait && !weave.may_wait() {
                    return Ok(Draw::Later);
                }
                self.open_more(weave.skipping)?;
                self.slots[0] = self.upcoming.pop_front();
                if self.slots[0].is_none() {
                    self.error.clone().map_or(Ok(()), Err)?;
                    self.slots.pop_front();
                    self.unused_slots = 0;
                }
                continue;
            };
            match lane.draw(weave)? {
                Draw::Ended => {
                    *slot = None;
                    self.end_turn();
                }
                Draw::Later => return Ok(Draw::Later),
                Draw::Added => {
                    self.drawn += 1;
                    if self.drawn == self.block_length {
                        self.end_turn();
                    }
                    return Ok(Draw::Added);
                }
            }
        }
    }
}
