//! Errors across the boundary, in both directions.

use headrace_engine::{Error, ErrorKind, Result};
use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;

/// The exception for `error`. One that the user's code raised comes back as itself.
pub fn to_python(error: Error) -> PyErr {
    Python::attach(|py| {
        let module = py.import("headrace._errors")?;
        let exception = match error.cause::<Py<PyAny>>() {
            Some(own) => module.call_method1("from_user", (own, error.location()))?,
            None => {
                let details = (
                    format!("{:?}", error.kind()),
                    error.to_string(),
                    error.step(),
                    error.file(),
                    error.place(),
                    error.is_outage(),
                );
                module.call_method1("from_engine", details)?
            }
        };
        Ok(PyErr::from_value(exception))
    })
    .unwrap_or_else(|failure: PyErr| failure)
}

/// Exceptions that are about the process rather than one element keep their kind, and outages are
/// marked, so that `ignore_errors` never takes them for bad data.
pub fn from_python(py: Python<'_>, error: PyErr) -> Error {
    let is_ours = |name: &str| {
        let class = py.import("headrace._errors").and_then(|module| module.getattr(name));
        class.is_ok_and(|class| error.is_instance(py, &class))
    };
    let kind = if error.is_instance_of::<PyMemoryError>(py) {
        ErrorKind::Memory
    } else if !error.is_instance_of::<PyException>(py) || is_ours("CancelledError") {
        ErrorKind::Cancelled
    } else if is_ours("InternalError") {
        ErrorKind::Internal
    } else {
        ErrorKind::User
    };
    let is_outage = py
        .import("headrace._outages")
        .and_then(|module| module.call_method1("is_outage", (error.value(py),))?.is_truthy());
    let error = Error::user(error.to_string(), error.into_value(py).into_any()).of_kind(kind);
    if is_outage.unwrap_or(false) { error.outage() } else { error }
}

pub trait Raise<T> {
    fn raise(self) -> PyResult<T>;
}

impl<T> Raise<T> for Result<T> {
    fn raise(self) -> PyResult<T> {
        self.map_err(to_python)
    }
}
