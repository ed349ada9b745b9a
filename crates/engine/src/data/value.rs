//! One element: a leaf, or a nest of them.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::{Error, ErrorKind, Lazy, Origin, Result, Scalar, Shape, Spec, Tensor};

#[derive(Clone)]
pub enum Value {
    None,
    Tensor(Tensor),
    Lazy(Arc<dyn Lazy>),
    Bytes(Blob),
    Str(Arc<str>),
    /// An array of leaves that are not numbers, such as a batch of strings.
    Objects(Arc<Objects>),
    Nest(Layout, Vec<Value>),
    Opaque(Arc<dyn Opaque>),
    /// An element that could not be made. It keeps its position, passes through later steps and is
    /// raised when the consumer reaches it. It never appears inside another value.
    Failed(Error),
}

#[derive(Clone, Debug)]
pub struct Blob {
    pub data: Bytes,
    /// The file that the bytes are, for error messages.
    pub file: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Objects {
    pub shape: Shape,
    pub items: Vec<Value>,
}

pub type Keys = Arc<[Arc<str>]>;

#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    Tuple,
    /// A list as a function returned it. See [`Value::into_arrays`].
    List,
    /// A list whose items are batched position by position.
    Parts,
    Dict(Keys),
    Named(Arc<NamedTuple>),
}

#[derive(Debug)]
pub struct NamedTuple {
    pub name: String,
    pub fields: Keys,
    /// The host language's class, if it is known.
    pub class: Value,
}

impl PartialEq for NamedTuple {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.fields == other.fields
    }
}

/// Something that the engine only carries: a Python object, or a nested dataset.
pub trait Opaque: Any + Send + Sync {
    fn type_name(&self) -> String;

    /// Whether it stands for an array, which [`Opaque::to_tensor`] then gives if it is of numbers.
    fn is_array(&self) -> bool {
        false
    }

    /// The array that it stands for, if any; a Pillow image has one.
    fn to_tensor(&self) -> Result<Option<Tensor>> {
        Ok(None)
    }

    /// Plain values that a file can hold in its place, if there are any.
    fn for_file(&self) -> Result<Option<Value>> {
        Ok(None)
    }

    /// A copy for a function that may write into it, if it is data that someone else can see.
    /// `is_shared` tells whether the engine holds it elsewhere too.
    fn copy_for_writing(&self, _is_shared: bool) -> Result<Option<Arc<dyn Opaque>>> {
        Ok(None)
    }

    /// A copy that can be changed without changing this one, if it can be changed at all.
    fn duplicate(&self) -> Result<Option<Arc<dyn Opaque>>> {
        Ok(None)
    }

    /// Text that changes whenever its contents do, for keying a file cache, if there is any.
    fn content_key(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Roughly the memory that it holds.
    fn held_bytes(&self) -> usize {
        size_of_val(self)
    }
}

impl Layout {
    pub fn keys(&self) -> Option<&Keys> {
        match self {
            Self::Tuple | Self::List | Self::Parts => None,
            Self::Dict(keys) => Some(keys),
            Self::Named(named) => Some(&named.fields),
        }
    }

    pub fn position(&self, key: &str) -> Option<usize> {
        self.keys()?.iter().position(|known| **known == *key)
    }

    /// How Python would reach item `index`, as in `['label']`.
    pub fn subscript(&self, index: usize) -> String {
        match self {
            Self::Tuple | Self::List | Self::Parts => format!("[{index}]"),
            Self::Dict(keys) => format!("['{}']", keys[index]),
            Self::Named(named) => format!(".{}", named.fields[index]),
        }
    }

    /// Puts `items`, which are laid out as `from`, in this layout's order. Dicts match whatever
    /// the order of their keys. The items come back untouched if the layouts differ.
    pub fn arrange<T>(&self, from: &Layout, items: Vec<T>) -> Result<Vec<T>, Vec<T>> {
        if self == from {
            return Ok(items);
        }
        let (Self::Dict(keys), Self::Dict(theirs)) = (self, from) else { return Err(items) };
        let order: Option<Vec<_>> = theirs.iter().map(|key| self.position(key)).collect();
        let Some(order) = order.filter(|_| keys.len() == theirs.len()) else { return Err(items) };
        let mut placed: Vec<_> = order.into_iter().zip(items).collect();
        placed.sort_by_key(|(position, _)| *position);
        Ok(placed.into_iter().map(|(_, item)| item).collect())
    }
}

impl Value {
    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Self {
        Self::Nest(Layout::Tuple, items.into_iter().collect())
    }

    pub fn dict<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        let (keys, items): (Vec<_>, _) =
            entries.into_iter().map(|(key, item)| (key.into(), item)).unzip();
        Self::Nest(Layout::Dict(keys.into()), items)
    }

