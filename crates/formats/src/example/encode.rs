//! Writing Examples and SequenceExamples.

use std::borrow::Cow;

use headrace_engine::{
    Call, Column, DType, Error, Kernel, LeafType, Result, Spec, Tensor, Value, input,
};
use serde::Deserialize;

use super::encode_columns;
use super::wire::{FEATURE_LISTS, FEATURES, Kind};
use headrace_engine::protobuf::{put_bytes, put_nested, put_varint};

enum Leaf<'a> {
    String(&'a [u8]),
    Numbers(Cow<'a, Tensor>),
}

impl Leaf<'_> {
    fn kind(&self) -> Kind {
        match self {
            Self::String(_) => Kind::Bytes,
            Self::Numbers(numbers) if numbers.dtype().is_float() => Kind::Floats,
            Self::Numbers(_) => Kind::Integers,
        }
    }
}

fn flatten<'a>(value: &'a Value, leaves: &mut Vec<Leaf<'a>>) -> Result<()> {
    match value {
        Value::None => {}
        Value::Bytes(_) | Value::Str(_) => leaves.push(Leaf::String(value.as_bytes()?)),
        Value::Tensor(numbers) => leaves.push(Leaf::Numbers(Cow::Borrowed(numbers))),
        Value::Objects(objects) => {
            objects.items.iter().try_for_each(|item| present(item, leaves))?
        }
        Value::Nest(layout, items) if layout.keys().is_none() => {
            items.iter().try_for_each(|item| present(item, leaves))?;
        }
        other => {
            let numbers = other.to_tensor().map_err(|_| unsupported(other))?;
            leaves.push(Leaf::Numbers(Cow::Owned(numbers)));
        }
    }
    Ok(())
}

/// A list cannot have a hole in it.
fn present<'a>(item: &'a Value, leaves: &mut Vec<Leaf<'a>>) -> Result<()> {
    if matches!(item, Value::None) { Err(unsupported(item)) } else { flatten(item, leaves) }
}

fn unsupported(value: &Value) -> Error {
    value.is_not("numbers, bytes or str, or an even list of one of these")
}

/// Appends the Feature for `value`. `None` and an empty tuple have no kind, unless one is given.
pub(super) fn put_feature(out: &mut Vec<u8>, value: &Value, kind: Option<Kind>) -> Result<()> {
    match value {
        Value::Tensor(numbers) => put_leaves(out, &[Leaf::Numbers(Cow::Borrowed(numbers))], kind),
        Value::Bytes(_) | Value::Str(_) => {
            put_leaves(out, &[Leaf::String(value.as_bytes()?)], kind)
        }
        _ => {
            let mut leaves = Vec::new();
            flatten(value, &mut leaves)?;
            put_leaves(out, &leaves, kind)
        }
    }
}

fn put_leaves(out: &mut Vec<u8>, leaves: &[Leaf], kind: Option<Kind>) -> Result<()> {
    // Integers among floats become floats.
    let found = leaves.iter().map(Leaf::kind).min_by_key(|&kind| kind as u8);
    let Some(kind) = kind.or(found) else { return Ok(()) };
    put_list(out, kind, |out| {
        leaves.iter().try_for_each(|leaf| match (leaf, kind) {
            (Leaf::String(bytes), _) => {
                put_bytes(out, 1, bytes);
                Ok(())
            }
            (Leaf::Numbers(numbers), Kind::Floats) => for_each_float(numbers, |floats| {
                out.extend_from_slice(bytemuck::cast_slice(floats))
            }),
            (Leaf::Numbers(numbers), Kind::Integers) => {
                integers(numbers).map(|all| put_integers(out, &all))
            }
            (Leaf::Numbers(_), Kind::Bytes) => {
                Err(Error::wrong_type("strings and numbers are mixed"))
            }
        })
    })
}

/// Appends a Feature. `put_items` adds each string as a field, or the numbers end to end.
#[inline(always)]
pub(super) fn put_list<T>(
    out: &mut Vec<u8>,
    kind: Kind,
    put_items: impl FnOnce(&mut Vec<u8>) -> T,
) -> T {
    put_nested(out, kind as u64, |out| {
        if kind == Kind::Bytes {
            return put_items(out);
        }
        let start = out.len();
        let result = put_nested(out, 1, put_items);
        // Other readers refuse a packed field that holds nothing.
        if out.len() == start + 2 {
            out.truncate(start);
        }
        result
    })
}

