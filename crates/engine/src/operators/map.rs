//! `map`: a function of each element.

use serde::Deserialize;

use super::Caller;
use crate::runtime::ReadAhead;
use crate::{
    Cardinality, Chunk, Concurrency, Error, ErrorKind, Json, Operator, Parts, Pass, Plan,
    Properties, Result, Spec, Stream,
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
        parts.functions.iter().for_each(|function| function.allow_ahead());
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
        let (input, concurrency) = (plan.inputs[0].open(pass)?, plan.functions[0].concurrency());
        if concurrency == Concurrency::Serial {
            return Ok(self.caller.map_in_order(plan, input, pass));
        }
        let mapped = self.caller.stream(plan, input, pass, |chunk, call| call(chunk));
        Ok(match concurrency {
            Concurrency::Limited(_) => {
                Box::new(ReadAhead::new(mapped, plan.step.output_pace.clone(), pass))
            }
            _ => mapped,
        })
    }

    fn witness(&self, plan: &Plan) -> Result<Json> {
        plan.functions[0].witness()
    }

    fn expect_witness(&self, plan: &Plan, saved: &Json) -> Result<()> {
        if plan.functions[0].witness()? == *saved {
            return Ok(());
        }
        let name = plan.functions[0].name();
        Err(Error::new(
            ErrorKind::State,
            format!("the state was saved from other data: what {name} reads has changed, or is in another order"),
        )
        .in_step("load_state_dict")
        .remedy("Restore the data, or start a new pass. If the source shuffles itself, leave that to shuffle"))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        plan.functions[0].spec(&plan.inputs[0].spec())
    }
}
