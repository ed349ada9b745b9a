//! Errors across the boundary, in both directions.

use headrace_engine::{Error, Result};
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
                );
                module.call_method1("from_engine", details)?
            }
        };
        Ok(PyErr::from_value(exception))
    })
    .unwrap_or_else(|failure: PyErr| failure)
}

pub fn from_python(py: Python<'_>, error: PyErr) -> Error {
    Error::user(error.to_string(), error.into_value(py).into_any())
}

pub trait Raise<T> {
    fn raise(self) -> PyResult<T>;
}

impl<T> Raise<T> for Result<T> {
    fn raise(self) -> PyResult<T> {
        self.map_err(to_python)
    }
}