/// Appends an entry of a map of features.
#[inline(always)]
pub(super) fn put_entry<T>(
    out: &mut Vec<u8>,
    name: &str,
    put_value: impl FnOnce(&mut Vec<u8>) -> T,
) -> T {
    put_nested(out, 1, |out| {
        put_bytes(out, 1, name.as_bytes());
        put_nested(out, 2, put_value)
    })
}

/// Visits the items as float32, in runs.
pub(super) fn for_each_float(numbers: &Tensor, mut visit: impl FnMut(&[f32])) -> Result<()> {
    let wide = match numbers.dtype() {
        DType::F32 => return numbers.items().map(visit),
        DType::F64 => Cow::Borrowed(numbers.items()?),
        _ => Cow::Owned(numbers.to_f64s()),
    };
    for &number in &*wide {
        if number.is_finite() != (number as f32).is_finite() {
            return Err(Error::data(format!("{number:e} does not fit float32")));
        }
        visit(&[number as f32]);
    }
    Ok(())
}

pub(super) fn integers(numbers: &Tensor) -> Result<Cow<'_, [i64]>> {
    match numbers.dtype() {
        DType::I64 => numbers.items().map(Cow::Borrowed),
        _ => numbers.to_i64s().map(Cow::Owned),
    }
}

#[inline(always)]
pub(super) fn put_integers(out: &mut Vec<u8>, integers: &[i64]) {
    integers.iter().for_each(|&integer| put_varint(out, integer as u64));
}

fn entries(features: &Value) -> Result<impl Iterator<Item = (&str, &Value)>> {
    let entries = match features {
        Value::Nest(layout, values) => layout.keys().zip(Some(values)),
        _ => None,
    };
    let (names, values) = entries.ok_or_else(|| features.is_not("a dict of features"))?;
    Ok(names.iter().map(|name| &**name).zip(values))
}

fn put_map<'a>(
    out: &mut Vec<u8>,
    number: u64,
    entries: impl Iterator<Item = (&'a str, &'a Value)>,
    put_value: impl Fn(&mut Vec<u8>, &Value) -> Result<()>,
) -> Result<()> {
    // A feature that is there but has no kind is an empty list.
    let mut entries =
        entries.filter(|(_, value)| number != FEATURES || !matches!(value, Value::None));
    put_nested(out, number, |out| {
        entries.try_for_each(|(name, value)| {
            put_entry(out, name, |out| put_value(out, value)).map_err(|error| {
                Error::new(error.kind(), format!("feature '{name}': {}", error.message()))
                    .remedy("An Example holds flat lists of int64, float32 or bytes; store other arrays with serialize_tensor")
            })
        })
    })
}

/// The Example for a dict. Arrays are flattened; floats are stored as float32, and integers and
/// booleans as int64.
pub fn encode_example(features: &Value) -> Result<Vec<u8>> {
    encode_features(entries(features)?)
}

/// Like [`encode_example`], for names, which must differ, and their values.
pub fn encode_features<'a>(
    features: impl Iterator<Item = (&'a str, &'a Value)>,
) -> Result<Vec<u8>> {
    const USUAL_FEATURE_BYTES: usize = 32;
    let mut out = Vec::with_capacity(USUAL_FEATURE_BYTES * features.size_hint().0);
    put_map(&mut out, FEATURES, features, |out, value| put_feature(out, value, None))?;
    Ok(out)
}

/// The SequenceExample for two dicts. Each value of the second is a tuple or an array of steps.
pub fn encode_sequence_example(context: &Value, feature_lists: &Value) -> Result<Vec<u8>> {
    let mut out = encode_example(context)?;
    put_map(&mut out, FEATURE_LISTS, entries(feature_lists)?, |out, steps| {
        let steps = match steps {
            Value::Nest(layout, steps) if layout.keys().is_none() => steps.clone(),
            array => Column::unstack(array.clone())?.into_rows(),
        };
        steps.iter().try_for_each(|step| put_nested(out, 1, |out| put_feature(out, step, None)))
    })?;
    Ok(out)
}

/// With a second input, the feature lists, it makes a SequenceExample.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EncodeExample {}

impl Kernel for EncodeExample {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let encoded = match (input(inputs, 0)?, inputs.get(1)) {
            (context, Some(lists)) => encode_sequence_example(context, lists),
            (features, None) => encode_example(features),
        };
        encoded.map(Value::bytes)
    }

    fn call_columns(&self, inputs: &[Column], calls: &mut [Call]) -> Option<Column> {
        let [Column::Nest(layout, columns)] = inputs else { return None };
        let names = layout.keys()?.iter().map(|name| &**name);
        encode_columns(names.zip(columns), calls.len())
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        Spec::scalar(LeafType::Bytes)
    }
}
