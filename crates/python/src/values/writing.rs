//! Values as Python objects.

mod strings;

use std::any::Any;
use std::sync::Arc;

use headrace_engine::{
    DType, Layout, NestedDataset, Objects, Opaque, Origin, Shape, Tensor, Value, Wrapped,
};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use self::strings::with_strings;
use super::object::{PyObject, carried, helpers};
use crate::arrays;
use crate::arrow::ArrowData;
use crate::errors::{self, Raise};
use crate::plan::PyPlan;

/// The Python object for `value`, whose arrays it views and may write into. So the value must
/// have come from `into_exclusive` or `into_exclusive_rows`.
pub fn to_python(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    Ok(match value {
        Value::None => py.None().into_bound(py),
        Value::Tensor(tensor) => array_to_python(py, tensor)?,
        Value::Lazy(lazy) => array_to_python(py, lazy.compute().raise()?)?,
        Value::Bytes(blob) => PyBytes::new(py, &blob.data).into_any(),
        Value::Str(text) => PyString::new(py, &text).into_any(),
        Value::Objects(objects) => {
            let Objects { shape, items } = Arc::unwrap_or_clone(objects);
            objects_to_python(py, shape, items)?
        }
        Value::Nest(layout, items) => {
            let mut objects = Vec::with_capacity(items.len());
            for item in items {
                objects.push(to_python(py, item)?);
            }
            nest_to_python(py, &layout, objects)?
        }
        Value::Opaque(opaque) => opaque_to_python(py, &*opaque)?,
        Value::Failed(error) => return Err(errors::to_python(error)),
    })
}

/// The object that an array stands for.
#[inline]
fn array_to_python(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let origin = tensor.origin();
    if origin == Origin::Python && tensor.shape().is_empty() {
        match tensor.dtype() {
            DType::I64 => return tensor.items::<i64>().raise()?[0].into_bound_py_any(py),
            DType::F64 => return tensor.items::<f64>().raise()?[0].into_bound_py_any(py),
            _ => {}
        }
    }
    let array = arrays::to_python(py, tensor)?;
    match origin {
        Origin::Native => Ok(array),
        Origin::Python => array.call_method0(intern!(py, "tolist")),
        _ => helpers(py)?.call_method1(intern!(py, "from_array"), (array, origin.number())),
    }
}

fn objects_to_python(
    py: Python<'_>,
    shape: Shape,
    items: Vec<Value>,
) -> PyResult<Bound<'_, PyAny>> {
    let items = with_strings(py, |string| {
        let object = |item| match item {
            Value::Str(text) => Ok(string(&text).into_any()),
            other => to_python(py, other).map(Bound::unbind),
        };
        items.into_iter().map(object).collect::<PyResult<_>>()
    });
    // Copied so that NumPy owns the references, and releases any that are overwritten.
    let array = PyArray1::from_vec(py, items?).call_method0(intern!(py, "copy"))?;
    if shape.len() == 1 {
        Ok(array)
    } else {
        array.call_method1(intern!(py, "reshape"), (shape.to_vec(),))
    }
}

fn opaque_to_python<'py>(py: Python<'py>, opaque: &dyn Opaque) -> PyResult<Bound<'py, PyAny>> {
    if let Some(own) = (opaque as &dyn Any).downcast_ref::<PyObject>() {
        return Ok(own.object.bind(py).clone());
    }
    if let Some(arrow) = ArrowData::of(opaque) {
        return arrow.into_bound_py_any(py);
    }
    if let Some(Wrapped { kind, contents }) = (opaque as &dyn Any).downcast_ref() {
        let contents = to_python(py, contents.clone())?;
        if &**kind == Wrapped::LIST {
            return Ok(contents);
        }
        return carried(py)?.call_method1(intern!(py, "put_together"), (&**kind, contents));
    }
    match (opaque as &dyn Any).downcast_ref::<NestedDataset>() {
        Some(NestedDataset { owner: Some(owner), .. }) => opaque_to_python(py, &**owner),
        Some(nested) => {
            let core = py.import(intern!(py, "headrace._core"))?;
            core.call_method1(intern!(py, "dataset_of"), (PyPlan(nested.plan.clone()),))
        }
        None => Err(pyo3::exceptions::PyTypeError::new_err(format!(
            "a {} has no Python form",
            opaque.type_name()
        ))),
    }
}

pub fn nest_to_python<'py>(
    py: Python<'py>,
    layout: &Layout,
    items: Vec<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    match layout {
        Layout::Tuple => Ok(PyTuple::new(py, items)?.into_any()),
        Layout::List | Layout::Parts => Ok(PyList::new(py, items)?.into_any()),
        Layout::Dict(keys) => {
            let dict = PyDict::new(py);
            keys.iter().zip(items).try_for_each(|(key, item)| dict.set_item(&**key, item))?;
            Ok(dict.into_any())
        }
        Layout::Named(named) => {
            let class = match named.class.opaque::<PyObject>() {
                Some(class) => class.object.bind(py).clone(),
                None => {
                    let fields = PyTuple::new(py, named.fields.iter().map(|field| &**field))?;
                    helpers(py)?
                        .call_method1(intern!(py, "named_tuple_class"), (&named.name, fields))?
                }
            };
            class.call_method1(intern!(py, "_make"), (items,))
        }
    }
}
