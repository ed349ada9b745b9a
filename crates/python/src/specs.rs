//! Element specs, to and from nests of `TensorSpec`.

use headrace_engine::{Layout, LeafType, Spec};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};

use crate::{arrays, values};

pub fn to_python<'py>(py: Python<'py>, spec: &Spec) -> PyResult<Bound<'py, PyAny>> {
    let module = py.import("headrace._spec")?;
    match spec {
        Spec::Unknown => to_python(py, &Spec::Leaf(None, None)),
        Spec::Leaf(leaf, dims) => {
            let dtype = match leaf {
                None => py.None().into_bound(py),
                Some(LeafType::Array(dtype)) => arrays::descriptor(py, *dtype)?.clone().into_any(),
                Some(LeafType::Bytes) => py.get_type::<PyBytes>().into_any(),
                Some(LeafType::Str) => py.get_type::<PyString>().into_any(),
                Some(LeafType::Object(_)) => py.get_type::<PyAny>().into_any(),
            };
            module.call_method1("TensorSpec", (dims, dtype))
        }
        Spec::Nest(layout, items) => values::nest_to_python(
            py,
            layout,
            items.iter().map(|item| to_python(py, item)).collect::<PyResult<_>>()?,
        ),
        Spec::Dataset(inner) => module.call_method1("DatasetSpec", (to_python(py, inner)?,)),
    }
}

pub fn from_python(spec: &Bound<'_, PyAny>) -> PyResult<Spec> {
    if spec.is_none() {
        return Ok(Spec::Unknown);
    }
    if let Ok(tuple) = spec.cast::<PyTuple>() {
        return Ok(Spec::Nest(
            values::tuple_layout(tuple)?,
            tuple.iter().map(|item| from_python(&item)).collect::<PyResult<_>>()?,
        ));
    }
    if let Ok(dict) = spec.cast::<PyDict>() {
        let keys = dict.keys().extract::<Vec<String>>()?.into_iter().map(Into::into).collect();
        return Ok(Spec::Nest(
            Layout::Dict(keys),
            dict.values().iter().map(|item| from_python(&item)).collect::<PyResult<_>>()?,
        ));
    }
    let (py, dtype) = (spec.py(), spec.getattr("dtype")?);
    let leaf = if dtype.is(py.get_type::<PyBytes>()) {
        Some(LeafType::Bytes)
    } else if dtype.is(py.get_type::<PyString>()) {
        Some(LeafType::Str)
    } else {
        dtype.cast().ok().and_then(arrays::dtype_of).map(LeafType::Array)
    };
    Ok(Spec::Leaf(leaf, spec.getattr("shape")?.extract()?))
}
