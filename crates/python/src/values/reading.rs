//! Python objects as values.

use std::sync::Arc;

use headrace_engine::{
    Keys, Layout, NamedTuple, NestedDataset, Objects, Origin, Tensor, Value, limits,
};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::lists;
use super::object::{PyObject, helpers};
use crate::arrays;
use crate::arrow::ArrowData;
use crate::errors::Raise;
use crate::plan::PyPlan;

/// Where in an element an object stands.
#[derive(Clone, Copy)]
struct Place {
    depth: u64,
    /// Whether nothing but the element leads to the object.
    is_only_holder: bool,
}

fn references(object: &Bound<'_, PyAny>) -> isize {
    // SAFETY: the object is alive.
    unsafe { pyo3::ffi::Py_REFCNT(object.as_ptr()) }
}

fn read(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    Reader::copying().read(object)
}

/// A number of Python's, or a common one of NumPy's.
#[inline]
fn read_number(object: &Bound<'_, PyAny>) -> Option<Tensor> {
    let number = if object.is_exact_instance_of::<PyInt>() {
        let signed = object.extract::<i64>().map(Tensor::scalar);
        signed.or_else(|_| object.extract::<u64>().map(Tensor::scalar)).ok()?
    } else if let Ok(float) = object.cast_exact::<PyFloat>() {
        Tensor::scalar(float.value())
    } else if let Ok(truth) = object.cast_exact::<PyBool>() {
        Tensor::boolean(truth.is_true())
    } else {
        return arrays::from_common_scalar(object);
    };
    Some(number.with_origin(Origin::Python))
}

impl PyObject {
    pub fn new(object: &Bound<'_, PyAny>) -> PyResult<Arc<Self>> {
        Self::with_reader(object, false, read)
    }
}

/// Turns Python objects into values. One reader shares the keys of dicts that have the same.
pub struct Reader {
    copy: bool,
    known_keys: Vec<Keys>,
}

impl Reader {
    /// Copies arrays, images and containers, since whoever made them may write into them again.
    pub fn copying() -> Self {
        Self { copy: true, known_keys: Vec::new() }
    }

    /// Views arrays without a copy.
    pub fn viewing() -> Self {
        Self { copy: false, known_keys: Vec::new() }
    }

    /// The caller is taken to hold `object` once, and no more to write into it if nothing else does.
    #[inline]
    pub fn read(&mut self, object: &Bound<'_, PyAny>) -> PyResult<Value> {
        if let Some(number) = read_number(object) {
            return Ok(number.into());
        }
        let value =
            self.read_at(object, Place { depth: 0, is_only_holder: references(object) == 1 })?;
        if self.copy { value.into_exclusive().raise() } else { Ok(value) }
    }

    fn read_at(&mut self, object: &Bound<'_, PyAny>, place: Place) -> PyResult<Value> {
        if let Some(value) = self.read_plain(object, place)? {
            return Ok(value);
        }
        if let Ok(arrow) = object.cast::<ArrowData>() {
            return Ok(arrow.get().to_value());
        }
        let py = object.py();
        let (plain, origin): (Bound<'_, PyAny>, u64) =
            helpers(py)?.call_method1(intern!(py, "simplify"), (object,))?.extract()?;
        if let Ok(plan) = plain.cast::<PyPlan>() {
            let nested =
                NestedDataset { plan: plan.get().0.clone(), owner: Some(PyObject::new(object)?) };
            return Ok(Value::Opaque(Arc::new(nested)));
        }
        let inner = Place { is_only_holder: false, ..place };
        Ok(match if plain.is(object) { None } else { self.read_plain(&plain, inner)? } {
            Some(Value::Tensor(tensor)) if origin != 0 => {
                tensor.with_origin(Origin::from_number(origin).raise()?).into()
            }
            Some(value) => value,
            None => Value::Opaque(PyObject::with_reader(object, place.is_only_holder, read)?),
        })
    }

    /// Reads the kinds of object that need no help from Python.
    fn read_plain(&mut self, object: &Bound<'_, PyAny>, place: Place) -> PyResult<Option<Value>> {
        limits::NESTING.check(place.depth).raise()?;
        Ok(if let Ok(array) = object.cast_exact::<PyUntypedArray>() {
            if array.dtype().kind() == b'O' {
                Some(self.read_objects(array, place)?)
            } else {
                let origin = if array.ndim() == 0 { Origin::ZeroDim } else { Origin::Native };
                let tensor = arrays::from_array(array, self.copy)?;
                tensor.map(|tensor| tensor.with_origin(origin).into())
            }
        } else if let Ok(tuple) = object.cast::<PyTuple>() {
            Some(Value::Nest(tuple_layout(tuple)?, self.read_items(tuple.iter(), place)?))
        } else if let Ok(dict) = object.cast_exact::<PyDict>() {
            self.read_dict(dict, place)?
        } else if let Some(number) = read_number(object) {
            Some(number.into())
        } else if let Ok(text) = object.cast_exact::<PyString>() {
            text.to_str().ok().map(Value::from)
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            Some(Value::bytes(bytes.as_bytes().to_vec()))
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            Some(match lists::as_array(list)? {
                Some(array) => array.into(),
                None => Value::Nest(Layout::List, self.read_items(list.iter(), place)?),
            })
        } else if object.is_none() {
            Some(Value::None)
        } else {
            arrays::from_scalar(object)?.map(Value::from)
        })
    }

    /// The items of a container at `place`, which gives a new reference to each.
    fn read_items<'py>(
        &mut self,
        items: impl Iterator<Item = Bound<'py, PyAny>>,
        place: Place,
    ) -> PyResult<Vec<Value>> {
        let mut values = Vec::with_capacity(items.size_hint().0);
        for item in items {
            let is_only_holder = place.is_only_holder && references(&item) == 2;
            values.push(self.read_at(&item, Place { depth: place.depth + 1, is_only_holder })?);
        }
        Ok(values)
    }

    fn read_objects(&mut self, array: &Bound<'_, PyUntypedArray>, place: Place) -> PyResult<Value> {
        let flat = array.getattr(intern!(array.py(), "flat"))?;
        let items = flat.try_iter()?.collect::<PyResult<Vec<_>>>()?;
        // The array may be a view of another.
        let mut items =
            self.read_items(items.into_iter(), Place { is_only_holder: false, ..place })?;
        Ok(if array.ndim() == 0 {
            items.remove(0)
        } else {
            Value::Objects(Arc::new(Objects { shape: array.shape().into(), items }))
        })
    }

    fn read_dict(&mut self, dict: &Bound<'_, PyDict>, place: Place) -> PyResult<Option<Value>> {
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
        let items = self.read_items(items.into_iter(), place)?;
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
