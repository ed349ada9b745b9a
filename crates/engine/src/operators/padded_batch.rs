//! `padded_batch`: consecutive elements, padded to one shape and stacked.

use std::num::NonZeroUsize;

use serde::Serialize;

use super::batch::Batch;
use super::padding::{Padding, Side};
use crate::runtime::activity;
use crate::{
    Cardinality, Chunk, Element, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream,
    Task,
};

crate::parameters! {
    /// Its values are those of a [`Padding`].
    #[derive(Serialize)]
    pub struct PaddedBatch as "padded_batch" {
        batch_size: NonZeroUsize,
        drop_remainder: bool = false,
        #[serde(skip_serializing_if = "Side::is_right")]
        side: Side = Side::Right,
    }
}

impl PaddedBatch {
    fn batch(&self) -> Batch {
        Batch {
            batch_size: self.batch_size,
            drop_remainder: self.drop_remainder,
            as_list: false,
            ragged: false,
        }
    }
}

fn padding(plan: &Plan) -> Padding {
    let side = plan.operator_as::<PaddedBatch>().map_or(Side::Right, |step| step.side);
    Padding { side, ..Padding::of(&plan.values) }
}

fn assemble(_batch: &Batch, pieces: Vec<Task>, plan: &Plan, pass: &Pass) -> Result<Element> {
    let _span = activity::step(plan);
    let chunk = Padding::gather(pieces, &plan.step.input_pace)?;
    padding(plan).stack(chunk, &|| plan.inputs[0].spec(), &plan.step.own_pace, pass)
}

impl Operator for PaddedBatch {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        self.batch().properties()
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        self.batch().cardinality(plan)
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        self.batch().fetch_with(assemble, plan, positions, pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        self.batch().stream_with(assemble, plan, pass)
    }

    fn padded_rows(&self, plan: &Plan, rows: &Chunk) -> Result<Option<Chunk>> {
        padding(plan).pad(rows.clone(), &|| plan.inputs[0].spec()).map(Some)
    }

    fn spec(&self, plan: &Plan) -> Spec {
        let padded = Padding::spec(&Padding::of(&plan.values).shapes, plan.inputs[0].spec());
        padded.batched(self.drop_remainder.then_some(self.batch_size.get()))
    }

    fn identity(&self, plan: &Plan) -> Result<String> {
        Ok(super::arguments_and_values(plan))
    }
}
