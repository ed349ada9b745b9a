//! Process-wide settings, and the names in the registry.

use std::collections::BTreeMap;

use headrace_engine::{limits, plan};
use pyo3::prelude::*;

#[pyfunction]
fn set_seed(seed: Option<u64>) {
    plan::set_seed(seed);
}

#[pyfunction]
fn branch_draws(number: u64) {
    plan::branch_draws(number);
}

/// Calls `function` without moving on the sequence of seeds that `set_seed` began.
#[pyfunction]
fn aside<'py>(function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    plan::in_callback(|| function.call0())
}

/// Sets the limits named in `changes`, and returns them all.
#[pyfunction]
fn set_limits(changes: BTreeMap<String, u64>) -> BTreeMap<&'static str, u64> {
    for limit in limits::ALL {
        changes.get(limit.name).into_iter().for_each(|&value| limit.set(value));
    }
    limits::ALL.iter().map(|limit| (limit.name, limit.get())).collect()
}

#[pyfunction]
fn cache_folder() -> std::path::PathBuf {
    headrace_formats::source::cache_folder()
        .unwrap_or_else(|| std::env::temp_dir().join("headrace"))
}

#[pyfunction]
fn set_ffmpeg_folders(folders: Vec<std::path::PathBuf>) {
    headrace::video::set_library_folders(folders);
}

#[pyfunction]
fn operator_names() -> Vec<&'static str> {
    headrace::registry().operator_names().collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(branch_draws, module)?)?;
    module.add_function(wrap_pyfunction!(set_seed, module)?)?;
    module.add_function(wrap_pyfunction!(aside, module)?)?;
    module.add_function(wrap_pyfunction!(cache_folder, module)?)?;
    module.add_function(wrap_pyfunction!(set_ffmpeg_folders, module)?)?;
    module.add_function(wrap_pyfunction!(set_limits, module)?)?;
    module.add_function(wrap_pyfunction!(operator_names, module)?)
}
