//! `sample_from_datasets` and `choose_from_datasets`: each element from one of several datasets.

use serde::Serialize;

use super::concatenate::{check_alike, total};
use super::mixer::Mixer;
use super::resample::{check_weights, fraction};
use super::staged::{failure, forced};
use super::weave::{Draw, Pattern, Weave, woven};
use crate::plan::Skips;
use crate::random::mix;
use crate::resume::choices::Choice;
use crate::resume::{Bookmark, History, Visit, Wanted, join};
use crate::runtime::Elements;
use crate::{
    Cardinality, Chunk, Element, Error, Operator, Parts, Pass, Plan, Properties, Result, Spec,
    Stream,
};

/// After this many choices in a row of datasets that have ended, the choices are taken to be stuck.
const MOST_IDLE_CHOICES: u64 = 1 << 24;

fn check_sources(sources: &[Plan], parts: &Parts, functions: usize) -> Result<()> {
    if sources.is_empty() {
        return Err(Error::plan("needs at least one dataset"));
    }
    parts.expect(parts.inputs.len(), functions)?;
    check_alike(sources)
}

fn common_spec<'a>(sources: impl Iterator<Item = &'a Plan>) -> Spec {
    sources.map(Plan::spec).reduce(Spec::either).unwrap_or(Spec::Unknown)
}

fn are_endless<'a>(mut sources: impl Iterator<Item = &'a Plan>) -> Result<bool> {
    sources.try_fold(true, |all, source| Ok(all && source.cardinality()? == Cardinality::Infinite))
}

crate::parameters! {
    /// With a function that gives each element's size, the weights are shares of the total size.
    #[derive(Serialize)]
    pub struct Sample as "sample_from_datasets" {
        weights: Vec<f64>,
        seed: Option<u64> = None,
        stop_on_empty_dataset: bool = false,
        rerandomize_each_iteration: bool = true,
    }
}

impl Sample {
    /// A hash of the weights, which is never 0.
    pub(crate) fn weights_hash(&self) -> u64 {
        self.weights.iter().fold(0, |all, weight| mix(all, weight.to_bits())) >> 32 | 1
    }

    /// What a state must agree on even after a change of course.
    pub(crate) fn identity_without_weights(&self, plan: &Plan) -> String {
        let Self { seed, stop_on_empty_dataset, rerandomize_each_iteration, .. } = self;
        format!("{} {seed:?} {stop_on_empty_dataset} {rerandomize_each_iteration}", plan.label())
    }

    /// The indices of the inputs that are ever drawn from.
    fn used(&self) -> impl Iterator<Item = usize> {
        (0..self.weights.len()).filter(|&index| self.weights[index] > 0.0)
    }
}

impl Operator for Sample {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        check_sources(&parts.inputs, parts, parts.functions.len().min(1))?;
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
        let mut sampler = Sampler {
            mixer: Mixer::open(plan, 0, self.used(), self.weights_hash(), pass)?,
            weights: self.weights.clone(),
            live: Vec::new(),
            bounds: Vec::new(),
            stops: self.stop_on_empty_dataset,
            key: plan.functions.is_empty().then(|| super::key_of(plan, pass)),
        };
        sampler.add_up_weights();
        Ok(woven(sampler))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        common_spec(self.used().map(|index| &plan.inputs[index]))
    }
}

struct Sampler {
    mixer: Mixer,
    weights: Vec<f64>,
    /// The inputs that have a weight and have not ended, and the running sums of their weights.
    live: Vec<usize>,
    bounds: Vec<f64>,
    stops: bool,
    /// Absent if it goes by sizes, and draws nothing.
    key: Option<u64>,
}

impl Sampler {
    fn add_up_weights(&mut self) {
        let is_live = |&input: &usize| self.weights[input] > 0.0 && self.mixer.is_open(input);
        self.live = (0..self.weights.len()).filter(is_live).collect();
        let sums = self.live.iter().scan(0.0, |sum, &input| {
            *sum += self.weights[input];
            Some(*sum)
        });
        self.bounds = sums.collect();
    }

