//! Arrow data, to and from other libraries, through the capsules of Arrow's C interface.

use std::any::Any;
use std::sync::Arc;

use headrace_engine::operators::Foreign;
use headrace_engine::{Opaque, Value};
use headrace_formats::tables::arrow::{ArrayStream, Arrays};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule};

use crate::errors::Raise;
use crate::values::{Reader, to_python};
use crate::waiting::released;

const STREAM: &std::ffi::CStr = c"arrow_array_stream";

/// A column or a table that is held as Arrow arrays.
#[pyclass(frozen, module = "headrace._native")]
pub struct ArrowData(Arc<Arrays>);

impl ArrowData {
    pub fn to_value(&self) -> Value {
        Value::Opaque(Arc::new(Foreign(self.0.clone())))
    }

    pub fn of(opaque: &dyn Opaque) -> Option<Self> {
        let Foreign(rows) = (opaque as &dyn Any).downcast_ref()?;
        (rows.clone() as Arc<dyn Any + Send + Sync>).downcast().ok().map(Self)
    }
}

#[pymethods]
impl ArrowData {
    /// `source` has `__arrow_c_stream__`, or is a pickle's bytes. `order` picks among its rows.
    #[new]
    #[pyo3(signature = (source, order=None))]
    fn new(source: &Bound<'_, PyAny>, order: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let py = source.py();
        let mut arrays = if let Ok(bytes) = source.cast::<PyBytes>() {
            Arrays::from_bytes(bytes.as_bytes()).raise()?
        } else {
            let capsule = source.call_method0(intern!(py, "__arrow_c_stream__"))?;
            let pointer = capsule.cast::<PyCapsule>()?.pointer_checked(Some(STREAM))?;
            // SAFETY: a capsule of this name holds such a stream. It is left marked as released, as
            // the interface asks of whoever takes it.
            let stream = unsafe { ArrayStream::from_raw(pointer.cast().as_ptr()) };
            released(py, move || Arrays::import(stream))?
        };
        if let Some(order) = order {
            let order = Reader::copying().read(order)?.to_tensor();
            arrays = order.and_then(|order| arrays.picked(order)).raise()?;
        }
        Ok(Self(arrays.into()))
    }

    fn columns(&self) -> Option<Vec<(String, Self)>> {
        Some(self.0.columns()?.into_iter().map(|(name, it)| (name, Self(it.into()))).collect())
    }

    fn check(&self) -> PyResult<()> {
        self.0.check().raise()
    }

    fn suits_numpy(&self) -> bool {
        self.0.suits_numpy()
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface lets a producer give its own schema instead.
        _ = requested_schema;
        PyCapsule::new_with_value(py, self.0.export().raise()?, STREAM)
    }

    fn __getnewargs__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyBytes>, Bound<'py, PyAny>)> {
        let order = self.0.order().cloned().map_or(Value::None, Value::from).into_exclusive();
        Ok((PyBytes::new(py, &released(py, || self.0.to_bytes())?), to_python(py, order.raise()?)?))
    }
}
