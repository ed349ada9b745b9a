//! `enumerate`: each element with its position.

use serde::Serialize;

use crate::resume::{Bookmark, History, Wanted};
use crate::{
    Cardinality, Chunk, Column, DType, Layout, Operator, Parts, Pass, Plan, Properties, Result,
    Spec, Stream, Task, Tensor,
};

crate::parameters! {
    #[derive(Clone, Copy, Serialize)]
    pub struct Enumerate as "enumerate" {
        start: i64 = 0,
    }
}

impl Enumerate {
    fn number(self, chunk: Chunk, positions: impl Iterator<Item = u64>) -> Result<Chunk> {
        let numbers =
            Vec::from_iter(positions.map(|position| self.start.wrapping_add_unsigned(position)));
        let (len, numbers) =
            (numbers.len(), Column::Dense(Tensor::from_slice(&[numbers.len()], &numbers)?));
        Ok(Chunk {
            ids: chunk.ids,
            column: Column::zip(Layout::Tuple, vec![numbers, chunk.column], len),
        })
    }
}

impl Operator for Enumerate {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { numbers: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        plan.inputs[0].cardinality()
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        self.number(plan.inputs[0].fetch(positions, pass)?, positions.iter().copied())
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Counting { step: *self, input: plan.inputs[0].open(pass)?, position: 0 }))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        Spec::Nest(Layout::Tuple, vec![Spec::array(DType::I64, &[]), plan.inputs[0].spec()])
    }
}

struct Counting {
    step: Enumerate,
    input: Box<dyn Stream>,
    position: u64,
}

impl Stream for Counting {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let Some(task) = self.input.next(want)? else { return Ok(None) };
        let (step, positions) = (self.step, self.position..self.position + task.rows() as u64);
        self.position = positions.end;
        task.then_quickly(move |chunk| step.number(chunk, positions)).map(Some)
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        self.input.skip(count).inspect(|skipped| self.position += skipped)
    }

    fn history(&mut self) -> History {
        self.input.history()
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        self.position = wanted.next;
        self.step.number(self.input.seek(bookmark, wanted)?, wanted.earlier.iter().copied())
    }
}