    #[inline]
    fn choose(&self) -> Option<usize> {
        let totals = &self.mixer.totals;
        let Some(key) = self.key else {
            // The input that is furthest behind its share comes next.
            let progress = |input: usize| {
                let given = totals.inputs[input];
                (given.size - given.size_before) as f64 / self.weights[input]
            };
            return self.live.iter().copied().min_by(|&a, &b| progress(a).total_cmp(&progress(b)));
        };
        let (total, bounds) = self.bounds.split_last()?;
        let point = fraction(mix(key, totals.choices)) * total;
        Some(self.live[bounds.partition_point(|&bound| bound <= point)])
    }
}

impl Pattern for Sampler {
    fn draw(&mut self, weave: &mut Weave) -> Result<Draw> {
        while let Some(input) = self.choose() {
            let outcome = self.mixer.draw(input, weave)?;
            if outcome != Draw::Ended || self.stops {
                return Ok(outcome);
            }
            self.add_up_weights();
        }
        Ok(Draw::Ended)
    }

    fn flush(&mut self) {
        self.mixer.flush();
    }

    fn history(&mut self) -> History {
        self.mixer.history(History::default())
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Option<Chunk>> {
        let earlier = self.mixer.seek(bookmark, wanted, |_| join(Vec::new()))?;
        self.add_up_weights();
        Ok(earlier)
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
        check_sources(parts.inputs.get(1..).unwrap_or_default(), parts, 0)
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        if are_endless(plan.inputs[1..].iter())? {
            plan.inputs[0].cardinality()
        } else {
            Ok(Cardinality::Unknown)
        }
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(woven(Chooser {
            choices: Elements::new(forced(&plan.inputs[0], pass)?, plan, pass),
            chosen: None,
            mixer: Mixer::open(plan, 1, 0..plan.inputs.len() - 1, 0, pass)?,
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
    mixer: Mixer,
    stops: bool,
    plan: Plan,
}

/// The input that a choice of the step `plan` names, or else the failed element that it becomes.
fn chosen(Element { id, value }: Element, plan: &Plan) -> Result<usize, Chunk> {
    let count = plan.inputs.len() - 1;
    let index = value.into_result().and_then(|value| value.to_i64()).and_then(|number| {
        usize::try_from(number).ok().filter(|&index| index < count).ok_or_else(|| {
            Error::data(format!("the choice is {number}, but there are {count} datasets"))
                .remedy("Number the datasets from 0")
        })
    });
    index.map_err(|error| failure(id, error, plan))
}

impl Pattern for Chooser {
    fn draw(&mut self, weave: &mut Weave) -> Result<Draw> {
        for _ in 0..MOST_IDLE_CHOICES {
            let index = match self.chosen.take() {
                Some(index) => index,
                None if !weave.may_wait() && !self.choices.is_ready() => return Ok(Draw::Later),
                None => {
                    let Some(choice) = self.choices.pull()? else { return Ok(Draw::Ended) };
                    match chosen(choice, &self.plan) {
                        Ok(index) => index,
                        Err(failed) => {
                            self.mixer.note(Choice::Failed);
                            return weave.add_whole(failed).map(|()| Draw::Added);
                        }
                    }
                }
            };
            if !self.mixer.is_open(index) {
                self.mixer.note(Choice::Idle);
                continue;
            }
            let outcome = self.mixer.draw(index, weave)?;
            self.chosen = (outcome == Draw::Later).then_some(index);
            if outcome != Draw::Ended {
                return Ok(outcome);
            }
            if self.stops || self.mixer.totals.inputs.iter().all(|given| given.has_ended) {
                return Ok(Draw::Ended);
            }
        }
        Err(Error::plan(format!(
            "{MOST_IDLE_CHOICES} choices in a row named datasets that have ended"
        ))
        .remedy("Choose the other datasets too, or pass stop_on_empty_dataset=True"))
    }

    fn flush(&mut self) {
        self.mixer.flush();
    }

    fn history(&mut self) -> History {
        self.mixer.history(self.choices.history())
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Option<Chunk>> {
        self.mixer.seek(bookmark, wanted, |Visit { bookmark, wanted, .. }| {
            let fail = |choice| chosen(choice, &self.plan).err().ok_or_else(Skips::lost);
            join(
                self.choices
                    .seek(bookmark, wanted)?
                    .into_elements()
                    .map(fail)
                    .collect::<Result<_>>()?,
            )
        })
    }
}
