//! Elements, to and from Python objects.

use std::any::Any;
use std::sync::Arc;

use headrace_engine::{
    Keys, Layout, NamedTuple, NestedDataset, Objects, Opaque, Result, Shape, Tensor, Value, limits,
};
use numpy::{PyArray1, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyString, PyTuple};

use crate::errors::{self, Raise};
use crate::plan::PyPlan;
use crate::{arrays, interpreter};

/// A Python object that passes through as it is.
pub struct PyObject {
    pub object: Py<PyAny>,
    type_name: String,
    is_array_like: bool,
}

impl PyObject {
    pub fn new(object: &Bound<'_, PyAny>) -> PyResult<Arc<Self>> {
        let (py, class) = (object.py(), object.get_type());
        let is_array_like = !object.is_instance_of::<PyUntypedArray>()
            && !object.is_instance(helpers(py)?.getattr(intern!(py, "NUMPY_SCALAR"))?.as_any())?
            && (class.hasattr(intern!(py, "__array_interface__"))?
                || class.hasattr(intern!(py, "__array__"))?);
        Ok(Arc::new(Self {
            object: object.clone().unbind(),
            type_name: class.name()?.to_string(),
            is_array_like,
        }))
    }
}

impl Opaque for PyObject {
    fn type_name(&self) -> String {
        self.type_name.clone()
    }

    fn to_tensor(&self) -> Result<Option<Tensor>> {
        if !self.is_array_like {
            return Ok(None);
        }
        interpreter::attach(|py| {
            let array = helpers(py)?.call_method1(intern!(py, "as_array"), (&self.object,))?;
            arrays::from_array(array.cast()?, true)
        })
    }

    /// What cannot be copied, such as an open file, is shared.
    fn duplicate(&self) -> Result<Option<Arc<dyn Opaque>>> {
        interpreter::attach(|py| {
            let copy = py.import("copy")?.call_method1(intern!(py, "deepcopy"), (&self.object,));
            copy.ok().map(|copy| Ok(Self::new(&copy)? as Arc<dyn Opaque>)).transpose()
        })
    }

    fn content_key(&self) -> Result<Option<String>> {
        interpreter::attach(|py| {
            let keys = py.import(intern!(py, "headrace._compiler.analysis.keys"))?;
            keys.call_method1(intern!(py, "content_key_if_known"), (&self.object,))?.extract()
        })
    }

    /// What an image or a tensor holds is not known, so it is taken to be large.
    fn held_bytes(&self) -> usize {
        if self.is_array_like { 256 << 10 } else { 256 }
    }
}

fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("headrace._values").map(Bound::unbind))?.bind(py))
}

/// Turns Python objects into values. One reader shares the keys of dicts that have the same.
pub struct Reader {
    copy: bool,
    known_keys: Vec<Keys>,
}

impl Reader {
    /// Copies arrays, since whoever made them may write into them again.
    pub fn copying() -> Self {
        Self { copy: true, known_keys: Vec::new() }
    }

    /// Views arrays without a copy.
    pub fn viewing() -> Self {
        Self { copy: false, known_keys: Vec::new() }
    }

    pub fn read(&mut self, object: &Bound<'_, PyAny>) -> PyResult<Value> {
        self.read_at(object, 0)
    }

    fn read_at(&mut self, object: &Bound<'_, PyAny>, depth: u64) -> PyResult<Value> {
        if let Some(value) = self.read_plain(object, depth)? {
            return Ok(value);
        }
        let py = object.py();
        let plain = helpers(py)?.call_method1(intern!(py, "simplify"), (object,))?;
        if let Ok(plan) = plain.cast::<PyPlan>() {
            let nested =
                NestedDataset { plan: plan.get().0.clone(), owner: Some(PyObject::new(object)?) };
            return Ok(Value::Opaque(Arc::new(nested)));
        }
        let value = if plain.is(object) { None } else { self.read_plain(&plain, depth)? };
        value.map_or_else(|| Ok(Value::Opaque(PyObject::new(object)?)), Ok)
    }

