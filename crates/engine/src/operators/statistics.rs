//! `summarize`: one element that describes each leaf of all the input's.

mod numbers;
mod tally;

use tally::Tally;

use super::staged::{self, Outbox, Stage};
use crate::runtime::activity;
use crate::{
    Cardinality, Chunk, Element, Error, Id, Operator, Parameters, Parts, Pass, Plan, Result, Spec,
    Stream,
};

crate::parameters! {
    #[derive(Clone)]
    pub struct Summarize as "summarize" {
        quantiles: Vec<f64> = vec![0.25, 0.5, 0.75],
        /// Describes each position of an array's last axis apart.
        by_last_axis: bool = false,
        /// Gives integers a vocabulary, as strings always have.
        count_integers: bool = false,
        /// A leaf with more distinct values gets no vocabulary.
        max_distinct: usize = 1_000_000,
    }
}

impl Operator for Summarize {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if let Some(odd) = self.quantiles.iter().find(|share| !(0.0..=1.0).contains(*share)) {
            return Err(Error::plan(format!("quantiles must be from 0 to 1, not {odd}")));
        }
        parts.expect(1, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(1))
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        if plan.inputs[0].cardinality()? == Cardinality::Infinite {
            return Err(Error::plan("the dataset never ends")
                .in_step(Self::NAME)
                .remedy("Summarize it before repeat, or take a part of it"));
        }
        let stage = Counting {
            step: self.clone(),
            tally: Tally::default(),
            plan: plan.clone(),
            pass: pass.clone(),
        };
        staged::on_forced(plan, pass, stage)
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        Spec::Unknown
    }
}

struct Counting {
    step: Summarize,
    tally: Tally,
    plan: Plan,
    pass: Pass,
}

impl Stage for Counting {
    fn push(&mut self, chunk: Chunk, _out: &mut Outbox) -> Result<()> {
        let _span = activity::step(&self.plan);
        let column = chunk.column.into_arrays();
        if let Some((_, error)) = column.failures().next() {
            return Err(error.clone());
        }
        self.tally
            .add(&column, &self.step, "the element")
            .map_err(|e| e.in_step(Summarize::NAME))?;
        self.pass.check_fits(self.tally.held_bytes(), "the vocabularies and samples of a summary")
    }

    fn finish(&mut self, out: &mut Outbox) -> Result<()> {
        let value = std::mem::take(&mut self.tally).finish(&self.step)?;
        out.chunk(Chunk::from_iter([Element { id: Id::at(0), value }]));
        Ok(())
    }
}
