//! What is known about elements before they are made.

use std::fmt;

use crate::{DType, Layout, Value, shape_text};

/// A shape in which `None` is a size that is unknown or varies.
pub type Dims = Vec<Option<usize>>;

#[derive(Clone, Debug, PartialEq)]
pub enum LeafType {
    Array(DType),
    Bytes,
    Str,
    /// Anything else, by the name of its type.
    Object(String),
}

/// Everything that a spec states holds for every element.
#[derive(Clone, Debug, PartialEq)]
pub enum Spec {
    Unknown,
    Leaf(Option<LeafType>, Option<Dims>),
    Nest(Layout, Vec<Spec>),
    /// A nested dataset, with the spec of its elements.
    Dataset(Box<Spec>),
}

impl Spec {
    pub fn array(dtype: DType, shape: &[usize]) -> Self {
        Self::Leaf(Some(LeafType::Array(dtype)), Some(shape.iter().copied().map(Some).collect()))
    }

    pub fn scalar(leaf: LeafType) -> Self {
        Self::Leaf(Some(leaf), Some(Vec::new()))
    }

    /// A leaf of which only the shape is known.
    pub fn shaped(dims: Dims) -> Self {
        Self::Leaf(None, Some(dims))
    }

    pub fn of(value: &Value) -> Self {
        match value {
            Value::None => Self::scalar(LeafType::Object("None".into())),
            Value::Tensor(tensor) => Self::array(tensor.dtype(), tensor.shape()),
            Value::Lazy(lazy) => Self::array(lazy.dtype(), lazy.shape()),
            Value::Bytes(_) => Self::scalar(LeafType::Bytes),
            Value::Str(_) => Self::scalar(LeafType::Str),
            Value::Objects(objects) => {
                let leaf = match objects.items.first() {
                    Some(Value::Bytes(_)) => LeafType::Bytes,
                    Some(Value::Str(_)) => LeafType::Str,
                    _ => LeafType::Object("object".into()),
                };
                Self::Leaf(Some(leaf), Some(objects.shape.iter().copied().map(Some).collect()))
            }
            Value::Nest(Layout::List, _) => Self::of(&value.clone().for_consumer().into()),
            Value::Nest(layout, items) => {
                Self::Nest(layout.clone(), items.iter().map(Self::of).collect())
            }
            Value::Opaque(opaque) => match value.opaque::<crate::NestedDataset>() {
                Some(nested) => Self::Dataset(Box::new(nested.plan.spec())),
                None => Self::scalar(LeafType::Object(opaque.type_name())),
            },
            Value::Failed(_) => Self::Unknown,
        }
    }

    pub fn dims(&self) -> Option<&Dims> {
        if let Self::Leaf(_, dims) = self { dims.as_ref() } else { None }
    }

    pub fn dtype(&self) -> Option<DType> {
        if let Self::Leaf(Some(LeafType::Array(dtype)), _) = self { Some(*dtype) } else { None }
    }

    /// Whether structure, types and ranks are all known.
    pub fn is_complete(&self) -> bool {
        match self {
            Self::Unknown => false,
            Self::Leaf(leaf, dims) => leaf.is_some() && dims.is_some(),
            Self::Nest(_, items) => items.iter().all(Self::is_complete),
            Self::Dataset(inner) => inner.is_complete(),
        }
    }

    /// Changes the shape of every leaf whose rank is known.
    pub fn map_dims(self, change: &impl Fn(&mut Dims)) -> Self {
        match self {
            Self::Leaf(leaf, Some(mut dims)) => {
                change(&mut dims);
                Self::Leaf(leaf, Some(dims))
            }
            Self::Nest(layout, items) => {
                Self::Nest(layout, items.into_iter().map(|item| item.map_dims(change)).collect())
            }
            other => other,
        }
    }

    pub fn batched(self, size: Option<usize>) -> Self {
        self.map_dims(&|dims| dims.insert(0, size))
    }

    pub fn unbatched(self) -> Self {
        self.map_dims(&|dims| _ = dims.drain(..dims.len().min(1)))
    }

    /// What holds for elements of either spec.
    pub fn either(self, other: Self) -> Self {
        match (self, other) {
            (Self::Leaf(a, these), Self::Leaf(b, those)) => {
                let pair = these.zip(those).filter(|(these, those)| these.len() == those.len());
                let dims = pair.map(|(these, those)| {
                    these.into_iter().zip(those).map(|(a, b)| a.filter(|_| a == b)).collect()
                });
                Self::Leaf(if a == b { a } else { None }, dims)
            }
            (Self::Nest(layout, these), Self::Nest(theirs, those)) => {
                match layout.arrange(&theirs, those) {
                    Ok(those) if these.len() == those.len() => Self::Nest(
                        layout,
                        these.into_iter().zip(those).map(|(a, b)| a.either(b)).collect(),
                    ),
                    _ => Self::Unknown,
                }
            }
            (Self::Dataset(a), Self::Dataset(b)) => Self::Dataset(Box::new(a.either(*b))),
            _ => Self::Unknown,
        }
    }

    /// Takes the structure, types and ranks that are not known from one element's spec. Sizes
    /// are never taken from it, since the next element's may differ.
    pub fn completed_by(self, sample: Self) -> Self {
        match (self, sample) {
            (Self::Leaf(leaf, dims), Self::Leaf(found, rank)) => {
                Self::Leaf(leaf.or(found), dims.or(rank.map(|rank| vec![None; rank.len()])))
            }
            (Self::Nest(layout, items), Self::Nest(theirs, samples))
                if layout == theirs && items.len() == samples.len() =>
            {
                Self::Nest(
                    layout,
                    items
                        .into_iter()
                        .zip(samples)
                        .map(|(item, sample)| item.completed_by(sample))
                        .collect(),
                )
            }
            (Self::Dataset(inner), Self::Dataset(sample)) => {
                Self::Dataset(Box::new(inner.completed_by(*sample)))
            }
            (_, sample) => sample.map_dims(&|dims| dims.fill(None)),
        }
    }
}

impl fmt::Display for LeafType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Array(dtype) => dtype.name(),
            Self::Bytes => "bytes",
            Self::Str => "str",
            Self::Object(name) => name,
        })
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("?"),
            Self::Leaf(leaf, dims) => {
                f.write_str(&leaf.as_ref().map_or("?".into(), LeafType::to_string))?;
                match dims {
                    Some(dims) if !dims.is_empty() => {
                        let sizes = dims
                            .iter()
                            .map(|dim| dim.map_or("None".into(), |size| size.to_string()));
                        write!(f, " of shape {}", shape_text(sizes))
                    }
                    _ => Ok(()),
                }
            }
            Self::Nest(layout, items) => match layout.keys() {
                None if *layout == Layout::Tuple => f.write_str(&shape_text(items)),
                None => {
                    let parts: Vec<_> = items.iter().map(Self::to_string).collect();
                    write!(f, "[{}]", parts.join(", "))
                }
                Some(keys) => {
                    let entries: Vec<_> = keys
                        .iter()
                        .zip(items)
                        .map(|(key, item)| format!("'{key}': {item}"))
                        .collect();
                    write!(f, "{{{}}}", entries.join(", "))
                }
            },
            Self::Dataset(inner) => write!(f, "a dataset of {inner}"),
        }
    }
}
