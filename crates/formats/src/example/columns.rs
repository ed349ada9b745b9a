//! Writing an Example for each row of some columns, without making a value of each cell.

use std::ops::Range;

use arrow_buffer::NullBuffer;
use headrace_engine::protobuf::{put_bytes, put_nested};
use headrace_engine::{Column, Offsets, Strings, Value};

use super::encode::{for_each_float, integers, put_entry, put_feature, put_integers, put_list};
use super::wire::{FEATURES, Kind};

/// The items of all the rows, as they are stored.
enum Items {
    Floats(Vec<f32>),
    Integers(Vec<i64>),
    Strings(Strings),
}

impl Items {
    /// With them comes how many each row has.
    fn of(column: &Column) -> Option<(Self, usize)> {
        match column {
            Column::Dense(all) => {
                let items = if all.dtype().is_float() {
                    let mut floats = Vec::with_capacity(all.count());
                    for_each_float(all, |run| floats.extend_from_slice(run)).ok()?;
                    Self::Floats(floats)
                } else {
                    Self::Integers(integers(all).ok()?.into_owned())
                };
                Some((items, all.shape()[1..].iter().product()))
            }
            Column::Strings(strings) => Some((Self::Strings(strings.clone()), 1)),
            Column::Dictionary(dictionary) => Self::of(&dictionary.decode().ok()?),
            _ => None,
        }
    }

    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>, items: Range<usize>) {
        match self {
            Self::Floats(all) => put_list(out, Kind::Floats, |out| match &all[items] {
                [one] => out.extend_from_slice(&one.to_le_bytes()),
                many => out.extend_from_slice(bytemuck::cast_slice(many)),
            }),
            Self::Integers(all) => {
                put_list(out, Kind::Integers, |out| put_integers(out, &all[items]));
            }
            // As a row, an empty list of strings does not show its kind.
            Self::Strings(_) if items.is_empty() => {}
            Self::Strings(all) => put_list(out, Kind::Bytes, |out| {
                items.for_each(|at| put_bytes(out, 1, &all.data()[all.offsets().range(at)]));
            }),
        }
    }
}

enum Cells<'a> {
    /// Each row has this many items.
    Even(Items, usize),
    Lists(Items, Offsets),
    Other(&'a Column),
}

impl<'a> Cells<'a> {
    fn of(column: &'a Column) -> Self {
        let cells = match column {
            Column::List(lists) if lists.item_rank() == Some(0) => {
                Items::of(&lists.flat()).map(|(all, _)| Self::Lists(all, lists.offsets().rebased()))
            }
            _ => Items::of(column).map(|(all, width)| Self::Even(all, width)),
        };
        cells.unwrap_or(Self::Other(column))
    }
}

struct Feature<'a> {
    name: &'a str,
    cells: Cells<'a>,
    nulls: Option<&'a NullBuffer>,
}

impl<'a> Feature<'a> {
    fn new((name, column): (&'a str, &'a Column)) -> Self {
        match column {
            Column::Nullable(some) => {
                Self { name, cells: Cells::of(some.values()), nulls: Some(some.nulls()) }
            }
            _ => Self { name, cells: Cells::of(column), nulls: None },
        }
    }

    /// Adds the row's entry, unless it is `None`. Gives nothing if it cannot be stored.
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>, row: usize) -> Option<()> {
        let (all, items) = match &self.cells {
            _ if self.nulls.is_some_and(|nulls| nulls.is_null(row)) => return Some(()),
            Cells::Even(all, width) => (all, row * width..(row + 1) * width),
            Cells::Lists(all, offsets) => (all, offsets.range(row)),
            Cells::Other(column) => {
                return match column.get(row) {
                    Value::None => Some(()),
                    cell => put_entry(out, self.name, |out| put_feature(out, &cell, None)).ok(),
                };
            }
        };
        put_entry(out, self.name, |out| all.put(out, items));
        Some(())
    }
}

/// What [`encode_features`](super::encode_features) gives for each of the `rows`, or nothing if
/// that would fail for any.
pub fn encode_columns<'a>(
    features: impl Iterator<Item = (&'a str, &'a Column)>,
    rows: usize,
) -> Option<Column> {
    const FRAMING_BYTES: usize = 14;
    let mut room = 0;
    let features = features.inspect(|(name, column)| {
        room += rows * (name.len() + FRAMING_BYTES) + column.held_bytes();
    });
    let features = Vec::from_iter(features.map(Feature::new));
    let (mut out, mut ends) = (Vec::with_capacity(room), Vec::with_capacity(rows));
    for row in 0..rows {
        put_nested(&mut out, FEATURES, |out| features.iter().try_for_each(|it| it.put(out, row)))?;
        ends.push(out.len());
    }
    Some(Column::binary(Offsets::from_ends(&ends), out))
}
