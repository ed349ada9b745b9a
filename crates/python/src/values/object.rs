//! Python objects that the engine only carries.

use std::sync::Arc;

use headrace_engine::{Opaque, Result, Tensor, Value, Wrapped};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::{arrays, interpreter};

pub(super) fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("headrace._values").map(Bound::unbind))?.bind(py))
}

pub(super) fn carried(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("headrace._carried").map(Bound::unbind))?.bind(py))
}

/// Reads plain values. It is handed in, as the reader itself makes these objects.
pub(super) type Read = fn(&Bound<'_, PyAny>) -> PyResult<Value>;

/// A Python object that passes through as it is.
pub struct PyObject {
    pub object: Py<PyAny>,
    type_name: String,
    is_array: bool,
    /// Whether it is an image, a tensor or a container, which a function may write into.
    is_data: bool,
    /// Whether Python's side holds no reference to it, or to its contents.
    is_private: bool,
    read: Read,
}

impl PyObject {
    /// `is_only_holder` tells whether the caller has the only reference to `object`.
    pub(super) fn with_reader(
        object: &Bound<'_, PyAny>,
        is_only_holder: bool,
        read: Read,
    ) -> PyResult<Arc<Self>> {
        let py = object.py();
        let (type_name, is_array, is_data, is_private) = carried(py)?
            .call_method1(intern!(py, "describe"), (object, is_only_holder))?
            .extract()?;
        let object = object.clone().unbind();
        Ok(Arc::new(Self { object, type_name, is_array, is_data, is_private, read }))
    }

    fn copied_by(&self, helper: &str) -> Result<Option<Arc<dyn Opaque>>> {
        interpreter::attach(|py| {
            let object = carried(py)?.call_method1(helper, (&self.object,))?.unbind();
            let type_name = self.type_name.clone();
            Ok(Some(Arc::new(Self { object, type_name, is_private: true, ..*self }) as _))
        })
    }
}

impl Opaque for PyObject {
    fn type_name(&self) -> String {
        self.type_name.clone()
    }

    fn is_array(&self) -> bool {
        self.is_array
    }

    fn to_tensor(&self) -> Result<Option<Tensor>> {
        if !self.is_array {
            return Ok(None);
        }
        interpreter::attach(|py| {
            let array = helpers(py)?.call_method1(intern!(py, "as_array"), (&self.object,))?;
            arrays::from_array(array.cast()?, true)
        })
    }

    fn for_file(&self) -> Result<Option<Value>> {
        let wrapped = interpreter::attach(|py| {
            let found = carried(py)?.call_method1(intern!(py, "take_apart"), (&self.object,))?;
            let found: Option<(String, Bound<'_, PyAny>)> = found.extract()?;
            found.map(|(kind, parts)| Ok(Wrapped::value(&kind, (self.read)(&parts)?))).transpose()
        })?;
        wrapped.map_or_else(|| Ok(self.to_tensor()?.map(Value::from)), |value| Ok(Some(value)))
    }

    fn copy_for_writing(&self, is_shared: bool) -> Result<Option<Arc<dyn Opaque>>> {
        if self.is_data && (is_shared || !self.is_private) {
            return self.copied_by("copy_data");
        }
        Ok(None)
    }

    fn duplicate(&self) -> Result<Option<Arc<dyn Opaque>>> {
        self.copied_by("duplicate")
    }

    fn content_key(&self) -> Result<Option<String>> {
        interpreter::attach(|py| {
            let keys = py.import(intern!(py, "headrace._compiler.analysis.keys"))?;
            keys.call_method1(intern!(py, "content_key_if_known"), (&self.object,))?.extract()
        })
    }

    /// What an image or a tensor holds is not known, so it is taken to be large.
    fn held_bytes(&self) -> usize {
        if self.is_array { 256 << 10 } else { 256 }
    }
}
