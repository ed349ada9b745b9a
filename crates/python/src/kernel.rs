//! Calling a kernel on plain values.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::json;
use crate::plan::released;
use crate::values::{self, Reader};

#[pyfunction]
pub fn call_kernel<'py>(
    name: &str,
    inputs: &Bound<'py, PyTuple>,
    params: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, params, mut reader) = (params.py(), json::from_python(params)?, Reader::viewing());
    let inputs: Vec<_> = inputs.iter().map(|input| reader.read(&input)).collect::<PyResult<_>>()?;
    let result = released(py, || headrace::call(name, &inputs, params)?.into_exclusive());
    values::to_python(py, result?)
}
