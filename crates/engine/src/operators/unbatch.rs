//! `unbatch`: the rows of each element.

use serde::Deserialize;

use super::batch::Batch;
use super::staged::{self, Outbox, Stage, failure};
use crate::resume::restarts::InHand;
use crate::{
    Cardinality, Chunk, Column, Element, Error, Layout, Offsets, Operator, Parts, Pass, Plan,
    Result, Spec, Stream,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unbatch {}

fn as_batch(plan: &Plan) -> Option<&Batch> {
    plan.operator_as::<Batch>().filter(|batch| !batch.as_list)
}

/// How many rows each element of `input` has, if that is sure.
fn width(input: &Plan) -> Option<u64> {
    fn of(spec: &Spec) -> Option<usize> {
        match spec {
            Spec::Nest(_, items) => items.iter().find_map(of),
            leaf => *leaf.dims()?.first()?,
        }
    }
    let stacked =
        as_batch(input).filter(|batch| batch.drop_remainder).map(|batch| batch.batch_size.get());
    stacked.or_else(|| of(&super::settled_spec(input)?)).map(|width| width as u64)
}

fn rows_of(Element { id, value }: Element) -> Result<Chunk> {
    let column = Column::unstack(value.into_result()?.into_arrays()?)?;
    Ok(Chunk { ids: (0..column.len() as u64).map(|row| id.branch(row)).collect(), column })
}

/// The rows of all the elements, and where each element's are, if the leaves agree on that.
fn merged(column: &Column) -> Option<(Offsets, Column)> {
    match column {
        Column::Nest(Layout::List, _) => None,
        Column::Nest(layout, columns) => {
            let (offsets, columns): (Vec<_>, _) =
                columns.iter().map(merged).collect::<Option<Vec<_>>>()?.into_iter().unzip();
            let agree = offsets.iter().all(|other| other.lengths().eq(offsets[0].lengths()));
            agree.then(|| (offsets[0].clone(), Column::Nest(layout.clone(), columns)))
        }
        leaf => leaf.to_list().map(|list| (list.offsets().clone(), list.flat().into_arrays())),
    }
}

impl Operator for Unbatch {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)?;
        let spec = parts.inputs[0].spec();
        if spec.dims().is_some_and(Vec::is_empty) {
            return Err(Error::plan(format!(
                "the elements are single values ({spec}), which have no rows"
            )));
        }
        Ok(())
    }

    fn properties(&self) -> crate::Properties {
        crate::Properties { unbatches: true, divisible: true, ..Default::default() }
    }

    /// Straight after `batch`, neither has anything to do.
    fn lower(&self, plan: &Plan) -> Result<Option<Plan>> {
        let input = &plan.inputs[0];
        Ok(as_batch(input).filter(|batch| !batch.drop_remainder).map(|_| input.inputs[0].clone()))
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        Ok(match (plan.inputs[0].cardinality()?, width(&plan.inputs[0])) {
            (Cardinality::Known(0), _) | (Cardinality::Known(_), Some(0)) => Cardinality::Known(0),
            (input, Some(width @ 1..)) => input.map(|len| len.saturating_mul(width)),
            _ => Cardinality::Unknown,
        })
    }

    /// Only where elements are views of a source, since one row costs as much as its whole element.
    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        let input = &plan.inputs[0];
        let is_cheap = !input.any_step(|step| step.batches || step.sequential);
        Ok(is_cheap && width(input).is_some_and(|width| width > 0) && input.is_indexed()?)
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let width =
            width(&plan.inputs[0]).ok_or_else(|| Error::internal("unbatch has no width"))?;
        let runs = Vec::from_iter(positions.chunk_by(|a, b| a / width == b / width));
        let elements =
            plan.inputs[0].fetch(&Vec::from_iter(runs.iter().map(|run| run[0] / width)), pass)?;
        let parts = elements.into_elements().zip(runs).map(|(element, run)| {
            let (id, rows) = (
                element.id,
                Vec::from_iter(run.iter().map(|position| (position % width) as usize)),
            );
            match element.value.into_result().and_then(Column::unstack) {
                Ok(column) => Ok(Chunk {
                    ids: rows.iter().map(|&row| id.branch(row as u64)).collect(),
                    column: column.gather(&rows)?,
                }),
                Err(error) => failure(id, error, plan).gather(&vec![0; rows.len()]),
            }
        });
        Chunk::concat(parts.collect::<Result<_>>()?)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        staged::on_forced(
            plan,
            pass,
            Unbatching { width: width(&plan.inputs[0]), plan: plan.clone() },
        )
    }

    fn spec(&self, plan: &Plan) -> Spec {
        plan.inputs[0].spec().unbatched()
    }
}

struct Unbatching {
    width: Option<u64>,
    plan: Plan,
}

impl Stage for Unbatching {
    fn push(&mut self, chunk: Chunk, out: &mut Outbox) -> Result<()> {
        if let Some((offsets, column)) = merged(&chunk.column) {
            let elements = chunk.ids.iter().zip(offsets.lengths());
            let ids = elements.flat_map(|(id, rows)| (0..rows as u64).map(|row| id.branch(row)));
            out.chunk(Chunk { ids: ids.collect(), column });
            out.passed(chunk.len(), 0, InHand::default);
            return Ok(());
        }
        for element in chunk.into_elements() {
            let id = element.id;
            match (rows_of(element), self.width) {
                (Ok(rows), _) => out.chunk(rows),
                (Err(error), Some(width)) => {
                    out.chunk(failure(id, error, &self.plan).gather(&vec![0; width as usize])?)
                }
                (Err(error), None) => out.fail(id, error.gap(), &self.plan),
            }
            out.passed(1, 0, InHand::default);
        }
        Ok(())
    }

    fn rows_per_element(&self) -> Option<u64> {
        self.width.filter(|&width| width > 0)
    }

    fn restarts(&self) -> bool {
        true
    }
}
