//! The values of consecutive elements, held leaf by leaf where their shapes allow.

use std::ops::Range;
use std::sync::Arc;

use crate::{
    Dictionary, Error, Layout, List, Nullable, Objects, Result, Spec, Strings, Tensor, Value,
};

/// The shape in which rows are held never changes what they are.
#[derive(Clone, Debug)]
pub enum Column {
    /// One array whose first axis counts the elements.
    Dense(Tensor),
    /// One value for each element. Only here, and only outside a nest, may a value be failed.
    Rows(Vec<Value>),
    /// One value that all elements share.
    Same(Value, usize),
    /// A nest of columns, at least one and of equal length.
    Nest(Layout, Vec<Column>),
    Strings(Strings),
    List(List),
    Dictionary(Dictionary),
    Nullable(Nullable),
}

impl Column {
    /// Rows of this many bytes are picked by reference, and not copied.
    pub(crate) const LARGE_ROW: usize = 16 << 10;

    /// A nest of columns of `len` rows, none of them failed.
    pub fn nest(layout: Layout, columns: Vec<Column>, len: usize) -> Self {
        if columns.is_empty() {
            return Self::Same(Value::Nest(layout, Vec::new()), len);
        }
        Self::Nest(layout, columns)
    }

    /// Like [`Column::nest`], but a row that failed in any column fails as a whole.
    pub fn zip(layout: Layout, columns: Vec<Column>, len: usize) -> Self {
        if !columns.iter().any(Self::has_failures) {
            return Self::nest(layout, columns, len);
        }
        let row = |row| {
            let items: Result<_> =
                columns.iter().map(|column| column.get(row).into_result()).collect();
            items.map_or_else(Value::Failed, |items| Value::Nest(layout.clone(), items))
        };
        Self::Rows((0..len).map(row).collect())
    }

