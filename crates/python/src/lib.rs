//! The Python bindings: values, callbacks and iterators. No operator has code here.

mod arrays;
mod arrow;
mod command;
mod errors;
mod formats;
mod function;
mod generator;
mod interpreter;
mod iterator;
mod json;
mod kernel;
mod logging;
mod pictures;
mod plan;
mod processes;
mod samples;
mod settings;
mod specs;
mod storing;
mod tokenizers;
mod values;
mod waiting;
mod worker_memory;
mod writer;

use headrace_engine::simd::{self, Level};
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    simd::check_setting().map_err(|error| PyImportError::new_err(error.to_string()))?;
    module.add("SIMD_LEVEL", Level::in_use().name())?;
    module.add("SIMD_LEVELS", Vec::from_iter(Level::supported().map(Level::name)))?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("RESULTS_AS_OF", headrace_engine::cache::RESULTS_AS_OF)?;
    module.add("VIDEO_EXTENSIONS", headrace::video::EXTENSIONS)?;
    module.add_class::<arrow::ArrowData>()?;
    module.add_class::<tokenizers::PyHeldTokenizer>()?;
    module.add_class::<plan::PyPlan>()?;
    module.add_class::<iterator::PyIterator>()?;
    module.add_function(wrap_pyfunction!(kernel::call_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(kernel::kernel_signatures, module)?)?;
    module.add_function(wrap_pyfunction!(kernel::operator_signatures, module)?)?;
    module.add_function(wrap_pyfunction!(interpreter::shut_down, module)?)?;
    module.add_class::<processes::Server>()?;
    module.add_function(wrap_pyfunction!(storing::saving, module)?)?;
    module.add_function(wrap_pyfunction!(storing::watch_opened_files, module)?)?;
    module.add_function(wrap_pyfunction!(command::run_command, module)?)?;
    module.add_function(wrap_pyfunction!(values::as_received, module)?)?;
    samples::register(module)?;
    worker_memory::register(module)?;
    settings::register(module)?;
    formats::register(module)?;
    writer::register(module)?;
    pictures::register(module)?;
    logging::install();
    Ok(())
}
