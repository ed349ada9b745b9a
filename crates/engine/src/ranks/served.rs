//! `serve`: the part of a pass that `on_ray` asks of one worker.
//!
//! Each element is a block, `(rows, notes, drew)`: a tuple of rows, a line of [`Note`] for each,
//! and whether a function has drawn random numbers. A failed row is `None` in the tuple, and its
//! error follows the block as an element of its own. Any other error ends the pass.

use std::num::NonZeroUsize;

use serde::Deserialize;

use super::{Distribute, Portion};
use crate::runtime::{ReadAhead, take_tasks};
use crate::{
    Cardinality, Chunk, Element, Error, Id, Operator, Parts, Pass, Plan, Result, Spec, Stream,
    Task, Tensor, Value, Wrapped,
};

/// A row's id as key and record, and one of the states below.
pub type Note = [u64; 3];
pub const SOUND: u64 = 0;
const FAILED: u64 = 1;
pub const GAP: u64 = 2;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    /// One block of these rows.
    Positions(Vec<u64>),
    /// From row `start`, every `stride`th block of `size` rows.
    Blocks { start: u64, size: NonZeroUsize, stride: NonZeroUsize },
    /// From batch `start`, the rows of one of `count` parts of the lanes, a batch to a block.
    Lanes { start: u64, index: usize, count: usize },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Served {
    /// The [`Pass::epoch`] of the pass that is served.
    epoch: u64,
    number: u64,
    part: Part,
}

fn pack(chunk: Chunk, input: &Plan) -> Result<Chunk> {
    let (mut rows, mut notes, mut errors) = (Vec::new(), Vec::<Note>::new(), Vec::new());
    for Element { id, value } in chunk.force().into_elements() {
        let state =
            value.failure().map_or(SOUND, |error| if error.is_gap() { GAP } else { FAILED });
        notes.push([id.key, id.record, state]);
        if state == SOUND {
            rows.push(value);
        } else {
            rows.push(Value::None);
            errors.push(Element { id, value });
        }
    }
    let notes = Tensor::from_slice(&[notes.len(), 3], notes.as_flattened())?;
    let drew = Tensor::boolean(input.steps().into_iter().any(Plan::has_drawn));
    // The rows go on to further steps, so their lists must not become arrays on the way.
    let rows = Wrapped::value(Wrapped::LIST, Value::tuple(rows));
    let value = Value::tuple([rows, notes.into(), drew.into()]);
    Ok(std::iter::once(Element { id: Id::at(0), value }).chain(errors).collect())
}

impl Operator for Served {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let (input, mut served) = (plan.inputs[0].clone(), pass.clone());
        (served.epoch, served.number) = (self.epoch, self.number);
        let blocks: Box<dyn Stream> = match self.part.clone() {
            Part::Positions(positions) => {
                let len = input.cardinality()?.known().unwrap_or(u64::MAX);
                if !input.is_indexed()? || positions.iter().any(|&position| position >= len) {
                    return Err(Error::plan("the input has no elements at these positions"));
                }
                Box::new(Once(Some(Task::new(1, move || {
                    pack(input.fetch(&positions, &served)?, &input)
                }))))
            }
            Part::Blocks { start, size, stride } => Box::new(Blocks {
                rows: input.open(&served)?,
                between: (size.get() as u64).saturating_mul(stride.get() as u64 - 1),
                ahead: start,
                size: size.get(),
                error: None,
                input,
            }),
            Part::Lanes { start, index, count } => {
                let input = Distribute::part_of_lanes(&input, Portion { index, count })?;
                let input = input.ok_or_else(|| Error::plan("the input has no such lanes"))?;
                let rows = input.open(&served)?;
                Box::new(Blocks { rows, between: 0, ahead: start, size: 1, error: None, input })
            }
        };
        Ok(Box::new(ReadAhead::new(blocks, plan.step.output_pace.clone(), pass)))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        Spec::Unknown
    }
}

struct Once(Option<Task>);

impl Stream for Once {
    fn next(&mut self, _want: usize) -> Result<Option<Task>> {
        Ok(self.0.take())
    }
}

struct Blocks {
    input: Plan,
    rows: Box<dyn Stream>,
    size: usize,
    /// The rows of other workers between two blocks, and before the next.
    between: u64,
    ahead: u64,
    /// An error of the input, kept until the rows before it are handed on.
    error: Option<Error>,
}

impl Stream for Blocks {
    fn next(&mut self, _want: usize) -> Result<Option<Task>> {
        self.error.clone().map_or(Ok(()), Err)?;
        self.rows.skip(std::mem::replace(&mut self.ahead, self.between))?;
        let mut pieces = Vec::new();
        self.error = take_tasks(&mut *self.rows, self.size, self.size, &mut pieces).err();
        if pieces.is_empty() {
            return self.error.clone().map_or(Ok(None), Err);
        }
        let input = self.input.clone();
        Ok(Some(Task::new(1, move || pack(Task::join(pieces).run()?, &input))))
    }
}
