//! Batching one rank's rows alone, with a step other than a plain `batch`.

use super::share::{RankRows, Share};
use crate::operators::batch::Batch;
use crate::runtime::pool;
use crate::{
    Cardinality, Chunk, Element, Error, Id, Operator, Parts, Pass, Plan, Result, Spec, Task, Value,
};

/// The steps that make a batch, to be run over the rows of one rank.
#[derive(Clone)]
pub struct Local {
    /// The last of them.
    pub top: Plan,
    /// The first, which batches.
    pub step: Plan,
    /// Whether the rows are padded as in the whole batch, rather than among themselves.
    pub pads_globally: bool,
    pub share: Share,
}

impl Local {
    /// Whether it calls a function that must see the batches in order.
    pub fn is_serial(&self) -> bool {
        let mut steps = self.top.lineage().take_while(|step| !step.is(&self.step));
        steps.any(|step| step.is_serial() && !step.functions.is_empty())
    }

    fn over(&self, rows: Chunk) -> Result<Plan> {
        self.holding(ChunkSource { rows, input: Some(self.step.inputs[0].clone()) })
    }

    fn holding(&self, rows: ChunkSource) -> Result<Plan> {
        let batch =
            self.step.with_inputs(vec![Plan::new("distribute", rows, Parts::default())?])?;
        self.top.replacing(&self.step, batch)
    }

    /// Whether the batch of `own` has the shape that it would have with any other rows.
    fn is_settled(&self, own: &Chunk) -> Result<bool> {
        fn is_fixed(spec: &Spec) -> bool {
            match spec {
                Spec::Nest(_, items) => items.iter().all(is_fixed),
                other => other.dims().is_some_and(|dims| dims.iter().skip(1).all(Option::is_some)),
            }
        }
        Ok(!self.pads_globally
            || is_fixed(&self.holding(ChunkSource { rows: own.slice(0..1), input: None })?.spec()))
    }

    fn deliver(&self, own: Chunk, rows: &RankRows, pass: &Pass) -> Result<Element> {
        let Element { id, value } = self
            .over(own)?
            .fetch(&[0], pass)?
            .into_elements()
            .next()
            .ok_or_else(|| Error::internal("no batch was made"))?;
        Ok(Element { id, value: self.share.deliver(value, rows.numbers.len(), rows.real).into() })
    }

    /// The rank's batch, from `all` the rows. Lazy work is done only for its own.
    pub fn batch_of(&self, all: Chunk, rows: &RankRows, pass: &Pass) -> Result<Element> {
        if !self.pads_globally {
            return self.deliver(all.gather(&rows.numbers)?, rows, pass);
        }
        let id = all.ids[rows.numbers[0]];
        let value = match self.step.operator.padded_rows(&self.step, &all) {
            Ok(Some(padded)) => return self.deliver(padded.gather(&rows.numbers)?, rows, pass),
            Ok(None) => {
                let (total, whole) = (all.len(), self.over(all)?.fetch(&[0], pass)?.column.get(0));
                self.share.cut(whole, Some(total)).map(|own| own.unwrap_or(Value::None))
            }
            Err(error) => Err(error.in_step(self.step.name)),
        };
        Ok(Element { id, value: value.into() })
    }

    /// The rank's batch, of the `total` rows of an indexed input from `start`. `plan` ends in the
    /// `distribute`.
    pub fn fetch(&self, plan: &Plan, start: u64, total: usize, pass: &Pass) -> Result<Element> {
        let rows = match self.share.rows(total) {
            Ok(rows) => rows,
            Err(error) => return Ok(Element { id: Id::at(start), value: Value::Failed(error) }),
        };
        let fetch = |numbers: &[usize]| {
            if numbers.is_empty() {
                return Ok(Vec::new());
            }
            let positions = numbers.iter().map(|&row| start + row as u64).collect();
            let run = |piece: Task| {
                let (count, (chunk, busy)) = (piece.rows(), pool::busy(|| piece.run()));
                plan.step.input_pace.record(
                    count,
                    busy,
                    chunk.as_ref().map_or(0, Chunk::held_bytes),
                );
                chunk
            };
            let pieces = Batch::pieces(&self.step.inputs[0], positions, plan, pass)?;
            pool::map(pieces, run).into_iter().collect::<Result<Vec<_>>>()
        };
        // Code that keeps state sees the rows in order, and the same ones in every batch.
        let sees_all = self.pads_globally && self.step.is_serial() && !self.states_shapes();
        if sees_all {
            return self.batch_of(Chunk::concat(fetch(&Vec::from_iter(0..total))?)?, &rows, pass);
        }
        let own = Chunk::concat(fetch(&rows.numbers)?)?;
        if own.column.has_failures() || self.is_settled(&own)? {
            return self.deliver(own, &rows, pass);
        }
        let (first, last) = (rows.numbers[0], rows.numbers[rows.numbers.len() - 1]);
        let mut all = fetch(&Vec::from_iter(0..first))?;
        all.push(own.slice(0..last + 1 - first));
        all.extend(fetch(&Vec::from_iter(last + 1..total))?);
        self.batch_of(Chunk::concat(all)?, &rows, pass)
    }

    /// Whether the step was given shapes to pad to.
    fn states_shapes(&self) -> bool {
        self.step.values.first().is_some_and(|shapes| *shapes != Value::None)
    }
}

/// Rows that have been made, as a source.
struct ChunkSource {
    rows: Chunk,
    /// Where they are from. Without it, its spec is the first row's, with no sizes.
    input: Option<Plan>,
}

impl Operator for ChunkSource {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(0, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(self.rows.len() as u64))
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, _plan: &Plan, positions: &[u64], _pass: &Pass) -> Result<Chunk> {
        self.rows.gather(&Vec::from_iter(positions.iter().map(|&position| position as usize)))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        let first = || Spec::of(&self.rows.column.clone().into_arrays().get(0));
        self.input.as_ref().map_or_else(|| first().map_dims(&|dims| dims.fill(None)), Plan::spec)
    }
}
