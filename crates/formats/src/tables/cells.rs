//! Building a chunk's columns cell by cell.

use headrace_engine::{Buffer, Column, DType, Error, Layout, Objects, Result, Tensor, Value};

use super::fields::Leaf;

/// One column. Cells are set by row, so a row that fails halfway needs no undoing.
pub enum Cells {
    Numbers { dtype: DType, items: Buffer, nulls: Vec<usize> },
    Values(Vec<Value>),
}

impl Cells {
    pub fn new(leaf: Leaf, rows: usize) -> Result<Self> {
        Ok(match leaf {
            Leaf::Array(dtype) => {
                Self::Numbers { dtype, items: Buffer::new(rows * dtype.size())?, nulls: Vec::new() }
            }
            _ => Self::Values(std::iter::repeat_with(|| Value::None).take(rows).collect()),
        })
    }

    /// In a column of numbers, `value` is a scalar of its dtype or `None`.
    pub fn set(&mut self, row: usize, value: Value) {
        match (self, value) {
            (Self::Values(values), value) => values[row] = value,
            (Self::Numbers { dtype, items, .. }, Value::Tensor(item)) => {
                items[row * dtype.size()..][..dtype.size()].copy_from_slice(item.bytes());
            }
            (Self::Numbers { nulls, .. }, _) => nulls.push(row),
        }
    }

    fn finish(self, rows: usize) -> Column {
        match self {
            Self::Values(values) if matches!(values.first(), Some(Value::Str(_))) => {
                Column::Rows(values)
            }
            Self::Values(values) => Column::from_rows(values),
            Self::Numbers { dtype, items, nulls } => {
                with_nulls(Column::Dense(Tensor::from_buffer(dtype, &[rows], items)), nulls)
            }
        }
    }
}

/// The column with `None` in the rows `nulls`.
pub fn with_nulls(column: Column, nulls: impl IntoIterator<Item = usize>) -> Column {
    replace_rows(column, nulls.into_iter().map(|row| (row, Value::None)))
}

pub fn replace_rows(column: Column, changes: impl IntoIterator<Item = (usize, Value)>) -> Column {
    let mut changes = changes.into_iter().peekable();
    if changes.peek().is_none() {
        return column;
    }
    let mut rows = column.into_rows();
    changes.for_each(|(row, value)| rows[row] = value);
    Column::Rows(rows)
}

/// A nest of columns, filled by calling `parse` with each of `records`, its row and the columns.
/// Rows may fail.
pub fn build<T>(
    layout: &Layout,
    leaves: &[Leaf],
    records: &[T],
    mut parse: impl FnMut(&T, usize, &mut [Cells]) -> Result<()>,
) -> Result<Column> {
    // Room is made before a record is looked at, and short bad ones must not take up much.
    const MOST_CELLS: usize = 1 << 20;
    let part = |records: &[T]| {
        let rows = records.len();
        let cells = leaves.iter().map(|&leaf| Cells::new(leaf, rows));
        let mut cells: Vec<_> = cells.collect::<Result<_>>()?;
        let failure =
            |(row, record)| Some((row, Value::Failed(parse(record, row, &mut cells).err()?)));
        let failures: Vec<_> = records.iter().enumerate().filter_map(failure).collect();
        let columns = cells.into_iter().map(|cells| cells.finish(rows)).collect();
        Ok(replace_rows(Column::nest(layout.clone(), columns, rows), failures))
    };
    let parts = records.chunks(MOST_CELLS.div_ceil(leaves.len().max(1))).map(part);
    if records.is_empty() {
        let columns = leaves.iter().map(|&leaf| Ok(Cells::new(leaf, 0)?.finish(0)));
        return Ok(Column::nest(layout.clone(), columns.collect::<Result<_>>()?, 0));
    }
    Column::concat(parts.collect::<Result<_>>()?)
}

/// A list as one array if its items are arrays of one type and shape, else as an array of objects.
pub fn list(items: Vec<Value>) -> Result<Value> {
    let Some(Value::Tensor(first)) = items.first() else { return Ok(Value::objects(items)) };
    let mut bytes = Vec::new();
    for item in &items {
        match item {
            Value::Tensor(t) if t.dtype() == first.dtype() && t.shape() == first.shape() => {
                bytes.extend_from_slice(t.bytes());
            }
            _ => return Ok(Value::objects(items)),
        }
    }
    Ok(Tensor::from_bytes(first.dtype(), &[&[items.len()], first.shape()].concat(), &bytes)?.into())
}

/// An array of strings, or the string itself if `shape` is empty.
pub fn shaped(shape: &[usize], mut items: Vec<Value>) -> Value {
    match shape {
        [] => items.remove(0),
        _ => Value::Objects(Objects { shape: shape.into(), items }.into()),
    }
}

pub fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| {
        Error::data("the text is not UTF-8")
            .remedy("Pass the file's encoding, such as encoding='cp1252', or save it as UTF-8")
    })
}
