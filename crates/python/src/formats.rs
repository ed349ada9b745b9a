//! Listing files, naming them, and what sources know of them.

use headrace_formats::coco::Coco;
use headrace_formats::{listing, storage};
use pyo3::prelude::*;

use crate::plan::PyPlan;
use crate::waiting::interruptible;

#[pyfunction]
fn class_names(py: Python<'_>, folder: String) -> PyResult<Vec<String>> {
    interruptible(py, move || listing::class_names(&folder))
}

/// The id and name of each category.
#[pyfunction]
fn coco_categories(plan: &PyPlan) -> Vec<(i64, String)> {
    plan.0.operator_as().map(Coco::categories).unwrap_or_default()
}

#[pyfunction]
fn coco_keypoint_names(plan: &PyPlan) -> Vec<String> {
    plan.0.operator_as().map(Coco::keypoint_names).unwrap_or_default().to_vec()
}

#[pyfunction]
fn redact(url: &str) -> String {
    storage::redact(url).into()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(class_names, module)?)?;
    module.add_function(wrap_pyfunction!(coco_categories, module)?)?;
    module.add_function(wrap_pyfunction!(coco_keypoint_names, module)?)?;
    module.add_function(wrap_pyfunction!(redact, module)?)
}
