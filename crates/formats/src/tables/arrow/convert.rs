//! Arrow arrays as columns. Numbers, strings and bytes are not copied, where their layout allows.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    ByteArrayType, ByteViewType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type,
    DecimalType, Int16Type, Int32Type, Int64Type, UInt32Type,
};
use arrow_array::{
    Array, ArrayRef, GenericByteArray, GenericByteViewArray, GenericListViewArray, OffsetSizeTrait,
    StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;
use headrace_engine::{
    Column, DType, Entries, Error, Layout, Offsets, Result, StringsBuilder, Tensor, Value,
};

use super::cast;
use super::tensors::group;
use super::types::Type;
use crate::tables::fields::{Form, Leaf};

/// Converts the arrays of one column. It remembers their dictionaries, so that arrays which share
/// one give columns which do.
#[derive(Default)]
pub struct Converter {
    known: Vec<(ArrayRef, Entries)>,
}

/// `len` nulls, held so that they can be joined to other rows of their type.
pub fn nulls(kind: &Type, len: usize) -> Result<Column> {
    let empty = || Offsets::from_lengths(std::iter::repeat_n(0, len));
    let values = match (kind, kind.form()) {
        (Type::List(items), _) => Column::list(empty(), nulls(items, 0)?),
        (_, Form::Leaf(Leaf::Str)) => Column::text(empty(), Vec::new()),
        (_, Form::Leaf(Leaf::Bytes)) => Column::binary(empty(), Vec::new()),
        (_, Form::Leaf(Leaf::Array(dtype))) => {
            Column::Dense(Tensor::from_bytes(dtype, &[len], &vec![0; len * dtype.size()])?)
        }
        _ => return Ok(Column::Same(Value::None, len)),
    };
    Ok(values.with_nulls(Some(NullBuffer::new_null(len))))
}

impl Converter {
    /// The rows of `array`, which is of type `from`, as the type `to`, which is a union with that.
    pub fn column(&mut self, array: &dyn Array, from: &Type, to: &Type) -> Result<Column> {
        self.any(array, from, to).map(tightened)
    }

    fn any(&mut self, array: &dyn Array, from: &Type, to: &Type) -> Result<Column> {
        match array.data_type() {
            _ if *from == Type::Null => nulls(to, array.len()),
            DataType::Dictionary(..) => self.dictionary(array, from, to),
            DataType::RunEndEncoded(..) => self.runs(array, from, to),
            _ => Ok(self.ignoring_nulls(array, from, to)?.with_nulls(array.nulls().cloned())),
        }
    }

    fn ignoring_nulls(&mut self, array: &dyn Array, from: &Type, to: &Type) -> Result<Column> {
        let (nulls, is_text) = (array.nulls(), *to == Type::Str);
        let numbers = match (from, to) {
            (_, &Type::Number(dtype)) => cast::widen(numbers(array)?, nulls, dtype),
            (_, &Type::Time(to)) if let Some(old) = array.as_fixed_size_binary_opt() => {
                cast::from_int96(old, nulls, to)
            }
            (&Type::Time(from), &Type::Time(to)) => cast::rescale(numbers(array)?, nulls, from, to),
            (_, Type::Str | Type::Bytes) => return strings(array, is_text),
            (&Type::Decimal(from), &Type::Decimal(to)) => return decimals(array, from, to),
            (Type::List(from), Type::List(to)) => return self.lists(array, from, to),
            (Type::Struct(layout, from), Type::Struct(wider, to)) => {
                return self.nest(array.as_struct(), (layout, from), (wider, to));
            }
            (Type::Tensor(from, axes), Type::Tensor(to, _)) => {
                let parts = array.as_struct_opt().map(StructArray::columns);
                let lists = self.lists(parts.map_or(array, |parts| &parts[0]), from, to)?;
                let lists = lists.to_list().ok_or_else(|| unexpected(array))?;
                let Some(parts) = parts else {
                    return axes.fixed(&lists, |row| array.is_null(row));
                };
                let sizes = Type::new(parts[1].data_type(), None);
                let shapes = self.any(&parts[1], &sizes, &sizes)?;
                return axes.variable(&lists, &shapes, |row| array.is_null(row));
            }
            _ => Err(unexpected(array)),
        };
        numbers.map(Column::Dense)
    }

    fn dictionary(&mut self, array: &dyn Array, from: &Type, to: &Type) -> Result<Column> {
        const MOST_KNOWN: usize = 8;
        let array = array.as_any_dictionary();
        let (values, data) = (array.values(), array.values().to_data());
        let known = self.known.iter().find(|(known, _)| known.to_data().ptr_eq(&data));
        let entries = match known {
            _ if values.is_empty() => return nulls(to, array.len()),
            Some((_, entries)) => entries.clone(),
            None => {
                let entries = Entries::new(self.any(values, from, to)?);
                self.known.truncate(MOST_KNOWN);
                self.known.insert(0, (values.clone(), entries.clone()));
                entries
            }
        };
        let keys = match (array.keys().as_primitive_opt::<Int32Type>(), array.keys()) {
            (Some(keys), _) => ScalarBuffer::from(keys.values().inner().clone()),
            (_, keys) if let Some(keys) = keys.as_primitive_opt::<UInt32Type>() => {
                keys.values().clone()
            }
            _ => array.normalized_keys().into_iter().map(|key| key as u32).collect(),
        };
        let column = Column::dictionary(keys, array.nulls().cloned(), entries)?;
        // Only strings gain from being worked on once.
        match &column {
            _ if matches!(to, Type::Str | Type::Bytes) => Ok(column),
            Column::Dictionary(dictionary) => dictionary.decode(),
            Column::Nullable(some) if let Column::Dictionary(dictionary) = some.values() => {
                Ok(dictionary.decode()?.with_nulls(Some(some.nulls().clone())))
            }
            _ => Ok(column),
        }
    }

    fn runs(&mut self, array: &dyn Array, from: &Type, to: &Type) -> Result<Column> {
        macro_rules! runs {
            ($($ends:ty),*) => {$(
                if let Some(runs) = array.as_run_opt::<$ends>() {
                    let rows = (0..runs.len()).map(|row| runs.get_physical_index(row));
                    return self.any(runs.values(), from, to)?.gather(&Vec::from_iter(rows));
                }
            )*};
        }
        runs!(Int16Type, Int32Type, Int64Type);
        Err(unexpected(array))
    }

    fn lists(&mut self, array: &dyn Array, from: &Type, to: &Type) -> Result<Column> {
        let (offsets, items): (Offsets, &dyn Array) = match array.data_type() {
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                (lists.offsets().clone().into(), lists.values())
            }
            DataType::LargeList(_) => {
                let lists = array.as_list::<i64>();
                (lists.offsets().clone().into(), lists.values())
            }
            DataType::Map(..) => {
                (array.as_map().offsets().clone().into(), array.as_map().entries())
            }
            DataType::FixedSizeList(_, width) => {
                let items = self.any(array.as_fixed_size_list().values(), from, to)?;
                return group(items, array.len(), *width as usize);
            }
            DataType::ListView(_) => return self.views(array.as_list_view::<i32>(), from, to),
            DataType::LargeListView(_) => return self.views(array.as_list_view::<i64>(), from, to),
            _ => return Err(unexpected(array)),
        };
        let span = offsets.span();
        let items = self.any(&items.slice(span.start, span.len()), from, to)?;
        Ok(Column::list(offsets.rebased(), items))
    }

    fn views<O: OffsetSizeTrait>(
        &mut self,
        lists: &GenericListViewArray<O>,
        from: &Type,
        to: &Type,
    ) -> Result<Column> {
        let rows = (0..lists.len()).map(|row| self.any(&lists.value(row), from, to));
        let rows: Vec<_> = rows.collect::<Result<_>>()?;
        let offsets = Offsets::from_lengths(rows.iter().map(Column::len));
        let items = if offsets.span().is_empty() { nulls(to, 0) } else { Column::concat(rows) };
        Ok(Column::list(offsets, items?))
    }

    fn nest(
        &mut self,
        array: &StructArray,
        (layout, from): (&Layout, &[Type]),
        (wider, to): (&Layout, &[Type]),
    ) -> Result<Column> {
        let is_same = layout == wider;
        let part = |at: usize| {
            let key = wider.keys().filter(|_| !is_same).map(|keys| &keys[at]);
            match key.map_or(Some(at), |key| layout.position(key)) {
                Some(own) => self.any(array.column(own), &from[own], &to[at]),
                None => nulls(&to[at], array.len()),
            }
        };
        let columns = (0..to.len()).map(part).collect::<Result<_>>()?;
        Ok(Column::nest(wider.clone(), columns, array.len()))
    }
}

