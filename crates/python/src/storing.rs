//! Saving, and telling caches of the files that Python code reads.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use headrace_engine::cache;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::plan::PyPlan;

/// A plan with no elements, each pass over which saves `plan`.
#[pyfunction]
pub fn saving(py: Python<'_>, plan: &PyPlan, folder: PathBuf) -> PyResult<PyPlan> {
    plan.ask(py, move |plan| cache::saving(plan, &folder)).map(PyPlan)
}

/// From now on, a cache that is filling depends on the files that its functions open to read.
#[pyfunction]
pub fn watch_opened_files(py: Python<'_>) -> PyResult<()> {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.swap(true, Relaxed) {
        py.import("sys")?.call_method1("addaudithook", (wrap_pyfunction!(audit, py)?,))?;
    }
    Ok(())
}

#[pyfunction]
fn audit(event: &str, arguments: &Bound<'_, PyTuple>) {
    /// What the system makes up as it is read, and what imports read.
    const NOT_DATA: ([&str; 3], [&str; 2]) = (["/proc/", "/sys/", "/dev/"], [".py", ".pyc"]);
    if event == "open"
        && let Ok((path, _, flags)) = arguments.extract::<(PathBuf, Bound<'_, PyAny>, i32)>()
        && flags & (libc::O_WRONLY | libc::O_RDWR) == 0
        && let Some(path) = path.to_str()
        && (path.starts_with("/dev/shm/") || !NOT_DATA.0.iter().any(|root| path.starts_with(root)))
        && !NOT_DATA.1.iter().any(|ending| path.ends_with(ending))
    {
        cache::note_file(path);
    }
}
