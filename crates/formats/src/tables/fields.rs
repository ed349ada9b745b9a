//! Columns: which are wanted, what they hold, and what stands in for a missing value.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use headrace_engine::{
    DType, Error, ErrorKind, Keys, Layout, LeafType, Result, Spec, Tensor, Value,
};
use serde::Deserialize;

use super::number::{self, Fault};

/// Text from a file, made short and safe for a message.
pub fn quoted(text: impl AsRef<[u8]>) -> String {
    const MOST: usize = 48;
    let text = text.as_ref();
    let head = String::from_utf8_lossy(&text[..text.len().min(4 * MOST + 4)]);
    let shown: String = head.chars().take(MOST).collect();
    let more = if shown.len() < head.len() { "..." } else { "" };
    format!("'{}{more}'", shown.escape_debug().to_string().replace("\\\"", "\""))
}

/// Names for a message.
pub fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 30;
    let mut names = names.into_iter().map(|name| quoted(name.as_ref()));
    let shown = names.by_ref().take(MOST).collect::<Vec<_>>().join(", ");
    if names.next().is_some() { shown + ", ..." } else { shown }
}

pub fn first_repeat<T: AsRef<str>>(names: &[T]) -> Option<&str> {
    let mut seen = HashSet::new();
    names.iter().map(T::as_ref).find(|name| !seen.insert(*name))
}

/// A column, by name or by position from zero.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum ColumnRef {
    Position(usize),
    Name(String),
}

/// The positions among `names` of the `wanted` columns, or of all.
pub fn select(names: &[Arc<str>], wanted: Option<&[ColumnRef]>) -> Result<Vec<usize>> {
    let Some(wanted) = wanted else { return Ok((0..names.len()).collect()) };
    let positions: HashMap<_, _> = names.iter().map(|name| &**name).zip(0..).collect();
    let find = |column: &ColumnRef| {
        let (found, shown) = match column {
            ColumnRef::Position(at) => ((*at < names.len()).then_some(*at), at.to_string()),
            ColumnRef::Name(name) => (positions.get(&**name).copied(), quoted(name)),
        };
        found.ok_or_else(|| {
            Error::new(ErrorKind::Key, format!("there is no column {shown}"))
                .remedy(format!("Choose among {}", listed(names)))
        })
    };
    let found: Vec<usize> = wanted.iter().map(find).collect::<Result<_>>()?;
    match first_repeat(&Vec::from_iter(found.iter().map(|&at| &names[at]))) {
        Some(name) => Err(Error::plan(format!("column {} is named twice", quoted(name)))),
        None => Ok(found),
    }
}

/// The type of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Leaf {
    Str,
    Bytes,
    /// Whatever each row holds.
    Object,
    #[serde(untagged)]
    Array(DType),
}

impl fmt::Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Str => "str",
            Self::Bytes => "bytes",
            Self::Object => "object",
            Self::Array(dtype) => dtype.name(),
        })
    }
}

impl Leaf {
    pub fn spec(self) -> Spec {
        match self {
            Self::Str => Spec::scalar(LeafType::Str),
            Self::Bytes => Spec::scalar(LeafType::Bytes),
            Self::Object => Spec::Unknown,
            Self::Array(dtype) => Spec::array(dtype, &[]),
        }
    }

    /// A batch of floats has NaN for its nulls, so their type holds even if a row `may_be_null`.
    pub fn spec_if_null(self, may_be_null: bool) -> Spec {
        let is_float = matches!(self, Self::Array(dtype) if dtype.is_float());
        if may_be_null && !is_float { Spec::Unknown } else { self.spec() }
    }
}

/// The type of a column, which may be nested.
#[derive(Clone, Debug)]
pub enum Form {
    Leaf(Leaf),
    List(Box<Form>),
    /// The keys that are known. Rows may have others, or lack some.
    Object(Keys, Vec<Form>),
}

impl Form {
    pub const ANY: Self = Self::Leaf(Leaf::Object);