/// The column with lists of numbers that all have one length, such as embeddings, as one array.
fn tightened(column: Column) -> Column {
    match column {
        Column::List(lists) if let Some(all) = lists.to_dense().filter(|all| all.count() > 0) => {
            Column::Dense(all)
        }
        Column::Nest(layout, parts) => {
            Column::Nest(layout, parts.into_iter().map(tightened).collect())
        }
        other => other,
    }
}

fn unexpected(array: &dyn Array) -> Error {
    Error::wrong_type(format!("the type {} cannot be read", array.data_type()))
        .remedy("Leave it out with columns=")
}

/// The items of an array of numbers, truth values or times.
fn numbers(array: &dyn Array) -> Result<Tensor> {
    let len = array.len();
    if let Some(truths) = array.as_boolean_opt() {
        return Tensor::build_bytes(DType::Bool, &[len], |out| {
            out.iter_mut().zip(truths.values()).for_each(|(out, truth)| *out = truth.into());
            Ok(())
        });
    }
    let Form::Leaf(Leaf::Array(dtype)) = Type::new(array.data_type(), None).form() else {
        return Err(unexpected(array));
    };
    let (data, size) = (array.to_data(), dtype.size());
    let items = data.buffers()[0].slice_with_length(data.offset() * size, len * size);
    Tensor::from_shared(dtype, &[len], items.into())
}

