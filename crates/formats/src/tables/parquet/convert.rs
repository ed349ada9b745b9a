//! Arrow arrays as columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type};
use arrow_array::{Array, StructArray};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use bytes::Bytes;
use headrace_engine::{Column, DType, Error, Layout, Result, Tensor, Value};

use crate::tables::cells::{self, replace_rows};
use crate::tables::fields::Leaf;

/// The type of a column that is not nested. Times are integers in their stored unit, and decimals
/// are text, since no float holds them exactly.
pub fn leaf(data_type: &DataType) -> Option<Leaf> {
    use DataType::*;
    Some(Leaf::Array(match data_type {
        Boolean => DType::Bool,
        Int8 => DType::I8,
        Int16 => DType::I16,
        Int32 | Date32 | Time32(_) => DType::I32,
        Int64 | Date64 | Time64(_) | Timestamp(..) | Duration(_) => DType::I64,
        UInt8 => DType::U8,
        UInt16 => DType::U16,
        UInt32 => DType::U32,
        UInt64 => DType::U64,
        Float16 => DType::F16,
        Float32 => DType::F32,
        Float64 => DType::F64,
        Utf8 | Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => {
            return Some(Leaf::Str);
        }
        Binary | FixedSizeBinary(_) => return Some(Leaf::Bytes),
        _ => return None,
    }))
}

/// A type as text, without the details that make no difference to its values.
pub fn describe(data_type: &DataType) -> String {
    match data_type {
        DataType::List(item) | DataType::Map(item, _) => {
            format!("[{}]", describe(item.data_type()))
        }
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|f| format!("{:?}: {}", f.name(), describe(f.data_type())));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        DataType::Timestamp(unit, _) => format!("timestamp in {unit}"),
        other if other.is_temporal() => other.to_string(),
        other => leaf(other).map_or_else(|| other.to_string(), |leaf| leaf.to_string()),
    }
}

fn shared(buffer: Buffer) -> Bytes {
    struct Owner(Buffer);

    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    Bytes::from_owner(Owner(buffer))
}

/// The array's rows, with `default` for its nulls. Numbers and bytes are not copied.
pub fn column(array: &dyn Array, default: &Value) -> Result<Column> {
    let column = ignoring_nulls(array)?;
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok(column);
    };
    let nulls = nulls.iter().enumerate().filter(|(_, is_valid)| !is_valid).map(|(row, _)| row);
    let (Column::Dense(tensor), Value::Tensor(default)) = (&column, default) else {
        return Ok(replace_rows(column, nulls.map(|row| (row, default.clone()))));
    };
    let filled = Tensor::build_bytes(tensor.dtype(), tensor.shape(), |out| {
        let item = default.bytes();
        out.copy_from_slice(tensor.bytes());
        nulls.for_each(|row| out[row * item.len()..][..item.len()].copy_from_slice(item));
        Ok(())
    });
    filled.map(Column::Dense)
}

fn ignoring_nulls(array: &dyn Array) -> Result<Column> {
    let len = array.len();
    let rows = |value: &dyn Fn(usize) -> Value| Ok(Column::Rows((0..len).map(value).collect()));
    macro_rules! decimals {
        ($type:ty) => {
            rows(&|row| array.as_primitive::<$type>().value_as_string(row).as_str().into())
        };
    }
    match (array.data_type(), leaf(array.data_type())) {
        (DataType::Null, _) => Ok(Column::Same(Value::None, len)),
        (DataType::Boolean, _) => {
            let truths = Vec::from_iter(array.as_boolean().values().iter().map(u8::from));
            Tensor::from_bytes(DType::Bool, &[len], &truths).map(Column::Dense)
        }
        (_, Some(Leaf::Array(dtype))) => {
            let (data, size) = (array.to_data(), dtype.size());
            let items = data.buffers()[0].slice_with_length(data.offset() * size, len * size);
            Tensor::from_shared(dtype, &[len], shared(items)).map(Column::Dense)
        }
        (DataType::Utf8, _) => {
            let texts = array.as_string::<i32>();
            Ok(Column::Rows((0..len).map(|row| texts.value(row).into()).collect()))
        }
        (DataType::Binary, _) => {
            let blobs = array.as_binary::<i32>();
            let all = shared(blobs.values().clone());
            rows(&|row| Value::bytes(all.slice_ref(blobs.value(row))))
        }
        (DataType::FixedSizeBinary(_), _) => {
            rows(&|row| Value::bytes(array.as_fixed_size_binary().value(row).to_vec()))
        }
        (DataType::Decimal32(..), _) => decimals!(Decimal32Type),
        (DataType::Decimal64(..), _) => decimals!(Decimal64Type),
        (DataType::Decimal128(..), _) => decimals!(Decimal128Type),
        (DataType::Decimal256(..), _) => decimals!(Decimal256Type),
        (DataType::Struct(fields), _) => {
            let keys = fields.iter().map(|field| Arc::from(field.name().as_str())).collect();
            nest(Layout::Dict(keys), array.as_struct())
        }
        (DataType::List(_), _) => {
            let list = array.as_list::<i32>();
            lists(list.value_offsets(), list.values(), |items| column(items, &Value::None))
        }
        (DataType::Map(..), _) => {
            let map = array.as_map();
            lists(map.value_offsets(), map.entries(), |pairs| {
                nest(Layout::Tuple, pairs.as_struct())
            })
        }
        (other, _) => Err(Error::wrong_type(format!("the type {other} cannot be read"))
            .remedy("Leave it out with columns=")),
    }
}

fn nest(layout: Layout, array: &StructArray) -> Result<Column> {
    let columns = array.columns().iter().map(|field| column(field, &Value::None));
    Ok(Column::nest(layout, columns.collect::<Result<_>>()?, array.len()))
}

/// The dtype and shape of an empty list of these items, if they are numbers or lists of them.
fn empty_items(data_type: &DataType) -> Option<(DType, Vec<usize>)> {
    match (data_type, leaf(data_type)) {
        (_, Some(Leaf::Array(dtype))) => Some((dtype, vec![0])),
        (DataType::List(item), _) => {
            empty_items(item.data_type()).map(|(dtype, shape)| (dtype, vec![0; shape.len() + 1]))
        }
        _ => None,
    }
}

/// Each row's value depends on that row alone, never on which others are in the chunk.
fn lists(
    offsets: &[i32],
    all: &dyn Array,
    convert: impl Fn(&dyn Array) -> Result<Column>,
) -> Result<Column> {
    let (start, len) = (offsets[0] as usize, offsets.len() - 1);
    let items = convert(&all.slice(start, offsets[len] as usize - start))?;
    let width = items.len().checked_div(len).unwrap_or(0);
    let is_even = width > 0 && offsets.windows(2).all(|pair| (pair[1] - pair[0]) as usize == width);
    if let (true, Column::Dense(tensor)) = (is_even, &items) {
        let shape = [&[len, width], &tensor.shape()[1..]].concat();
        return tensor.view_as(tensor.dtype(), &shape).map(Column::Dense);
    }
    let row = |pair: &[i32]| {
        let range = pair[0] as usize - start..pair[1] as usize - start;
        match (items.slice(range.clone()), range.is_empty().then(|| empty_items(all.data_type()))) {
            (_, Some(Some((dtype, shape)))) => {
                Tensor::from_bytes(dtype, &shape, &[]).map(Value::from)
            }
            (Column::Dense(tensor), _) => Ok(tensor.into()),
            (other, _) => cells::list(other.into_rows()),
        }
    };
    offsets.windows(2).map(row).collect::<Result<_>>().map(Column::Rows)
}
