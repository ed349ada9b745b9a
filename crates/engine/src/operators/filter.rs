//! `filter`: the elements for which a function is true.

use serde::Deserialize;

use super::Caller;
use crate::resume::verdicts::{Block, Verdicts};
use crate::resume::{Bookmark, History, Wanted, count_to};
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
        let (step, input, verdicts) =
            (plan.clone(), plan.inputs[0].open(pass)?, Verdicts::default());
        let record = verdicts.clone();
        let kept = self.caller.stream_at(plan, input, pass, move |chunk, start, call| {
            let results = call(chunk.clone())?.column;
            let (chunk, kept) = judge(chunk, results, &step);
            // Earlier elements were kept once, and are judged again only to fail as they did.
            let Some(start) = start else { return Ok(chunk) };
            record.add(start, || Block::new(chunk.len(), &kept));
            chunk.gather(&kept)
        });
        Ok(Thinned::open(kept, Some(verdicts), plan, pass))
    }
}

/// The chunk, in which a row fails if its verdict did, and the rows whose verdict is not false.
fn judge(chunk: Chunk, verdicts: Column, plan: &Plan) -> (Chunk, Vec<usize>) {
    if let Some(truths) =
        verdicts.as_dense().filter(|dense| dense.dtype() == DType::Bool && dense.row_size() == 1)
    {
        let kept = truths.bytes().iter().enumerate().filter(|(_, truth)| **truth != 0);
        return (chunk, kept.map(|(row, _)| row).collect());
    }
    let truths: Vec<_> = verdicts
        .into_rows()
        .into_iter()
        .map(|verdict| verdict.into_result()?.force()?.truth())
        .collect();
    (fail_rows(chunk, &truths, plan), not_false(&truths))
}

fn not_false(truths: &[Result<bool>]) -> Vec<usize> {
    (0..truths.len()).filter(|&row| !matches!(truths[row], Ok(false))).collect()
}

/// The chunk, with the errors among `results` in place of their rows.
pub(super) fn fail_rows<T: Clone>(mut chunk: Chunk, results: &[Result<T>], plan: &Plan) -> Chunk {
    if results.iter().all(Result::is_ok) {
        return chunk;
    }
    let rows = chunk.column.into_rows().into_iter().zip(results);
    chunk.column = Column::Rows(
        rows.map(|(row, result)| result.clone().map_or_else(Value::Failed, |_| row)).collect(),
    );
    chunk.locate_failures(plan.label())
}

/// The rows for which `truths` is true, and as failures those for which it is an error.
pub(super) fn keep_rows(chunk: Chunk, truths: &[Result<bool>], plan: &Plan) -> Result<Chunk> {
    fail_rows(chunk, truths, plan).gather(&not_false(truths))
}

/// The results of tasks that may drop rows. Their number is known only by running them, so it
/// skips by replaying.
pub(crate) struct Thinned {
    results: ReadAhead,
    /// Where the tasks record which rows they keep, unless they can drop only the last.
    verdicts: Option<Verdicts>,
}

impl Thinned {
    pub(crate) fn open(
        tasks: Box<dyn Stream>,
        verdicts: Option<Verdicts>,
        plan: &Plan,
        pass: &Pass,
    ) -> Box<dyn Stream> {
        let results = ReadAhead::new(tasks, plan.step.output_pace.clone(), pass);
        Box::new(Self { results, verdicts })
    }
}

impl Stream for Thinned {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        self.results.next(want)
    }

    fn history(&mut self) -> History {
        let input = self.results.history();
        match &self.verdicts {
            Some(verdicts) => verdicts.history(input),
            None => input,
        }
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let Some(verdicts) = &self.verdicts else { return self.results.seek(bookmark, wanted) };
        match verdicts.seek(&mut self.results, bookmark, wanted)? {
            Some((earlier, _)) => Ok(earlier),
            None => count_to(self, 0, wanted),
        }
    }
}
