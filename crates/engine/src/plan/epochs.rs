//! Counting passes.
//!
//! The count lives on a pipeline's last step and on its random steps, so `ds.take(1)` in a loop
//! moves `ds` on. A pass takes the largest count and sets all to one more. Under `shard` or
//! `distribute` it lives on that step alone, so that nothing done on one rank to the dataset
//! beneath can put the ranks out of step. Ranks that can reach each other settle the number of
//! each pass instead, and that step's count is only what this rank would propose.

use crate::runtime::PerProcess;
use crate::sync::Mutex;
use crate::{Error, Pass, Plan, Result};

/// Under a shard, a pass that gives no more elements than this is a peek, and uses no epoch.
pub(super) const PEEK_ELEMENTS: u64 = 2;
const MOST_PEEKS: u32 = 10;

pub(crate) struct Epochs {
    holders: Vec<Plan>,
    sharded: bool,
    /// Whether the pass may end before the shard does.
    truncated: bool,
    /// Whether the epoch makes any difference.
    random: bool,
}

impl Epochs {
    pub fn of(plan: &Plan) -> Self {
        let steps = plan.steps();
        let is_random = |step: &Plan| step.properties.random || step.step.memory.lock().has_drawn;
        let sharded = steps.iter().any(|step| step.properties.shards);
        let holds = |step: &Plan| {
            if sharded {
                step.properties.shards
            } else {
                is_random(step) || step.is(plan.as_written())
            }
        };
        Self {
            holders: steps.iter().copied().filter(|step| holds(step)).cloned().collect(),
            truncated: sharded
                && steps
                    .iter()
                    .any(|step| step.properties.truncates && step.any_step(|step| step.shards)),
            random: steps.iter().any(|step| is_random(step)),
            sharded,
        }
    }

    pub fn is_sharded(&self) -> bool {
        self.sharded
    }

    /// Whether the pass may end before the shard does.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }

    /// Whether the user has chosen the number of the next pass.
    pub fn is_chosen(&self) -> bool {
        self.holders.iter().any(|holder| holder.step.memory.lock().is_chosen)
    }

    /// Sets the number of the next pass at the user's word.
    pub fn choose(&self, number: u64) {
        self.set_next(number);
        for holder in &self.holders {
            let mut memory = holder.step.memory.lock();
            (memory.is_chosen, memory.was_chosen) = (true, true);
        }
    }

    /// Notes that pass `number` is under way, and `next` the one after it.
    pub fn begin_at(&self, number: u64, next: u64) -> Result<()> {
        self.set_next(next);
        self.announce(number)
    }

    fn announce(&self, number: u64) -> Result<()> {
        self.holders.iter().filter(|_| self.sharded).try_for_each(|holder| {
            holder.operator.begin_pass(holder, number).map_err(|error| error.in_step(holder.name))
        })
    }

    pub fn next(&self) -> u64 {
        self.holders.iter().map(|holder| holder.step.memory.lock().next_pass).max().unwrap_or(0)
    }

    fn set_next(&self, number: u64) {
        for holder in &self.holders {
            let mut memory = holder.step.memory.lock();
            (memory.next_pass, memory.peeks, memory.is_chosen) = (number, 0, false);
        }
    }

    /// Begins a pass, and returns its number.
    pub fn begin(&self) -> Result<u64> {
        static BEGINNING: PerProcess<Mutex<()>> = PerProcess::new();
        let _alone = BEGINNING.get().lock();
        let number = self.next();
        if !self.sharded {
            self.set_next(number.saturating_add(1));
            return Ok(number);
        }
        for holder in self.holders.iter().filter(|_| self.random) {
            let peeks = &mut holder.step.memory.lock().peeks;
            *peeks += 1;
            if *peeks > MOST_PEEKS {
                return Err(Error::plan(format!(
                    "{MOST_PEEKS} passes in a row stopped after at most {PEEK_ELEMENTS} elements. Under shard or distribute, so short a pass does not advance the epoch, so they all gave the same elements"
                ))
                .in_step(holder.name)
                .remedy("Keep one iterator and call next on it, or call set_epoch before each pass"));
            }
        }
        self.announce(number).map(|()| number)
    }

    /// Notes that pass `number` has given `count` elements, or has ended after them.
    pub fn progress(&self, number: u64, count: u64, ended: bool) {
        let uses_up_epoch = if ended {
            count <= PEEK_ELEMENTS && !self.truncated
        } else {
            count == PEEK_ELEMENTS + 1
        };
        if self.sharded && uses_up_epoch {
            self.set_next(self.next().max(number.saturating_add(1)));
        }
    }
}

impl Plan {
    /// The number of the next pass.
    pub fn epoch(&self) -> u64 {
        Epochs::of(self).next()
    }

    pub fn set_epoch(&self, number: u64) {
        Epochs::of(self).choose(number);
    }

    /// Notes that the step's function has drawn random numbers, and so needs a new epoch each pass.
    pub fn note_draws(&self, pass: &Pass) {
        for plan in pass.parents.iter().chain([self]) {
            let mut memory = plan.step.memory.lock();
            if let Some(number) = pass.run.spends.filter(|_| !memory.has_drawn) {
                memory.next_pass = memory.next_pass.max(number.saturating_add(1));
            }
            memory.has_drawn = true;
        }
    }

    /// Whether the step's function has been seen to draw random numbers.
    pub fn has_drawn(&self) -> bool {
        self.step.memory.lock().has_drawn
    }

    /// Whether the step's code has been seen to draw, or can reach randomness that is not ours.
    pub(crate) fn code_draws(&self) -> bool {
        self.has_drawn() || self.operator.outside_randomness(self).is_some()
    }
}
