//! The tests that an element must pass to stay on a trace.

use crate::{Column, DType, Layout, LeafType, Origin, Spec, Value};

/// A trace looks into a list of mixed items only if it is this short, as each length is a path.
const LONGEST_LIST: usize = 8;

/// All that a trace assumes of a value: structure, types and ranks, but never sizes.
#[derive(Clone, Debug, PartialEq)]
pub enum Pattern {
    None,
    Array(DType, usize),
    /// An array that stands for another kind of object, which a trace can compute with.
    Marked(Origin, DType, usize),
    Bytes,
    Str,
    /// An array of strings, of this rank.
    Texts(usize),
    /// Something that a trace only passes on.
    Other,
    Nest(Layout, Vec<Pattern>),
}

fn is_text(value: &Value) -> bool {
    matches!(value, Value::Str(_) | Value::Bytes(_))
}

impl Pattern {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::None => Self::None,
            Value::Tensor(array) => Self::array(array.origin(), array.dtype(), array.shape().len()),
            Value::Lazy(array) => Self::array(array.origin(), array.dtype(), array.shape().len()),
            Value::Bytes(_) => Self::Bytes,
            Value::Str(_) => Self::Str,
            Value::Nest(Layout::List, items) if items.len() > LONGEST_LIST => Self::Other,
            Value::Nest(layout, items) => {
                Self::Nest(layout.clone(), items.iter().map(Self::of).collect())
            }
            Value::Objects(all) if all.items.iter().all(is_text) => Self::Texts(all.shape.len()),
            Value::Objects(_) | Value::Opaque(_) | Value::Failed(_) => Self::Other,
        }
    }

    fn array(origin: Origin, dtype: DType, rank: usize) -> Self {
        match origin {
            Origin::Native | Origin::Clip | Origin::Sound(_) => Self::Array(dtype, rank),
            Origin::Torch | Origin::Jax => Self::Other,
            Origin::Python | Origin::ZeroDim | Origin::TensorFlow => {
                Self::Marked(origin, dtype, rank)
            }
        }
    }

    /// Whether any part may be of a type that the trace has not seen.
    pub(super) fn has_other(&self) -> bool {
        match self {
            Self::Nest(_, patterns) => patterns.iter().any(Self::has_other),
            leaf => *leaf == Self::Other,
        }
    }

    fn fits(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Nest(layout, patterns), Value::Nest(found, items)) => {
                layout == found
                    && patterns.len() == items.len()
                    && patterns.iter().zip(items).all(|(pattern, item)| pattern.fits(item))
            }
            (Self::Other, Value::Nest(Layout::List, items)) => items.len() > LONGEST_LIST,
            (_, Value::Nest(..)) => false,
            _ => *self == Self::of(value),
        }
    }

    fn fits_all(&self, column: &Column) -> bool {
        match (self, column) {
            (_, Column::Dense(rows)) => {
                *self == Self::array(rows.origin(), rows.dtype(), rows.shape().len() - 1)
            }
            (_, Column::Rows(rows)) => rows.iter().all(|row| self.fits(row)),
            (_, Column::Same(value, _)) => self.fits(value),
            (Self::Nest(layout, patterns), Column::Nest(found, columns)) => {
                layout == found
                    && patterns.len() == columns.len()
                    && patterns.iter().zip(columns).all(|(pattern, item)| pattern.fits_all(item))
            }
            (_, Column::Nest(..)) => false,
            (_, Column::Strings(all)) => {
                *self == if all.is_text() { Self::Str } else { Self::Bytes }
            }
            (_, Column::List(list)) if list.items().as_dense().is_some() => self.fits_at(column, 0),
            (Self::Texts(1), Column::List(list))
                if Self::Str.fits_all(list.items()) || Self::Bytes.fits_all(list.items()) =>
            {
                true
            }
            (_, Column::Dictionary(all))
                if matches!(all.entries().values(), Column::Strings(_)) =>
            {
                self.fits_all(all.entries().values())
            }
            _ => (0..column.len()).all(|row| self.fits_at(column, row)),
        }
    }

    /// Like `fits`, for a row that is not built.
    fn fits_at(&self, column: &Column, row: usize) -> bool {
        match (self, column) {
            (Self::Nest(layout, patterns), Column::Nest(found, columns)) => {
                layout == found
                    && patterns.len() == columns.len()
                    && patterns.iter().zip(columns).all(|(part, item)| part.fits_at(item, row))
            }
            (_, Column::Rows(rows)) => self.fits(&rows[row]),
            (_, Column::Nullable(some)) if some.nulls().is_null(row) => *self == Self::None,
            (_, Column::Nullable(some)) => self.fits_at(some.values(), row),
            (_, Column::Dictionary(all)) => {
                self.fits_at(all.entries().values(), all.keys()[row] as usize)
            }
            (_, Column::Dense(_) | Column::Strings(_) | Column::Same(..)) => self.fits_all(column),
            (_, Column::List(list)) if let Some(items) = list.items().as_dense() => {
                *self == Self::array(items.origin(), items.dtype(), items.shape().len())
            }
            _ => self.fits(&column.get(row)),
        }
    }

    /// What holds for the values of `known` that fit, or `None` if none can.
    pub(super) fn narrow(&self, known: &Spec) -> Option<Spec> {
        let (leaf, rank) = match (self, known) {
            // A spec describes a list as the array that it becomes.
            (Self::Nest(Layout::List, _), spec) if *spec != Spec::Unknown => {
                return self.narrow(&Spec::Unknown);
            }
            (Self::Other, Spec::Nest(Layout::Parts, _)) => return Some(known.clone()),
            (Self::Nest(layout, patterns), Spec::Unknown) => {
                let items = patterns.iter().map(|pattern| pattern.narrow(known));
                return Some(Spec::Nest(layout.clone(), items.collect::<Option<_>>()?));
            }
            (Self::Nest(layout, patterns), Spec::Nest(found, items)) => {
                let items = layout.arrange(found, items.iter().collect()).ok()?;
                let items = Some(items).filter(|items| items.len() == patterns.len())?;
                let items = patterns.iter().zip(items).map(|(pattern, item)| pattern.narrow(item));
                return Some(Spec::Nest(layout.clone(), items.collect::<Option<_>>()?));
            }
            (Self::Nest(..), _) | (_, Spec::Nest(..)) => return None,
            (Self::None | Self::Texts(_) | Self::Other, _) => return Some(known.clone()),
            (Self::Array(dtype, rank) | Self::Marked(_, dtype, rank), _) => {
                (LeafType::Array(*dtype), *rank)
            }
            (Self::Bytes, _) => (LeafType::Bytes, 0),
            (Self::Str, _) => (LeafType::Str, 0),
        };
        let dims = known.dims().cloned().unwrap_or_else(|| vec![None; rank]);
        let differs = matches!(known, Spec::Leaf(Some(found), _) if *found != leaf);
        (!differs && dims.len() == rank).then_some(Spec::Leaf(Some(leaf), Some(dims)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expect {
    Type(Pattern),
    /// The outcome of an `if`.
    Truth(bool),
    /// One value, where the function's course depends on it, as with the length of a loop.
    Value(Value),
}

impl Expect {
    /// Which rows pass, or `None` if all do.
    pub(super) fn check(&self, column: &Column) -> Option<Vec<bool>> {
        let passes: Vec<_> = match (self, column) {
            (Self::Type(pattern), _) if pattern.fits_all(column) => return None,
            (_, Column::Same(value, _)) if self.holds(value) => return None,
            (Self::Truth(truth), Column::Dense(rows))
                if rows.dtype() == DType::Bool && rows.row_size() == 1 =>
            {
                rows.bytes().iter().map(|&row| (row != 0) == *truth).collect()
            }
            _ => (0..column.len()).map(|row| self.holds_at(column, row)).collect(),
        };
        passes.contains(&false).then_some(passes)
    }

    pub(super) fn holds_at(&self, column: &Column, row: usize) -> bool {
        match (self, column) {
            (Self::Type(pattern), _) => pattern.fits_at(column, row),
            (_, Column::Rows(rows)) => self.holds(&rows[row]),
            _ => self.holds(&column.get(row)),
        }
    }

    fn holds(&self, value: &Value) -> bool {
        match self {
            Self::Type(pattern) => pattern.fits(value),
            Self::Truth(truth) => value.truth().is_ok_and(|found| found == *truth),
            Self::Value(expected) => expected == value,
        }
    }
}
