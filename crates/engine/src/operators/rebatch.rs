//! `rebatch`: consecutive elements, stacked in batches whose sizes go round a list.

use std::num::NonZeroUsize;

use serde::Serialize;

use super::staged::{self, Outbox, Stage};
use crate::data::stack::stack_as;
use crate::resume::restarts::InHand;
use crate::{
    Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream, Task,
};

crate::parameters! {
    /// Its input is unbatched already.
    #[derive(Clone, Serialize)]
    pub struct Rebatch as "rebatch" {
        batch_sizes: Vec<NonZeroUsize>,
        drop_remainder: bool = false,
    }
}

impl Rebatch {
    fn count(&self, len: u64) -> u64 {
        let sizes = || self.batch_sizes.iter().map(|size| size.get() as u64);
        let round = sizes().fold(0, u64::saturating_add);
        let (mut count, mut left) = (len / round * self.batch_sizes.len() as u64, len % round);
        for size in sizes() {
            count += u64::from(left >= size || (left > 0 && !self.drop_remainder));
            left = left.saturating_sub(size);
        }
        count
    }
}

impl Operator for Rebatch {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if self.batch_sizes.is_empty() {
            return Err(Error::plan("needs at least one batch size"));
        }
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { batches: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        Ok(plan.inputs[0].cardinality()?.map(|len| self.count(len)))
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let filling = Filling {
            step: self.clone(),
            turn: 0,
            pieces: Vec::new(),
            rows: 0,
            plan: plan.clone(),
            pass: pass.clone(),
        };
        staged::on_input(plan, pass, filling)
    }

    fn spec(&self, plan: &Plan) -> Spec {
        plan.inputs[0].spec().batched(None)
    }
}

struct Filling {
    step: Rebatch,
    turn: usize,
    pieces: Vec<Chunk>,
    rows: usize,
    plan: Plan,
    pass: Pass,
}

impl Filling {
    fn emit(&mut self, out: &mut Outbox) {
        let (pieces, plan, pass) = (
            self.pieces.drain(..).map(Task::Ready).collect(),
            self.plan.clone(),
            self.pass.clone(),
        );
        out.later(move || stack_as(pieces, &|| plan.inputs[0].spec(), &plan.step.own_pace, &pass));
        (self.rows, self.turn) = (0, (self.turn + 1) % self.step.batch_sizes.len());
    }
}

impl Stage for Filling {
    fn push(&mut self, chunk: Chunk, out: &mut Outbox) -> Result<()> {
        let mut start = 0;
        while start < chunk.len() {
            let room = self.step.batch_sizes[self.turn].get() - self.rows;
            let rows = room.min(chunk.len() - start);
            self.pieces.push(chunk.slice(start..start + rows));
            (start, self.rows) = (start + rows, self.rows + rows);
            if rows == room {
                self.emit(out);
            }
            out.passed(rows, 0, || InHand {
                note: [self.turn as u64][..].into(),
                ..InHand::default()
            });
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Outbox) -> Result<()> {
        if self.rows > 0 && !self.step.drop_remainder {
            self.emit(out);
        }
        self.pieces.iter().try_for_each(super::refuse_gap)
    }

    fn restarts(&self) -> bool {
        true
    }

    fn restart(&mut self, _held: Chunk, in_hand: &InHand) -> Result<()> {
        let turn = in_hand.note.first().map_or(0, |&turn| turn as usize);
        (self.turn, self.rows, self.pieces) = (turn, 0, Vec::new());
        Ok(())
    }
}
