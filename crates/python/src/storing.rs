//! `Dataset.save`.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::plan::{PyPlan, released};

/// A plan with no elements, each pass over which saves `plan`.
#[pyfunction]
pub fn saving(py: Python<'_>, plan: &PyPlan, folder: PathBuf) -> PyResult<PyPlan> {
    released(py, || headrace_engine::cache::saving(&plan.0, &folder)).map(PyPlan)
}
