//! Rust's own types, to and from elements.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use headrace_engine::half::{bf16, f16};
use headrace_engine::{Layout, Scalar, Shape, shape_text};
use ndarray::{Array, ArrayView, Dimension};

use crate::{Bytes, DType, Dataset, Error, Result, Tensor, Value};

/// A type that an element can be read as. Nothing is cast: the dtype must be the type's own.
pub trait FromValue: Sized {
    /// Fails if the element has another structure, dtype or rank.
    fn from_value(value: Value) -> Result<Self>;
}

/// A type that can be an element.
pub trait IntoValue {
    /// Fails for want of memory, or on a path that is not UTF-8.
    fn into_value(self) -> Result<Value>;
}

/// Views a [`Tensor`] as an `ndarray`.
pub trait TensorExt {
    /// The items, without a copy. Fails on another dtype or rank.
    fn view<T: Scalar, D: Dimension>(&self) -> Result<ArrayView<'_, T, D>>;
}

impl TensorExt for Tensor {
    fn view<T: Scalar, D: Dimension>(&self) -> Result<ArrayView<'_, T, D>> {
        let (items, rank) = (self.items()?, D::NDIM.unwrap_or(self.shape().len()));
        if rank != self.shape().len() {
            return Err(wrong_rank(rank, self.shape()));
        }
        let mut shape = D::zeros(rank);
        self.shape().iter().enumerate().for_each(|(axis, &size)| shape[axis] = size);
        ArrayView::from_shape(shape, items).map_err(Error::wrong_type)
    }
}

fn wrong_rank(rank: usize, found: &[usize]) -> Error {
    Error::wrong_type(format!("expected {rank} axes, found shape {}", shape_text(found)))
}

impl FromValue for Value {
    fn from_value(value: Value) -> Result<Self> {
        Ok(value)
    }
}

impl FromValue for Tensor {
    #[inline]
    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::Tensor(tensor) => Ok(tensor),
            other => other.to_tensor(),
        }
    }
}

impl FromValue for String {
    fn from_value(value: Value) -> Result<Self> {
        value.as_str().map(Self::from)
    }
}

impl FromValue for bool {
    fn from_value(value: Value) -> Result<Self> {
        value.truth()
    }
}

impl FromValue for Vec<String> {
    fn from_value(value: Value) -> Result<Self> {
        list_of(value)
    }
}

/// The items of an array of anything but numbers.
pub(crate) fn list_of<T: FromValue>(value: Value) -> Result<Vec<T>> {
    let Value::Objects(objects) = &value else {
        return Err(value.is_not("an array of strings or other objects"));
    };
    objects.items.iter().cloned().map(T::from_value).collect()
}

impl FromValue for Bytes {
    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::Bytes(blob) => Ok(blob.data),
            other => other.as_bytes().map(Self::copy_from_slice),
        }
    }
}

impl FromValue for Vec<Bytes> {
    fn from_value(value: Value) -> Result<Self> {
        list_of(value)
    }
}

impl FromValue for Vec<bool> {
    fn from_value(value: Value) -> Result<Self> {
        match value.to_tensor()? {
            flags if flags.dtype() == DType::Bool && flags.shape().len() == 1 => {
                Ok(flags.bytes().iter().map(|&flag| flag != 0).collect())
            }
            _ => Err(value.is_not("a row of bool")),
        }
    }
}

