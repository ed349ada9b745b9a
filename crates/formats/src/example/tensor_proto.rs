//! `TensorProto`, which `serialize_tensor` writes: an array with its type and shape.

use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{
    Call, DType, Error, Kernel, LeafType, Objects, Result, Shape, Spec, Tensor, Value, input,
    limits, shape_text,
};
use serde::Deserialize;

use super::ItemType;
use crate::raw::{shared_bytes, stored_array};
use headrace_engine::protobuf::{
    Field, Malformed, fixed_run, for_each_varint, next_bytes, next_field, put_bytes, put_integer,
    put_nested,
};

const DTYPE: u64 = 1;
const SHAPE: u64 = 2;
const CONTENT: u64 = 4;
const STRINGS: u64 = 8;
const STRING_CODE: u64 = 7;

/// Each type, with TensorFlow's code for it and the field that lists its values one by one.
const TYPES: [(DType, u64, u64); 13] = [
    (DType::F32, 1, 5),
    (DType::F64, 2, 6),
    (DType::I32, 3, 7),
    (DType::U8, 4, 7),
    (DType::I16, 5, 7),
    (DType::I8, 6, 7),
    (DType::I64, 9, 10),
    (DType::Bool, 10, 11),
    (DType::BF16, 14, 13),
    (DType::U16, 17, 7),
    (DType::F16, 19, 13),
    (DType::U32, 22, 16),
    (DType::U64, 23, 17),
];

fn parse_shape(mut message: &[u8], shape: &mut Shape) -> Result<()> {
    while let Some(mut axis) = next_bytes(&mut message, 2)? {
        let mut size = 0;
        while let Some(field) = next_field(&mut axis)? {
            if let (1, Field::Varint(found)) = field {
                size = i64::try_from(found).map_err(|_| Malformed)? as usize;
            }
        }
        shape.push(size);
        limits::NESTING.check(shape.len() as u64)?;
    }
    Ok(())
}

/// The array in a `TensorProto`. Strings come as bytes.
pub fn parse_tensor(message: &Bytes) -> Result<Value> {
    let (mut code, mut shape, mut content, mut rest) = (0, Shape::new(), &[][..], &message[..]);
    while let Some(field) = next_field(&mut rest)? {
        match field {
            (DTYPE, Field::Varint(found)) => code = found,
            (SHAPE, Field::Bytes(found)) => parse_shape(found, &mut shape)?,
            (CONTENT, Field::Bytes(found)) => content = found,
            (DTYPE | SHAPE | CONTENT, _) => return Err(Malformed.into()),
            _ => {}
        }
    }
    if code == STRING_CODE && content.is_empty() {
        return parse_strings(message, shape);
    }
    let Some(&(dtype, _, number)) = TYPES.iter().find(|known| known.1 == code) else {
        return Err(Error::data(format!("a tensor of TensorFlow's type {code} cannot be read"))
            .remedy("Store real numbers or strings, with serialize_tensor"));
    };
    if !content.is_empty() {
        return stored_array(dtype, &shape, message.slice_ref(content));
    }
    let (size, mut items, mut rest) = (dtype.size(), Vec::new(), &message[..]);
    while let Some((found, field)) = next_field(&mut rest)? {
        match dtype {
            _ if found != number => {}
            DType::F32 | DType::F64 => items.extend(fixed_run(field, size)?),
            _ => for_each_varint(field, |value| items.extend(&value.to_le_bytes()[..size]))?,
        }
    }
    fill(&mut items, &vec![0; size], &shape)?;
    stored_array(dtype, &shape, items.into())
}

fn parse_strings(message: &Bytes, shape: Shape) -> Result<Value> {
    let (mut items, mut rest) = (Vec::new(), &message[..]);
    while let Some(string) = next_bytes(&mut rest, STRINGS)? {
        items.push(Value::bytes(message.slice_ref(string)));
    }
    fill(&mut items, &[Value::bytes(Bytes::new())], &shape)?;
    Ok(if shape.is_empty() {
        items.remove(0)
    } else {
        Value::Objects(Arc::new(Objects { shape, items }))
    })
}

/// Values that are left out repeat the last one, or are `zero`. Each takes as many items as `zero`.
fn fill<T: Clone>(items: &mut Vec<T>, zero: &[T], shape: &[usize]) -> Result<()> {
    let count = Tensor::size_for(DType::U8, shape)?.saturating_mul(zero.len());
    limits::RECORD_BYTES.check(count.saturating_mul(size_of::<T>()) as u64)?;
    let missing = count.checked_sub(items.len()).ok_or_else(|| {
        Error::data(format!("a tensor has more values than its shape {}", shape_text(shape)))
    })?;
    let last = items.rchunks_exact(zero.len()).next().unwrap_or(zero).to_vec();
    items.extend(last.into_iter().cycle().take(missing));
    Ok(())
}

pub fn serialize_tensor(value: &Value) -> Result<Vec<u8>> {
    let start = |code, shape: &[usize]| {
        let mut out = Vec::new();
        put_integer(&mut out, DTYPE, code);
        put_nested(&mut out, SHAPE, |out| {
            shape
                .iter()
                .for_each(|&size| put_nested(out, 2, |out| put_integer(out, 1, size as u64)));
        });
        out
    };
    let strings = match value {
        Value::Objects(objects) => &objects.items[..],
        Value::Bytes(_) | Value::Str(_) => std::slice::from_ref(value),
        _ => {
            let tensor = value.to_tensor()?;
            let known = TYPES.iter().find(|known| known.0 == tensor.dtype());
            let mut out = start(known.expect("every type has a code").1, tensor.shape());
            put_bytes(&mut out, CONTENT, tensor.bytes());
            return Ok(out);
        }
    };
    let mut out = start(STRING_CODE, value.shape());
    for string in strings {
        put_bytes(&mut out, STRINGS, string.as_bytes()?);
    }
    Ok(out)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ParseTensor {
    /// What the stored type must be.
    out_type: Option<ItemType>,
}

impl ParseTensor {
    fn leaf(&self) -> Option<LeafType> {
        self.out_type.map(|item| if item == ItemType::Str { LeafType::Bytes } else { item.leaf() })
    }
}

impl Kernel for ParseTensor {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let value = parse_tensor(&shared_bytes(input(inputs, 0)?)?)?;
        let found = match Spec::of(&value).dtype() {
            Some(dtype) => LeafType::Array(dtype),
            None => LeafType::Bytes,
        };
        match self.leaf() {
            Some(wanted) if wanted != found => {
                Err(Error::wrong_type(format!("the tensor is {found}, but out_type is {wanted}"))
                    .remedy("Pass the stored type, and cast afterwards"))
            }
            _ => Ok(value),
        }
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        Spec::Leaf(self.leaf(), None)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SerializeTensor {}

impl Kernel for SerializeTensor {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        serialize_tensor(input(inputs, 0)?).map(Value::bytes)
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        Spec::scalar(LeafType::Bytes)
    }
}
