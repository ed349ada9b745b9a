//! What a column's values mean, apart from how a file lays them out.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow_schema::{DataType, Field, TimeUnit};
use headrace_engine::{DType, Error, Keys, Layout, Result, Spec};
use serde::Deserialize;

use super::tensors::Axes;
use crate::tables::fields::{Form, Leaf, quoted};

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Nothing but nulls, which goes with any type.
    Null,
    Number(DType),
    Str,
    Bytes,
    /// With this many digits after the point. It is read as text, since no float holds it exactly.
    Decimal(i8),
    /// It is read as a count of its unit.
    Time(Time),
    /// A map is a list of tuples.
    List(Box<Type>),
    Struct(Layout, Vec<Type>),
    Tensor(Box<Type>, Arc<Axes>),
    /// It cannot be read.
    Other(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time {
    pub clock: Clock,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    /// With no time zone.
    Timestamp,
    /// A timestamp in UTC.
    Instant,
    Date,
    Time,
    Duration,
}

/// From the coarsest to the finest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    #[serde(skip)]
    Days,
    S,
    Ms,
    Us,
    Ns,
}

impl Unit {
    pub fn nanos(self) -> i128 {
        [86_400_000_000_000, 1_000_000_000, 1_000_000, 1_000, 1][self as usize]
    }
}

impl From<&TimeUnit> for Unit {
    fn from(unit: &TimeUnit) -> Self {
        match unit {
            TimeUnit::Second => Self::S,
            TimeUnit::Millisecond => Self::Ms,
            TimeUnit::Microsecond => Self::Us,
            TimeUnit::Nanosecond => Self::Ns,
        }
    }
}

impl Time {
    pub fn dtype(self) -> DType {
        match (self.clock, self.unit) {
            (_, Unit::Days) | (Clock::Time, Unit::S | Unit::Ms) => DType::I32,
            _ => DType::I64,
        }
    }
}

/// The field of a list's items, or of a map's entries.
fn item_of(data_type: &DataType) -> Option<&Field> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => Some(item),
        FixedSizeList(item, _) | Map(item, _) => Some(item),
        _ => None,
    }
}

impl Type {
    pub fn of(field: &Field) -> Self {
        Self::new(field.data_type(), Some(field))
    }

    pub fn of_leaf(leaf: Leaf) -> Self {
        match leaf {
            Leaf::Array(dtype) => Self::Number(dtype),
            Leaf::Str => Self::Str,
            Leaf::Bytes => Self::Bytes,
            Leaf::Object => Self::Null,
        }
    }

    /// The type of arrays of `data_type`, whose writer described them as `written`. Parquet has no
    /// durations and no extension types, which only that tells.
    pub fn new(data_type: &DataType, written: Option<&Field>) -> Self {
        let plain = Self::plain(data_type, written.map(Field::data_type));
        let Some((name, field)) = written.and_then(|f| Some((f.extension_type_name()?, f))) else {
            return plain;
        };
        let axes = || Axes::parse(field.extension_type_metadata().unwrap_or_default());
        let tensor = |items: &Self| match axes() {
            Some(axes) => Self::Tensor(items.clone().into(), axes.into()),
            None => Self::Other(format!("{name} with damaged metadata").into()),
        };
        match (name, &plain) {
            ("arrow.bool8", Self::Number(DType::I8)) => Self::Number(DType::Bool),
            ("arrow.fixed_shape_tensor", Self::List(items)) => tensor(items),
            ("arrow.variable_shape_tensor", Self::Struct(_, parts))
                if let [Self::List(items), Self::List(_)] = &parts[..] =>
            {
                tensor(items)
            }
            _ => plain,
        }
    }

