//! What the user says that a feature is.

use std::fmt;

use bytes::Bytes;
use headrace_engine::{DType, Error, LeafType, Result, Spec, Tensor, Value, limits, shape_text};
use serde::Deserialize;

use super::encode::put_feature;
use super::wire::Kind;

/// In parameters it is a dtype's name, `bytes` or `str`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum ItemType {
    Number(DType),
    Bytes,
    Str,
}

impl TryFrom<String> for ItemType {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        match &*name {
            "bytes" => Ok(Self::Bytes),
            "str" => Ok(Self::Str),
            _ => DType::from_name(&name).map(Self::Number).ok_or_else(|| {
                Error::plan(format!("{name} is not a type of real number, bytes or str"))
            }),
        }
    }
}

impl fmt::Display for ItemType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.leaf().fmt(f)
    }
}

impl ItemType {
    pub(super) fn kind(self) -> Kind {
        match self {
            Self::Number(dtype) if dtype.is_float() => Kind::Floats,
            Self::Number(_) => Kind::Integers,
            Self::Bytes | Self::Str => Kind::Bytes,
        }
    }

    pub(super) fn leaf(self) -> LeafType {
        match self {
            Self::Number(dtype) => LeafType::Array(dtype),
            Self::Bytes => LeafType::Bytes,
            Self::Str => LeafType::Str,
        }
    }
}

/// How many times a feature's shape occurs in a list.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    /// Once.
    Fixed,
    /// Any number of times, and a batch is ragged.
    Variable,
    /// Any number of times, and a batch is padded with the default. In a feature list, once a step.
    Sequence,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
enum Item {
    Integer(i64),
    Float(f64),
    /// For floats, this is how `nan` and `inf` are written.
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub presence: Presence,
    pub dtype: ItemType,
    #[serde(default)]
    pub shape: Vec<usize>,
    /// One item for every place in the shape, or one for all.
    default_value: Option<Vec<Item>>,
    #[serde(default)]
    pub allow_missing: bool,
    /// The default as a Feature, which is parsed as any other is.
    #[serde(skip)]
    pub(super) default: Option<Bytes>,
}

impl Description {
    /// A list of any length, as it is stored.
    pub(super) fn whole_list(kind: Kind) -> Self {
        let dtype = match kind {
            Kind::Bytes => ItemType::Bytes,
            Kind::Floats => ItemType::Number(DType::F32),
            Kind::Integers => ItemType::Number(DType::I64),
        };
        let (presence, shape) = (Presence::Variable, Vec::new());
        Self { presence, dtype, shape, default_value: None, allow_missing: true, default: None }
    }

    /// The number of items in the shape.
    pub(super) fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn prepare(&mut self) -> Result<()> {
        limits::RECORD_BYTES.check(Tensor::size_for(DType::U8, &self.shape)? as u64)?;
        if self.presence != Presence::Fixed && self.count() == 0 {
            return Err(Error::plan("the shape of a step cannot be empty"));
        }
        let padding = match self.dtype.kind() {
            Kind::Bytes => [Item::Bytes(Vec::new())],
            _ => [Item::Integer(0)],
        };
        let items = match (&self.default_value, self.presence) {
            (Some(items), _) => &items[..],
            (None, Presence::Sequence) => &padding,
            (None, _) => return Ok(()),
        };
        if items.len() != 1 && items.len() != self.count() {
            let (found, shape) = (items.len(), shape_text(&self.shape));
            return Err(Error::plan(format!("{found} default values do not fill shape {shape}")));
        }
        let values =
            items.iter().map(|item| self.default_item(item)).collect::<Result<Vec<_>>>()?;
        let mut feature = Vec::new();
        let all = Value::tuple(values.into_iter().cycle().take(self.count()));
        put_feature(&mut feature, &all, Some(self.dtype.kind()))?;
        self.default = Some(feature.into());
        Ok(())
    }

    fn default_item(&self, item: &Item) -> Result<Value> {
        let value = match (item, self.dtype.kind()) {
            (Item::Integer(number), Kind::Integers | Kind::Floats) => Some((*number).into()),
            (Item::Float(number), Kind::Floats) => Some((*number).into()),
            (Item::Text(text), Kind::Floats) => text.parse::<f64>().ok().map(Value::from),
            (Item::Text(text), Kind::Bytes) => Some(text.as_str().into()),
            (Item::Bytes(bytes), Kind::Bytes) => Some(Value::bytes(bytes.clone())),
            _ => None,
        };
        value.ok_or_else(|| Error::plan(format!("its default_value is not {}", self.dtype)))
    }

    /// The spec of this feature of records of shape `outer`.
    pub(super) fn spec(&self, outer: Option<&[Option<usize>]>, has_steps: bool) -> Spec {
        let Some(outer) = outer else { return Spec::Unknown };
        let mut dims = [outer, &[None][..has_steps.into()]].concat();
        match self.presence {
            Presence::Variable if !dims.is_empty() => {
                return Spec::Leaf(Some(LeafType::Object("object".into())), Some(dims));
            }
            Presence::Variable | Presence::Sequence if !has_steps => dims.push(None),
            _ => {}
        }
        dims.extend(self.shape.iter().copied().map(Some));
        Spec::Leaf(Some(self.dtype.leaf()), Some(dims))
    }
}
