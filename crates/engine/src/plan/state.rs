//! An iterator's place, as a few numbers. Everything else follows from them and the pipeline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::skips::Logs;
use super::{Anchor, Seeds};
use crate::random::hash_bytes;
use crate::{Error, ErrorKind, Json, Plan, Result};

/// The latest format. A state is written in the first that can hold it: 2 adds [`State::steps`].
const FORMAT: u64 = 2;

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) steps: Option<Records>,
}

/// What steps keep beyond the position. Each kind of record is a field, which is left out when empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Records {
    /// Whether ranks take turns with the files of `distribute(by="file")`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    rotates_files: bool,
    /// By the number of the step. See [`Operator::witness`](crate::Operator::witness).
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    witnesses: BTreeMap<String, Json>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub skipped: Logs,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<Anchor>,
}

fn misfit(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::State, message).in_step("load_state_dict")
}

/// The steps that decide what a pipeline gives.
fn deciding(plan: &Plan) -> impl Iterator<Item = &Plan> {
    plan.steps().into_iter().filter(|step| !step.properties.transparent)
}

fn hashes(plan: &Plan) -> Result<[String; 2]> {
    let [mut pipeline, mut data] = [crate::ranks::step_counting(plan)?, String::new()];
    for step in deciding(plan) {
        pipeline += &format!("{}/{};", step.name, step.inputs.len());
        *(if step.inputs.is_empty() { &mut data } else { &mut pipeline }) +=
            &format!("{};", step.operator.identity(step)?);
    }
    Ok([pipeline, data].map(|text| format!("{:016x}", hash_bytes(text.as_bytes()))))
}

fn version_1_data_hash(plan: &Plan) -> Result<String> {
    let sources = deciding(plan).filter(|step| step.inputs.is_empty());
    let identities = sources.map(|step| Ok(step.operator.version_1_identity(step)? + ";"));
    Ok(format!("{:016x}", hash_bytes(identities.collect::<Result<String>>()?.as_bytes())))
}

impl State {
    /// `skipped` and `last` are of the pass so far. Between two passes the data needs no witness.
    pub(crate) fn new(
        plan: &Plan,
        seeds: &Seeds,
        (epoch, position): (u64, u64),
        (skipped, last): (Logs, Option<Anchor>),
        is_midway: bool,
    ) -> Result<Self> {
        let [pipeline, data] = hashes(plan)?;
        let mut records = Records {
            rotates_files: crate::ranks::dealing(plan)
                .is_some_and(|step| !step.step.memory.lock().keeps_files),
            last: last.filter(|_| !skipped.is_empty() || plan.any_step(|step| step.forgives)),
            skipped,
            ..Records::default()
        };
        for (number, step) in deciding(plan).enumerate().filter(|_| is_midway) {
            let witness = Some(step.operator.witness(step)?).filter(|witness| !witness.is_null());
            records.witnesses.extend(witness.map(|witness| (number.to_string(), witness)));
        }
        let steps = (records != Records::default()).then_some(records);
        let (format, seeds) = (1 + u64::from(steps.is_some()), seeds.texts(&Seeds::unseeded(plan)));
        Ok(Self { format, pipeline, data, seeds, epoch, position, steps })
    }

    pub fn from_json(json: &Json) -> Result<Self> {
        if let Some(format) =
            json["format"].as_u64().filter(|format| !(1..=FORMAT).contains(format))
        {
            return Err(misfit(format!(
                "the state has format {format}, and this release reads up to format {FORMAT}"
            ))
            .remedy("Upgrade headrace"));
        }
        let other = |why: &dyn std::fmt::Display| {
            misfit(format!("not an iterator's state: {why}"))
                .remedy("Pass what state_dict returned")
        };
        let state = Self::deserialize(json).map_err(|error| other(&error))?;
        if state.format > 1 && state.steps.is_none() {
            return Err(other(&format!("one of format {} has the key steps", state.format)));
        }
        Ok(state)
    }

    /// Checks that the state is this pipeline's, and gives the pipeline its seeds.
    pub(crate) fn restore(&self, plan: &Plan) -> Result<()> {
        let ([pipeline, data], steps) = (hashes(plan)?, Seeds::unseeded(plan));
        if pipeline != self.pipeline || steps.len() != self.seeds.len() {
            return Err(misfit("the state was saved from another pipeline").remedy(
                "Build it with the same steps, arguments and function names, or start a new pass",
            ));
        }
        if data != self.data && (self.format > 1 || version_1_data_hash(plan)? != self.data) {
            return Err(misfit("the state was saved from other data: a source's arguments, listing, files or arrays have changed")
                .remedy("Restore the data, or start a new pass"));
        }
        let seeds = Seeds::parse(&self.seeds).map_err(|error| error.in_step("load_state_dict"))?;
        let records = self.steps.clone().unwrap_or_default();
        for (number, step) in deciding(plan).enumerate() {
            if let Some(witness) = records.witnesses.get(&number.to_string()) {
                step.operator.expect_witness(step, witness)?;
            }
        }
        if let Some(step) = crate::ranks::dealing(plan) {
            step.step.memory.lock().keeps_files = !records.rotates_files;
        }
        for (step, seed) in steps.into_iter().zip(seeds) {
            let mut memory = step.step.memory.lock();
            (memory.seed, memory.restored) = (seed, true);
        }
        Ok(())
    }
}
