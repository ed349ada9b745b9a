//! `repeat`: the input again and again, each round a new epoch.

use std::sync::Arc;

use serde::Serialize;

use crate::resume::sequence::{Numbered, sequence};
use crate::{Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Stream};

/// After this many empty rounds in a row, an endless repeat is taken to have run dry.
const MOST_EMPTY_ROUNDS: u64 = 1000;

crate::parameters! {
    #[derive(Clone, Serialize)]
    pub struct Repeat as "repeat" {
        /// Without one, for ever.
        count: Option<u64> = None,
    }
    state {
        /// After a change of course: the round to begin with, and what is left of it.
        #[serde(skip)]
        opening: Option<(u64, Plan)>,
    }
}

impl Operator for Repeat {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { repeats: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        Ok(match (plan.inputs[0].cardinality()?, self.count) {
            (Cardinality::Known(0), _) | (_, Some(0)) => Cardinality::Known(0),
            (_, None) => Cardinality::Infinite,
            _ if self.opening.is_some() => Cardinality::Unknown,
            (input, Some(count)) => input.map(|len| len.saturating_mul(count)),
        })
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        Ok(self.opening.is_none() && plan.inputs[0].is_indexed()?)
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let input = &plan.inputs[0];
        let len = input.cardinality()?.known().unwrap_or(u64::MAX);
        let rounds = positions.chunk_by(|a, b| a / len == b / len).map(|run| {
            let (round, within) =
                (run[0] / len, Vec::from_iter(run.iter().map(|position| position % len)));
            Ok(input.fetch(&within, &pass.round(round))?.branch(round))
        });
        Chunk::concat(rounds.collect::<Result<_>>()?)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let (input, pass) = (plan.inputs[0].clone(), pass.clone());
        let first = self.opening.as_ref().map_or(0, |(round, _)| *round);
        Ok(sequence(Rounds { step: self.clone(), input, pass }, first))
    }
}

impl Repeat {
    /// The step `plan`, begun at `round` with `rest` in place of that round's input.
    pub(crate) fn resumed(plan: &Plan, round: u64, rest: Plan) -> Plan {
        let step = Self { count: plan.params["count"].as_u64(), opening: Some((round, rest)) };
        plan.with_operator(Arc::new(step), round.into())
    }
}

struct Rounds {
    step: Repeat,
    input: Plan,
    pass: Pass,
}

impl Rounds {
    /// Whether elements may follow an empty round. A repeat beneath has had its own patience.
    fn may_refill(&self, has_given: bool) -> bool {
        let steps = self.input.steps();
        let is_endless = |step: &&Plan| {
            step.operator_as::<Repeat>().is_some_and(|repeat| repeat.count.is_none())
        };
        let draws = |step: &&Plan| step.properties.random || step.code_draws();
        !steps.iter().any(is_endless) && (has_given || steps.iter().any(draws))
    }

    fn opening(&self, round: u64) -> Option<&Plan> {
        self.step.opening.as_ref().filter(|(first, _)| *first == round).map(|(_, rest)| rest)
    }
}

impl Numbered for Rounds {
    fn open(&self, round: u64, empty: u64) -> Result<Option<Box<dyn Stream>>> {
        if self.step.count.is_some_and(|count| round >= count) {
            return Ok(None);
        }
        let has_given = round > empty || self.step.opening.is_some();
        if self.step.count.is_none()
            && empty > 0
            && (empty >= MOST_EMPTY_ROUNDS || !self.may_refill(has_given))
        {
            if !has_given {
                if self.input.cardinality()? != Cardinality::Known(0) {
                    log::warn!(
                        "repeat: {} gives no elements, so the dataset ends",
                        self.input.label()
                    );
                }
                return Ok(None);
            }
            return Err(Error::data(format!(
                "the input has been empty since round {}",
                round - empty
            ))
            .remedy(
                "If it is a generator, pass a function that makes a new one each time it is called",
            ));
        }
        self.opening(round).unwrap_or(&self.input).open(&self.pass.round(round)).map(Some)
    }

    fn leap(&self, round: u64, most: u64) -> Result<(u64, u64)> {
        let (None, Cardinality::Known(len @ 1..)) =
            (self.opening(round), self.input.cardinality()?)
        else {
            return Ok((0, 0));
        };
        let rounds =
            (most / len).min(self.step.count.map_or(u64::MAX, |count| count.saturating_sub(round)));
        Ok((rounds, rounds * len))
    }
}