    /// Splits a value along the first axis of every leaf, without copying arrays.
    pub fn unstack(value: Value) -> Result<Self> {
        match value {
            Value::Tensor(tensor) if !tensor.shape().is_empty() => Ok(Self::Dense(tensor)),
            Value::Lazy(lazy) => Self::unstack(lazy.compute()?.into()),
            Value::Objects(objects) if !objects.shape.is_empty() => {
                let Objects { shape, items } = Arc::unwrap_or_clone(objects);
                if shape.len() == 1 {
                    return Ok(Self::Rows(items));
                }
                let (width, mut items) = (shape[1..].iter().product(), items.into_iter());
                let mut row = || Objects {
                    shape: shape[1..].into(),
                    items: items.by_ref().take(width).collect(),
                };
                Ok(Self::Rows((0..shape[0]).map(|_| Value::Objects(Arc::new(row()))).collect()))
            }
            Value::Nest(layout, items) if !items.is_empty() => {
                let columns: Vec<_> =
                    items.into_iter().map(Self::unstack).collect::<Result<_>>()?;
                let len = columns[0].len();
                if let Some(odd) = columns.iter().position(|column| column.len() != len) {
                    let (first, other, found) =
                        (layout.subscript(0), layout.subscript(odd), columns[odd].len());
                    return Err(Error::data(format!(
                        "{first} has {len} rows but {other} has {found}"
                    ))
                    .remedy("Give every part the same length along its first axis"));
                }
                Ok(Self::Nest(layout, columns))
            }
            other => Err(other.is_not("an array with at least one axis")),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Dense(tensor) => tensor.shape()[0],
            Self::Rows(rows) => rows.len(),
            Self::Same(_, len) => *len,
            Self::Nest(_, columns) => columns[0].len(),
            Self::Strings(strings) => strings.offsets().len(),
            Self::List(list) => list.offsets().len(),
            Self::Dictionary(dictionary) => dictionary.keys().len(),
            Self::Nullable(nullable) => nullable.nulls().len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One element. Its arrays are views of the column's.
    pub fn get(&self, row: usize) -> Value {
        match self {
            Self::Dense(tensor) => tensor.row(row).into(),
            Self::Rows(rows) => rows[row].clone(),
            Self::Same(value, _) => value.clone(),
            Self::Nest(layout, columns) => {
                Value::Nest(layout.clone(), columns.iter().map(|column| column.get(row)).collect())
            }
            Self::Strings(strings) => strings.get(row),
            Self::List(list) => list.get(row),
            Self::Dictionary(dictionary) => dictionary.get(row),
            Self::Nullable(nullable) => nullable.get(row),
        }
    }

    pub fn into_rows(self) -> Vec<Value> {
        match self {
            Self::Rows(rows) => rows,
            Self::Dictionary(dictionary) => dictionary.rows(),
            other => other.into_iter().collect(),
        }
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Dense(tensor) => Self::Dense(tensor.rows(range)),
            Self::Rows(rows) => Self::Rows(rows[range].to_vec()),
            Self::Same(value, _) => Self::Same(value.clone(), range.len()),
            Self::Nest(layout, columns) => Self::Nest(
                layout.clone(),
                columns.iter().map(|column| column.slice(range.clone())).collect(),
            ),
            Self::Strings(strings) => Self::Strings(strings.slice(range)),
            Self::List(list) => Self::List(list.slice(range)),
            Self::Dictionary(dictionary) => Self::Dictionary(dictionary.slice(range)),
            Self::Nullable(nullable) => nullable.slice(range),
        }
    }

    /// The given rows, in that order. Large rows and runs of rows are not copied.
    pub fn gather(&self, rows: &[usize]) -> Result<Self> {
        if let [first, ..] = *rows
            && rows.iter().copied().eq(first..first + rows.len())
        {
            return Ok(self.slice(first..first + rows.len()));
        }
        let is_small = || self.held_bytes() < Self::LARGE_ROW.saturating_mul(self.len().max(1));
        Ok(match self {
            Self::Dense(tensor) if tensor.row_size() < Self::LARGE_ROW => {
                Self::Dense(tensor.gather(rows)?)
            }
            Self::Strings(strings) if is_small() => Self::Strings(strings.gather(rows)?),
            Self::List(list) if list.items().as_dense().is_none() || is_small() => {
                list.gather(rows)?
            }
            Self::Dictionary(dictionary) => Self::Dictionary(dictionary.gather(rows)),
            Self::Nullable(nullable) => nullable.gather(rows)?,
            Self::Dense(_) | Self::Strings(_) | Self::List(_) | Self::Rows(_) => {
                Self::Rows(rows.iter().map(|&row| self.get(row)).collect())
            }
            Self::Same(value, _) => Self::Same(value.clone(), rows.len()),
            Self::Nest(layout, columns) => Self::Nest(
                layout.clone(),
                columns.iter().map(|column| column.gather(rows)).collect::<Result<_>>()?,
            ),
        })
    }

    pub fn as_dense(&self) -> Option<&Tensor> {
        if let Self::Dense(tensor) = self { Some(tensor) } else { None }
    }

    /// Holds rows leaf by leaf as far as they agree: nests of one layout become a nest of
    /// columns, and small arrays of one type become one dense array, or lists.
    pub fn from_rows(rows: Vec<Value>) -> Self {
        const LARGE_ROW: usize = 4 << 10;
        match rows.first() {
            Some(Value::Tensor(first)) if first.bytes().len() < LARGE_ROW => {
                let alike = |row: &Value| matches!(row, Value::Tensor(t) if t.dtype() == first.dtype() && t.origin() == first.origin() && t.shape() == first.shape());
                if !rows.iter().all(alike) {
                    return Self::of_sequences(&rows).unwrap_or(Self::Rows(rows));
                }
                let (shape, size) = ([&[rows.len()], first.shape()].concat(), first.bytes().len());
                let dense = Tensor::build_bytes(first.dtype(), &shape, |out| {
                    for (out, row) in out.chunks_exact_mut(size.max(1)).zip(&rows) {
                        if let Value::Tensor(row) = row {
                            out.copy_from_slice(row.bytes());
                        }
                    }
                    Ok(())
                });
                let origin = first.origin();
                dense.map_or(Self::Rows(rows), |dense| Self::Dense(dense.with_origin(origin)))
            }
            Some(Value::Nest(layout, first)) if !first.is_empty() && *layout != Layout::List => {
                let alike = |row: &Value| matches!(row, Value::Nest(l, items) if l == layout && items.len() == first.len());
                if !rows.iter().all(alike) {
                    return Self::Rows(rows);
                }
                let layout = layout.clone();
                let mut leaves: Vec<_> =
                    first.iter().map(|_| Vec::with_capacity(rows.len())).collect();
                for row in rows {
                    if let Value::Nest(_, items) = row {
                        leaves.iter_mut().zip(items).for_each(|(leaf, item)| leaf.push(item));
                    }
                }
                Self::Nest(layout, leaves.into_iter().map(Self::from_rows).collect())
            }
            _ => Self::Rows(rows),
        }
    }

    pub fn has_failures(&self) -> bool {
        matches!(self, Self::Rows(rows) if rows.iter().any(|row| row.failure().is_some()))
    }

    /// The failed rows, with their positions.
    pub fn failures(&self) -> impl Iterator<Item = (usize, &Error)> {
        let rows = if let Self::Rows(rows) = self { &rows[..] } else { &[] };
        rows.iter().enumerate().filter_map(|(row, value)| Some((row, value.failure()?)))
    }

    pub fn has_lazy(&self) -> bool {
        match self {
            // Lists, dictionaries and nullable columns hold stored values.
            Self::Dense(_) | Self::Strings(_) => false,
            Self::List(_) | Self::Dictionary(_) | Self::Nullable(_) => false,
            Self::Rows(rows) => rows.iter().any(Value::has_lazy),
            Self::Same(value, _) => value.has_lazy(),
            Self::Nest(_, columns) => columns.iter().any(Self::has_lazy),
        }
    }

    /// Computes every lazy array. A row fails if that fails.
    pub fn force(self) -> Self {
        if !self.has_lazy() {
            return self;
        }
        let len = self.len();
        match self {
            Self::Nest(layout, columns) => {
                Self::zip(layout, columns.into_iter().map(Self::force).collect(), len)
            }
            other => {
                Self::Rows(other.into_rows().into_iter().map(|row| row.force().into()).collect())
            }
        }
    }

    /// The rows computed, in memory that nothing else sees, so that a holder may write into them.
    /// Rows of one dense column share an allocation but do not overlap.
    pub fn into_exclusive_rows(self) -> Vec<Value> {
        fn exclusive(column: Column) -> Column {
            let len = column.len();
            match column {
                // Other rows would start off the alignment that frameworks need to avoid a copy.
                Column::Dense(tensor)
                    if tensor.row_size() < 1024 || tensor.row_size() % 64 == 0 =>
                {
                    tensor.into_exclusive().map_or_else(
                        |error| Column::Rows(vec![Value::Failed(error); len]),
                        Column::Dense,
                    )
                }
                Column::Nest(layout, columns) => {
                    Column::zip(layout, columns.into_iter().map(exclusive).collect(), len)
                }
                other => Column::Rows(
                    other.into_rows().into_iter().map(|row| row.into_exclusive().into()).collect(),
                ),
            }
        }
        exclusive(self).into_rows()
    }

    /// What holds for all the rows that are not null.
    pub fn spec(&self) -> Spec {
        match self {
            Self::Dense(tensor) => Spec::array(tensor.dtype(), &tensor.shape()[1..]),
            Self::Rows(rows) => {
                rows.iter().map(Spec::of).reduce(Spec::either).unwrap_or(Spec::Unknown)
            }
            Self::Strings(strings) => Spec::scalar(strings.leaf_type()),
            Self::List(list) => list.spec().unwrap_or_else(|| {
                let rows = (0..self.len()).map(|row| Spec::of(&list.get(row)));
                rows.reduce(Spec::either).unwrap_or(Spec::Unknown)
            }),
            Self::Dictionary(dictionary) => dictionary.entries().values().spec(),
            Self::Nullable(nullable) => nullable.values().spec(),
            Self::Same(value, _) => Spec::of(value),
            Self::Nest(Layout::List, _) => self.clone().for_consumer().spec(),
            Self::Nest(layout, columns) => {
                Spec::Nest(layout.clone(), columns.iter().map(Self::spec).collect())
            }
        }
    }

    pub fn held_bytes(&self) -> usize {
        match self {
            Self::Dense(tensor) => tensor.bytes().len(),
            Self::Rows(rows) => rows.iter().map(Value::held_bytes).sum(),
            Self::Same(value, len) => value.held_bytes().saturating_mul(*len),
            Self::Nest(_, columns) => columns.iter().map(Self::held_bytes).sum(),
            Self::Strings(strings) => strings.held_bytes(),
            Self::List(list) => list.held_bytes(),
            Self::Dictionary(dictionary) => dictionary.held_bytes(),
            Self::Nullable(nullable) => nullable.values().held_bytes() + self.len() / 8,
        }
    }
}
