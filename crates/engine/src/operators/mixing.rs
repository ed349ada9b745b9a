//! `sample_from_datasets` and `choose_from_datasets`: each element from one of several datasets.

use std::sync::Arc;

use serde::Serialize;

use super::concatenate::{check_alike, total};
use super::resample::{check_weights, fraction};
use super::staged::{failure, forced};
use super::weave::{Draw, Lane, Pattern, Weave, woven};
use crate::random::mix;
use crate::runtime::Elements;
use crate::{
    Cardinality, Element, Error, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream,
};

/// After this many choices in a row of datasets that have ended, the choices are taken to be stuck.
const MOST_IDLE_CHOICES: u64 = 1 << 24;

fn open_lane(inputs: &[Plan], index: usize, pass: &Pass) -> Result<Lane> {
    Ok(Lane::new(inputs[index].open(pass)?, index as u64, Arc::default(), pass.clone()))
}

fn check_sources(sources: &[Plan], parts: &Parts) -> Result<()> {
    if sources.is_empty() {
        return Err(Error::plan("needs at least one dataset"));
    }
    parts.expect(parts.inputs.len(), 0)?;
    check_alike(sources)
}

fn common_spec<'a>(sources: impl Iterator<Item = &'a Plan>) -> Spec {
    sources.map(Plan::spec).reduce(Spec::either).unwrap_or(Spec::Unknown)
}

fn are_endless<'a>(mut sources: impl Iterator<Item = &'a Plan>) -> Result<bool> {
    sources.try_fold(true, |all, source| Ok(all && source.cardinality()? == Cardinality::Infinite))
}

crate::parameters! {
    #[derive(Serialize)]
    pub struct Sample as "sample_from_datasets" {
        weights: Vec<f64>,
        seed: Option<u64> = None,
        stop_on_empty_dataset: bool = false,
        rerandomize_each_iteration: bool = true,
    }
}

impl Sample {
    /// The indices of the inputs that are ever drawn from.
    fn used(&self) -> impl Iterator<Item = usize> {
        (0..self.weights.len()).filter(|&index| self.weights[index] > 0.0)
    }
}

impl Operator for Sample {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        check_sources(&parts.inputs, parts)?;
        if self.weights.len() != parts.inputs.len() {
            return Err(Error::plan(format!(
                "there are {} datasets but {} weights",
                parts.inputs.len(),
                self.weights.len()
            )));
        }
        check_weights(&self.weights, "weights")
    }

    fn properties(&self) -> Properties {
        Properties {
            random: self.rerandomize_each_iteration,
            divisible: true,
            ..Properties::default()
        }
    }

    fn seed(&self) -> Option<u64> {
        self.seed
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        let used = || self.used().map(|index| &plan.inputs[index]);
        if !self.stop_on_empty_dataset || used().count() == 1 || are_endless(used())? {
            return total(used());
        }
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let lanes = self
            .used()
            .map(|index| Ok((self.weights[index], open_lane(&plan.inputs, index, pass)?)));
        let mut sampler = Sampler {
            lanes: lanes.collect::<Result<_>>()?,
            bounds: Vec::new(),
            stops: self.stop_on_empty_dataset,
            key: super::key_of(plan, pass),
            draws: 0,
        };
        sampler.add_up_weights();
        Ok(woven(sampler))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        common_spec(self.used().map(|index| &plan.inputs[index]))
    }
}

struct Sampler {
    /// Those that have not ended, with their weights.
    lanes: Vec<(f64, Lane)>,
    /// The running sums of the weights.
    bounds: Vec<f64>,
    stops: bool,
    key: u64,
    draws: u64,
}

impl Sampler {
    fn add_up_weights(&mut self) {
        let sums = self.lanes.iter().scan(0.0, |sum, (weight, _)| {
            *sum += weight;
            Some(*sum)
        });
        self.bounds = sums.collect();
    }
}

impl Pattern for Sampler {
    fn draw(&mut self, weave: &mut Weave) -> Result<Draw> {
        while let Some((total, bounds)) = self.bounds.split_last() {
            let point = fraction(mix(self.key, self.draws)) * total;
            let index = bounds.partition_point(|&bound| bound <= point);
            let outcome = self.lanes[index].1.draw(weave)?;
            self.draws += u64::from(outcome != Draw::Later);
            if outcome != Draw::Ended || self.stops {
                return Ok(outcome);
            }
            self.lanes.remove(index);
            self.add_up_weights();
        }
        Ok(Draw::Ended)
    }
}

crate::parameters! {
    /// Its first input gives the choices, as indices into the others.
    #[derive(Serialize)]
    pub struct Choose as "choose_from_datasets" {
        stop_on_empty_dataset: bool = true,
    }
}

impl Operator for Choose {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        check_sources(parts.inputs.get(1..).unwrap_or_default(), parts)
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        if are_endless(plan.inputs[1..].iter())? {
            plan.inputs[0].cardinality()
        } else {
            Ok(Cardinality::Unknown)
        }
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let sources = &plan.inputs[1..];
        let lanes = (0..sources.len()).map(|index| open_lane(sources, index, pass).map(Some));
        Ok(woven(Chooser {
            choices: Elements::new(forced(&plan.inputs[0], pass)?, plan, pass),
            chosen: None,
            lanes: lanes.collect::<Result<_>>()?,
            stops: self.stop_on_empty_dataset,
            plan: plan.clone(),
        }))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        common_spec(plan.inputs[1..].iter())
    }
}

struct Chooser {
    choices: Elements,
    /// A choice whose element has not been drawn yet.
    chosen: Option<usize>,
    /// `None` for those that have ended.
    lanes: Vec<Option<Lane>>,
    stops: bool,
    plan: Plan,
}

impl Chooser {
    fn index(&self, choice: crate::Value) -> Result<usize> {
        let (number, count) = (choice.into_result()?.to_i64()?, self.lanes.len());
        usize::try_from(number).ok().filter(|&index| index < count).ok_or_else(|| {
            Error::data(format!("the choice is {number}, but there are {count} datasets"))
                .remedy("Number the datasets from 0")
        })
    }
}

impl Pattern for Chooser {
    fn draw(&mut self, weave: &mut Weave) -> Result<Draw> {
        for _ in 0..MOST_IDLE_CHOICES {
            let index = match self.chosen.take() {
                Some(index) => index,
                None if !weave.may_wait() && !self.choices.is_ready() => return Ok(Draw::Later),
                None => {
                    let Some(Element { id, value }) = self.choices.pull()? else {
                        return Ok(Draw::Ended);
                    };
                    match self.index(value) {
                        Ok(index) => index,
                        Err(error) => {
                            return weave
                                .add_whole(failure(id, error, &self.plan))
                                .map(|()| Draw::Added);
                        }
                    }
                }
            };
            let Some(lane) = &mut self.lanes[index] else { continue };
            let outcome = lane.draw(weave)?;
            self.chosen = (outcome == Draw::Later).then_some(index);
            if outcome != Draw::Ended {
                return Ok(outcome);
            }
            self.lanes[index] = None;
            if self.stops || self.lanes.iter().all(Option::is_none) {
                return Ok(Draw::Ended);
            }
        }
        Err(Error::plan(format!(
            "{MOST_IDLE_CHOICES} choices in a row named datasets that have ended"
        ))
        .remedy("Choose the other datasets too, or pass stop_on_empty_dataset=True"))
    }
}
