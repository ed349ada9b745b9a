//! `arrow_batches`: consecutive dicts as one Arrow table.

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow_schema::Field;
use headrace_engine::operators::Foreign;
use headrace_engine::runtime::{pool, take_tasks};
use headrace_engine::{
    Cardinality, Chunk, Element, Error, Operator, Parts, Pass, Plan, Result, Spec, Stream, Task,
    Value,
};

use super::{Arrays, export};

headrace_engine::parameters! {
    pub struct ArrowBatches as "arrow_batches" {
        batch_size: NonZeroUsize,
    }
}

impl Operator for ArrowBatches {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        Ok(plan.inputs[0].cardinality()?.map(|len| len.div_ceil(self.batch_size.get() as u64)))
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Batches {
            input: plan.inputs[0].open(pass)?,
            size: self.batch_size.get(),
            has_ended: false,
        }))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        Spec::Unknown
    }
}

struct Batches {
    input: Box<dyn Stream>,
    size: usize,
    has_ended: bool,
}

fn table(chunk: Chunk) -> Result<Value> {
    if let Some((_, error)) = chunk.column.failures().next() {
        return Err(error.clone());
    }
    let first = chunk.column.get(0);
    if !matches!(&first, Value::Nest(layout, _) if layout.keys().is_some()) {
        return Err(first
            .is_not("a dict")
            .remedy("Name the columns, as in map(lambda x: {'x': x})"));
    }
    let array = export::array(chunk.column, None)?;
    if array.null_count() > 0 {
        return Err(Error::wrong_type("a row of a table cannot be None"));
    }
    let field = Field::new("", array.data_type().clone(), false);
    Ok(Value::Opaque(Arc::new(Foreign(Arc::new(Arrays::new(field.into(), vec![array]))))))
}

impl Stream for Batches {
    fn next(&mut self, _want: usize) -> Result<Option<Task>> {
        let mut pieces = Vec::new();
        if !self.has_ended {
            take_tasks(&mut *self.input, self.size, self.size, &mut pieces)?;
        }
        self.has_ended = pieces.iter().map(Task::rows).sum::<usize>() < self.size;
        Ok((!pieces.is_empty()).then(|| {
            Task::new(1, || {
                let chunks = pool::map(pieces, |piece| Ok(piece.run()?.force()));
                let Chunk { ids, column } =
                    Chunk::concat(chunks.into_iter().collect::<Result<_>>()?)?;
                let id = ids[0];
                let table = table(Chunk { ids, column: column.into_arrays() });
                let value = table.map_err(|error| error.in_step("to_arrow")).into();
                Ok(Chunk::from_iter([Element { id, value }]))
            })
        }))
    }
}
