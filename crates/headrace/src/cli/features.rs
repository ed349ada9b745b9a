//! Records as the flat features of an Example, with nothing lost unasked.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Write;

use headrace_engine::{Column, DType, Error, Result, Tensor, Value};
use headrace_formats::example::{encode_columns, encode_features, serialize_tensor};

use super::unpacking::entries;

/// What becomes of float64, which an Example cannot hold.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Float64 {
    /// As float32 if that prints the same digits, and otherwise an error
    Check,
    /// As the nearest float32
    Round,
    /// Exactly, as bytes for io.parse_tensor
    Keep,
}

/// The Example for a dict.
pub fn encode(record: &Value, float64: Float64) -> Result<Vec<u8>> {
    let room = entries(record).count();
    let mut flat = Flat { features: Vec::with_capacity(room), float64 };
    let mut wanted = entries(record).filter(|(name, _)| *name != URL);
    wanted.try_for_each(|(name, value)| flat.add(name.into(), value))?;
    flat.check_names()?;
    encode_features(flat.features.iter().map(|(name, value)| (&**name, &**value)))
}

/// Like [`encode`] for each row, if the cells can all be stored as they are.
pub fn encode_all(records: &Column, float64: Float64) -> Option<Column> {
    let Column::Nest(layout, columns) = records else { return None };
    let names = layout.keys()?.iter().map(|name| &**name);
    let wanted = names.zip(columns).filter(|(name, _)| *name != URL);
    wanted.clone().all(|(_, column)| is_plain(column, float64)).then_some(())?;
    encode_columns(wanted, records.len())
}

/// Whether each cell is `None`, a string, a number, or a flat list that needs no check but this.
fn is_plain(column: &Column, float64: Float64) -> bool {
    match column {
        Column::Dense(all) if all.shape().len() > 2 => false,
        Column::Dense(all) if all.dtype() == DType::F64 => match float64 {
            Float64::Check => {
                all.items().is_ok_and(|all| all.iter().copied().all(survives_float32))
            }
            Float64::Round => true,
            Float64::Keep => false,
        },
        Column::Dense(_) | Column::Same(Value::None, _) => true,
        Column::Nullable(some) => is_plain(some.values(), float64),
        Column::List(lists) => lists.item_rank() == Some(0) && is_plain(&lists.flat(), float64),
        Column::Rows(rows) => {
            rows.iter().all(|row| matches!(row, Value::None | Value::Str(_) | Value::Bytes(_)))
        }
        other => other.is_strings(),
    }
}

/// The archive that a sample came from, which is no part of it.
const URL: &str = "__url__";
const LEAVE_OUT: &str = "Choose other columns with --arg columns=A,B";

struct Flat<'a> {
    features: Vec<(Cow<'a, str>, Cow<'a, Value>)>,
    float64: Float64,
}

fn survives_float32(number: f64) -> bool {
    let narrow = number as f32;
    if number.is_nan() || f64::from(narrow) == number || has_six_digits(number) {
        return true;
    }
    let mut text = [0; 32];
    let mut unused = &mut text[..];
    write!(unused, "{narrow:e}").expect("a float32 has few digits");
    let length = 32 - unused.len();
    str::from_utf8(&text[..length]).is_ok_and(|text| text.parse() == Ok(number))
}

/// Whether it is a decimal of at most six digits, which a float32 always prints again.
fn has_six_digits(number: f64) -> bool {
    const SCALES: [f64; 10] = [1e10, 1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1];
    let size = number.abs();
    let scale = SCALES.into_iter().find(|scale| size * scale < 1e6);
    scale.is_some_and(|scale| f64::from((size * scale + 0.5) as u32) / scale == size)
}

impl<'a> Flat<'a> {
    fn check_names(&self) -> Result<()> {
        // A dict's own keys differ.
        if self.features.iter().all(|(name, _)| matches!(name, Cow::Borrowed(_))) {
            return Ok(());
        }
        let mut names = HashSet::new();
        self.features.iter().find(|(name, _)| !names.insert(name)).map_or(Ok(()), |(name, _)| {
            Err(Error::data(format!("two features would be named {name:?}")).remedy(LEAVE_OUT))
        })
    }