    /// The type of the items, beneath any lists.
    pub fn innermost(&mut self) -> &mut Self {
        if let Self::List(items) = self { items.innermost() } else { self }
    }

    /// A list of `items` of this form. An empty list of numbers keeps their dtype and rank.
    pub fn list(&self, items: Vec<Value>) -> Value {
        let (mut form, mut shape) = (self, vec![0]);
        while let (Self::List(inner), true) = (form, items.is_empty()) {
            shape.push(0);
            form = inner;
        }
        match *form {
            Self::Leaf(Leaf::Array(dtype)) if items.is_empty() => {
                Tensor::from_bytes(dtype, &shape, &[]).map(Value::from).into()
            }
            _ => Value::array(items),
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leaf(leaf) => leaf.fmt(f),
            Self::List(items) => write!(f, "a list of {items}"),
            Self::Object(keys, _) => write!(f, "a dict of {}", listed(&**keys)),
        }
    }
}

/// What a missing value becomes. Numbers travel as text, since JSON has no NaN.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fill {
    None,
    Number(String),
    Text(String),
    List(Vec<Fill>),
    Dict(Vec<(String, Fill)>),
}

impl Fill {
    /// The value for a column of `form`, if it is one.
    pub fn value(&self, form: &Form) -> Option<Value> {
        let number = |text: &str, dtype| scalar(text.as_bytes(), dtype, false).ok();
        let list = |items: &[Fill], form: &Form| {
            Some(form.list(items.iter().map(|item| item.value(form)).collect::<Option<_>>()?))
        };
        match (self, form) {
            (Self::None, _) => Some(Value::None),
            (Self::Text(text), Form::Leaf(Leaf::Str | Leaf::Object)) => Some(text.as_str().into()),
            (Self::Text(text), Form::Leaf(Leaf::Bytes)) => Some(Value::bytes(text.clone())),
            (Self::Number(text), &Form::Leaf(Leaf::Array(dtype))) => number(text, dtype),
            (Self::Number(text), Form::Leaf(Leaf::Object)) => {
                number(text, DType::I64).or_else(|| number(text, DType::F64))
            }
            (Self::List(items), Form::List(form)) => list(items, form),
            (Self::List(items), Form::Leaf(Leaf::Object)) => list(items, form),
            // `tf.data` writes a default as a list of one.
            (Self::List(items), Form::Leaf(_)) if let [item] = &items[..] => item.value(form),
            (Self::Dict(entries), Form::Leaf(Leaf::Object)) => {
                let entry = |(key, fill): &(String, Fill)| Some((key.clone(), fill.value(form)?));
                entries.iter().map(entry).collect::<Option<Vec<_>>>().map(Value::dict)
            }
            (Self::Dict(entries), Form::Object(keys, forms)) => {
                let mut values = vec![Value::None; keys.len()];
                for (key, fill) in entries {
                    let at = keys.iter().position(|known| **known == **key)?;
                    values[at] = fill.value(&forms[at])?;
                }
                Some(Value::Nest(Layout::Dict(keys.clone()), values))
            }
            _ => None,
        }
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Dict(_))
    }
}

pub fn scalar(text: &[u8], dtype: DType, guessed: bool) -> Result<Value, Fault> {
    let item = &mut [0; 8][..dtype.size()];
    number::store(text, dtype, guessed, item)?;
    Ok(Tensor::from_bytes(dtype, &[], item).map(Value::from).into())
}

/// What the user said of a column.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hint {
    /// Without one, the hint is for every column that it suits.
    pub column: Option<ColumnRef>,
    pub dtype: Option<Leaf>,
    pub default: Option<Fill>,
}

