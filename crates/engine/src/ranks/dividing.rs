//! The plan of one lane: the same steps, over its portion of every source.

use std::ops::Range;

use serde_json::json;

use super::dealing::{OPERATORS, check_not_dry};
use crate::resume::sequence::{Numbered, sequence};
use crate::runtime::check_cancelled;
use crate::{Cardinality, Chunk, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream};

/// One of `count` equal parts of something.
#[derive(Clone, Copy)]
pub struct Portion {
    pub index: usize,
    pub count: usize,
}

impl Portion {
    /// Its part of `0..len`.
    pub fn of(self, len: u64) -> Range<u64> {
        let edge = |index: usize| (u128::from(len) * index as u128 / self.count as u128) as u64;
        edge(self.index)..edge(self.index + 1)
    }

    /// Its part of things of these `sizes`, laid end to end: the number of each that it has some
    /// of, and which part of that one's size.
    pub fn among(self, sizes: &[u64]) -> Vec<(usize, Range<u64>)> {
        let (own, mut end) = (self.of(sizes.iter().sum()), 0);
        let part = |(number, size): (usize, &u64)| {
            let start = end;
            end += size;
            let (from, to) = (own.start.max(start), own.end.min(end));
            (from < to).then(|| (number, from - start..to - start))
        };
        sizes.iter().enumerate().filter_map(part).collect()
    }
}

/// Whether each of `count` lanes runs the step on its own portion of the step's inputs.
pub fn divides_inputs(plan: &Plan, count: usize) -> Result<bool> {
    let step = plan.properties;
    let Some(input) = plan.inputs.first().filter(|_| plan.operator.file_count().is_none()) else {
        return Ok(false);
    };
    Ok(if step.opens {
        // With fewer paths than lanes, the records must be divided instead.
        let keeps_paths =
            |it: &&Plan| it.properties.row_wise || it.properties.repeats || it.properties.permutes;
        let paths = input.lineage().find(|it| !keeps_paths(it)).unwrap_or(input);
        paths.indexed_len()?.is_none_or(|len| len >= count as u64)
    } else if step.permutes {
        // A permutation is best drawn over everything, unless each lane would then open every file.
        let has_files = plan.any_step(|it| it.sequential) && !plan.any_step(|it| it.repeats);
        !input.properties.mixes_fully && (has_files || !plan.is_indexed()?)
    } else {
        step.row_wise || step.divisible || step.transparent || step.batches || step.groups
    })
}

/// A step of `plan` that every lane must run over all of its input, if there is one.
pub fn undivided_step(plan: &Plan, count: usize) -> Result<Option<&Plan>> {
    if plan.properties.repeats || divides_inputs(plan, count)? {
        let found = plan.inputs.iter().find_map(|input| undivided_step(input, count).transpose());
        return found.transpose();
    }
    Ok((plan.operator.file_count().is_none() && !plan.is_indexed()?).then_some(plan))
}

pub fn divide(plan: &Plan, portion: Portion) -> Result<Plan> {
    let Portion { index, count } = portion;
    let parts = || Parts { inputs: vec![plan.clone()], ..Parts::default() };
    if plan.operator.file_count().is_some() {
        let source = plan.operator.with_portion(portion)?;
        Ok(plan.with_operator(source, json!(["lane", index, count])))
    } else if plan.properties.repeats {
        let turns =
            Turns { round: plan.inputs[0].clone(), rounds: plan.params["count"].as_u64(), portion };
        Plan::new("distribute", turns, Parts::default())
    } else if divides_inputs(plan, count)? {
        let inputs = plan.inputs.iter().map(|input| divide(input, portion));
        Ok(plan.in_lane(index, inputs.collect::<Result<_>>()?))
    } else if let Some(len) = plan.indexed_len()? {
        Plan::new("distribute", Ranged(portion.of(len)), parts())
    } else {
        OPERATORS.plan(
            "shard",
            Parts { params: json!({ "num_shards": count, "index": index }), ..parts() },
        )
    }
}

/// The elements of its input at these positions.
struct Ranged(Range<u64>);

impl Operator for Ranged {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { scatters: true, ..Properties::default() }
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(self.0.end - self.0.start))
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        plan.inputs[0].fetch(&Vec::from_iter(positions.iter().map(|at| self.0.start + at)), pass)
    }
}

/// A `repeat` in which a lane goes on to the next lane's portion in each round. Otherwise the
/// records of a small portion would come round more often.
#[derive(Clone)]
struct Turns {
    /// What is repeated, undivided.
    round: Plan,
    rounds: Option<u64>,
    portion: Portion,
}

impl Operator for Turns {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(0, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(if self.rounds.is_some() { Cardinality::Unknown } else { Cardinality::Infinite })
    }

    fn stream(&self, _plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(sequence((self.clone(), pass.clone()), 0))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        self.round.spec()
    }
}

impl Numbered for (Turns, Pass) {
    fn open(&self, number: u64, empty: u64) -> Result<Option<Box<dyn Stream>>> {
        let (Turns { round, rounds, portion }, pass) = self;
        if rounds.is_some_and(|rounds| number >= rounds) {
            return Ok(None);
        }
        check_cancelled()?;
        if rounds.is_none() {
            check_not_dry(empty, portion.count)?;
        }
        let index = ((portion.index as u64 + number) % portion.count as u64) as usize;
        divide(round, Portion { index, ..*portion })?.open(&pass.round(number)).map(Some)
    }
}
