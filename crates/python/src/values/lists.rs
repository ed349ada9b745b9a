//! Even lists of Python's numbers, read as one array.

use headrace_engine::{DType, Origin, Shape, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList};

use crate::errors::Raise;

const MOST_AXES: usize = 32;

/// The array whose `tolist()` equals `list` in values and types, if there is one.
pub(super) fn as_array(list: &Bound<'_, PyList>) -> PyResult<Option<Tensor>> {
    let (mut shape, mut first) = (Shape::new(), Some(list.as_any().clone()));
    while let Some(inner) = first.as_ref().and_then(|item| item.cast_exact::<PyList>().ok())
        && shape.len() < MOST_AXES
    {
        shape.push(inner.len());
        first = inner.iter().next();
    }
    let (dtype, write): (DType, Write) = match first {
        Some(item) if item.is_exact_instance_of::<PyInt>() => (DType::I64, write_int),
        Some(item) if item.is_exact_instance_of::<PyBool>() => (DType::Bool, write_bool),
        Some(item) if !item.is_exact_instance_of::<PyFloat>() => return Ok(None),
        _ => (DType::F64, write_float),
    };
    // A long first row must not have memory set aside for rows that are shorter.
    if !is_even(list, &shape) {
        return Ok(None);
    }
    let mut is_uniform = false;
    let array = Tensor::build_bytes(dtype, &shape, |mut out| {
        is_uniform = fill(list, shape.len(), write, &mut out).is_some();
        Ok(())
    });
    Ok(Some(array.raise()?.with_origin(Origin::Python)).filter(|_| is_uniform))
}

fn is_even(list: &Bound<'_, PyList>, shape: &[usize]) -> bool {
    let is_even_row =
        |row: Bound<'_, PyAny>| row.cast_exact().is_ok_and(|row| is_even(row, &shape[1..]));
    list.len() == shape[0] && (shape.len() == 1 || list.iter().all(is_even_row))
}

/// Writes an item at the start of `out` and moves on, unless it is of another type.
type Write = fn(&Bound<'_, PyAny>, &mut &mut [u8]) -> Option<()>;

fn fill(list: &Bound<'_, PyList>, rank: usize, write: Write, out: &mut &mut [u8]) -> Option<()> {
    list.iter().try_for_each(|item| match rank {
        1 => write(&item, out),
        _ => fill(item.cast_exact().ok()?, rank - 1, write, out),
    })
}

fn put<const N: usize>(bytes: [u8; N], out: &mut &mut [u8]) -> Option<()> {
    out.split_off_mut(..N).map(|item| item.copy_from_slice(&bytes))
}

fn write_int(item: &Bound<'_, PyAny>, out: &mut &mut [u8]) -> Option<()> {
    put(item.cast_exact::<PyInt>().ok()?.extract::<i64>().ok()?.to_ne_bytes(), out)
}

fn write_float(item: &Bound<'_, PyAny>, out: &mut &mut [u8]) -> Option<()> {
    put(item.cast_exact::<PyFloat>().ok()?.value().to_ne_bytes(), out)
}

fn write_bool(item: &Bound<'_, PyAny>, out: &mut &mut [u8]) -> Option<()> {
    put([item.cast_exact::<PyBool>().ok()?.is_true().into()], out)
}
