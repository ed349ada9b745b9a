//! `interleave`: blocks of elements from several of a function's datasets in turn.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::flat_map::{Datasets, Inner};
use super::weave::{Draw, Lane, Pattern, Weave, woven};
use crate::resume::{Bookmark, History, Order, Turn, Wanted, Weaver};
use crate::runtime::Pace;
use crate::{
    Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream,
};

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
        let (width, block) = (self.cycle_length.get() as u64, self.block_length.get() as u64);
        Ok(woven(Cycle {
            datasets: Some(Datasets::open(plan, pass)?),
            error: None,
            weaver: Weaver::new(Order::Cycle { width, block }),
            upcoming: VecDeque::new(),
            open: HashMap::default(),
            width,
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
    weaver: Weaver,
    upcoming: VecDeque<Lane>,
    open: HashMap<u64, Lane>,
    width: u64,
    pace: Arc<Pace>,
}

fn lane_of(inner: Inner, pace: &Arc<Pace>) -> Lane {
    Lane::new(inner.stream, inner.branch, pace.clone(), inner.pass)
}

impl Cycle {
    /// Opens dataset `number` and, if datasets are slow to read, the rest of the first cycle and
    /// those that are ready after it.
    fn open_more(&mut self, number: u64, skipping: bool) -> Result<()> {
        let ahead = MOST_AHEAD.min(self.width as usize);
        let needed = (self.width.saturating_sub(number) as usize).clamp(1, ahead);
        while let Some(datasets) = &mut self.datasets
            && (self.upcoming.len() < needed
                || (self.upcoming.len() < ahead && datasets.is_ready()))
        {
            let inner = match datasets.next(number + self.upcoming.len() as u64, &self.weaver) {
                Ok(Some(inner)) => inner,
                end => {
                    (self.datasets, self.error) = (None, end.err());
                    break;
                }
            };
            let is_slow = inner.is_sequential || self.pace.rows() < FEW_ROWS;
            let lane = self.upcoming.push_back_mut(lane_of(inner, &self.pace));
            if skipping || !is_slow {
                break;
            }
            lane.source.start()?;
        }
        Ok(())
    }
}

impl Pattern for Cycle {
    fn draw(&mut self, weave: &mut Weave) -> Result<Draw> {
        loop {
            match self.weaver.turn() {
                Turn::End => return Ok(Draw::Ended),
                Turn::Open(number) => {
                    let must_wait = self.upcoming.is_empty()
                        && self.datasets.as_ref().is_some_and(|datasets| !datasets.is_ready());
                    if must_wait && !weave.may_wait() {
                        return Ok(Draw::Later);
                    }
                    self.open_more(number, weave.skipping)?;
                    if self.upcoming.is_empty() {
                        self.error.clone().map_or(Ok(()), Err)?;
                    }
                    self.weaver.opened(!self.upcoming.is_empty());
                    self.open.extend(self.upcoming.pop_front().map(|lane| (number, lane)));
                }
                Turn::Take { input, .. } => {
                    match self.open.get_mut(&input).expect("its dataset is open").draw(weave)? {
                        Draw::Ended => {
                            self.open.remove(&input);
                            self.weaver.ended();
                        }
                        Draw::Later => return Ok(Draw::Later),
                        Draw::Added => {
                            self.weaver.took(1);
                            return Ok(Draw::Added);
                        }
                    }
                }
            }
        }
    }

    fn history(&mut self) -> History {
        self.weaver.history(self.datasets.as_mut().map(Datasets::history).unwrap_or_default())
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Option<Chunk>> {
        let (Some(route), Some(datasets)) =
            (self.weaver.seek(bookmark, wanted)?, &mut self.datasets)
        else {
            return Ok(None);
        };
        let (earlier, open) = datasets.seek(bookmark, &route, &self.weaver)?;
        self.open
            .extend(open.into_iter().map(|(number, inner)| (number, lane_of(inner, &self.pace))));
        Ok(Some(earlier))
    }
}
