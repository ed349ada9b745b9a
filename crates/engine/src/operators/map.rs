//! `map`: a function of each element.

use serde::Deserialize;

use super::Caller;
use crate::runtime::ReadAhead;
use crate::{
    Cardinality, Chunk, Concurrency, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Map {
    seed: Option<u64>,
    #[serde(skip)]
    caller: Caller,
}

impl Operator for Map {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 1)
    }

    fn properties(&self) -> Properties {
        Properties { row_wise: true, ..Properties::default() }
    }

    fn seed(&self) -> Option<u64> {
        self.seed
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        plan.inputs[0].cardinality()
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        self.caller.fetch(plan, positions, pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let mapped =
            self.caller.stream(plan, plan.inputs[0].open(pass)?, pass, |chunk, call| call(chunk));
        Ok(match plan.functions[0].concurrency() {
            Concurrency::Limited(_) => {
                Box::new(ReadAhead::new(mapped, plan.step.output_pace.clone(), pass))
            }
            _ => mapped,
        })
    }

    fn spec(&self, plan: &Plan) -> Spec {
        plan.functions[0].spec(&plan.inputs[0].spec())
    }
}
