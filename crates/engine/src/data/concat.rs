//! Joining columns end to end, in the tightest shape that holds them all.

use crate::{
    Column, Dictionary, List, Nullable, Offsets, Result, Strings, StringsBuilder, Tensor, Value,
};

/// Rows of this many bytes are cheaper to refer to than to copy.
const LARGE_ROW: usize = 4 << 10;

impl Column {
    /// Joins columns end to end. Small rows are copied together, and large ones are not.
    pub fn concat(columns: Vec<Column>) -> Result<Self> {
        concat(columns, LARGE_ROW)
    }

    /// Joins the items of lists, which keep their type however large they are.
    pub(super) fn concat_items(columns: Vec<Column>) -> Result<Self> {
        concat(columns, usize::MAX)
    }

    /// A column of `str`, from values that all are.
    pub(super) fn of_texts(rows: &[Value]) -> Self {
        let mut texts = StringsBuilder::text(rows.len(), 0);
        rows.iter().flat_map(Value::as_bytes).for_each(|text| texts.push(text));
        texts.finish()
    }

    /// Arrays that differ only in their length, as lists, if they are short.
    pub(super) fn of_sequences(rows: &[Value]) -> Option<Self> {
        const LONGEST: usize = 1 << 10;
        let tensors = rows.iter().map(|row| match row {
            Value::Tensor(tensor) if !tensor.shape().is_empty() => Some(tensor),
            _ => None,
        });
        let tensors: Vec<_> = tensors.collect::<Option<_>>()?;
        let bytes: usize = tensors.iter().map(|tensor| tensor.bytes().len()).sum();
        let are_alike = tensors.iter().all(|tensor| tensor.has_rows_like(tensors[0]));
        (are_alike && bytes < LONGEST * rows.len()).then_some(())?;
        let offsets = Offsets::from_lengths(tensors.iter().map(|tensor| tensor.shape()[0]));
        Some(Self::list(offsets, Self::Dense(Tensor::concat(&tensors).ok()?)))
    }

    /// One row, in a shape that can be joined to a column of its like.
    pub(super) fn of_one(value: Value) -> Self {
        let mut strings = match &value {
            Value::Str(_) => StringsBuilder::text(1, 0),
            Value::Bytes(blob) if blob.file.is_none() => StringsBuilder::binary(1, 0),
            _ => return Self::from_rows(vec![value]),
        };
        value.as_bytes().into_iter().for_each(|bytes| strings.push(bytes));
        strings.finish()
    }
}

/// What `part` gives for each of `columns`, if it gives something for all.
fn all<'a, T>(columns: &'a [Column], part: impl Fn(&'a Column) -> Option<T>) -> Option<Vec<T>> {
    columns.iter().map(part).collect()
}

fn concat(mut columns: Vec<Column>, large_row: usize) -> Result<Column> {
    columns.retain(|column| !column.is_empty());
    if columns.len() <= 1 {
        return Ok(columns.pop().unwrap_or(Column::Rows(Vec::new())));
    }
    if columns.iter().any(|column| matches!(column, Column::Nullable(_))) {
        let (values, nulls) = Nullable::take_apart(columns);
        return Ok(concat(values, large_row)?.with_nulls(nulls));
    }
    if columns.iter().any(|column| matches!(column, Column::Dictionary(_))) {
        return concat_dictionaries(columns, large_row);
    }
    let alike = |other: &Column| match (&columns[0], other) {
        (Column::Nest(a, these), Column::Nest(b, those)) => a == b && these.len() == those.len(),
        _ => false,
    };
    if let (Column::Nest(layout, first), true) = (&columns[0], columns.iter().all(alike)) {
        let (layout, mut leaves) = (layout.clone(), vec![Vec::new(); first.len()]);
        for column in columns {
            if let Column::Nest(_, parts) = column {
                leaves.iter_mut().zip(parts).for_each(|(leaf, part)| leaf.push(part));
            }
        }
        let leaves = leaves.into_iter().map(|leaf| concat(leaf, large_row));
        return Ok(Column::Nest(layout, leaves.collect::<Result<_>>()?));
    }
    concat_leaves(&columns, large_row).unwrap_or_else(|| {
        Ok(Column::Rows(columns.into_iter().flat_map(Column::into_rows).collect()))
    })
}

fn concat_dictionaries(columns: Vec<Column>, large_row: usize) -> Result<Column> {
    let parts = all(&columns, |column| match column {
        Column::Dictionary(dictionary) => Some(dictionary),
        _ => None,
    });
    if let Some(parts) = parts
        && parts.iter().all(|part| part.entries().is_same(parts[0].entries()))
    {
        return Ok(Column::Dictionary(Dictionary::concat(&parts)));
    }
    let decoded = columns.into_iter().map(|column| match column {
        Column::Dictionary(dictionary) => dictionary.decode(),
        other => Ok(other),
    });
    concat(decoded.collect::<Result<_>>()?, large_row)
}

/// Joins arrays, strings or lists that are alike and not large.
fn concat_leaves(columns: &[Column], large_row: usize) -> Option<Result<Column>> {
    if columns.iter().any(|column| matches!(column, Column::Rows(_) | Column::Same(..))) {
        return None;
    }
    let rows: usize = columns.iter().map(Column::len).sum();
    if columns.iter().map(Column::held_bytes).sum::<usize>() / rows >= large_row {
        return None;
    }
    if let Some(parts) = all(columns, Column::as_dense)
        && parts.iter().all(|part| part.has_rows_like(parts[0]))
    {
        return Some(Tensor::concat(&parts).map(Column::Dense));
    }
    let strings = all(columns, |column| match column {
        Column::Strings(strings) => Some(strings),
        _ => None,
    });
    if let Some(parts) = strings {
        let are_alike = parts.iter().all(|part| part.is_text() == parts[0].is_text());
        return are_alike.then(|| Strings::concat(&parts).map(Column::Strings));
    }
    let parts = all(columns, Column::to_list)?;
    parts.iter().all(|part| part.is_like(&parts[0])).then(|| List::concat(&parts))
}
