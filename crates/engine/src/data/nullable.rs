//! A column in which some rows are `None`.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, NullBuffer, NullBufferBuilder};

use crate::{Column, Result, Value, with_word};

/// At least one row is null. The values are neither nullable themselves nor plain rows.
#[derive(Clone, Debug)]
pub struct Nullable {
    nulls: NullBuffer,
    values: Arc<Column>,
}

impl Column {
    /// The column with `None` in the rows that `nulls` marks, whatever it held there.
    ///
    /// # Panics
    /// If their lengths differ.
    pub fn with_nulls(self, nulls: Option<NullBuffer>) -> Self {
        let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else { return self };
        assert_eq!(nulls.len(), self.len());
        match self {
            Self::Rows(_) => self.replace_rows(null_rows(&nulls).map(|row| (row, Value::None))),
            Self::Nullable(Nullable { nulls: own, values }) => {
                Self::Nullable(Nullable { nulls: (own.inner() & nulls.inner()).into(), values })
            }
            values => Self::Nullable(Nullable { nulls, values: Arc::new(values) }),
        }
    }

    /// The column with `default` in each row that is `None`.
    pub fn fill_nulls(self, default: &Value) -> Result<Self> {
        Ok(match self {
            _ if matches!(default, Value::None) => self,
            Self::Nullable(nullable) => nullable.fill(default)?,
            Self::Same(Value::None, len) => Self::Same(default.clone(), len),
            Self::Dictionary(dictionary) if dictionary.entries().values().may_be_none() => {
                dictionary.decode()?.fill_nulls(default)?
            }
            Self::Rows(mut rows) => {
                let nulls = rows.iter_mut().filter(|row| matches!(row, Value::None));
                nulls.for_each(|row| *row = default.clone());
                Self::Rows(rows)
            }
            other => other,
        })
    }

    /// The column with other values, which may be failures, in the given rows.
    pub fn replace_rows(self, changes: impl IntoIterator<Item = (usize, Value)>) -> Self {
        let mut changes = changes.into_iter().peekable();
        if changes.peek().is_none() {
            return self;
        }
        let mut rows = self.into_rows();
        changes.for_each(|(row, value)| rows[row] = value);
        Self::Rows(rows)
    }

    fn may_be_none(&self) -> bool {
        match self {
            Self::Nullable(_) | Self::Same(Value::None, _) | Self::Rows(_) => true,
            Self::Dictionary(dictionary) => dictionary.entries().values().may_be_none(),
            _ => false,
        }
    }
}

fn null_rows(nulls: &NullBuffer) -> impl Iterator<Item = usize> + use<> {
    Vec::from_iter((!nulls.inner()).set_indices()).into_iter()
}

impl Nullable {
    pub fn nulls(&self) -> &NullBuffer {
        &self.nulls
    }

    /// The rows, with anything of the right type where one is null.
    pub fn values(&self) -> &Column {
        &self.values
    }

    fn fill(&self, default: &Value) -> Result<Column> {
        if let (Column::Dense(all), Value::Tensor(one)) = (&*self.values, default)
            && (all.dtype(), &all.shape()[1..]) == (one.dtype(), one.shape())
        {
            let (item, size) = (one.bytes(), one.dtype().size());
            let filled = all.build_like(all.shape(), |out| {
                out.copy_from_slice(all.bytes());
                let rows = null_rows(&self.nulls);
                if item.len() != size {
                    return rows
                        .for_each(|row| out[row * item.len()..][..item.len()].copy_from_slice(item));
                }
                with_word!(size, W => {
                    let (out, item) = (bytemuck::cast_slice_mut::<_, W>(out), bytemuck::cast_slice(item)[0]);
                    rows.for_each(|row| out[row] = item);
                });
            });
            return filled.map(Column::Dense);
        }
        let len = self.nulls.len();
        let values = Column::clone(&self.values).fill_nulls(default)?;
        let joined = Column::concat(vec![values, Column::of_one(default.clone())])?;
        let rows = self.nulls.iter().enumerate().map(|(row, valid)| if valid { row } else { len });
        joined.gather(&Vec::from_iter(rows))
    }

    pub(super) fn get(&self, row: usize) -> Value {
        if self.nulls.is_null(row) { Value::None } else { self.values.get(row) }
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Column {
        let nulls = self.nulls.slice(rows.start, rows.len());
        self.values.slice(rows).with_nulls(Some(nulls))
    }

    pub(super) fn gather(&self, rows: &[usize]) -> Result<Column> {
        let valid = BooleanBuffer::collect_bool(rows.len(), |at| self.nulls.is_valid(rows[at]));
        Ok(self.values.gather(rows)?.with_nulls(Some(valid.into())))
    }

    /// The values of `columns`, and the nulls of all of them end to end.
    pub(super) fn take_apart(columns: Vec<Column>) -> (Vec<Column>, Option<NullBuffer>) {
        let mut nulls = NullBufferBuilder::new(columns.iter().map(Column::len).sum());
        let values = columns.into_iter().map(|column| match column {
            Column::Nullable(nullable) => {
                nulls.append_buffer(&nullable.nulls);
                Arc::unwrap_or_clone(nullable.values)
            }
            other => {
                nulls.append_n_non_nulls(other.len());
                other
            }
        });
        (values.collect(), nulls.finish())
    }
}
