//! Calling the function itself, once for each element.

use headrace_engine::{Call, Column, ColumnBuilder, Error, Origin, Value};
use pyo3::intern;
use pyo3::prelude::*;

use crate::errors::{self, Raise};
use crate::interpreter::{self, Callback, call_with};
use crate::values::{self, Reader};

/// Takes the GIL once for all of `rows`, which must be exclusive.
pub fn call_each(callback: &Callback, rows: Vec<Value>, calls: &mut [Call]) -> Column {
    let len = rows.len();
    let results = interpreter::attach(|py| {
        let (wrapper, mut reader) = (callback.get(py)?, Reader::viewing());
        let function = wrapper.getattr(intern!(py, "interpreted"))?;
        let unpacks = wrapper.getattr(intern!(py, "unpacks"))?.is_truthy()?;
        let is_source = wrapper.getattr(intern!(py, "is_source"))?.is_truthy()?;
        let mut call_one = |row: Value, call: &mut Call| {
            let row = if is_source { as_index(row) } else { row };
            reader.read(&call_with(&function, unpacks, values::to_python(py, row)?, call)?)
        };
        let mut results = ColumnBuilder::of_views(len);
        for (row, call) in rows.into_iter().zip(calls) {
            let result = match row {
                Value::Failed(_) => row,
                _ if interpreter::should_stop() => Value::Failed(Error::cancelled()),
                _ => call_one(row, call)
                    .unwrap_or_else(|error| Value::Failed(errors::from_python(py, error))),
            };
            // Copied before the next call, which may write into the same array.
            results.push(result).raise()?;
        }
        Ok(results.finish())
    });
    results.unwrap_or_else(|error| Column::Rows(vec![Value::Failed(error); len]))
}

/// A source is given Python's integers, and never NumPy's.
fn as_index(row: Value) -> Value {
    match row {
        Value::Tensor(index)
            if index.origin() == Origin::Native
                && index.shape().is_empty()
                && index.dtype().is_integer() =>
        {
            index.with_origin(Origin::Python).into()
        }
        other => other,
    }
}
