//! `with_options` and `prefetch`: steps that pass their input through.

use serde::Deserialize;

use crate::{
    Cardinality, Chunk, Error, Operator, Options, Parts, Pass, Plan, Properties, Result, Stream,
};

const MOST_THREADS: usize = 1024;

/// Accepted for those who know `tf.data`. Read-ahead is always on.
#[derive(Deserialize)]
pub struct Prefetch {}

trait Setting: Send + Sync + 'static {
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

impl Setting for Prefetch {}

impl Setting for Options {
    fn check(&self) -> Result<()> {
        if self.threads.is_some_and(|threads| !(1..=MOST_THREADS).contains(&threads)) {
            return Err(Error::plan(format!("threads must be from 1 to {MOST_THREADS}")));
        }
        Ok(())
    }
}

impl<S: Setting> Operator for S {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        self.check()?;
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { row_wise: true, transparent: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        plan.inputs[0].cardinality()
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        plan.inputs[0].fetch(positions, pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        plan.inputs[0].open(pass)
    }
}
