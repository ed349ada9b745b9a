//! The Python half of worker processes.

use headrace_engine::runtime::check_cancelled;
use headrace_engine::{Error, Result};
use pyo3::prelude::*;

use crate::interpreter;

/// Calls on `headrace._processes`, whose errors are the pipeline's and no one element's.
pub fn ask<T>(question: impl FnOnce(Bound<'_, PyModule>) -> PyResult<T>) -> Result<T> {
    let answer = interpreter::attach(|py| {
        Ok(question(py.import("headrace._processes")?)
            .map_err(|error| Error::plan(error.value(py))))
    });
    check_cancelled().and(answer?)
}
