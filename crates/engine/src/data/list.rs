//! A column whose rows are runs of another column.

use std::ops::Range;
use std::sync::Arc;

use super::runs::join;
use crate::{Column, LeafType, Offsets, Result, Spec, Tensor, Value};

/// A row is one array if its items are arrays of one type and shape, else an array of objects.
#[derive(Clone, Debug)]
pub struct List {
    offsets: Offsets,
    items: Arc<Column>,
    /// A row without items, if they are numbers. It outlasts the shape in which they are held.
    empty: Option<Arc<Tensor>>,
}

impl Column {
    /// A column of lists. None of the `items` has failed.
    ///
    /// # Panics
    /// If the offsets reach past the items.
    pub fn list(offsets: impl Into<Offsets>, items: Column) -> Self {
        Self::List(List::new(offsets.into(), items))
    }

    /// The column as lists, if it is lists or a dense column of arrays with at least one axis.
    pub fn to_list(&self) -> Option<List> {
        match self {
            Self::List(list) => Some(list.clone()),
            Self::Dense(tensor) => {
                let [rows, width, rest @ ..] = tensor.shape() else { return None };
                let items = tensor.reshape(&[&[rows * width], rest].concat()).ok()?;
                let offsets = Offsets::from_lengths(std::iter::repeat_n(*width, *rows));
                Some(List::new(offsets, Self::Dense(items)))
            }
            _ => None,
        }
    }

    /// The number of axes of each row, if all are arrays of one shape, or single strings.
    pub(super) fn rank(&self) -> Option<usize> {
        match self {
            Self::Dense(rows) => Some(rows.shape().len() - 1),
            Self::Strings(_) => Some(0),
            Self::Dictionary(dictionary) => dictionary.entries().values().rank(),
            _ => None,
        }
    }

    /// The array of a list of none of these rows, if they are numbers or lists of them.
    fn no_rows(&self) -> Option<Tensor> {
        match self {
            Self::Dense(tensor) => tensor.build_like(&tensor.shape_with_rows(0), |_| ()).ok(),
            Self::List(list) => {
                let inner = list.empty.as_ref()?;
                inner.reshape(&[&[0], inner.shape()].concat()).ok()
            }
            Self::Dictionary(dictionary) => dictionary.entries().values().no_rows(),
            Self::Nullable(nullable) => nullable.values().no_rows(),
            _ => None,
        }
    }
}

impl Value {
    /// One array if `items` are arrays of one type and shape, else an array of objects.
    pub fn array(items: Vec<Value>) -> Self {
        let Some(Self::Tensor(first)) = items.first() else { return Self::objects(items) };
        let pieces = items.iter().map(|item| match item {
            Self::Tensor(item) if item.is_like(first) && item.shape() == first.shape() => {
                Some(item.bytes())
            }
            _ => None,
        });
        let shape = [&[items.len()], first.shape()].concat();
        let stacked = pieces
            .collect::<Option<Vec<_>>>()
            .and_then(|pieces| first.build_like(&shape, |out| join(pieces, out)).ok());
        stacked.map_or_else(|| Self::objects(items), Self::Tensor)
    }
}

impl List {
    fn new(offsets: Offsets, items: Column) -> Self {
        assert!(offsets.span().end <= items.len());
        Self { offsets, empty: items.no_rows().map(Arc::new), items: Arc::new(items) }
    }

    /// Other lists of the same type.
    pub(super) fn holding(&self, offsets: Offsets, items: Column) -> Column {
        Column::List(Self { offsets, items: Arc::new(items), empty: self.empty.clone() })
    }

    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    /// What the offsets point into, which may be more than the rows hold.
    pub fn items(&self) -> &Column {
        &self.items
    }

    /// The number of axes of an item, if all items are arrays of one shape, or single strings.
    pub fn item_rank(&self) -> Option<usize> {
        self.items.rank()
    }

    /// The items of all the rows, and no others.
    pub fn flat(&self) -> Column {
        self.items.slice(self.offsets.span())
    }

    /// Lists of the same lengths with `flat` as their items.
    pub fn with_flat(&self, flat: Column) -> Column {
        Column::list(self.offsets.rebased(), flat)
    }

    /// Lists that are the given runs of the items.
    pub fn with_runs(&self, runs: &[Range<usize>]) -> Result<Column> {
        let items = match &*self.items {
            Column::Dense(tensor) => Column::Dense(tensor.gather_runs(runs)?),
            other => other.gather(&Vec::from_iter(runs.iter().cloned().flatten()))?,
        };
        Ok(self.holding(Offsets::from_lengths(runs.iter().map(Range::len)), items))
    }

    /// The rows as one array, if they are arrays of one shape.
    pub fn to_dense(&self) -> Option<Tensor> {
        let width = self.offsets.width()?;
        if width == 0 {
            let empty = self.empty.as_ref()?;
            return empty.reshape(&[&[self.offsets.len()], empty.shape()].concat()).ok();
        }
        let flat = match self.flat() {
            Column::Dense(tensor) => tensor,
            Column::List(inner) => inner.to_dense()?,
            _ => return None,
        };
        flat.reshape(&[&[self.offsets.len(), width], &flat.shape()[1..]].concat()).ok()
    }

    pub(super) fn get(&self, row: usize) -> Value {
        let range = self.offsets.range(row);
        if range.is_empty() {
            return self
                .empty
                .as_deref()
                .cloned()
                .map_or_else(|| Value::array(vec![]), Value::from);
        }
        match self.items.slice(range) {
            Column::Dense(tensor) => tensor.into(),
            Column::List(inner) if let Some(tensor) = inner.to_dense() => tensor.into(),
            other => Value::array(other.into_rows()),
        }
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Self {
        Self {
            offsets: self.offsets.slice(rows),
            items: self.items.clone(),
            empty: self.empty.clone(),
        }
    }

    pub(super) fn gather(&self, rows: &[usize]) -> Result<Column> {
        self.with_runs(&Vec::from_iter(rows.iter().map(|&row| self.offsets.range(row))))
    }

    /// Whether both give the same array for a row without items, so that they can be joined.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        match (&self.empty, &other.empty) {
            (Some(this), Some(that)) => this.has_rows_like(that),
            (this, that) => this.is_none() && that.is_none(),
        }
    }

    /// `parts` are alike, and there is at least one.
    pub(super) fn concat(parts: &[Self]) -> Result<Column> {
        let offsets = Offsets::from_lengths(parts.iter().flat_map(|part| part.offsets.lengths()));
        let items = match offsets.span().is_empty() {
            true => parts[0].flat(),
            false => Column::concat_items(parts.iter().map(Self::flat).collect())?,
        };
        Ok(parts[0].holding(offsets, items))
    }

    /// What holds for all the rows, where the items' type alone tells.
    pub(super) fn spec(&self) -> Option<Spec> {
        let item = match &*self.items {
            Column::Dense(_) => self.items.spec(),
            Column::Strings(strings) => Spec::scalar(strings.leaf_type()),
            Column::Dictionary(_) => Some(self.items.spec()).filter(|spec| {
                matches!(spec, Spec::Leaf(Some(LeafType::Str | LeafType::Bytes), _))
            })?,
            _ => return None,
        };
        Some(item.batched(self.offsets.width()))
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.offsets.held_bytes() + self.flat().held_bytes()
    }
}
