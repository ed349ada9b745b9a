//! `filter`: the elements for which a function is true.

use serde::Deserialize;

use super::Caller;
use crate::runtime::ReadAhead;
use crate::{
    Cardinality, Chunk, Column, DType, Operator, Parts, Pass, Plan, Properties, Result, Stream,
    Task, Value,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    #[serde(skip)]
    caller: Caller,
}

impl Operator for Filter {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 1)
    }

    fn properties(&self) -> Properties {
        Properties { row_wise: true, drops: true, ..Properties::default() }
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let step = plan.clone();
        let kept =
            self.caller.stream(plan, plan.inputs[0].open(pass)?, pass, move |chunk, call| {
                let verdicts = call(chunk.clone())?.column;
                keep(chunk, verdicts, &step)
            });
        Ok(Thinned::open(kept, plan, pass))
    }
}

/// The rows whose verdict is true. A row fails if its verdict did.
fn keep(chunk: Chunk, verdicts: Column, plan: &Plan) -> Result<Chunk> {
    if let Some(truths) =
        verdicts.as_dense().filter(|dense| dense.dtype() == DType::Bool && dense.row_size() == 1)
    {
        let kept = truths.bytes().iter().enumerate().filter(|(_, truth)| **truth != 0);
        return chunk.gather(&kept.map(|(row, _)| row).collect::<Vec<_>>());
    }
    let truths: Vec<_> = verdicts
        .into_rows()
        .into_iter()
        .map(|verdict| verdict.into_result()?.force()?.truth())
        .collect();
    keep_rows(chunk, &truths, plan)
}

/// The rows for which `truths` is true, and as failures those for which it is an error.
pub(super) fn keep_rows(mut chunk: Chunk, truths: &[Result<bool>], plan: &Plan) -> Result<Chunk> {
    if truths.iter().any(Result::is_err) {
        let rows = chunk.column.into_rows().into_iter().zip(truths);
        chunk.column = Column::Rows(
            rows.map(|(row, truth)| truth.clone().map_or_else(Value::Failed, |_| row)).collect(),
        );
        chunk = chunk.locate_failures(plan.label());
    }
    chunk.gather(
        &(0..truths.len()).filter(|&row| !matches!(truths[row], Ok(false))).collect::<Vec<_>>(),
    )
}

/// The results of tasks that may drop rows. Their number is known only by running them, so it
/// skips by replaying.
pub(crate) struct Thinned(ReadAhead);

impl Thinned {
    pub(crate) fn open(tasks: Box<dyn Stream>, plan: &Plan, pass: &Pass) -> Box<dyn Stream> {
        Box::new(Self(ReadAhead::new(tasks, plan.step.output_pace.clone(), pass)))
    }
}

impl Stream for Thinned {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        self.0.next(want)
    }
}