    pub fn bytes(data: impl Into<Bytes>) -> Self {
        Self::Bytes(Blob { data: data.into(), file: None })
    }

    /// A one-dimensional array of leaves that are not numbers.
    pub fn objects(items: Vec<Value>) -> Self {
        Self::Objects(Arc::new(Objects { shape: Shape::from_slice(&[items.len()]), items }))
    }

    /// The error for finding this value where `wanted` was needed.
    pub fn is_not(&self, wanted: &str) -> Error {
        Error::wrong_type(format!("expected {wanted}, found {}", Spec::of(self)))
    }

    /// The array, computed if it is lazy.
    pub fn to_tensor(&self) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor.clone()),
            Self::Lazy(lazy) => lazy.compute(),
            Self::Opaque(opaque) => opaque.to_tensor()?.ok_or_else(|| self.is_not("an array")),
            _ => Err(self.is_not("an array")),
        }
    }

    /// The contents of `bytes` or `str`.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        match self {
            Self::Bytes(blob) => Ok(&blob.data),
            Self::Str(text) => Ok(text.as_bytes()),
            _ => Err(self.is_not("bytes")),
        }
    }

    /// The text of `str`, or of `bytes` in UTF-8.
    pub fn as_str(&self) -> Result<&str> {
        match self {
            Self::Str(text) => Ok(text),
            Self::Bytes(blob) => str::from_utf8(&blob.data)
                .map_err(|error| Error::data(format!("not text: {error}"))),
            _ => Err(self.is_not("a string")),
        }
    }

    pub fn to_i64(&self) -> Result<i64> {
        match self {
            Self::Tensor(tensor) if tensor.count() == 1 => Ok(tensor.to_i64s()?[0]),
            Self::Opaque(opaque) if opaque.is_array() => Self::from(self.to_tensor()?).to_i64(),
            _ => Err(self.is_not("one integer")),
        }
    }

    pub fn to_f64(&self) -> Result<f64> {
        match self {
            Self::Tensor(tensor) if tensor.count() == 1 => Ok(tensor.to_f64s()[0]),
            Self::Opaque(opaque) if opaque.is_array() => Self::from(self.to_tensor()?).to_f64(),
            _ => Err(self.is_not("one number")),
        }
    }

    /// What Python's `if` would make of the value.
    pub fn truth(&self) -> Result<bool> {
        match self {
            Self::None => Ok(false),
            Self::Tensor(list) if list.origin() == Origin::Python && !list.shape().is_empty() => {
                Ok(list.shape()[0] > 0)
            }
            Self::Nest(Layout::List, items) => Ok(!items.is_empty()),
            Self::Tensor(tensor) if tensor.count() == 1 => Ok(tensor.to_f64s()[0] != 0.0),
            Self::Opaque(opaque) if opaque.is_array() => Self::from(self.to_tensor()?).truth(),
            Self::Bytes(_) | Self::Str(_) => Ok(!self.as_bytes()?.is_empty()),
            _ => Err(self.is_not("one truth value")),
        }
    }

    pub fn opaque<T: Opaque>(&self) -> Option<&T> {
        let Self::Opaque(opaque) = self else { return None };
        (&**opaque as &dyn Any).downcast_ref()
    }

    /// An entry of a dict, or a field of a named tuple.
    pub fn get(&self, key: &str) -> Result<&Value> {
        let Self::Nest(layout, items) = self else { return Err(self.is_not("a dict")) };
        let keys = layout.keys().ok_or_else(|| self.is_not("a dict"))?;
        let missing =
            || Error::new(ErrorKind::Key, format!("no key '{key}' among: {}", keys.join(", ")));
        layout.position(key).map(|position| &items[position]).ok_or_else(missing)
    }

    /// The shape of an array of any kind. Other leaves are scalars.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Tensor(tensor) => tensor.shape(),
            Self::Lazy(lazy) => lazy.shape(),
            Self::Objects(objects) => &objects.shape,
            _ => &[],
        }
    }

    #[inline]
    pub fn failure(&self) -> Option<&Error> {
        if let Self::Failed(error) = self { Some(error) } else { None }
    }

    pub fn into_result(self) -> Result<Self> {
        if let Self::Failed(error) = self { Err(error) } else { Ok(self) }
    }

    pub fn for_each_leaf<'a>(&'a self, visit: &mut impl FnMut(&'a Value)) {
        match self {
            Self::Nest(_, items) => items.iter().for_each(|item| item.for_each_leaf(visit)),
            leaf => visit(leaf),
        }
    }

    pub fn map_leaves(self, change: &mut impl FnMut(Value) -> Result<Value>) -> Result<Self> {
        match self {
            Self::Nest(layout, items) => {
                let items = items.into_iter().map(|item| item.map_leaves(change));
                Ok(Self::Nest(layout, items.collect::<Result<_>>()?))
            }
            leaf => change(leaf),
        }
    }

    pub fn has_lazy(&self) -> bool {
        match self {
            Self::Nest(_, items) => items.iter().any(Self::has_lazy),
            leaf => matches!(leaf, Self::Lazy(_)),
        }
    }

    /// Computes every lazy array within.
    pub fn force(self) -> Result<Self> {
        if !self.has_lazy() {
            return Ok(self);
        }
        self.map_leaves(&mut |leaf| match leaf {
            Self::Lazy(lazy) => Ok(lazy.compute()?.into()),
            leaf => Ok(leaf),
        })
    }

    /// The value computed and in memory of its own, so that its holder may write into it.
    pub fn into_exclusive(self) -> Result<Self> {
        if self.is_exclusive_arrays() {
            return Ok(self);
        }
        self.map_leaves(&mut |leaf| match leaf {
            Self::Lazy(lazy) => Ok(lazy.compute()?.into()),
            Self::Tensor(tensor) => Ok(tensor.into_exclusive()?.into()),
            Self::Opaque(opaque) => {
                let copy = opaque.copy_for_writing(Arc::strong_count(&opaque) > 1)?;
                Ok(Self::Opaque(copy.unwrap_or(opaque)))
            }
            Self::Objects(objects)
                if !objects
                    .items
                    .iter()
                    .all(|item| matches!(item, Self::Str(_) | Self::Bytes(_))) =>
            {
                let Objects { shape, items } = Arc::unwrap_or_clone(objects);
                let items = items.into_iter().map(Self::into_exclusive).collect::<Result<_>>()?;
                Ok(Self::Objects(Arc::new(Objects { shape, items })))
            }
            leaf => Ok(leaf),
        })
    }

    fn is_exclusive_arrays(&self) -> bool {
        match self {
            Self::Tensor(tensor) => tensor.is_exclusive(),
            Self::Nest(_, items) => items.iter().all(Self::is_exclusive_arrays),
            _ => false,
        }
    }

    /// The value for keeping a long while: a small view is copied, so that it does not pin the
    /// block that it was cut from. Lazy arrays stay lazy.
    pub fn detach(self) -> Result<Self> {
        const LARGE: usize = 64 << 10;
        self.map_leaves(&mut |leaf| match leaf {
            Self::Tensor(tensor) if tensor.bytes().len() < LARGE => {
                Ok(tensor.into_exclusive()?.into())
            }
            Self::Bytes(Blob { data, file }) if data.len() < LARGE && !data.is_unique() => {
                Ok(Self::Bytes(Blob { data: Bytes::copy_from_slice(&data), file }))
            }
            leaf => Ok(leaf),
        })
    }

    /// Roughly the memory that the value holds.
    pub fn held_bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::None | Self::Failed(_) => 0,
                Self::Tensor(tensor) => tensor.bytes().len(),
                Self::Lazy(lazy) => lazy.held_bytes(),
                Self::Bytes(blob) => blob.data.len(),
                Self::Str(text) => text.len(),
                Self::Objects(objects) => objects.items.iter().map(Self::held_bytes).sum(),
                Self::Nest(_, items) => items.iter().map(Self::held_bytes).sum(),
                Self::Opaque(opaque) => opaque.held_bytes(),
            }
    }
}

