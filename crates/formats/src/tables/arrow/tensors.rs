//! Arrow's two extension types for arrays of several axes.

use std::fmt;

use headrace_engine::{Column, Error, List, Offsets, Result, Value, limits, shape_text};
use serde::Deserialize;

#[derive(Debug, Default, PartialEq, Deserialize)]
pub struct Axes {
    /// As the items are stored. Absent if each row has its own.
    shape: Option<Vec<usize>>,
    /// The stored axis for each axis of the array.
    permutation: Option<Vec<usize>>,
}

fn misshapen() -> Error {
    Error::data("a tensor's items do not fill its shape")
}

impl Axes {
    pub fn parse(metadata: &str) -> Option<Self> {
        if metadata.is_empty() {
            Some(Self::default())
        } else {
            serde_json::from_str(metadata).ok()
        }
    }

    pub fn rank(&self) -> Option<usize> {
        self.shape.as_ref().map(Vec::len).filter(|&rank| rank as u64 <= limits::NESTING.get())
    }

    /// Arrays of the type's one shape. A list without items stands for a null row.
    pub fn fixed(&self, lists: &List, is_null: impl Fn(usize) -> bool) -> Result<Column> {
        let shape = self.shape.as_deref().ok_or_else(misshapen)?;
        let size = size_of(shape)?;
        let lengths = || lists.offsets().lengths().enumerate();
        let full = Vec::from_iter(lengths().filter(|&(_, len)| len == size).map(|(row, _)| row));
        let rows = lists.offsets().len();
        if full.len() == rows {
            return self.arrange(lists.flat(), rows, shape);
        }
        if lengths().any(|(row, len)| len != size && !is_null(row)) {
            return Err(misshapen());
        }
        let Some(&filler) = full.first() else { return Ok(Column::Same(Value::None, rows)) };
        let run = |(row, len)| lists.offsets().range(if len == size { row } else { filler });
        let items = lists.items().gather(&Vec::from_iter(lengths().flat_map(run)))?;
        self.arrange(items, rows, shape)
    }

    /// Arrays that each have the shape in their row of `shapes`.
    pub fn variable(
        &self,
        lists: &List,
        shapes: &Column,
        is_null: impl Fn(usize) -> bool,
    ) -> Result<Column> {
        let array = |row: usize| {
            if is_null(row) {
                return Ok(Value::None);
            }
            let shape = shapes.get(row).to_tensor()?.to_i64s()?;
            let shape = Vec::from_iter(shape.into_iter().map(|size| size as usize));
            Ok(self.arrange(lists.items().slice(lists.offsets().range(row)), 1, &shape)?.get(0))
        };
        (0..shapes.len()).map(array).collect::<Result<_>>().map(Column::Rows)
    }

    /// `rows` arrays from their items, which are stored in `shape`.
    fn arrange(&self, mut items: Column, rows: usize, shape: &[usize]) -> Result<Column> {
        if size_of(shape)?.checked_mul(rows) != Some(items.len()) {
            return Err(misshapen());
        }
        let mut shape = [&[rows], shape].concat();
        if let Some(order) = self.permutation.as_ref().filter(|order| !order.is_sorted()) {
            let rank = shape.len() - 1;
            if order.len() != rank || !(0..rank).all(|axis| order.contains(&axis)) {
                return Err(misshapen());
            }
            let axes = || std::iter::once(0).chain(order.iter().map(|axis| axis + 1));
            let mut positions = vec![0; usize::from(!items.is_empty())];
            for axis in axes() {
                let (size, stride) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
                let spread = |start: usize| (0..size).map(move |at| start + at * stride);
                positions = positions.into_iter().flat_map(spread).collect();
            }
            if !positions.is_empty() {
                items = items.gather(&positions)?;
            }
            shape = axes().map(|axis| shape[axis]).collect();
        }
        let mut axes = (1..shape.len()).rev();
        axes.try_fold(items, |items, axis| {
            group(items, shape[..axis].iter().product(), shape[axis])
        })
    }
}

/// The number of items in `shape`. Its axes are held to the limit even if one of them is empty.
fn size_of(shape: &[usize]) -> Result<usize> {
    limits::NESTING.check(shape.len() as u64)?;
    let size = shape.iter().fold(1u64, |size, &axis| size.saturating_mul(axis.max(1) as u64));
    limits::RECORD_BYTES.check(size).map(|()| shape.iter().product())
}

/// `rows` lists of `width` items each.
pub fn group(items: Column, rows: usize, width: usize) -> Result<Column> {
    match items {
        Column::Dense(all) => {
            all.reshape(&[&[rows, width], &all.shape()[1..]].concat()).map(Column::Dense)
        }
        _ => Ok(Column::list(Offsets::from_lengths(std::iter::repeat_n(width, rows)), items)),
    }
}

impl fmt::Display for Axes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape.iter().try_for_each(|shape| write!(f, " of shape {}", shape_text(shape)))
    }
}
