//! Calling the function itself, once for each element.

use headrace_engine::{Call, Column, ColumnBuilder, Error, Value};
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
        let mut call_one = |row: Value, call: &mut Call| {
            reader.read(&call_with(&function, unpacks, values::to_python(py, row)?, call)?)
        };
        let mut results = ColumnBuilder::new(len);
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
