//! Columns as Arrow arrays. Numbers, strings and bytes that lie together are not copied.
//!
//! How a column is held has no say in its Arrow type, so that all batches of a pass agree.

use std::sync::Arc;

use arrow_array::types::{
    Float16Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, UInt8Type,
    UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{
    ArrayRef, BooleanArray, LargeBinaryArray, LargeListArray, LargeStringArray, NullArray,
    PrimitiveArray, StructArray,
};
use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow_schema::{ArrowError, Field};
use bytes::Bytes;
use headrace_engine::{Column, DType, Error, Offsets, Result, Spec, StringsBuilder, Tensor, Value};

fn shared(tensor: Tensor) -> Buffer {
    struct Owner(Tensor);

    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            self.0.bytes()
        }
    }

    Bytes::from_owner(Owner(tensor)).into()
}

fn numbers(tensor: Tensor, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    macro_rules! array {
        ($type:ty) => {{
            let values = match tensor.count() {
                0 => ScalarBuffer::default(),
                _ => shared(tensor).into(),
            };
            Arc::new(PrimitiveArray::<$type>::new(values, nulls))
        }};
    }
    Ok(match tensor.dtype() {
        DType::Bool => {
            Arc::new(BooleanArray::new(tensor.bytes().iter().map(|&it| it != 0).collect(), nulls))
        }
        DType::I8 => array!(Int8Type),
        DType::I16 => array!(Int16Type),
        DType::I32 => array!(Int32Type),
        DType::I64 => array!(Int64Type),
        DType::U8 => array!(UInt8Type),
        DType::U16 => array!(UInt16Type),
        DType::U32 => array!(UInt32Type),
        DType::U64 => array!(UInt64Type),
        DType::F16 => array!(Float16Type),
        DType::F32 => array!(Float32Type),
        DType::F64 => array!(Float64Type),
        DType::BF16 => {
            return Err(Error::wrong_type("Arrow has no bfloat16").remedy("Cast it to float32"));
        }
    })
}

fn built(array: Result<impl arrow_array::Array + 'static, ArrowError>) -> Result<ArrayRef> {
    Ok(Arc::new(array.map_err(Error::data)?))
}

/// The rows of `column`, none of which has failed or is lazy. Dicts and tuples are structs.
pub fn array(column: Column, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    if let Some(lists) = column.to_list() {
        let (offsets, items) = (lists.offsets().rebased(), array(lists.flat(), None)?);
        let field = Field::new_list_field(items.data_type().clone(), true);
        return built(LargeListArray::try_new(
            field.into(),
            offsets.buffer().clone(),
            items,
            nulls,
        ));
    }
    match column {
        Column::Dense(tensor) => numbers(tensor, nulls),
        Column::Strings(strings) => {
            let data = strings.data().slice(strings.offsets().span()).into();
            let offsets = strings.offsets().rebased().buffer().clone();
            match strings.is_text() {
                true => built(LargeStringArray::try_new(offsets, data, nulls)),
                false => built(LargeBinaryArray::try_new(offsets, data, nulls)),
            }
        }
        Column::Dictionary(dictionary) => array(dictionary.decode()?, nulls),
        Column::Nullable(some) => {
            array(some.values().clone(), NullBuffer::union(nulls.as_ref(), Some(some.nulls())))
        }
        Column::Nest(layout, columns) => {
            let arrays: Vec<_> =
                columns.into_iter().map(|it| array(it, None)).collect::<Result<_>>()?;
            let name =
                |at: usize| layout.keys().map_or(at.to_string(), |keys| keys[at].to_string());
            let field = |at: usize| Field::new(name(at), arrays[at].data_type().clone(), true);
            built(StructArray::try_new((0..arrays.len()).map(field).collect(), arrays, nulls))
        }
        other => of_rows(other.into_rows(), nulls),
    }
}

fn of_rows(rows: Vec<Value>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let is_valid =
        |at: usize| rows[at] != Value::None && nulls.as_ref().is_none_or(|it| it.is_valid(at));
    let valid = NullBuffer::from_iter((0..rows.len()).map(is_valid));
    let Some(first) = valid.valid_indices().next().map(|at| &rows[at]) else {
        return Ok(Arc::new(NullArray::new(rows.len())));
    };
    let odd = |row: &Value| {
        let (first, odd) = (Spec::of(first), Spec::of(row));
        Error::wrong_type(format!("{first} and {odd} cannot be rows of one Arrow column"))
            .remedy("Give numbers, str, bytes, arrays and dicts, with one type in each place")
    };
    let filled = || rows.iter().zip(&valid).map(|(row, valid)| if valid { row } else { first });
    let column = match first {
        Value::Str(_) | Value::Bytes(_) => {
            let is_text = matches!(first, Value::Str(_));
            let mut all =
                if is_text { StringsBuilder::text(0, 0) } else { StringsBuilder::binary(0, 0) };
            for (row, valid) in rows.iter().zip(&valid) {
                let bytes = row.as_bytes().ok().filter(|_| matches!(row, Value::Str(_)) == is_text);
                all.push(if valid { bytes.ok_or_else(|| odd(row))? } else { b"" });
            }
            all.finish()
        }
        _ if !first.shape().is_empty() => {
            let items = |(row, valid): (&Value, bool)| match valid {
                true => Column::unstack(row.clone()).map_err(|_| odd(row)),
                false => Ok(Column::Rows(Vec::new())),
            };
            let lists: Vec<_> = rows.iter().zip(&valid).map(items).collect::<Result<_>>()?;
            let offsets = Offsets::from_lengths(lists.iter().map(Column::len));
            let is_empty = offsets.span().is_empty();
            Column::list(
                offsets,
                if is_empty { Column::unstack(first.clone()) } else { Column::concat(lists) }?,
            )
        }
        Value::Nest(layout, parts) if !parts.is_empty() => {
            let mut columns = vec![Vec::with_capacity(rows.len()); parts.len()];
            for row in filled() {
                let Value::Nest(theirs, items) = row else { return Err(odd(row)) };
                let items =
                    layout.arrange(theirs, items.clone()).ok().filter(|it| it.len() == parts.len());
                columns
                    .iter_mut()
                    .zip(items.ok_or_else(|| odd(row))?)
                    .for_each(|(all, one)| all.push(one));
            }
            Column::Nest(layout.clone(), columns.into_iter().map(Column::Rows).collect())
        }
        _ => match Column::from_rows(filled().cloned().collect()) {
            dense @ Column::Dense(_) => dense,
            _ => {
                return Err(odd(filled()
                    .find(|row| Spec::of(row) != Spec::of(first))
                    .unwrap_or(first)));
            }
        },
    };
    array(column, Some(valid).filter(|valid| valid.null_count() > 0))
}
