//! `skip`: all but the first elements.

use std::sync::OnceLock;

use serde::Serialize;

use super::{leaks, refuse_gap};
use crate::{Cardinality, Chunk, Operator, Parts, Pass, Plan, Properties, Result, Stream};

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
        let mut input = plan.inputs[0].open(&beneath)?;
        if self.count == 0 || !leaks::has_choices(&plan.inputs[0]) {
            input.skip(self.count)?;
            return Ok(input);
        }
        input.skip(self.count - 1)?;
        leaks::refuse_chosen_by_chance(&plan.inputs[0], self.skip_last(&mut *input)?)?;
        Ok(input)
    }
}
