//! The values of consecutive elements, held leaf by leaf where their shapes allow.

use std::ops::Range;
use std::sync::Arc;

use crate::{Error, Layout, Objects, Result, Spec, Tensor, Value};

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
}

impl Column {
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
        }
    }

    pub fn into_rows(self) -> Vec<Value> {
        match self {
            Self::Rows(rows) => rows,
            Self::Nest(layout, columns) => {
                let len = columns[0].len();
                let mut columns: Vec<_> =
                    columns.into_iter().map(|column| column.into_rows().into_iter()).collect();
                (0..len)
                    .map(|_| {
                        Value::Nest(
                            layout.clone(),
                            columns.iter_mut().filter_map(Iterator::next).collect(),
                        )
                    })
                    .collect()
            }
            other => (0..other.len()).map(|row| other.get(row)).collect(),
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
        }
    }

    /// The given rows, in that order. Large rows and runs of rows are not copied.
    pub fn gather(&self, rows: &[usize]) -> Result<Self> {
        const LARGE_ROW: usize = 16 << 10;
        if let [first, ..] = *rows
            && rows.iter().copied().eq(first..first + rows.len())
        {
            return Ok(self.slice(first..first + rows.len()));
        }
        Ok(match self {
            Self::Dense(tensor) if tensor.row_size() < LARGE_ROW => {
                Self::Dense(tensor.gather(rows)?)
            }
            Self::Dense(_) | Self::Rows(_) => {
                Self::Rows(rows.iter().map(|&row| self.get(row)).collect())
            }
            Self::Same(value, _) => Self::Same(value.clone(), rows.len()),
            Self::Nest(layout, columns) => Self::Nest(
                layout.clone(),
                columns.iter().map(|column| column.gather(rows)).collect::<Result<_>>()?,
            ),
        })
    }

    /// Joins columns end to end. Small dense rows stay dense.
    pub fn concat(mut columns: Vec<Column>) -> Result<Self> {
        const LARGE_ROW: usize = 4 << 10;
        columns.retain(|column| !column.is_empty());
        if columns.len() <= 1 {
            return Ok(columns.pop().unwrap_or(Self::Rows(Vec::new())));
        }
        let alike = |other: &Self| match (&columns[0], other) {
            (Self::Dense(a), Self::Dense(b)) => {
                (a.dtype(), a.origin()) == (b.dtype(), b.origin())
                    && a.shape()[1..] == b.shape()[1..]
                    && a.row_size() < LARGE_ROW
            }
            (Self::Nest(a, these), Self::Nest(b, those)) => a == b && these.len() == those.len(),
            _ => false,
        };
        if !columns.iter().all(alike) {
            return Ok(Self::Rows(columns.into_iter().flat_map(Self::into_rows).collect()));
        }
        if let Self::Nest(layout, first) = &columns[0] {
            let (layout, mut leaves) = (layout.clone(), vec![Vec::new(); first.len()]);
            for column in columns {
                if let Self::Nest(_, parts) = column {
                    leaves.iter_mut().zip(parts).for_each(|(leaf, part)| leaf.push(part));
                }
            }
            return Ok(Self::Nest(
                layout,
                leaves.into_iter().map(Self::concat).collect::<Result<_>>()?,
            ));
        }
        let parts: Vec<_> = columns.iter().filter_map(Self::as_dense).collect();
        let mut shape = parts[0].shape().to_vec();
        shape[0] = columns.iter().map(Self::len).sum();
        let joined = Tensor::build_bytes(parts[0].dtype(), &shape, |mut out| {
            for part in &parts {
                out.split_off_mut(..part.bytes().len())
                    .expect("sized for all parts")
                    .copy_from_slice(part.bytes());
            }
            Ok(())
        });
        Ok(Self::Dense(joined?.with_origin(parts[0].origin())))
    }

    pub fn as_dense(&self) -> Option<&Tensor> {
        if let Self::Dense(tensor) = self { Some(tensor) } else { None }
    }

    /// Holds rows leaf by leaf as far as they agree: nests of one layout become a nest of
    /// columns, and small arrays of one type and shape become one dense array.
    pub fn from_rows(rows: Vec<Value>) -> Self {
        const LARGE_ROW: usize = 4 << 10;
        match rows.first() {
            Some(Value::Tensor(first)) if first.bytes().len() < LARGE_ROW => {
                let alike = |row: &Value| matches!(row, Value::Tensor(t) if t.dtype() == first.dtype() && t.origin() == first.origin() && t.shape() == first.shape());
                if !rows.iter().all(alike) {
                    return Self::Rows(rows);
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
            Self::Dense(_) => false,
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

    /// What holds for all the rows.
    pub fn spec(&self) -> Spec {
        match self {
            Self::Dense(tensor) => Spec::array(tensor.dtype(), &tensor.shape()[1..]),
            Self::Rows(rows) => {
                rows.iter().map(Spec::of).reduce(Spec::either).unwrap_or(Spec::Unknown)
            }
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
        }
    }
}
