//! Parameters, from Python objects to JSON and back.

use headrace_engine::{Error, Json, limits};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::errors::{self, Raise};

pub fn from_python(object: &Bound<'_, PyAny>) -> PyResult<Json> {
    read(object, 0)
}

fn read(object: &Bound<'_, PyAny>, depth: u64) -> PyResult<Json> {
    limits::NESTING.check(depth).raise()?;
    let refusal =
        |what: &str| errors::to_python(Error::plan(format!("the argument {object} is {what}")));
    Ok(if object.is_none() {
        Json::Null
    } else if let Ok(truth) = object.cast::<PyBool>() {
        truth.is_true().into()
    } else if object.is_instance_of::<PyInt>() {
        let number = object
            .extract::<i64>()
            .map(Json::from)
            .or_else(|_| object.extract::<u64>().map(Json::from));
        number.map_err(|_| refusal("too large"))?
    } else if let Ok(number) = object.cast::<PyFloat>() {
        serde_json::Number::from_f64(number.value()).ok_or_else(|| refusal("not finite"))?.into()
    } else if let Ok(text) = object.cast::<PyString>() {
        text.to_str()?.into()
    } else if object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>() {
        Json::Array(
            object.try_iter()?.map(|item| read(&item?, depth + 1)).collect::<PyResult<_>>()?,
        )
    } else if let Ok(dict) = object.cast::<PyDict>() {
        let entries =
            dict.iter().map(|(key, item)| Ok((key.str()?.to_string(), read(&item, depth + 1)?)));
        Json::Object(entries.collect::<PyResult<_>>()?)
    } else {
        read(
            &object.py().import("headrace._values")?.call_method1("as_parameter", (object,))?,
            depth + 1,
        )?
    })
}

pub fn to_python<'py>(
    py: Python<'py>,
    value: &impl serde::Serialize,
) -> PyResult<Bound<'py, PyAny>> {
    let text = serde_json::to_string(value).map_err(Error::internal).raise()?;
    py.import("json")?.call_method1("loads", (text,))
}
