//! What becomes of `None` in a batch: NaN among floats, itself among strings and objects, and an
//! error anywhere else.

use std::sync::Arc;

use num_traits::AsPrimitive;

use crate::{
    Chunk, Column, DType, Error, Layout, LeafType, Result, Spec, Tensor, Value, with_scalar,
};

fn holds_null(value: &Value) -> bool {
    match value {
        Value::None => true,
        Value::Nest(_, items) => items.iter().any(holds_null),
        Value::Objects(all) => all.items.iter().any(|item| matches!(item, Value::None)),
        _ => false,
    }
}

/// False only if there is no `None` in any row.
pub fn may_hold_nulls(column: &Column) -> bool {
    match column {
        Column::Dense(_) | Column::Strings(_) => false,
        Column::Nullable(_) => true,
        Column::Rows(rows) => rows.iter().any(holds_null),
        Column::Same(value, _) => holds_null(value),
        Column::Nest(_, columns) => columns.iter().any(may_hold_nulls),
        Column::List(list) => may_hold_nulls(&list.flat()),
        Column::Dictionary(dictionary) => may_hold_nulls(dictionary.entries().values()),
    }
}

/// What the column's nulls stand for, as its other rows show it. A part is unknown if none does.
pub fn types_in(column: &Column) -> Spec {
    fn of(value: &Value) -> Spec {
        match value {
            Value::Nest(layout, items) => {
                Spec::Nest(layout.clone(), items.iter().map(of).collect())
            }
            leaf if holds_null(leaf) => Spec::Unknown,
            leaf => Spec::of(leaf),
        }
    }
    match column {
        Column::Nest(layout, columns) => {
            Spec::Nest(layout.clone(), columns.iter().map(types_in).collect())
        }
        Column::Rows(rows) => {
            let mut types = Spec::Unknown;
            for row in rows {
                types = or_else(types, of(row));
                if types.is_complete() {
                    break;
                }
            }
            types
        }
        Column::Same(value, _) => of(value),
        Column::Nullable(nullable) => types_in(nullable.values()),
        Column::Dictionary(dictionary) => types_in(dictionary.entries().values()),
        Column::List(list) => match types_in(list.items()) {
            item @ Spec::Leaf(..) => item.batched(None),
            _ => Spec::Leaf(Some(LeafType::Object("object".into())), Some(vec![None])),
        },
        Column::Dense(_) | Column::Strings(_) => column.spec(),
    }
}

/// `known`, with the parts that it leaves unknown taken from `other`.
pub fn or_else(known: Spec, other: Spec) -> Spec {
    match (known, other) {
        (Spec::Unknown, other) => other,
        (Spec::Nest(layout, these), Spec::Nest(theirs, those)) if these.len() == those.len() => {
            let parts = match layout.arrange(&theirs, those) {
                Ok(those) => these.into_iter().zip(those).map(|(a, b)| or_else(a, b)).collect(),
                Err(_) => these,
            };
            Spec::Nest(layout, parts)
        }
        (known, _) => known,
    }
}

/// The chunk ready for stacking, given the `types` that its nulls stand for.
pub fn resolve(Chunk { ids, column }: Chunk, types: &Spec) -> Result<Chunk> {
    match resolve_column(column, types, "the element") {
        Ok(column) => Ok(Chunk { ids, column }),
        Err((row, error)) => Err(ids[row].locate(error)),
    }
}

/// Like [`resolve`], for a whole batch. `spec` is asked only about parts that are null throughout.
pub fn resolve_batch(chunk: Chunk, spec: &dyn Fn() -> Spec) -> Result<Chunk> {
    if chunk.column.has_failures() || !may_hold_nulls(&chunk.column) {
        return Ok(chunk);
    }
    let types = types_in(&chunk.column);
    resolve(chunk, &if types.is_complete() { types } else { or_else(types, spec()) })
}

/// The type of item `index` of a nest.
pub fn part<'a>(types: &'a Spec, layout: &Layout, index: usize) -> &'a Spec {
    let Spec::Nest(theirs, parts) = types else { return &Spec::Unknown };
    let position = match layout.keys() {
        Some(keys) if layout != theirs => theirs.position(&keys[index]),
        _ => Some(index),
    };
    position.and_then(|position| parts.get(position)).unwrap_or(&Spec::Unknown)
}

fn nan(dtype: DType) -> Value {
    with_scalar!(dtype, T => Tensor::scalar::<T>(f64::NAN.as_()).into())
}

/// The dtype, if the column is of floats that may be null.
fn nullable_floats(column: &Column) -> Option<DType> {
    let Column::Nullable(nullable) = column else { return None };
    let values = nullable.values().as_dense().filter(|values| values.shape().len() == 1)?;
    Some(values.dtype()).filter(|dtype| dtype.is_float())
}

fn resolve_column(column: Column, types: &Spec, path: &str) -> Result<Column, (usize, Error)> {
    let fill = |column: Column, dtype| column.fill_nulls(&nan(dtype)).map_err(|error| (0, error));
    match column {
        Column::Nest(layout, columns) => {
            let parts = columns.into_iter().enumerate().map(|(index, column)| {
                if !may_hold_nulls(&column) {
                    return Ok(column);
                }
                let path = format!("{path}{}", layout.subscript(index));
                resolve_column(column, part(types, &layout, index), &path)
            });
            let parts = parts.collect::<Result<_, _>>()?;
            Ok(Column::Nest(layout, parts))
        }
        _ if let Some(dtype) = nullable_floats(&column) => fill(column, dtype),
        Column::List(list) if let Some(dtype) = nullable_floats(&list.flat()) => {
            Ok(list.with_flat(fill(list.flat(), dtype)?))
        }
        other => {
            let rows = other.into_rows().into_iter().enumerate().map(|(row, value)| {
                resolve_value(value, types, &|| path.into()).map_err(|error| (row, error))
            });
            rows.collect::<Result<_, _>>().map(Column::Rows)
        }
    }
}

fn resolve_value(value: Value, types: &Spec, path: &dyn Fn() -> String) -> Result<Value> {
    let is_scalar = types.dims().is_none_or(Vec::is_empty);
    let refusal = |what: &str, remedy: &str| {
        Error::data(format!("cannot stack: {} {what} None, where others are {types}", path()))
            .remedy(remedy)
    };
    match (value, types.dtype()) {
        (Value::Nest(layout, items), _) => {
            let items = items.into_iter().enumerate().map(|(index, item)| {
                let path = || format!("{}{}", path(), layout.subscript(index));
                resolve_value(item, part(types, &layout, index), &path)
            });
            let items = items.collect::<Result<_>>()?;
            Ok(Value::Nest(layout, items))
        }
        (Value::None, Some(dtype)) if dtype.is_float() && is_scalar => Ok(nan(dtype)),
        (Value::None, dtype)
            if dtype.is_some() || !is_scalar || matches!(types, Spec::Nest(..)) =>
        {
            Err(refusal(
                "is",
                "Give the column a default with record_defaults=, or replace None in map, or \
                 filter out such elements",
            ))
        }
        (Value::Objects(all), Some(dtype)) if all.items.contains(&Value::None) => {
            if !dtype.is_float() {
                return Err(refusal("holds", "Replace or leave out those items in map"));
            }
            let fill = |item: &Value| if *item == Value::None { nan(dtype) } else { item.clone() };
            match Value::array(all.items.iter().map(fill).collect()) {
                Value::Tensor(items) if items.count() == all.items.len() => {
                    items.reshape(&all.shape).map(Value::from)
                }
                _ => Ok(Value::Objects(Arc::clone(&all))),
            }
        }
        (other, _) => Ok(other),
    }
}