    fn plain(data_type: &DataType, written: Option<&DataType>) -> Self {
        use DataType::*;
        let time = |clock, unit| Self::Time(Time { clock, unit });
        Self::Number(match (data_type, written) {
            (Null, _) => return Self::Null,
            (Dictionary(_, values), _) => return Self::plain(values, written),
            (RunEndEncoded(_, values), _) => return Self::of(values),
            (_, Some(Dictionary(_, values))) => return Self::plain(data_type, Some(values)),
            (Int64, Some(time @ (Duration(_) | Timestamp(..) | Date64 | Time64(_))))
            | (Int32, Some(time @ Time32(_))) => return Self::plain(time, None),
            (Boolean, _) => DType::Bool,
            (Int8, _) => DType::I8,
            (Int16, _) => DType::I16,
            (Int32, _) => DType::I32,
            (Int64, _) => DType::I64,
            (UInt8, _) => DType::U8,
            (UInt16, _) => DType::U16,
            (UInt32, _) => DType::U32,
            (UInt64, _) => DType::U64,
            (Float16, _) => DType::F16,
            (Float32, _) => DType::F32,
            (Float64, _) => DType::F64,
            (Utf8 | LargeUtf8 | Utf8View, _) => return Self::Str,
            (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => return Self::Bytes,
            (
                Decimal32(_, scale)
                | Decimal64(_, scale)
                | Decimal128(_, scale)
                | Decimal256(_, scale),
                _,
            ) => return Self::Decimal(*scale),
            (Timestamp(unit, None), _) => return time(Clock::Timestamp, unit.into()),
            (Timestamp(unit, Some(_)), _) => return time(Clock::Instant, unit.into()),
            (Date32, _) => return time(Clock::Date, Unit::Days),
            (Date64, _) => return time(Clock::Date, Unit::Ms),
            (Time32(unit) | Time64(unit), _) => return time(Clock::Time, unit.into()),
            (Duration(unit), _) => return time(Clock::Duration, unit.into()),
            (Struct(fields), _) => {
                let written = |at: usize| match written {
                    Some(Struct(all)) if all.len() == fields.len() => Some(&*all[at]),
                    _ => None,
                };
                let types =
                    (0..fields.len()).map(|at| Self::new(fields[at].data_type(), written(at)));
                let keys = fields.iter().map(|field| field.name().as_str().into()).collect();
                return Self::Struct(Layout::Dict(keys), types.collect());
            }
            (other, _) => {
                let Some(item) = item_of(other) else {
                    return Self::Other(other.to_string().into());
                };
                return Self::List(Box::new(
                    match (other, Self::new(item.data_type(), written.and_then(item_of))) {
                        (Map(..), Self::Struct(_, pair)) => Self::Struct(Layout::Tuple, pair),
                        (_, items) => items,
                    },
                ));
            }
        })
    }

    /// The type that holds the values of both, if there is one. Numbers widen, times take the finer
    /// unit, and a struct has the fields of both.
    pub fn union(&self, other: &Self) -> Option<Self> {
        use Type::*;
        Some(match (self, other) {
            (Null, same) | (same, Null) => same.clone(),
            _ if self == other => self.clone(),
            (Number(a), Number(b)) => Number(wider(*a, *b)?),
            (Str, Bytes) | (Bytes, Str) => Bytes,
            (Decimal(a), Decimal(b)) => Decimal(*a.max(b)),
            (Time(a), Time(b)) => {
                // Spark writes one column as either, by its settings.
                let clock = match (a.clock, b.clock) {
                    (Clock::Timestamp, Clock::Instant) | (Clock::Instant, Clock::Timestamp) => {
                        Clock::Instant
                    }
                    (a, b) => (a == b).then_some(a)?,
                };
                Time(self::Time { clock, unit: a.unit.max(b.unit) })
            }
            (List(a), List(b)) => List(a.union(b)?.into()),
            (Tensor(a, axes), Tensor(b, theirs)) if axes == theirs => {
                Tensor(a.union(b)?.into(), axes.clone())
            }
            (Struct(Layout::Dict(keys), types), Struct(Layout::Dict(theirs), others)) => {
                let (mut keys, mut types) = (keys.to_vec(), types.clone());
                let known: HashMap<_, _> = keys.iter().cloned().zip(0..).collect();
                for (key, other) in theirs.iter().zip(others) {
                    match known.get(key) {
                        Some(&at) => types[at] = Self::union(&types[at], other)?,
                        None => _ = (keys.push(key.clone()), types.push(other.clone())),
                    }
                }
                Struct(Layout::Dict(Keys::from(keys)), types)
            }
            (Struct(Layout::Tuple, a), Struct(Layout::Tuple, b)) if a.len() == b.len() => {
                let types = a.iter().zip(b).map(|(a, b)| a.union(b));
                Struct(Layout::Tuple, types.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// Whether values of this type are the same when read as `wider`, which is a union with it.
    pub fn is_same_as(&self, wider: &Self) -> bool {
        use Type::*;
        match (self, wider) {
            (Null, _) => true,
            (Time(a), Time(b)) => a.unit == b.unit,
            (List(a), List(b)) | (Tensor(a, _), Tensor(b, _)) => a.is_same_as(b),
            (Struct(layout, a), Struct(theirs, b)) => {
                layout == theirs && a.iter().zip(b).all(|(a, b)| a.is_same_as(b))
            }
            _ => self == wider,
        }
    }

    /// The type with its timestamps, times and durations in `unit`.
    pub fn in_unit(&self, unit: Option<Unit>) -> Self {
        match (self, unit) {
            (&Self::Time(Time { clock, .. }), Some(unit)) if clock != Clock::Date => {
                Self::Time(Time { clock, unit })
            }
            (Self::List(items), Some(_)) => Self::List(items.in_unit(unit).into()),
            (Self::Tensor(items, axes), Some(_)) => {
                Self::Tensor(items.in_unit(unit).into(), axes.clone())
            }
            (Self::Struct(layout, types), Some(_)) => {
                Self::Struct(layout.clone(), types.iter().map(|part| part.in_unit(unit)).collect())
            }
            _ => self.clone(),
        }
    }

    /// Whether `holds` for the type or for any within it.
    fn has(&self, holds: &impl Fn(&Self) -> bool) -> bool {
        holds(self)
            || match self {
                Self::List(items) | Self::Tensor(items, _) => items.has(holds),
                Self::Struct(_, types) => types.iter().any(|part| part.has(holds)),
                _ => false,
            }
    }

    /// Refuses a column of this type, if it cannot be read.
    pub fn readable(&self, name: &str) -> Result<()> {
        if !self.has(&|part| matches!(part, Self::Other(_))) {
            return Ok(());
        }
        Err(Error::wrong_type(format!("column {} is {self}, which cannot be read", quoted(name)))
            .remedy("Choose the other columns, as columns= does"))
    }

    /// What its values are, once read.
    pub fn form(&self) -> Form {
        match self {
            Self::Number(dtype) => Form::Leaf(Leaf::Array(*dtype)),
            Self::Time(time) => Form::Leaf(Leaf::Array(time.dtype())),
            Self::Str | Self::Decimal(_) => Form::Leaf(Leaf::Str),
            Self::Bytes => Form::Leaf(Leaf::Bytes),
            Self::List(items) => Form::List(items.form().into()),
            Self::Tensor(items, axes) if let Some(rank) = axes.rank() => {
                (0..rank).fold(items.form(), |form, _| Form::List(form.into()))
            }
            Self::Struct(Layout::Dict(keys), types) => {
                Form::Object(keys.clone(), types.iter().map(Self::form).collect())
            }
            _ => Form::ANY,
        }
    }

    pub fn spec(&self, may_be_null: bool) -> Spec {
        match self.form() {
            Form::Leaf(leaf) => leaf.spec_if_null(may_be_null),
            _ => Spec::Unknown,
        }
    }
}

/// NumPy's promotion, but for truth values, which are not numbers. Where that cannot hold every
/// value, each is checked as it is read.
fn wider(a: DType, b: DType) -> Option<DType> {
    use DType::*;
    let is_signed = |dtype| matches!(dtype, I8 | I16 | I32 | I64);
    let larger = if a.size() >= b.size() { a } else { b };
    Some(match (a, b) {
        (Bool, _) | (_, Bool) => return None,
        _ if a.is_float() && b.is_float() => larger,
        _ if a.is_float() || b.is_float() => {
            let (float, integer) = if a.is_float() { (a, b) } else { (b, a) };
            if float.size() <= 4 && integer.size() <= 2 { F32 } else { F64 }
        }
        _ if is_signed(a) == is_signed(b) => larger,
        _ => {
            let (signed, unsigned) = if is_signed(a) { (a, b) } else { (b, a) };
            let size = signed.size().max(2 * unsigned.size());
            [I16, I32].into_iter().find(|dtype| dtype.size() == size).unwrap_or(I64)
        }
    })
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Decimal(scale) => write!(f, "decimal with {scale} places"),
            Self::Time(Time { clock, unit }) => {
                let clock = if *clock == Clock::Instant { &Clock::Timestamp } else { clock };
                f.write_str(&format!("{clock:?} in {unit:?}").to_lowercase())
            }
            Self::List(items) => write!(f, "[{items}]"),
            Self::Tensor(items, axes) => write!(f, "a tensor of {items}{axes}"),
            Self::Struct(layout, types) => {
                let key = |at: usize| layout.keys().map(|keys| format!("{:?}: ", keys[at]));
                let part = |at: usize| format!("{}{}", key(at).unwrap_or_default(), types[at]);
                write!(f, "{{{}}}", Vec::from_iter((0..types.len()).map(part)).join(", "))
            }
            Self::Other(name) => f.write_str(name),
            other => other.form().fmt(f),
        }
    }
}
