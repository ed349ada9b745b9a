//! A batch that keeps each row's array as it is.

use crate::data::nulls;
use crate::data::stack::stack_as;
use crate::runtime::Pace;
use crate::{Chunk, Column, Error, Layout, Origin, Pass, Result, Spec, Task, Value};

/// Stacks the leaves that are single numbers, and makes an array of objects of every other.
pub(super) fn ragged(Chunk { ids, column }: Chunk, spec: &Spec, pass: &Pass) -> Result<Value> {
    if let Some((_, error)) = column.failures().next() {
        return Err(error.clone());
    }
    let column = match column {
        Column::Nest(..) | Column::Dense(_) | Column::List(_) | Column::Strings(_) => column,
        other => by_leaf(other.into_rows()).map_err(|(row, error)| ids[row].locate(error))?,
    };
    let is_number = |spec: &Spec| spec.dtype().is_some() && spec.dims().is_some_and(Vec::is_empty);
    match column {
        Column::Nest(layout, columns) if layout != Layout::Parts => {
            let parts = columns.into_iter().enumerate().map(|(index, column)| {
                let chunk = Chunk { ids: ids.clone(), column };
                ragged(chunk, nulls::part(spec, &layout, index), pass)
            });
            let parts = parts.collect::<Result<_>>()?;
            Ok(Value::Nest(layout, parts))
        }
        _ if is_number(&nulls::or_else(nulls::types_in(&column), spec.clone())) => {
            let pieces = vec![Task::Ready(Chunk { ids, column: promoted(column) })];
            stack_as(pieces, &|| spec.clone(), &Pace::default(), pass)?.value.into_result()
        }
        other => Ok(Value::objects(other.into_rows())),
    }
}

/// Numbers of several dtypes in the one that NumPy would give them.
fn promoted(column: Column) -> Column {
    let Column::Rows(rows) = &column else { return column };
    match Value::Nest(Layout::List, rows.iter().map(as_python).collect()).into_arrays() {
        Ok(Value::Tensor(all)) if all.shape().len() == 1 => Column::Dense(all),
        _ => column,
    }
}

fn as_python(row: &Value) -> Value {
    match row {
        Value::Tensor(number) => number.clone().with_origin(Origin::Python).into(),
        other => other.clone(),
    }
}

/// A nest of columns if the first row is a nest, whatever the order of the other rows' keys.
fn by_leaf(rows: Vec<Value>) -> Result<Column, (usize, Error)> {
    let Some(Value::Nest(layout, first)) =
        rows.first().filter(|row| !matches!(row, Value::Nest(Layout::Parts, _)))
    else {
        return Ok(Column::Rows(rows));
    };
    let (layout, len, mut leaves) = (layout.clone(), rows.len(), vec![Vec::new(); first.len()]);
    for (row, value) in rows.into_iter().enumerate() {
        let items = match value {
            Value::Nest(theirs, items) if items.len() == leaves.len() => {
                layout.arrange(&theirs, items).ok()
            }
            _ => None,
        };
        let misfit = || {
            let error = Error::data("its structure differs from that of the batch's first element");
            (row, error.in_step("ragged_batch").remedy("Give every element the same structure"))
        };
        leaves.iter_mut().zip(items.ok_or_else(misfit)?).for_each(|(leaf, item)| leaf.push(item));
    }
    Ok(Column::nest(layout, leaves.into_iter().map(Column::Rows).collect(), len))
}
