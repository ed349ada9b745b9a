//! Calling a kernel on plain values.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use headrace_engine::random::{hash_bytes, mix};
use headrace_engine::{Blob, Signature, Value};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyTuple};

use crate::errors::Raise;
use crate::json;
use crate::values::{self, Reader};
use crate::waiting::released_with_signals;

/// How many files each thread remembers having read.
const RECENT_FILES: usize = 8;

thread_local! {
    /// Python's `bytes` cannot carry the name of its file, so errors find it by the contents.
    static RECENT: RefCell<VecDeque<(u64, Arc<str>)>> = const { RefCell::new(VecDeque::new()) };
}

fn mark(data: &[u8]) -> u64 {
    let ends = data.len().min(256);
    mix(mix(hash_bytes(&data[..ends]), hash_bytes(&data[data.len() - ends..])), data.len() as u64)
}

fn remember_file(result: &Value) {
    if let Value::Bytes(Blob { data, file: Some(file) }) = result {
        RECENT.with_borrow_mut(|recent| {
            recent.push_front((mark(data), file.clone()));
            recent.truncate(RECENT_FILES);
        });
    }
}

fn recall_file(input: &mut Value) {
    if let Value::Bytes(Blob { data, file }) = input {
        let wanted = mark(data);
        *file = RECENT.with_borrow(|recent| {
            recent.iter().find(|(mark, _)| *mark == wanted).map(|(_, file)| file.clone())
        });
    }
}

#[pyfunction]
pub fn call_kernel<'py>(
    name: PyBackedStr,
    inputs: &Bound<'py, PyTuple>,
    params: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, params, mut reader) = (params.py(), json::from_python(params)?, Reader::viewing());
    let mut inputs: Vec<_> = inputs
        .iter()
        .map(|input| reader.read(&input)?.into_arrays().raise())
        .collect::<PyResult<_>>()?;
    inputs.iter_mut().for_each(recall_file);
    let result =
        released_with_signals(py, || headrace::call(&name, &inputs, params)?.into_exclusive())?;
    remember_file(&result);
    values::to_python(py, result)
}

/// Each declared kernel's parameters, with their defaults or else `...`.
#[pyfunction]
pub fn kernel_signatures(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    signatures(py, headrace::registry().kernel_signatures())
}

/// Like `kernel_signatures`, for operators.
#[pyfunction]
pub fn operator_signatures(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    signatures(py, headrace::registry().operator_signatures())
}

fn signatures(
    py: Python<'_>,
    declared: impl Iterator<Item = (&'static str, Signature)>,
) -> PyResult<Bound<'_, PyDict>> {
    let all = PyDict::new(py);
    for (name, signature) in declared {
        let defaults = PyDict::new(py);
        for (parameter, default) in signature {
            let default = default.map(|default| json::to_python(py, &default)).transpose()?;
            defaults.set_item(parameter, default.unwrap_or(py.Ellipsis().into_bound(py)))?;
        }
        all.set_item(name, defaults)?;
    }
    Ok(all)
}
