//! Records as the flat features of an Example, with nothing lost unasked.

use std::collections::HashSet;

use headrace_engine::{DType, Error, Result, Tensor, Value};
use headrace_formats::example::{encode_example, serialize_tensor};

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
    let mut flat = Flat { features: Vec::new(), float64 };
    // The archive that a sample came from is no part of it.
    let mut wanted = entries(record).filter(|(name, _)| *name != "__url__");
    wanted.try_for_each(|(name, value)| flat.add(name.into(), value))?;
    let mut names = HashSet::new();
    if let Some((name, _)) = flat.features.iter().find(|(name, _)| !names.insert(name)) {
        return Err(Error::data(format!("two features would be named {name:?}")).remedy(LEAVE_OUT));
    }
    encode_example(&Value::dict(flat.features))
}

const LEAVE_OUT: &str = "Choose other columns with --arg columns=A,B";

struct Flat {
    features: Vec<(String, Value)>,
    float64: Float64,
}

fn survives_float32(number: f64) -> bool {
    let narrow = number as f32;
    number.is_nan() || f64::from(narrow) == number || narrow.to_string().parse() == Ok(number)
}

impl Flat {
    fn add(&mut self, name: String, value: &Value) -> Result<()> {
        match value {
            Value::None => return Ok(()),
            Value::Nest(layout, items) => {
                let key =
                    |at: usize| layout.keys().map_or(at.to_string(), |keys| keys[at].to_string());
                let mut items = items.iter().enumerate();
                return items
                    .try_for_each(|(at, item)| self.add(format!("{name}/{}", key(at)), item));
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
        self.features.push((name, Tensor::from_slice(&[sizes.len()], &sizes)?.into()));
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
        self.add(
            name.into(),
            &Value::Nest(layout.clone(), lists.into_iter().map(Value::objects).collect()),
        )
    }

    fn floats(&self, name: &str, value: &Value) -> Result<Value> {
        match (value, self.float64) {
            (Value::Objects(objects), _) => objects
                .items
                .iter()
                .map(|item| self.floats(name, item))
                .collect::<Result<_>>()
                .map(Value::objects),
            (Value::Tensor(tensor), Float64::Keep) if tensor.dtype() == DType::F64 => {
                serialize_tensor(value).map(Value::bytes)
            }
            (Value::Tensor(tensor), Float64::Check) if tensor.dtype() == DType::F64 => {
                match tensor.items::<f64>()?.iter().find(|&&number| !survives_float32(number)) {
                    Some(number) => Err(Error::data(format!(
                        "{name:?} holds {number:?}, which an Example's float32 would change"
                    ))
                    .remedy("Pass --float64 round, or --float64 keep to store it exactly")),
                    None => Ok(value.clone()),
                }
            }
            _ => Ok(value.clone()),
        }
    }
}

fn too_deep(name: &str) -> Error {
    Error::data(format!("{name:?} is too unevenly nested for an Example")).remedy(LEAVE_OUT)
}
