//! `from_tensor_slices` and `from_tensors`: data that is already in memory.

use std::sync::OnceLock;

use serde::Deserialize;

use crate::plan::{hash_values, key_values};
use crate::{Cardinality, Chunk, Column, Error, Operator, Parts, Pass, Plan, Result, Spec, Value};

/// A source of the elements of `column`.
pub fn from_column(name: &'static str, column: Column) -> Result<Plan> {
    Plan::new(name, Held::<false> { column: Some(column), ..Held::default() }, Parts::default())
}

pub type Slices = Held<true>;
pub type Single = Held<false>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Held<const SLICED: bool> {
    #[serde(skip)]
    column: Option<Column>,
    #[serde(skip)]
    spec: OnceLock<Spec>,
    #[serde(skip)]
    identity: OnceLock<String>,
}

impl<const SLICED: bool> Held<SLICED> {
    fn column(&self) -> &Column {
        self.column.as_ref().expect("set by prepare")
    }
}

impl<const SLICED: bool> Operator for Held<SLICED> {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if self.column.is_none() {
            let value =
                parts.values.first().cloned().ok_or_else(|| Error::plan("needs a value"))?;
            let sliced = |value| {
                Column::unstack(value)
                    .map_err(|error| error.remedy("For one element, use from_tensors"))
            };
            self.column = Some(if SLICED { sliced(value)? } else { Column::Same(value, 1) });
        }
        parts.expect(0, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(self.column().len() as u64))
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, _plan: &Plan, positions: &[u64], _pass: &Pass) -> Result<Chunk> {
        let rows: Vec<_> = positions.iter().map(|&position| position as usize).collect();
        Ok(Chunk::at(positions, self.column().gather(&rows)?))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        self.spec.get_or_init(|| self.column().spec()).clone()
    }

    /// Arrays may be larger than memory, so only some of their rows count. Listings count whole.
    fn identity(&self, _plan: &Plan) -> Result<String> {
        const SAMPLED_ROWS: usize = 16;
        fn sample(column: &Column) -> Value {
            let len = column.len();
            match column {
                Column::Nest(layout, columns) => {
                    Value::Nest(layout.clone(), columns.iter().map(sample).collect())
                }
                Column::Rows(rows) => Value::tuple(rows.iter().cloned()),
                _ => Value::tuple(
                    (0..len).step_by(len.div_ceil(SAMPLED_ROWS).max(1)).map(|row| column.get(row)),
                ),
            }
        }
        let identity =
            || format!("{} {:x}", self.column().len(), hash_values(&[sample(self.column())]));
        Ok(self.identity.get_or_init(identity).clone())
    }

    fn content_key(&self, plan: &Plan) -> Result<String> {
        key_values(&plan.values)
    }

    fn held_bytes(&self) -> usize {
        self.column().held_bytes()
    }
}