    /// Reads the kinds of object that need no help from Python.
    fn read_plain(&mut self, object: &Bound<'_, PyAny>, depth: u64) -> PyResult<Option<Value>> {
        limits::NESTING.check(depth).raise()?;
        Ok(if let Ok(array) = object.cast_exact::<PyUntypedArray>() {
            if array.dtype().kind() == b'O' {
                Some(self.read_objects(array, depth)?)
            } else {
                arrays::from_array(array, self.copy)?.map(Value::from)
            }
        } else if let Ok(tuple) = object.cast::<PyTuple>() {
            let items =
                tuple.iter().map(|item| self.read_at(&item, depth + 1)).collect::<PyResult<_>>()?;
            Some(Value::Nest(tuple_layout(tuple)?, items))
        } else if let Ok(dict) = object.cast_exact::<PyDict>() {
            self.read_dict(dict, depth)?
        } else if let Ok(truth) = object.cast_exact::<PyBool>() {
            Some(truth.is_true().into())
        } else if object.is_exact_instance_of::<PyInt>() {
            object
                .extract::<i64>()
                .map(Value::from)
                .or_else(|_| object.extract::<u64>().map(Value::from))
                .ok()
        } else if let Ok(number) = object.cast_exact::<PyFloat>() {
            Some(number.value().into())
        } else if let Ok(text) = object.cast_exact::<PyString>() {
            text.to_str().ok().map(Value::from)
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            Some(Value::bytes(bytes.as_bytes().to_vec()))
        } else if object.is_none() {
            Some(Value::None)
        } else {
            arrays::from_scalar(object)?.map(Value::from)
        })
    }

    fn read_objects(&mut self, array: &Bound<'_, PyUntypedArray>, depth: u64) -> PyResult<Value> {
        let flat = array.getattr(intern!(array.py(), "flat"))?;
        let mut items: Vec<_> = flat
            .try_iter()?
            .map(|item| self.read_at(&item?, depth + 1))
            .collect::<PyResult<_>>()?;
        Ok(if array.ndim() == 0 {
            items.remove(0)
        } else {
            Value::Objects(Arc::new(Objects { shape: array.shape().into(), items }))
        })
    }

    fn read_dict(&mut self, dict: &Bound<'_, PyDict>, depth: u64) -> PyResult<Option<Value>> {
        const MOST_KNOWN: usize = 16;
        let (keys, items): (Vec<_>, Vec<_>) = dict.iter().unzip();
        let names: Option<Vec<&str>> =
            keys.iter().map(|key| key.cast::<PyString>().ok()?.to_str().ok()).collect();
        let Some(names) = names else { return Ok(None) };
        let known = self
            .known_keys
            .iter()
            .find(|known| known.iter().map(|key| &**key).eq(names.iter().copied()));
        let keys = known.cloned().unwrap_or_else(|| {
            self.known_keys.truncate(MOST_KNOWN);
            self.known_keys.push_mut(names.into_iter().map(Arc::from).collect()).clone()
        });
        let items =
            items.iter().map(|item| self.read_at(item, depth + 1)).collect::<PyResult<_>>()?;
        Ok(Some(Value::Nest(Layout::Dict(keys), items)))
    }
}

pub fn tuple_layout(tuple: &Bound<'_, PyTuple>) -> PyResult<Layout> {
    if tuple.is_exact_instance_of::<PyTuple>() {
        return Ok(Layout::Tuple);
    }
    let Some(fields) = tuple.getattr_opt(intern!(tuple.py(), "_fields"))? else {
        return Ok(Layout::Tuple);
    };
    let (class, fields) = (tuple.get_type(), fields.extract::<Vec<String>>()?);
    let fields = fields.into_iter().map(Arc::from).collect();
    Ok(Layout::Named(Arc::new(NamedTuple {
        name: class.name()?.to_string(),
        fields,
        class: Value::Opaque(PyObject::new(&class)?),
    })))
}

/// The Python object for `value`, whose arrays it views and may write into. So the value must
/// have come from `into_exclusive` or `into_exclusive_rows`.
pub fn to_python(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    Ok(match value {
        Value::None => py.None().into_bound(py),
        Value::Tensor(tensor) => arrays::to_python(py, tensor)?,
        Value::Lazy(lazy) => arrays::to_python(py, lazy.compute().raise()?)?,
        Value::Bytes(blob) => PyBytes::new(py, &blob.data).into_any(),
        Value::Str(text) => PyString::new(py, &text).into_any(),
        Value::Objects(objects) => {
            let Objects { shape, items } = Arc::unwrap_or_clone(objects);
            objects_to_python(py, shape, items)?
        }
        Value::Nest(layout, items) => nest_to_python(
            py,
            &layout,
            items.into_iter().map(|item| to_python(py, item)).collect::<PyResult<_>>()?,
        )?,
        Value::Opaque(opaque) => opaque_to_python(py, &*opaque)?,
        Value::Failed(error) => return Err(errors::to_python(error)),
    })
}

fn objects_to_python(
    py: Python<'_>,
    shape: Shape,
    items: Vec<Value>,
) -> PyResult<Bound<'_, PyAny>> {
    let items = items.into_iter().map(|item| to_python(py, item).map(Bound::unbind));
    // Copied so that NumPy owns the references, and releases any that are overwritten.
    let array = PyArray1::from_vec(py, items.collect::<PyResult<_>>()?)
        .call_method0(intern!(py, "copy"))?;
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
