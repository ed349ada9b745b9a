//! The elements that a generator has made, and its reader has yet to take.
//!
//! Small arrays that pile up are packed into columns by the thread that made them. Freeing them
//! one by one on another thread would cost more than making them did.

use std::collections::VecDeque;

use headrace_engine::{Column, Result, Value};

const PACKED_AT_ONCE: usize = 64;
const LARGEST_PACKED: usize = 2 << 10;

#[derive(Default)]
pub struct Backlog {
    /// These come first, each with the bytes of an average row.
    packed: VecDeque<(Column, usize)>,
    loose: VecDeque<Value>,
    len: usize,
    packed_bytes: usize,
    loose_bytes: usize,
}

/// Elements that were taken. Joining them takes time, and so is left until no lock is held.
pub struct Taken {
    packed: Vec<Column>,
    loose: Vec<Value>,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn bytes(&self) -> usize {
        self.packed_bytes + self.loose_bytes
    }

    pub fn push(&mut self, value: Value) {
        (self.len, self.loose_bytes) = (self.len + 1, self.loose_bytes + value.held_bytes());
        self.loose.push_back(value);
        if self.loose.len() == PACKED_AT_ONCE
            && self.loose_bytes <= PACKED_AT_ONCE * LARGEST_PACKED
            && self.loose.iter().all(has_only_arrays)
        {
            let row_bytes = std::mem::take(&mut self.loose_bytes) / PACKED_AT_ONCE;
            self.packed_bytes += row_bytes * PACKED_AT_ONCE;
            self.packed.push_back((Column::from_rows(self.loose.drain(..).collect()), row_bytes));
        }
    }

    /// The first `want` elements, or all if there are fewer.
    pub fn take(&mut self, want: usize) -> Taken {
        let (mut left, mut packed) = (want.min(self.len), Vec::new());
        self.len -= left;
        while left > 0
            && let Some((mut column, row_bytes)) = self.packed.pop_front()
        {
            if left < column.len() {
                self.packed.push_front((column.slice(left..column.len()), row_bytes));
                column = column.slice(0..left);
            }
            left -= column.len();
            self.packed_bytes -= row_bytes * column.len();
            packed.push(column);
        }
        let loose: Vec<_> = self.loose.drain(..left).collect();
        self.loose_bytes -= loose.iter().map(Value::held_bytes).sum::<usize>();
        Taken { packed, loose }
    }
}

impl Taken {
    pub fn len(&self) -> usize {
        self.packed.iter().map(Column::len).sum::<usize>() + self.loose.len()
    }

    pub fn into_column(mut self) -> Result<Column> {
        self.packed.push(Column::from_rows(self.loose));
        Column::concat(self.packed)
    }
}

fn has_only_arrays(value: &Value) -> bool {
    match value {
        Value::Nest(_, items) => items.iter().all(has_only_arrays),
        leaf => matches!(leaf, Value::Tensor(_)),
    }
}