impl Hint {
    /// The hint for each of the `selected` columns. Positions count the selected columns.
    pub fn arrange(hints: &[Hint], names: &[Arc<str>], selected: &[usize]) -> Result<Vec<Hint>> {
        let general = hints.iter().find(|hint| hint.column.is_none());
        let mut arranged = vec![general.cloned().unwrap_or_default(); selected.len()];
        let by_position = |hint: &&Hint| matches!(hint.column, Some(ColumnRef::Position(_)));
        let (listed, wanted) = (hints.iter().filter(by_position).count(), selected.len());
        if listed > 0 && listed != wanted {
            let message = format!("record_defaults has {listed} entries for {wanted} columns");
            return Err(Error::plan(message).remedy("Give one for each, or a dict by name"));
        }
        let (named, columns): (Vec<_>, Vec<_>) = (hints.iter())
            .filter(|hint| !by_position(hint))
            .filter_map(|hint| Some((hint, hint.column.clone()?)))
            .unzip();
        let slots: HashMap<_, _> = selected.iter().copied().zip(0..).collect();
        for (hint, position) in named.into_iter().zip(select(names, Some(&columns))?) {
            if let Some(&slot) = slots.get(&position) {
                arranged[slot] = hint.clone();
            }
        }
        for (slot, hint) in arranged.iter_mut().zip(hints.iter().filter(by_position)) {
            *slot = hint.clone();
        }
        Ok(arranged)
    }

    /// Whether a number was given as this very column's default.
    pub fn wants_number(&self) -> bool {
        self.column.is_some() && matches!(self.default, Some(Fill::Number(_)))
    }

    /// The default for a column of `form`. One that was meant for all columns need not suit it.
    pub fn default_for(&self, name: &str, form: &Form) -> Result<Option<Value>> {
        let is_untyped = self.column.is_none() && matches!(form, Form::Leaf(Leaf::Object));
        let fill = self.default.as_ref().filter(|f| !(is_untyped && matches!(f, Fill::Number(_))));
        let value = fill.and_then(|fill| fill.value(form));
        if value.is_none() && self.default.is_some() && self.column.is_some() {
            let name = quoted(name);
            return Err(Error::plan(format!("the default for column {name} is not {form}"))
                .remedy("Give a default of the column's type, or None"));
        }
        Ok(value)
    }
}

/// A column of a text format, as it will be read.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: Arc<str>,
    pub leaf: Leaf,
    /// Whether the type came from the first rows, rather than from the user.
    pub guessed: bool,
    pub default: Option<Value>,
}

impl Field {
    /// `found` is the type of the first rows, and `has_gaps` whether any of them lacked a value.
    pub fn new(name: Arc<str>, hint: &Hint, found: Leaf, has_gaps: bool) -> Result<Self> {
        let is_integer = matches!(found, Leaf::Array(dtype) if dtype.is_integer());
        let needs_floats = is_integer
            && (has_gaps || hint.column.is_some())
            && matches!(&hint.default, Some(fill @ Fill::Number(_)) if fill.value(&Form::Leaf(found)).is_none());
        let leaf = hint.dtype.unwrap_or(if needs_floats { Leaf::Array(DType::F64) } else { found });
        let default = hint.default_for(&name, &Form::Leaf(leaf))?;
        Ok(Self { name, leaf, guessed: hint.dtype.is_none(), default })
    }

    pub fn layout(fields: &[Field]) -> Layout {
        Layout::Dict(fields.iter().map(|field| field.name.clone()).collect())
    }

    /// The argument that would give this column `entry`.
    pub fn argument(&self, entry: &str) -> String {
        format!("record_defaults={{{}: {entry}}}", quoted(&*self.name))
    }

    /// The error for a cell that could not be stored as `dtype`.
    #[cold]
    pub fn refuse(&self, text: &[u8], dtype: DType, fault: Fault) -> Error {
        let (problem, entry) = match fault {
            Fault::NotANumber => (format!("is not {dtype}"), "str"),
            Fault::Fraction => (format!("is not {dtype}"), "float"),
            Fault::OutOfRange => (format!("does not fit in {dtype}"), "str"),
            Fault::Code => (format!("would lose digits as {dtype}"), "str"),
        };
        let why = if self.guessed { ", the type of its first rows" } else { "" };
        let (name, text) = (quoted(&*self.name), quoted(text));
        Error::data(format!("column {name} holds {text}, which {problem}{why}"))
            .remedy(format!("Correct the value, or pass {}", self.argument(entry)))
    }
}
