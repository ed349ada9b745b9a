//! NumPy arrays and scalars, to and from tensors.

use std::ffi::c_int;
use std::ptr::{NonNull, null_mut};

use headrace_engine::{DType, Tensor};
use numpy::npyffi::{self, NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use crate::errors::Raise;

/// The base of an array that views the engine's memory, which returns to the pool with it.
#[pyclass(frozen, module = "headrace._native")]
struct Memory(#[expect(dead_code, reason = "keeps the memory alive")] Tensor);

pub fn descriptor(py: Python<'_>, dtype: DType) -> PyResult<&Bound<'_, PyArrayDescr>> {
    static DESCRIPTORS: [PyOnceLock<Py<PyArrayDescr>>; DType::ALL.len()] =
        [const { PyOnceLock::new() }; _];
    let found = DESCRIPTORS[dtype as usize].get_or_try_init(py, || {
        if dtype == DType::BF16 {
            py.import("ml_dtypes")?;
        }
        PyArrayDescr::new(py, dtype.name()).map(Bound::unbind)
    });
    Ok(found?.bind(py))
}

/// The engine's type for a NumPy type in the machine's byte order.
pub fn dtype_of(descriptor: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    if descriptor.is_native_byteorder() == Some(false) {
        return None;
    }
    Some(match (descriptor.kind(), descriptor.itemsize()) {
        (b'b', 1) => DType::Bool,
        (b'u', 1) => DType::U8,
        (b'u', 2) => DType::U16,
        (b'u', 4) => DType::U32,
        (b'u', 8) => DType::U64,
        (b'i', 1) => DType::I8,
        (b'i', 2) => DType::I16,
        (b'i', 4) => DType::I32,
        (b'i', 8) => DType::I64,
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        (b'f' | b'V', 2) => {
            DType::from_name(&descriptor.getattr("name").ok()?.extract::<String>().ok()?)?
        }
        _ => return None,
    })
}

/// A NumPy scalar, or a writable array that views the tensor. No other tensor may see its items.
pub fn to_python(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let descriptor = descriptor(py, tensor.dtype())?;
    let Some(address) = tensor.address().filter(|_| !tensor.shape().is_empty()) else {
        let item = tensor.bytes().as_ptr().cast_mut().cast();
        // SAFETY: `item` holds one item of the descriptor's type, which NumPy copies.
        return unsafe {
            Bound::from_owned_ptr_or_err(
                py,
                PY_ARRAY_API.PyArray_Scalar(py, item, descriptor.as_dtype_ptr(), null_mut()),
            )
        };
    };
    let mut dims: headrace_engine::Shape = tensor.shape().into();
    let base = Bound::new(py, Memory(tensor))?;
    // SAFETY: `address` holds a C-contiguous array of these dimensions for as long as `base` lives,
    // and the array takes over `base`. Both calls steal the references that they are given.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descriptor.clone().into_dtype_ptr(),
            dims.len() as c_int,
            dims.as_mut_ptr().cast::<npy_intp>(),
            null_mut(),
            address.as_ptr().cast(),
            npyffi::NPY_ARRAY_WRITEABLE,
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        if PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base.into_ptr()) != 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(array)
    }
}

/// The array as a tensor, if it is a plain, contiguous array of numbers.
pub fn from_array(array: &Bound<'_, PyUntypedArray>, copy: bool) -> PyResult<Option<Tensor>> {
    let Some(dtype) =
        dtype_of(&array.dtype()).filter(|_| array.is_c_contiguous() && array.is_aligned())
    else {
        return Ok(None);
    };
    // SAFETY: the pointer is that of a live array.
    let start = NonNull::new(
        unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data }.cast::<u8>(),
    );
    let Some(start) = start.filter(|_| !array.is_empty()) else {
        return Tensor::from_bytes(dtype, array.shape(), &[]).map(Some).raise();
    };
    if copy || array.ndim() == 0 {
        // SAFETY: a contiguous array holds this many bytes.
        let bytes =
            unsafe { std::slice::from_raw_parts(start.as_ptr(), array.len() * dtype.size()) };
        return Tensor::from_bytes(dtype, array.shape(), bytes).map(Some).raise();
    }
    // SAFETY: the array is aligned and contiguous, and NumPy will not resize it while it is referenced.
    Ok(Some(unsafe { Tensor::from_foreign(dtype, array.shape(), start, array.clone().unbind()) }))
}

/// The object as a tensor, if it is a NumPy scalar of one of the commonest types.
#[inline]
pub fn from_common_scalar(object: &Bound<'_, PyAny>) -> Option<Tensor> {
    const COMMON: [DType; 6] =
        [DType::I64, DType::F32, DType::F64, DType::U8, DType::I32, DType::Bool];
    static CLASSES: PyOnceLock<[Option<Py<PyType>>; COMMON.len()]> = PyOnceLock::new();
    let py = object.py();
    let class_of = |dtype| Some(descriptor(py, dtype).ok()?.typeobj().unbind());
    let classes = CLASSES.get_or_init(py, || COMMON.map(class_of));
    let is_its = |class: &Option<Py<PyType>>| {
        class.as_ref().is_some_and(|class| class.as_ptr() == object.get_type_ptr().cast())
    };
    let dtype = COMMON[classes.iter().position(is_its)?];
    // SAFETY: such a scalar holds its item straight after the object's header, aligned. NumPy's C
    // API guarantees that, as its macro `PyArrayScalar_VAL` reads it there.
    Some(unsafe {
        let item = object.as_ptr().add(1);
        match dtype {
            DType::I64 => Tensor::scalar(*item.cast::<i64>()),
            DType::F32 => Tensor::scalar(*item.cast::<f32>()),
            DType::F64 => Tensor::scalar(*item.cast::<f64>()),
            DType::U8 => Tensor::scalar(*item.cast::<u8>()),
            DType::I32 => Tensor::scalar(*item.cast::<i32>()),
            _ => Tensor::boolean(*item.cast::<u8>() != 0),
        }
    })
}

/// The object as a tensor, if it is a NumPy scalar of one of the engine's types.
pub fn from_scalar(object: &Bound<'_, PyAny>) -> PyResult<Option<Tensor>> {
    let py = object.py();
    // SAFETY: both arguments are live objects.
    if unsafe {
        pyo3::ffi::PyObject_TypeCheck(
            object.as_ptr(),
            npyffi::get_type_object(py, NpyTypes::PyGenericArrType_Type),
        )
    } == 0
    {
        return Ok(None);
    }
    // SAFETY: the object is a NumPy scalar, and the call returns a new reference to an array.
    let array = unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            PY_ARRAY_API.PyArray_FromScalar(py, object.as_ptr(), null_mut()),
        )
    }?;
    from_array(array.cast()?, true)
}
