//! `random`: endless pseudo-random integers.

use serde::Serialize;

use crate::random::mix;
use crate::{
    Cardinality, Chunk, Column, DType, Operator, Parts, Pass, Plan, Properties, Result, Spec,
    Tensor,
};

crate::parameters! {
    #[derive(Serialize)]
    pub struct Random as "random" {
        seed: Option<u64> = None,
        rerandomize_each_iteration: bool = true,
    }
}

impl Operator for Random {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(0, 0)
    }

    fn properties(&self) -> Properties {
        Properties { random: self.rerandomize_each_iteration, ..Properties::default() }
    }

    fn seed(&self) -> Option<u64> {
        self.seed
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Infinite)
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let key = super::key_of(plan, pass);
        let items =
            Vec::from_iter(positions.iter().map(|&position| (mix(key, position) >> 32) as i64));
        Ok(Chunk::at(positions, Column::Dense(Tensor::from_slice(&[items.len()], &items)?)))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        Spec::array(DType::I64, &[])
    }
}
