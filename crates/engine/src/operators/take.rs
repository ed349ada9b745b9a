//! `take`: the first elements.

use serde::Serialize;

use crate::resume::{Bookmark, History, Wanted};
use crate::{Cardinality, Chunk, Operator, Parts, Pass, Plan, Properties, Result, Stream, Task};

crate::parameters! {
    #[derive(Serialize)]
    pub struct Take as "take" {
        count: u64,
    }
}

impl Operator for Take {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { truncates: true, cuts: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        Ok(match plan.inputs[0].cardinality()? {
            Cardinality::Infinite => Cardinality::Known(self.count),
            input => input.map(|len| len.min(self.count)),
        })
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        plan.inputs[0].fetch(positions, pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(Box::new(First { input: plan.inputs[0].open(pass)?, left: self.count }))
    }
}

struct First {
    input: Box<dyn Stream>,
    left: u64,
}

impl Stream for First {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if self.left == 0 {
            return Ok(None);
        }
        let task = self.input.next(self.left.min(want as u64) as usize)?;
        Ok(task.inspect(|task| self.left -= task.rows() as u64))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        self.input.skip(count.min(self.left)).inspect(|skipped| self.left -= skipped)
    }

    fn history(&mut self) -> History {
        self.input.history()
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        self.left -= wanted.next;
        self.input.seek(bookmark, wanted)
    }
}
