//! Elements, to and from Python objects.

mod lists;
mod object;
mod reading;
mod writing;

use headrace_engine::Value;
use pyo3::prelude::*;

pub use self::object::PyObject;
pub use self::reading::{Reader, tuple_layout};
pub use self::writing::{nest_to_python, to_python};
use crate::errors::Raise;

/// `value` as the consumer would receive it, with arrays for its numbers and even lists.
#[pyfunction]
pub fn as_received<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let received = Reader::viewing().read(value)?.for_consumer().and_then(Value::into_exclusive);
    to_python(value.py(), received.raise()?)
}
