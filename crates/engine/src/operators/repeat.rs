//! `repeat`: the input again and again, each round a new epoch.

use serde::Serialize;

use crate::{
    Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Stream, Task,
};

/// After this many empty rounds in a row, an endless repeat is taken to have run dry.
const MOST_EMPTY_ROUNDS: u64 = 1000;

crate::parameters! {
    #[derive(Serialize)]
    pub struct Repeat as "repeat" {
        /// Without one, for ever.
        count: Option<u64> = None,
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
            (input, Some(count)) => input.map(|len| len.saturating_mul(count)),
        })
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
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
        Ok(Box::new(Rounds {
            input,
            pass,
            count: self.count,
            round: 0,
            current: None,
            rounds_to_last_element: 0,
        }))
    }
}

struct Rounds {
    input: Plan,
    pass: Pass,
    count: Option<u64>,
    round: u64,
    current: Option<Box<dyn Stream>>,
    rounds_to_last_element: u64,
}

impl Rounds {
    /// Whether elements may follow an empty round. A repeat beneath has had its own patience.
    fn may_refill(&self) -> bool {
        let steps = self.input.steps();
        let is_endless = |step: &&Plan| {
            step.operator_as::<Repeat>().is_some_and(|repeat| repeat.count.is_none())
        };
        let draws = |step: &&Plan| step.properties.random || step.code_draws();
        !steps.iter().any(is_endless)
            && (self.rounds_to_last_element > 0 || steps.iter().any(draws))
    }

    /// The stream of the current round, or `None` after the last.
    fn current(&mut self) -> Result<Option<&mut Box<dyn Stream>>> {
        if self.count.is_some_and(|count| self.round >= count) {
            return Ok(None);
        }
        let empty_rounds = self.round.saturating_sub(self.rounds_to_last_element);
        if self.count.is_none()
            && empty_rounds > 0
            && (empty_rounds >= MOST_EMPTY_ROUNDS || !self.may_refill())
        {
            if self.rounds_to_last_element == 0 {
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
                self.rounds_to_last_element
            ))
            .remedy(
                "If it is a generator, pass a function that makes a new one each time it is called",
            ));
        }
        if self.current.is_none() {
            self.current = Some(self.input.open(&self.pass.round(self.round))?);
        }
        Ok(self.current.as_mut())
    }

    fn end_round(&mut self) {
        (self.round, self.current) = (self.round + 1, None);
    }
}

impl Stream for Rounds {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        while let Some(stream) = self.current()? {
            if let Some(task) = stream.next(want)? {
                let round = self.round;
                self.rounds_to_last_element = round + 1;
                return task.then_quickly(move |chunk| Ok(chunk.branch(round))).map(Some);
            }
            self.end_round();
        }
        Ok(None)
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let mut left = count;
        if self.current.is_none()
            && let Cardinality::Known(len @ 1..) = self.input.cardinality()?
        {
            let rounds = (left / len).min(self.count.map_or(u64::MAX, |count| count - self.round));
            (self.round, left) = (self.round + rounds, left - rounds * len);
            self.rounds_to_last_element = self.round;
        }
        while left > 0 {
            let Some(stream) = self.current()? else { break };
            let skipped = stream.skip(left)?;
            if skipped > 0 {
                self.rounds_to_last_element = self.round + 1;
            }
            left -= skipped;
            if left > 0 {
                self.end_round();
            }
        }
        Ok(count - left)
    }
}