fn builder(is_text: bool, rows: usize, bytes: usize) -> StringsBuilder {
    if is_text { StringsBuilder::text(rows, bytes) } else { StringsBuilder::binary(rows, bytes) }
}

fn strings(array: &dyn Array, is_text: bool) -> Result<Column> {
    fn joined<T: ByteArrayType>(array: &GenericByteArray<T>, is_text: bool) -> Column
    where
        Offsets: From<OffsetBuffer<T::Offset>>,
    {
        let (offsets, data) = (array.offsets().clone(), array.values().clone());
        if is_text { Column::text(offsets, data) } else { Column::binary(offsets, data) }
    }
    fn apart<T: ByteViewType>(array: &GenericByteViewArray<T>, is_text: bool) -> Column {
        let bytes = array.lengths().map(|length| length as usize).sum();
        let mut all = builder(is_text, array.len(), bytes);
        array.iter().for_each(|string| all.push(string.map_or(&[], |string| string.as_ref())));
        all.finish()
    }
    Ok(match array.data_type() {
        DataType::Utf8 => joined(array.as_string::<i32>(), is_text),
        DataType::LargeUtf8 => joined(array.as_string::<i64>(), is_text),
        DataType::Binary => joined(array.as_binary::<i32>(), is_text),
        DataType::LargeBinary => joined(array.as_binary::<i64>(), is_text),
        DataType::Utf8View => apart(array.as_string_view(), is_text),
        DataType::BinaryView => apart(array.as_binary_view(), is_text),
        &DataType::FixedSizeBinary(size) => {
            let offsets = Offsets::from_lengths(std::iter::repeat_n(size as usize, array.len()));
            Column::binary(offsets, array.as_fixed_size_binary().values().clone())
        }
        _ => return Err(unexpected(array)),
    })
}

/// Decimals of `scale` as text with `wider` digits after the point.
fn decimals(array: &dyn Array, scale: i8, wider: i8) -> Result<Column> {
    fn all<T: DecimalType>(array: &dyn Array, zeros: &str) -> Column {
        let (array, mut all) = (array.as_primitive::<T>(), builder(true, array.len(), 0));
        (0..array.len()).for_each(|row| all.push((array.value_as_string(row) + zeros).as_bytes()));
        all.finish()
    }
    let zeros = "0".repeat((wider.max(0) - scale.max(0)) as usize);
    let zeros = if scale <= 0 && wider > 0 { format!(".{zeros}") } else { zeros };
    Ok(match array.data_type() {
        DataType::Decimal32(..) => all::<Decimal32Type>(array, &zeros),
        DataType::Decimal64(..) => all::<Decimal64Type>(array, &zeros),
        DataType::Decimal128(..) => all::<Decimal128Type>(array, &zeros),
        DataType::Decimal256(..) => all::<Decimal256Type>(array, &zeros),
        _ => return Err(unexpected(array)),
    })
}
