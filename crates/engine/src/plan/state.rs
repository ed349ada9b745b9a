//! An iterator's place, as numbers. Everything else follows from them and the pipeline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::skips::Logs;
use super::{Anchor, Seeds};
use crate::random::hash_bytes;
use crate::resume::sketch::Sketch;
use crate::resume::{Bookmark, Kind, Mark, course};
use crate::{Error, ErrorKind, Json, Plan, Result};

/// The format that states are written in. 2 added [`State::steps`], and 3 [`State::place`].
const FORMAT: u64 = 3;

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
    /// A [`Whereabouts`], as text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    place: Option<String>,
}

/// Where the steps stood. Without it, a pass finds its position by counting.
#[derive(Clone, Default)]
pub(crate) struct Whereabouts {
    /// A position at or before the state's.
    pub mark: Mark,
    /// See [`splice`](crate::resume::splice).
    pub course: Bookmark,
    /// A saved [`Sketch`].
    pub sketch: Bookmark,
}

impl Whereabouts {
    fn into_text(self) -> Result<String> {
        let Self { mark, course, sketch } = self;
        let all = Bookmark::of(Kind::GROUP, [mark.position]);
        all.with_input(0, mark.bookmark).with_input(1, course).with_input(2, sketch).to_text()
    }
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

impl Plan {
    /// The steps that decide what a pipeline gives.
    pub(crate) fn deciding_steps(&self) -> impl Iterator<Item = &Plan> {
        self.steps().into_iter().filter(|step| !step.properties.transparent)
    }
}

fn hashes(plan: &Plan) -> Result<[String; 2]> {
    let [mut pipeline, mut data] = [crate::ranks::step_counting(plan)?, String::new()];
    for step in plan.deciding_steps() {
        pipeline += &format!("{}/{};", step.name, step.inputs.len());
        *(if step.inputs.is_empty() { &mut data } else { &mut pipeline }) +=
            &format!("{};", step.operator.identity(step)?);
    }
    Ok([pipeline, data].map(|text| format!("{:016x}", hash_bytes(text.as_bytes()))))
}

fn version_1_data_hash(plan: &Plan) -> Result<String> {
    let sources = plan.deciding_steps().filter(|step| step.inputs.is_empty());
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
        whereabouts: Whereabouts,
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
        for (number, step) in plan.deciding_steps().enumerate().filter(|_| is_midway) {
            let witness = Some(step.operator.witness(step)?).filter(|witness| !witness.is_null());
            records.witnesses.extend(witness.map(|witness| (number.to_string(), witness)));
        }
        let steps = (records != Records::default()).then_some(records);
        let (seeds, place) = (seeds.texts(&Seeds::unseeded(plan)), Some(whereabouts.into_text()?));
        Ok(Self { format: FORMAT, pipeline, data, seeds, epoch, position, steps, place })
    }

    pub(crate) fn whereabouts(&self) -> Result<Whereabouts> {
        let all = self.place.as_deref().map(Bookmark::from_text).transpose()?.unwrap_or_default();
        let mark = Mark { position: all.numbers().one(), bookmark: all.input(0).clone() };
        Ok(Whereabouts { mark, course: all.input(1).clone(), sketch: all.input(2).clone() })
    }

    /// One state for `plan` with the places of all of `states`, which the ranks of one job saved
    /// at the same step.
    pub fn merged(states: &[Self], plan: &Plan) -> Result<Self> {
        let none = || misfit("the list of states is empty").remedy("Pass what state_dict returned");
        // The ranks' pipelines differ if each has its own shard.
        let own = if states.len() > 1 { hashes(plan)?[0].clone() } else { String::new() };
        let first = states
            .iter()
            .find(|state| state.pipeline == own)
            .or(states.first())
            .ok_or_else(none)?;
        let mut all = first.whereabouts()?;
        for other in states.iter().filter(|other| other.pipeline == first.pipeline) {
            if (other.epoch, other.position, &other.data)
                != (first.epoch, first.position, &first.data)
            {
                return Err(misfit(format!(
                    "the states are not of one step of one job: one is at element {} of epoch {}, and another at element {} of epoch {}",
                    first.position, first.epoch, other.position, other.epoch
                ))
                .remedy("Save every rank's state after the same step"));
            }
            let theirs = other.whereabouts()?.mark;
            if theirs.position == all.mark.position {
                all.mark.bookmark.merge(&theirs.bookmark);
            }
        }
        let place = first.place.as_ref().map(|_| all.into_text()).transpose()?;
        Ok(Self { place, ..first.clone() })
    }

    /// A state for `plan` in which each source goes on from its place in this one, although
    /// weights, the batch size or later steps have changed.
    pub fn adapted(&self, plan: &Plan) -> Result<Self> {
        let ([pipeline, data], saved) = (hashes(plan)?, self.whereabouts()?);
        if pipeline == self.pipeline {
            return Ok(self.clone());
        } else if saved.sketch.is_empty() {
            return Err(misfit(format!(
                "a state of format {} does not say where each step stood",
                self.format
            ))
            .remedy(
                "Load it into the pipeline as it was, take an element, and save the state again",
            ));
        }
        let (old, new) = (Sketch::load(&saved.sketch), Sketch::of(plan)?);
        let change = course::change(&old, &new, self.position, &saved.mark, &saved.course)?;
        let mut seeds = Seeds::of(plan).texts(&Seeds::unseeded(plan));
        let mut records = self.steps.clone().unwrap_or_default();
        let witnesses = std::mem::take(&mut records.witnesses);
        for (old, new) in change.pairs.iter().map(|&(from, to)| (&old.nodes[from], &new.nodes[to]))
        {
            if let Some((seed, to)) = old.seed.and_then(|from| self.seeds.get(from)).zip(new.seed) {
                seeds[to].clone_from(seed);
            }
            let witness = old.number.and_then(|from| witnesses.get(&from.to_string())).cloned();
            records.witnesses.extend(new.number.map(|to| to.to_string()).zip(witness));
        }
        if !change.is_whole {
            (records.skipped, records.last) = Default::default();
        }
        let whereabouts =
            Whereabouts { mark: change.mark, course: change.course, sketch: new.save() };
        let (steps, place) = (Some(records), Some(whereabouts.into_text()?));
        Ok(Self { pipeline, data, seeds, position: change.position, steps, place, ..*self })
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
        match state.format {
            2 if state.steps.is_none() => Err(other(&"one of format 2 has the key steps")),
            3 if state.place.is_none() => Err(other(&"one of format 3 has the key place")),
            _ => Ok(state),
        }
    }

    /// Checks that the state is this pipeline's, and gives the pipeline its seeds.
    pub(crate) fn restore(&self, plan: &Plan) -> Result<()> {
        let ([pipeline, data], steps) = (hashes(plan)?, Seeds::unseeded(plan));
        if pipeline != self.pipeline || steps.len() != self.seeds.len() {
            return Err(misfit("the state was saved from another pipeline").remedy(
                "Build it with the same steps, arguments and function names, or start a new pass. To go on with other weights, batch size or later steps, pass strict=False",
            ));
        }
        if data != self.data && (self.format > 1 || version_1_data_hash(plan)? != self.data) {
            return Err(misfit("the state was saved from other data: a source's arguments, listing, files or arrays have changed")
                .remedy("Restore the data, or start a new pass"));
        }
        let seeds = Seeds::parse(&self.seeds).map_err(|error| error.in_step("load_state_dict"))?;
        let records = self.steps.clone().unwrap_or_default();
        for (number, step) in plan.deciding_steps().enumerate() {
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
