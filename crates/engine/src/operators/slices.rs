//! `from_tensor_slices` and `from_tensors`: data that is already in memory.

use std::sync::{Arc, OnceLock};

use serde::Deserialize;

use crate::plan::{hash_values, key_values};
use crate::{
    Cardinality, Chunk, Column, Error, Layout, Opaque, Operator, Parts, Pass, Plan, Result, Spec,
    Value,
};

/// A source of the elements of `column`.
pub fn from_column(name: &'static str, column: Column) -> Result<Plan> {
    let source = InMemory::<false> { rows: Some(Sliceable::Own(column)), ..InMemory::default() };
    Plan::new(name, source, Parts::default())
}

/// Rows that another library holds in its own layout. They become a column only as they are needed.
pub trait ForeignRows: Send + Sync + std::any::Any {
    fn count(&self) -> usize;

    fn gather(&self, rows: &[usize]) -> Result<Column>;

    fn spec(&self) -> Spec;

    /// Roughly their size.
    fn bytes(&self) -> usize;

    /// Text that changes whenever the rows do.
    fn content_key(&self) -> Result<String>;
}

/// Such rows as a value, which `from_tensor_slices` takes wherever it takes an array.
pub struct Foreign(pub Arc<dyn ForeignRows>);

impl Opaque for Foreign {
    fn type_name(&self) -> String {
        "Arrow data".into()
    }

    fn content_key(&self) -> Result<Option<String>> {
        self.0.content_key().map(Some)
    }

    fn held_bytes(&self) -> usize {
        self.0.bytes()
    }
}

enum Sliceable {
    Own(Column),
    Foreign(Arc<dyn ForeignRows>),
    /// At least one of its parts is foreign.
    Nest(Layout, Vec<Sliceable>),
}

impl Sliceable {
    fn of(value: Value) -> Result<Self> {
        if let Some(Foreign(rows)) = value.opaque() {
            return Ok(Self::Foreign(rows.clone()));
        }
        let mut has_foreign = false;
        value.for_each_leaf(&mut |leaf| has_foreign |= leaf.opaque::<Foreign>().is_some());
        let (true, Value::Nest(layout, items)) = (has_foreign, &value) else {
            return Column::unstack(value).map(Self::Own);
        };
        let parts: Vec<_> = items.iter().cloned().map(Self::of).collect::<Result<_>>()?;
        if let Some(odd) = parts.iter().position(|part| part.len() != parts[0].len()) {
            let [first, other] = [0, odd].map(|at| (layout.subscript(at), parts[at].len()));
            let message =
                format!("{} has {} rows but {} has {}", first.0, first.1, other.0, other.1);
            return Err(Error::data(message).remedy("Give every part the same length"));
        }
        Ok(Self::Nest(layout.clone(), parts))
    }

    fn len(&self) -> usize {
        match self {
            Self::Own(column) => column.len(),
            Self::Foreign(rows) => rows.count(),
            Self::Nest(_, parts) => parts[0].len(),
        }
    }

    fn gather(&self, rows: &[usize]) -> Result<Column> {
        match self {
            Self::Own(column) => column.gather(rows),
            Self::Foreign(all) => all.gather(rows),
            Self::Nest(layout, parts) => {
                let parts = parts.iter().map(|part| part.gather(rows));
                Ok(Column::Nest(layout.clone(), parts.collect::<Result<_>>()?))
            }
        }
    }

    fn spec(&self) -> Spec {
        match self {
            Self::Own(column) => column.spec(),
            Self::Foreign(rows) => rows.spec(),
            Self::Nest(layout, parts) => {
                Spec::Nest(layout.clone(), parts.iter().map(Self::spec).collect())
            }
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Own(column) => column.held_bytes(),
            Self::Foreign(rows) => rows.bytes(),
            Self::Nest(_, parts) => parts.iter().map(Self::bytes).sum(),
        }
    }

    /// Arrays may be larger than memory, so only some of their rows count. Listings count whole,
    /// foreign ones up to `most_listed` bytes.
    fn sample(&self, most_listed: u64) -> Result<Value> {
        const SAMPLED_ROWS: usize = 16;
        fn spread(len: usize) -> Vec<usize> {
            (0..len).step_by(len.div_ceil(SAMPLED_ROWS).max(1)).collect()
        }
        fn of_leaf(column: &Column) -> Value {
            match column {
                Column::Dense(_) | Column::Same(..) => {
                    Value::tuple(spread(column.len()).into_iter().map(|row| column.get(row)))
                }
                _ => Value::tuple(column.clone().into_rows()),
            }
        }
        fn of_column(column: &Column) -> Value {
            match column {
                Column::Nest(layout, parts) => {
                    Value::Nest(layout.clone(), parts.iter().map(of_column).collect())
                }
                leaf => of_leaf(leaf),
            }
        }
        Ok(match self {
            Self::Own(column) => of_column(column),
            Self::Foreign(rows) if rows.bytes() as u64 <= most_listed => {
                of_leaf(&rows.gather(&Vec::from_iter(0..rows.count()))?)
            }
            Self::Foreign(rows) => Value::tuple(rows.gather(&spread(rows.count()))?.into_rows()),
            Self::Nest(layout, parts) => {
                let parts = parts.iter().map(|part| part.sample(most_listed));
                Value::Nest(layout.clone(), parts.collect::<Result<_>>()?)
            }
        })
    }

    fn identity(&self, most_listed: u64) -> Result<String> {
        Ok(format!("{} {:x}", self.len(), hash_values(&[self.sample(most_listed)?])))
    }
}

pub type Slices = InMemory<true>;
pub type Single = InMemory<false>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InMemory<const SLICED: bool> {
    #[serde(skip)]
    rows: Option<Sliceable>,
    #[serde(skip)]
    spec: OnceLock<Spec>,
    #[serde(skip)]
    identity: OnceLock<Result<String>>,
}

impl<const SLICED: bool> InMemory<SLICED> {
    fn rows(&self) -> &Sliceable {
        self.rows.as_ref().expect("set by prepare")
    }
}

impl<const SLICED: bool> Operator for InMemory<SLICED> {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if self.rows.is_none() {
            let value =
                parts.values.first().cloned().ok_or_else(|| Error::plan("needs a value"))?;
            let sliced = |value| {
                Sliceable::of(value)
                    .map_err(|error| error.remedy("For one element, use from_tensors"))
            };
            self.rows =
                Some(if SLICED { sliced(value)? } else { Sliceable::Own(Column::Same(value, 1)) });
        }
        parts.expect(0, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(self.rows().len() as u64))
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, _plan: &Plan, positions: &[u64], _pass: &Pass) -> Result<Chunk> {
        let rows: Vec<_> = positions.iter().map(|&position| position as usize).collect();
        Ok(Chunk::at(positions, self.rows().gather(&rows)?))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        self.spec.get_or_init(|| self.rows().spec()).clone()
    }

    fn identity(&self, _plan: &Plan) -> Result<String> {
        self.identity.get_or_init(|| self.rows().identity(64 << 20)).clone()
    }

    /// Version 1 hashed Arrow's listings whole. The bound spares mapped data larger than memory.
    fn version_1_identity(&self, _plan: &Plan) -> Result<String> {
        self.rows().identity(4 << 30)
    }

    fn content_key(&self, plan: &Plan) -> Result<String> {
        key_values(&plan.values)
    }

    fn held_bytes(&self) -> usize {
        self.rows().bytes()
    }
}
