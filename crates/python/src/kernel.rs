//! Calling a kernel on plain values.

use std::cell::Cell;

use headrace_engine::{Call, catch_panic, plan};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::Raise;
use crate::json;
use crate::values::{self, Reader};

thread_local! {
    static CURRENT: Cell<Option<Call>> = const { Cell::new(None) };
}

/// Runs `work` so that the kernels which it calls from Python draw as they would natively.
pub fn with_call<T>(call: &mut Call, work: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(Some(*call));
    let result = work();
    *call = CURRENT.replace(outer).unwrap_or(*call);
    result
}

#[pyfunction]
pub fn call_kernel<'py>(
    name: &str,
    inputs: &Bound<'py, PyTuple>,
    params: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, params, mut reader) = (params.py(), json::from_python(params)?, Reader::viewing());
    let inputs: Vec<_> = inputs.iter().map(|input| reader.read(&input)).collect::<PyResult<_>>()?;
    let mut call = CURRENT.get().unwrap_or_else(plan::standalone_call);
    let result = py.detach(|| {
        catch_panic(|| {
            headrace::registry().kernel(name, &params)?.call(&inputs, &mut call)?.into_exclusive()
        })
    });
    if CURRENT.get().is_some() {
        CURRENT.set(Some(call));
    }
    values::to_python(py, result.raise()?)
}
