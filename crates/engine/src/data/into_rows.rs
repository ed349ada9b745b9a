//! Taking a column apart one row at a time, so that each row can reuse the memory of the last.

use std::ops::Range;

use crate::{Column, Layout, Value};

/// The rows of a column. Values that it holds as rows are moved, and not cloned.
pub struct IntoRows {
    left: Range<usize>,
    source: Source,
}

enum Source {
    Rows(std::vec::IntoIter<Value>),
    Nest(Layout, Vec<Source>),
    Other(Column),
}

impl Source {
    fn of(column: Column) -> Self {
        match column {
            Column::Rows(rows) => Self::Rows(rows.into_iter()),
            Column::Dictionary(dictionary) => Self::Rows(dictionary.rows().into_iter()),
            Column::Nest(layout, columns) => {
                Self::Nest(layout, columns.into_iter().map(Self::of).collect())
            }
            other => Self::Other(other),
        }
    }

    fn take(&mut self, row: usize) -> Value {
        match self {
            Self::Rows(rows) => rows.next().expect("the columns of a nest are of one length"),
            Self::Nest(layout, parts) => {
                Value::Nest(layout.clone(), parts.iter_mut().map(|part| part.take(row)).collect())
            }
            Self::Other(column) => column.get(row),
        }
    }
}

impl IntoIterator for Column {
    type Item = Value;
    type IntoIter = IntoRows;

    fn into_iter(self) -> IntoRows {
        IntoRows { left: 0..self.len(), source: Source::of(self) }
    }
}

impl Iterator for IntoRows {
    type Item = Value;

    #[inline]
    fn next(&mut self) -> Option<Value> {
        self.left.next().map(|row| self.source.take(row))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}
