//! Listing and writing files.

use headrace_formats::listing;
use pyo3::prelude::*;

use crate::plan::released;

#[pyfunction]
fn class_names(py: Python<'_>, folder: &str) -> PyResult<Vec<String>> {
    released(py, || listing::class_names(folder))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(class_names, module)?)
}
