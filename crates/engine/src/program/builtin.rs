//! What Python itself does with lists, dicts and strings, as kernels.
//!
//! A call that fails here is run again by the interpreter, so these cover the common case exactly
//! and refuse the rest.

use std::collections::HashMap;

use serde::Deserialize;

use super::text::Text;
use crate::{Call, Column, Error, Kernel, Result, Value, input};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Builtin {
    /// The position of the first key that equals the input, or -1.
    Find(Keys),
    /// The item of an array of objects at an index, which may be negative.
    Pick {},
    /// Whether two arrays have one shape.
    SameShape {},
    Text(Text),
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(untagged)]
enum Key {
    Integer(i64),
    Str(String),
    Bytes(Vec<u8>),
}

#[derive(Deserialize)]
#[serde(from = "Vec<Key>")]
pub struct Keys(HashMap<Key, i64>);

impl From<Vec<Key>> for Keys {
    fn from(keys: Vec<Key>) -> Self {
        Self(keys.into_iter().enumerate().rev().map(|(at, key)| (key, at as i64)).collect())
    }
}

impl Builtin {
    /// Stands for all of them where a registered kernel's name would go.
    pub const NAME: &str = "builtin";

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Find(_) => "find",
            Self::Pick {} => "pick",
            Self::SameShape {} => "same_shape",
            Self::Text(text) => text.name(),
        }
    }
}

impl Kernel for Builtin {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let first = input(inputs, 0)?;
        match self {
            Self::Find(keys) => {
                let key = match first {
                    Value::Str(text) => Key::Str(text.to_string()),
                    Value::Bytes(blob) => Key::Bytes(blob.data.to_vec()),
                    number => Key::Integer(number.to_i64()?),
                };
                Ok(keys.0.get(&key).copied().unwrap_or(-1).into())
            }
            Self::Pick {} => pick(first, input(inputs, 1)?),
            Self::SameShape {} => Ok((first.shape() == input(inputs, 1)?.shape()).into()),
            Self::Text(text) => text.call(inputs),
        }
    }

    fn call_columns(&self, inputs: &[Column], calls: &mut [Call]) -> Option<Column> {
        match (self, inputs) {
            (Self::SameShape {}, [Column::Dense(a), Column::Dense(b)]) => {
                Some(Column::Same((a.shape() == b.shape()).into(), calls.len()))
            }
            _ => None,
        }
    }

    fn accepts_lazy(&self) -> bool {
        matches!(self, Self::SameShape {})
    }
}

fn pick(table: &Value, index: &Value) -> Result<Value> {
    let Value::Objects(table) = table else { return Err(table.is_not("a table")) };
    Ok(table.items[position(index.to_i64()?, table.items.len())?].clone())
}

/// Where a Python index points in a sequence of `len` items.
pub(super) fn position(index: i64, len: usize) -> Result<usize> {
    let from_start = if index < 0 { index + len as i64 } else { index };
    let within = usize::try_from(from_start).ok().filter(|&position| position < len);
    within.ok_or_else(|| Error::data("the index is out of range"))
}
