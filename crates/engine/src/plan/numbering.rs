//! Refusing to hold data out by numbers that `enumerate` gave after a reshuffle, since each epoch
//! would hold out other elements.

use crate::cache::live_steps;
use crate::random::mix;
use crate::resume::{Bookmark, History, Wanted};
use crate::{Chunk, Error, Plan, Properties, Result, Stream, Task};

fn leak() -> Error {
    Error::plan("it chooses by positions that are reshuffled in every epoch, so the parts that it makes would leak into each other")
        .in_step("filter")
        .remedy("Call split(sizes), or enumerate before shuffle. For a part that is drawn anew in each epoch, use take or shard")
}

fn is_reshuffled(numbered: &Plan) -> bool {
    live_steps(numbered).iter().any(|step| step.properties.random && !step.inputs.is_empty())
}

impl Plan {
    /// Fails if the first item of each element is a position in a reshuffled order. Whoever knows
    /// that a filter's function reads that item calls it on the filter's input.
    pub fn refuse_choice_by_number(&self) -> Result<()> {
        let keeps_values = |step: &&Plan| {
            let Properties {
                row_wise, drops, transparent, permutes, repeats, cuts, strides, ..
            } = step.properties;
            row_wise && drops || transparent || permutes || repeats || cuts || strides
        };
        match self.lineage().find(|step| !keeps_values(step)) {
            Some(step) if step.properties.numbers && is_reshuffled(step) => Err(leak()),
            _ => Ok(()),
        }
    }
}

/// Whether `filter` sees the same elements in every epoch, but numbered anew.
fn sees_new_numbers(filter: &Plan) -> bool {
    let keeps_members = |step: &&Plan| {
        let Properties { row_wise, drops, permutes, numbers, .. } = step.properties;
        row_wise && !drops || permutes || numbers
    };
    let lineage = || filter.inputs[0].lineage();
    lineage().take_while(keeps_members).any(|step| step.properties.numbers && is_reshuffled(step))
        && lineage().find(|step| !keeps_members(step)).is_none_or(|base| !is_reshuffled(base))
}

/// The stream of `plan`, which fails at its end if `plan` is a filter whose members followed such
/// numbers. That shows when two passes keep different elements and nothing else was drawn.
pub(super) fn watch(plan: &Plan, stream: Box<dyn Stream>) -> Box<dyn Stream> {
    let is_filter = plan.properties.row_wise && plan.properties.drops && !plan.functions.is_empty();
    if !is_filter || !plan.any_step(|step| step.numbers) || !sees_new_numbers(plan) {
        return stream;
    }
    Box::new(Watched { plan: plan.clone(), stream, kept: Some(0) })
}

struct Watched {
    plan: Plan,
    stream: Box<dyn Stream>,
    /// A hash of the ids so far, in any order, if all were seen.
    kept: Option<u64>,
}

impl Stream for Watched {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let task = self.stream.next(want)?;
        match (&task, self.kept) {
            (Some(Task::Ready(chunk)), Some(kept)) => {
                let hashes = chunk.ids.iter().map(|id| mix(id.key, 0));
                self.kept = Some(hashes.fold(kept, u64::wrapping_add));
            }
            (None, Some(kept)) => {
                let before = *self.plan.step.memory.lock().kept.get_or_insert(kept);
                if before != kept && !self.plan.steps().iter().any(|step| step.code_draws()) {
                    return Err(leak());
                }
            }
            _ => self.kept = None,
        }
        Ok(task)
    }

    fn history(&mut self) -> History {
        self.stream.history()
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        self.kept = None;
        self.stream.seek(bookmark, wanted)
    }
}
