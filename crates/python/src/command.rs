//! The `headrace` command, for the wheel's script.

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the command and returns its exit code.
#[pyfunction]
pub fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| headrace::cli::run(arguments))
}
