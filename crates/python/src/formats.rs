//! Listing files, and naming them.

use headrace_formats::{listing, storage};
use pyo3::prelude::*;

use crate::waiting::interruptible;

#[pyfunction]
fn class_names(py: Python<'_>, folder: String) -> PyResult<Vec<String>> {
    interruptible(py, move || listing::class_names(&folder))
}

#[pyfunction]
fn redact(url: &str) -> String {
    storage::redact(url).into()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(class_names, module)?)?;
    module.add_function(wrap_pyfunction!(redact, module)?)
}
