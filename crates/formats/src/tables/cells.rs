//! Building a chunk's columns cell by cell.

use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use headrace_engine::{
    Buffer, Column, DType, Error, Layout, Objects, Offsets, Result, StringsBuilder, Tensor, Value,
};

use super::fields::{Form, Leaf};

/// One column, which is given one cell for each row, in order.
pub enum Cells {
    Numbers { dtype: DType, items: Buffer, nulls: Vec<usize> },
    Strings { strings: StringsBuilder, nulls: Vec<usize> },
    Lists(Lists),
    Values(Vec<Value>),
}

/// Lists of numbers or of strings.
pub struct Lists {
    pub items: Items,
    pub null_items: Vec<usize>,
    pub ends: Vec<usize>,
    nulls: Vec<usize>,
    /// What stands in for a missing list.
    default: Value,
}

pub enum Items {
    Numbers(DType, Vec<u8>),
    Strings(StringsBuilder),
}

impl Items {
    pub fn count(&self) -> usize {
        match self {
            Self::Numbers(dtype, bytes) => bytes.len() / dtype.size(),
            Self::Strings(strings) => strings.len(),
        }
    }
}

impl Lists {
    fn forget(&mut self, row: usize) {
        self.ends.truncate(row);
        let count = self.ends.last().copied().unwrap_or(0);
        self.null_items.truncate(self.null_items.partition_point(|&item| item < count));
        match &mut self.items {
            Items::Numbers(dtype, bytes) => bytes.truncate(count * dtype.size()),
            Items::Strings(strings) => strings.truncate(count),
        }
    }

    fn finish(self) -> Result<Column> {
        let count = self.items.count();
        let items = match self.items {
            Items::Numbers(dtype, all) => Column::Dense(Tensor::from_bytes(dtype, &[count], &all)?),
            Items::Strings(strings) => strings.finish(),
        };
        let lists = Column::list(Offsets::from_ends(&self.ends), nulled(items, &self.null_items));
        nulled(lists, &self.nulls).fill_nulls(&self.default)
    }
}

impl Cells {
    /// Room for `rows`, and for about `bytes` of text.
    fn new(form: &Form, rows: usize, bytes: usize) -> Result<Self> {
        let strings = |leaf: Leaf| match leaf {
            Leaf::Str => StringsBuilder::text(rows, bytes),
            _ => StringsBuilder::binary(rows, bytes),
        };
        let lists = |items| {
            let (null_items, ends, nulls) = Default::default();
            Self::Lists(Lists { items, null_items, ends, nulls, default: Value::None })
        };
        Ok(match form {
            &Form::Leaf(Leaf::Array(dtype)) => {
                Self::Numbers { dtype, items: Buffer::new(rows * dtype.size())?, nulls: Vec::new() }
            }
            &Form::Leaf(leaf @ (Leaf::Str | Leaf::Bytes)) => {
                Self::Strings { strings: strings(leaf), nulls: Vec::new() }
            }
            Form::List(items) if let Form::Leaf(Leaf::Array(dtype)) = **items => {
                lists(Items::Numbers(dtype, Vec::with_capacity(bytes)))
            }
            Form::List(items) if let Form::Leaf(leaf @ (Leaf::Str | Leaf::Bytes)) = **items => {
                lists(Items::Strings(strings(leaf)))
            }
            _ => Self::Values(std::iter::repeat_with(|| Value::None).take(rows).collect()),
        })
    }

    /// `value` is `None` or of the column's type. In a column of lists it is the column's default.
    pub fn set(&mut self, row: usize, value: Value) {
        match (self, value) {
            (Self::Values(values), value) => values[row] = value,
            (Self::Numbers { dtype, items, .. }, Value::Tensor(item)) => {
                items[row * dtype.size()..][..dtype.size()].copy_from_slice(item.bytes());
            }
            (Self::Numbers { nulls, .. }, _) => nulls.push(row),
            (Self::Strings { strings, nulls }, value) => {
                nulls.extend(matches!(value, Value::None).then_some(row));
                strings.push(value.as_bytes().unwrap_or_default());
            }
            (Self::Lists(lists), default) => {
                lists.nulls.push(row);
                lists.ends.push(lists.items.count());
                lists.default = default;
            }
        }
    }

    /// Ends a row that failed, however much of its cell was set.
    #[cold]
    fn abandon(&mut self, row: usize) {
        match self {
            Self::Strings { strings, .. } => {
                strings.truncate(row);
                strings.push(b"");
            }
            Self::Lists(lists) => {
                lists.forget(row);
                lists.ends.push(lists.items.count());
            }
            Self::Numbers { .. } | Self::Values(_) => {}
        }
    }

    fn finish(self, rows: usize) -> Result<Column> {
        Ok(match self {
            Self::Values(values) => Column::from_rows(values),
            Self::Numbers { dtype, items, nulls } => {
                nulled(Column::Dense(Tensor::from_buffer(dtype, &[rows], items)), &nulls)
            }
            Self::Strings { strings, nulls } => nulled(strings.finish(), &nulls),
            Self::Lists(lists) => lists.finish()?,
        })
    }
}

/// The column with `None` in the rows `nulls`.
fn nulled(column: Column, nulls: &[usize]) -> Column {
    if nulls.is_empty() {
        return column;
    }
    let mut valid = BooleanBufferBuilder::new(column.len());
    valid.append_n(column.len(), true);
    nulls.iter().for_each(|&row| valid.set_bit(row, false));
    column.with_nulls(Some(NullBuffer::new(valid.finish())))
}

/// A nest of columns, filled by calling `parse` with each of `records`, its row and the columns.
/// Rows may fail.
pub fn build(
    layout: &Layout,
    forms: &[Form],
    records: &[&[u8]],
    mut parse: impl FnMut(&[u8], usize, &mut [Cells]) -> Result<()>,
) -> Result<Column> {
    // Room is made before a record is looked at, and short bad ones must not take up much.
    const MOST_CELLS: usize = 1 << 20;
    let mut part = |records: &[&[u8]]| {
        let (rows, bytes) = (records.len(), records.iter().map(|r| r.len()).sum::<usize>());
        let cells = forms.iter().map(|form| Cells::new(form, rows, bytes / forms.len()));
        let (mut cells, mut failures) = (cells.collect::<Result<Vec<_>>>()?, Vec::new());
        for (row, record) in records.iter().enumerate() {
            if let Err(error) = parse(record, row, &mut cells) {
                cells.iter_mut().for_each(|cells| cells.abandon(row));
                failures.push((row, Value::Failed(error)));
            }
        }
        let columns = cells.into_iter().map(|cells| cells.finish(rows)).collect::<Result<_>>()?;
        Ok(Column::nest(layout.clone(), columns, rows).replace_rows(failures))
    };
    match MOST_CELLS.div_ceil(forms.len().max(1)) {
        most if records.len() <= most => part(records),
        most => Column::concat(records.chunks(most).map(part).collect::<Result<_>>()?),
    }
}

/// An array of strings, or the string itself if `shape` is empty.
pub fn shaped(shape: &[usize], mut items: Vec<Value>) -> Value {
    match shape {
        [] => items.remove(0),
        _ => Value::Objects(Objects { shape: shape.into(), items }.into()),
    }
}

#[inline]
pub fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| {
        Error::data("the text is not UTF-8")
            .remedy("Pass the file's encoding, such as encoding='cp1252', or save it as UTF-8")
    })
}