impl FromValue for PathBuf {
    fn from_value(value: Value) -> Result<Self> {
        value.as_str().map(Self::from)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Result<Self> {
        if matches!(value, Value::None) { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

impl<T: FromValue> FromValue for HashMap<String, T> {
    fn from_value(value: Value) -> Result<Self> {
        BTreeMap::from_value(value).map(Self::from_iter)
    }
}

impl<T: Scalar, D: Dimension> FromValue for Array<T, D> {
    fn from_value(value: Value) -> Result<Self> {
        Ok(value.to_tensor()?.view()?.to_owned())
    }
}

impl<T: FromValue> FromValue for BTreeMap<String, T> {
    fn from_value(value: Value) -> Result<Self> {
        let Value::Nest(Layout::Dict(keys), items) = value else {
            return Err(value.is_not("a dict"));
        };
        keys.iter()
            .zip(items)
            .map(|(key, item)| Ok((key.to_string(), T::from_value(item)?)))
            .collect()
    }
}

impl FromValue for Dataset {
    fn from_value(value: Value) -> Result<Self> {
        let nested = value.opaque::<headrace_engine::NestedDataset>();
        nested.map(|nested| nested.plan.clone().into()).ok_or_else(|| value.is_not("a dataset"))
    }
}

macro_rules! as_they_are {
    ($($type:ty),*) => {$(
        impl IntoValue for $type {
            fn into_value(self) -> Result<Value> {
                Ok(self.into())
            }
        }
    )*};
}

as_they_are!(Value, Tensor, bool, &str);

macro_rules! numbers {
    ($($type:ty),*) => {$(
        as_they_are!($type);

        impl FromValue for $type {
            fn from_value(value: Value) -> Result<Self> {
                let tensor = Tensor::from_value(value)?;
                match (tensor.shape(), tensor.items::<$type>()?) {
                    ([], &[number]) => Ok(number),
                    (shape, _) => Err(wrong_rank(0, shape)),
                }
            }
        }

        impl FromValue for Vec<$type> {
            fn from_value(value: Value) -> Result<Self> {
                Ok(value.to_tensor()?.view::<$type, ndarray::Ix1>()?.to_vec())
            }
        }

        impl IntoValue for Vec<$type> {
            fn into_value(self) -> Result<Value> {
                Tensor::from_vec(&[self.len()], self).map(Value::from)
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64);

impl IntoValue for String {
    fn into_value(self) -> Result<Value> {
        Ok(Value::Str(self.into()))
    }
}

impl IntoValue for Bytes {
    fn into_value(self) -> Result<Value> {
        Ok(Value::bytes(self))
    }
}

pub(crate) fn path_text(path: &Path) -> Result<&str> {
    let refusal = || Error::plan("the path is not UTF-8").in_file(path.display());
    path.to_str().ok_or_else(|| refusal().remedy("Rename it"))
}

impl IntoValue for &Path {
    fn into_value(self) -> Result<Value> {
        path_text(self).map(Value::from)
    }
}

impl IntoValue for PathBuf {
    fn into_value(self) -> Result<Value> {
        self.as_path().into_value()
    }
}

impl IntoValue for &Value {
    fn into_value(self) -> Result<Value> {
        Ok(self.clone())
    }
}

impl<T: IntoValue> IntoValue for Option<T> {
    fn into_value(self) -> Result<Value> {
        self.map_or(Ok(Value::None), T::into_value)
    }
}

impl IntoValue for Vec<String> {
    fn into_value(self) -> Result<Value> {
        Ok(Value::objects(self.into_iter().map(|text| Value::Str(text.into())).collect()))
    }
}

impl<T: Scalar, D: Dimension> IntoValue for Array<T, D> {
    fn into_value(self) -> Result<Value> {
        if !self.is_standard_layout() {
            return self.view().into_value();
        }
        let (shape, count) = (Shape::from_slice(self.shape()), self.len());
        let (items, start) = self.into_raw_vec_and_offset();
        let tensor = match items.len() == count {
            true => Tensor::from_vec(&shape, items),
            false => Tensor::from_slice(&shape, &items[start.unwrap_or(0)..][..count]),
        };
        tensor.map(Value::from)
    }
}

impl<T: Scalar, D: Dimension> IntoValue for ArrayView<'_, T, D> {
    fn into_value(self) -> Result<Value> {
        let standard = self.as_standard_layout();
        Tensor::from_slice(self.shape(), standard.as_slice().unwrap_or_default()).map(Value::from)
    }
}

impl<T: IntoValue> IntoValue for BTreeMap<String, T> {
    fn into_value(self) -> Result<Value> {
        let entries: Result<Vec<_>> =
            self.into_iter().map(|(key, item)| Ok((key, item.into_value()?))).collect();
        entries.map(Value::dict)
    }
}

impl IntoValue for Dataset {
    fn into_value(self) -> Result<Value> {
        Ok(self.plan().clone().into())
    }
}

macro_rules! tuples {
    ($($len:literal: ($($T:ident $item:ident),*))*) => {$(
        impl<$($T: FromValue),*> FromValue for ($($T,)*) {
            fn from_value(value: Value) -> Result<Self> {
                let [$($item),*] = items_of::<$len>(value)?;
                Ok(($($T::from_value($item)?,)*))
            }
        }

        impl<$($T: IntoValue),*> IntoValue for ($($T,)*) {
            fn into_value(self) -> Result<Value> {
                let ($($item,)*) = self;
                Ok(Value::tuple([$($item.into_value()?),*]))
            }
        }
    )*};
}

tuples!(2: (A a, B b) 3: (A a, B b, C c) 4: (A a, B b, C c, D d) 5: (A a, B b, C c, D d, E e));

fn items_of<const N: usize>(value: Value) -> Result<[Value; N]> {
    let other = match value {
        Value::Nest(layout @ (Layout::Tuple | Layout::Named(_)), items) => match items.try_into() {
            Ok(items) => return Ok(items),
            Err(items) => Value::Nest(layout, items),
        },
        other => other,
    };
    Err(other.is_not(&format!("a tuple of {N}")))
}