impl From<Tensor> for Value {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl<T: Scalar> From<T> for Value {
    #[inline]
    fn from(item: T) -> Self {
        Self::Tensor(Tensor::scalar(item))
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Tensor(Tensor::boolean(truth))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Str(text.into())
    }
}

impl From<Result<Value>> for Value {
    #[inline]
    fn from(result: Result<Value>) -> Self {
        result.unwrap_or_else(Self::Failed)
    }
}

/// Equal structure and bits. Lazy and opaque values are equal only to themselves.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, Self::None) => true,
            (Self::Tensor(a), Self::Tensor(b)) => a == b,
            (Self::Lazy(a), Self::Lazy(b)) => Arc::ptr_eq(a, b),
            (Self::Bytes(a), Self::Bytes(b)) => a.data == b.data,
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::Objects(a), Self::Objects(b)) => a == b,
            (Self::Nest(a, these), Self::Nest(b, those)) => a == b && these == those,
            (Self::Opaque(a), Self::Opaque(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(tensor) => tensor.fmt(f),
            Self::Str(text) => text.fmt(f),
            Self::Bytes(blob) if blob.data.len() <= 64 => blob.data.fmt(f),
            Self::Objects(objects) => objects.items.fmt(f),
            Self::Nest(layout, items) => match layout.keys() {
                Some(keys) => f.debug_map().entries(keys.iter().zip(items)).finish(),
                None => f.debug_list().entries(items).finish(),
            },
            Self::Failed(error) => error.fmt(f),
            other => write!(f, "{}", Spec::of(other)),
        }
    }
}
