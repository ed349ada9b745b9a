//! `take_while`: the elements before the first for which a function is false.

use serde::Deserialize;

use super::staged::{self, Outbox, Stage};
use crate::resume::restarts::InHand;
use crate::{Cardinality, Chunk, Operator, Parts, Pass, Plan, Properties, Result, Stream};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TakeWhile {}

impl Operator for TakeWhile {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 1)
    }

    fn properties(&self) -> Properties {
        Properties { truncates: true, ..Properties::default() }
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        staged::on_keyed(plan, pass, Watching(plan.clone()))
    }
}

struct Watching(Plan);

impl Stage for Watching {
    fn push(&mut self, pairs: Chunk, out: &mut Outbox) -> Result<()> {
        let (verdicts, chunk) = staged::unpair(pairs);
        let mut start = 0;
        for row in 0..chunk.len() {
            let verdict = verdicts.get(row).into_result().and_then(|verdict| verdict.truth());
            if matches!(verdict, Ok(true)) {
                continue;
            }
            out.chunk(chunk.slice(start..row));
            let Err(error) = verdict else {
                out.close();
                return Ok(());
            };
            out.fail(chunk.ids[row], error, &self.0);
            start = row + 1;
        }
        out.chunk(chunk.slice(start..chunk.len()));
        out.passed(chunk.len(), 0, InHand::default);
        Ok(())
    }

    fn restarts(&self) -> bool {
        true
    }
}
