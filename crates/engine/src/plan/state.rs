//! An iterator's place, as a few numbers. Everything else follows from them and the pipeline.

use serde::{Deserialize, Serialize};

use super::Seeds;
use crate::random::hash_bytes;
use crate::{Error, ErrorKind, Json, Plan, Result};

const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub format: u64,
    /// A hash of the steps and their arguments.
    pub pipeline: String,
    /// A hash of what the sources read.
    pub data: String,
    /// The seeds of the unseeded steps. They are hex, since JSON readers round large numbers.
    pub seeds: Vec<String>,
    pub epoch: u64,
    /// How many elements the consumer has received.
    pub position: u64,
}

fn misfit(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::State, message).in_step("load_state_dict")
}

/// The steps that decide what a pipeline gives.
fn hashes(plan: &Plan) -> Result<[String; 2]> {
    let [mut pipeline, mut data] = [crate::ranks::step_counting(plan)?, String::new()];
    for step in plan.steps().into_iter().filter(|step| !step.properties.transparent) {
        pipeline += &format!("{}/{};", step.name, step.inputs.len());
        *(if step.inputs.is_empty() { &mut data } else { &mut pipeline }) +=
            &format!("{};", step.operator.identity(step)?);
    }
    Ok([pipeline, data].map(|text| format!("{:016x}", hash_bytes(text.as_bytes()))))
}

impl State {
    pub(crate) fn new(plan: &Plan, seeds: &Seeds, epoch: u64, position: u64) -> Result<Self> {
        let [pipeline, data] = hashes(plan)?;
        let seeds = Seeds::unseeded(plan)
            .into_iter()
            .map(|step| format!("{:x}", seeds.get(step)))
            .collect();
        Ok(Self { format: FORMAT, pipeline, data, seeds, epoch, position })
    }

    pub fn from_json(json: &Json) -> Result<Self> {
        if let Some(format) = json["format"].as_u64().filter(|&format| format != FORMAT) {
            return Err(misfit(format!(
                "the state has format {format}, and this release reads format {FORMAT}"
            ))
            .remedy("Upgrade headrace"));
        }
        Self::deserialize(json).map_err(|error| {
            misfit(format!("not an iterator's state: {error}"))
                .remedy("Pass what state_dict returned")
        })
    }

    /// Checks that the state is this pipeline's, and gives the pipeline its seeds.
    pub(crate) fn restore(&self, plan: &Plan) -> Result<()> {
        let ([pipeline, data], steps) = (hashes(plan)?, Seeds::unseeded(plan));
        if pipeline != self.pipeline || steps.len() != self.seeds.len() {
            return Err(misfit("the state was saved from another pipeline").remedy(
                "Build it with the same steps, arguments and function names, or start a new pass",
            ));
        }
        if data != self.data {
            return Err(misfit("the state was saved from other data: a source's arguments, listing, files or arrays have changed")
                .remedy("Restore the data, or start a new pass"));
        }
        let seeds: Result<Vec<_>, _> =
            self.seeds.iter().map(|seed| u64::from_str_radix(seed, 16)).collect();
        for (step, seed) in steps
            .into_iter()
            .zip(seeds.map_err(|error| misfit(format!("a seed is damaged: {error}")))?)
        {
            let mut memory = step.step.memory.lock();
            (memory.seed, memory.restored) = (seed, true);
        }
        Ok(())
    }
}
