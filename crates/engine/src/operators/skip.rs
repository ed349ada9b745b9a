//! `skip`: all but the first elements.

use std::sync::OnceLock;

use serde::Serialize;

use super::{leaks, refuse_gap};
use crate::resume::{Bookmark, History, Wanted, count_to, skip_far};
use crate::{Cardinality, Chunk, Operator, Parts, Pass, Plan, Properties, Result, Stream, Task};

crate::parameters! {
    #[derive(Serialize)]
    pub struct Skip as "skip" {
        count: u64,
    }
    state {
        /// The key of the last element that the first pass skipped.
        #[serde(skip)]
        last_skipped: OnceLock<u64>,
    }
}

impl Skip {
    /// Skips the last element, and says whether an earlier pass found another there.
    fn skip_last(&self, input: &mut dyn Stream) -> Result<bool> {
        let Some(task) = input.next(1)? else { return Ok(false) };
        let last = task.run()?;
        refuse_gap(&last)?;
        Ok(last.ids.iter().any(|id| *self.last_skipped.get_or_init(|| id.key) != id.key))
    }
}

impl Operator for Skip {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)?;
        leaks::refuse_reshuffled(&parts.inputs[0])
    }

    fn properties(&self) -> Properties {
        Properties { cuts: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        Ok(plan.inputs[0].cardinality()?.map(|len| len.saturating_sub(self.count)))
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        plan.inputs[0]
            .fetch(&Vec::from_iter(positions.iter().map(|position| position + self.count)), pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let mut beneath = pass.clone();
        // A cache deals with the draws before it.
        beneath.is_skipped |= !plan.any_step(|step| step.mixes_fully);
        Ok(Box::new(Skipping {
            input: plan.inputs[0].open(&beneath)?,
            history: History::default(),
            count: self.count,
            plan: Some(plan.clone()),
        }))
    }
}

struct Skipping {
    input: Box<dyn Stream>,
    history: History,
    count: u64,
    /// The step, until its elements have been skipped.
    plan: Option<Plan>,
}

impl Skipping {
    fn rest(&mut self) -> Result<&mut dyn Stream> {
        let input = &mut *self.input;
        let Some(plan) = self.plan.take() else { return Ok(input) };
        let is_checked = self.count > 0 && leaks::has_choices(&plan.inputs[0]);
        skip_far(input, &plan.if_growing(&self.history)?, 0, self.count - u64::from(is_checked))?;
        if let Some(step) = plan.operator_as::<Skip>().filter(|_| is_checked) {
            leaks::refuse_chosen_by_chance(&plan.inputs[0], step.skip_last(input)?)?;
        }
        Ok(input)
    }
}

impl Stream for Skipping {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        self.rest()?.next(want)
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        self.rest()?.skip(count)
    }

    fn history(&mut self) -> History {
        self.history = self.input.history();
        let count = self.count;
        self.history.clone().through(move |wanted| wanted.map(|position| position + count))
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        if bookmark.is_empty() {
            return count_to(self, 0, wanted);
        }
        self.plan = None;
        self.input.seek(bookmark, &wanted.map(|position| position + self.count))
    }
}
