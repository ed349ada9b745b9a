//! What Python itself does with lists, dicts and strings, as kernels.
//!
//! A call that fails here is run again by the interpreter, so these cover the common case exactly
//! and refuse the rest.

mod text;

use foldhash::HashMap;
use headrace_engine::{Call, Column, Error, Kernel, Result, Tensor, Value, input};
use serde::Deserialize;
use text::Text;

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

#[derive(Deserialize)]
#[serde(untagged)]
enum Key {
    Integer(i64),
    Str(String),
    Bytes(Vec<u8>),
}

#[derive(Default, Deserialize)]
#[serde(from = "Vec<Key>")]
pub struct Keys {
    integers: HashMap<i64, i64>,
    /// Those of `bytes`, and those of `str`.
    strings: [HashMap<Vec<u8>, i64>; 2],
}

impl From<Vec<Key>> for Keys {
    fn from(keys: Vec<Key>) -> Self {
        let mut all = Self::default();
        for (at, key) in keys.into_iter().enumerate().rev() {
            match key {
                Key::Integer(key) => all.integers.insert(key, at as i64),
                Key::Bytes(key) => all.strings[0].insert(key, at as i64),
                Key::Str(key) => all.strings[1].insert(key.into_bytes(), at as i64),
            };
        }
        all
    }
}

impl Keys {
    fn of_integer(&self, key: i64) -> i64 {
        self.integers.get(&key).copied().unwrap_or(-1)
    }

    fn of_string(&self, key: &[u8], is_text: bool) -> i64 {
        self.strings[usize::from(is_text)].get(key).copied().unwrap_or(-1)
    }

    fn of_column(&self, keys: &Column) -> Option<Vec<i64>> {
        match keys {
            Column::Strings(all) => {
                Some(all.iter().map(|key| self.of_string(key, all.is_text())).collect())
            }
            Column::Dense(all) if all.shape().len() == 1 => {
                Some(all.to_i64s().ok()?.into_iter().map(|key| self.of_integer(key)).collect())
            }
            _ => None,
        }
    }
}

impl Kernel for Builtin {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let first = input(inputs, 0)?;
        match self {
            Self::Find(keys) => Ok(Value::from(match first {
                Value::Str(text) => keys.of_string(text.as_bytes(), true),
                Value::Bytes(blob) => keys.of_string(&blob.data, false),
                number => keys.of_integer(number.to_i64()?),
            })),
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
            (Self::Find(keys), [column]) => {
                Tensor::from_slice(&[calls.len()], &keys.of_column(column)?).ok().map(Column::Dense)
            }
            _ => None,
        }
    }

    fn maps_entries(&self) -> bool {
        matches!(self, Self::Find(_) | Self::Text(_))
    }

    fn takes_arrays(&self) -> bool {
        false
    }

    fn label(&self) -> Option<&'static str> {
        Some(match self {
            Self::Find(_) => "find",
            Self::Pick {} => "pick",
            Self::SameShape {} => "same_shape",
            Self::Text(text) => text.name(),
        })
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
fn position(index: i64, len: usize) -> Result<usize> {
    let from_start = if index < 0 { index + len as i64 } else { index };
    let within = usize::try_from(from_start).ok().filter(|&position| position < len);
    within.ok_or_else(|| Error::data("the index is out of range"))
}
