//! `skip`: all but the first elements.

use serde::Deserialize;

use crate::{Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Stream};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Skip {
    count: u64,
}

/// Refuses to cut `input` by position if its order changes from epoch to epoch.
pub(super) fn refuse_reshuffled(input: &Plan) -> Result<()> {
    let mut steps = input.steps().into_iter();
    let Some(step) = steps.find(|step| step.properties.random && !step.inputs.is_empty()) else {
        return Ok(());
    };
    if !step.properties.permutes {
        return Err(Error::plan(format!("{} draws anew in every epoch, so the parts that are cut from it would leak into each other", step.name))
            .remedy("Call split(sizes) before it. To resume a pass, use state_dict and load_state_dict"));
    }
    Err(Error::plan("the input is reshuffled in every epoch, so the parts that are cut from it would leak into each other").remedy(
        "Call split(sizes) before shuffle, or pass reshuffle_each_iteration=False. To resume a pass, use state_dict and load_state_dict",
    ))
}

impl Operator for Skip {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)?;
        refuse_reshuffled(&parts.inputs[0])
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
        input.skip(self.count)?;
        Ok(input)
    }
}