    fn add(&mut self, name: Cow<'a, str>, value: &'a Value) -> Result<()> {
        match value {
            Value::None => return Ok(()),
            Value::Nest(layout, items) => {
                let key =
                    |at: usize| layout.keys().map_or(at.to_string(), |keys| keys[at].to_string());
                let mut items = items.iter().enumerate();
                return items.try_for_each(|(at, item)| {
                    self.add(format!("{name}/{}", key(at)).into(), item)
                });
            }
            Value::Objects(objects) => match objects.items.first() {
                Some(Value::Nest(..)) => return self.add_records(&name, &objects.items),
                _ if objects.items.iter().any(|item| !item.shape().is_empty()) => {
                    if objects.items.iter().any(|item| item.shape().len() != 1) {
                        return Err(too_deep(&name));
                    }
                    self.add_sizes(
                        format!("{name}/lengths"),
                        objects.items.iter().map(|item| item.shape()[0]),
                    )?;
                }
                _ => {}
            },
            _ => {}
        }
        if value.shape().len() > 1 {
            self.add_sizes(format!("{name}/shape"), value.shape().iter().copied())?;
        }
        let value = self.floats(&name, value)?;
        self.features.push((name, value));
        Ok(())
    }

    fn add_sizes(&mut self, name: String, sizes: impl Iterator<Item = usize>) -> Result<()> {
        let sizes: Vec<_> = sizes.map(|size| size as i64).collect();
        let sizes = Tensor::from_slice(&[sizes.len()], &sizes)?;
        self.features.push((name.into(), Cow::Owned(sizes.into())));
        Ok(())
    }

    /// A list of dicts becomes one list for each key.
    fn add_records(&mut self, name: &str, records: &[Value]) -> Result<()> {
        let Value::Nest(layout, first) = &records[0] else { return Err(too_deep(name)) };
        let mut lists = vec![Vec::new(); first.len()];
        for record in records {
            let Value::Nest(theirs, items) = record else { return Err(too_deep(name)) };
            let items = layout.arrange(theirs, items.clone()).map_err(|_| too_deep(name))?;
            lists.iter_mut().zip(items).for_each(|(list, item)| list.push(item));
        }
        let lists = Value::Nest(layout.clone(), lists.into_iter().map(Value::objects).collect());
        let mut inner = Flat { features: Vec::new(), float64: self.float64 };
        inner.add(name.into(), &lists)?;
        for (name, value) in inner.features {
            self.features.push((name.into_owned().into(), Cow::Owned(value.into_owned())));
        }
        Ok(())
    }

    fn floats<'v>(&self, name: &str, value: &'v Value) -> Result<Cow<'v, Value>> {
        match (value, self.float64) {
            (Value::Objects(objects), _) => objects
                .items
                .iter()
                .map(|item| self.floats(name, item).map(Cow::into_owned))
                .collect::<Result<_>>()
                .map(|items| Cow::Owned(Value::objects(items))),
            (Value::Tensor(tensor), Float64::Keep) if tensor.dtype() == DType::F64 => {
                serialize_tensor(value).map(|bytes| Cow::Owned(Value::bytes(bytes)))
            }
            (Value::Tensor(tensor), Float64::Check) if tensor.dtype() == DType::F64 => {
                match tensor.items::<f64>()?.iter().find(|&&number| !survives_float32(number)) {
                    Some(number) => Err(Error::data(format!(
                        "{name:?} holds {number:?}, which an Example's float32 would change"
                    ))
                    .remedy("Pass --float64 round, or --float64 keep to store it exactly")),
                    None => Ok(Cow::Borrowed(value)),
                }
            }
            _ => Ok(Cow::Borrowed(value)),
        }
    }
}

fn too_deep(name: &str) -> Error {
    Error::data(format!("{name:?} is too unevenly nested for an Example")).remedy(LEAVE_OUT)
}
