//! Which rows of a batch belong to one rank.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{DType, Error, Layout, Objects, Result, Tensor, Value};

/// What becomes of a batch whose rows do not divide among the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Remainder {
    /// Its last rows are left out. A batch with fewer rows than there are ranks vanishes.
    Drop,
    /// Its last row is repeated, and every batch comes with a mask of its real rows.
    Pad,
    /// The first ranks get one row more than the others. A batch with fewer rows than there are
    /// ranks is an error.
    Uneven,
}

pub const CHOICES: &str = "remainder=\"drop\" to leave out the odd rows, or remainder=\"pad\" to fill up and get (batch, mask)";

#[derive(Clone, Copy)]
pub struct Share {
    pub rank: usize,
    pub ranks: usize,
    pub remainder: Option<Remainder>,
}

/// One rank's rows of one batch.
pub struct RankRows {
    pub numbers: Vec<usize>,
    /// How many come before the filler.
    pub real: usize,
}

impl Share {
    /// How many rows each rank gets of a batch of `total`.
    pub fn count(self, total: usize) -> Result<usize> {
        match self.remainder {
            Some(Remainder::Pad) => Ok(total.div_ceil(self.ranks)),
            Some(Remainder::Uneven) if total < self.ranks => Err(Error::plan(format!(
                "a batch of {total} rows leaves some of the {} ranks with none",
                self.ranks
            ))
            .in_step("distribute")
            .remedy(format!(
                "Pass {CHOICES}; or make batches larger, and drop the last with drop_remainder=True"
            ))),
            Some(Remainder::Uneven) => {
                Ok(total / self.ranks + usize::from(self.rank < total % self.ranks))
            }
            None if !total.is_multiple_of(self.ranks) => Err(Error::plan(format!(
                "a batch of {total} rows does not divide among {} ranks",
                self.ranks
            ))
            .in_step("distribute")
            .remedy(format!("Pass {CHOICES}; or change the batch size or drop_remainder"))),
            _ => Ok(total / self.ranks),
        }
    }

    pub fn rows(self, total: usize) -> Result<RankRows> {
        let count = self.count(total)?;
        let start = match self.remainder {
            Some(Remainder::Uneven) => {
                self.rank * (total / self.ranks) + self.rank.min(total % self.ranks)
            }
            _ => self.rank * count,
        };
        Ok(RankRows {
            numbers: (start..start + count).map(|row| row.min(total - 1)).collect(),
            real: total.saturating_sub(start).min(count),
        })
    }

    pub fn vanishes(self, total: usize) -> bool {
        self.remainder == Some(Remainder::Drop) && total < self.ranks
    }

    /// What the rank is given for its `batch` of `count` rows, of which the first are `real`.
    pub fn deliver(self, batch: Value, count: usize, real: usize) -> Result<Value> {
        let batch = batch.into_result()?;
        if self.remainder != Some(Remainder::Pad) {
            return Ok(batch);
        }
        let mask: Vec<u8> = (0..count).map(|row| u8::from(row < real)).collect();
        Ok(Value::tuple([batch, Tensor::from_bytes(DType::Bool, &[count], &mask)?.into()]))
    }

    /// Cuts the rank's rows from a whole batch, unless that vanishes. It was made of
    /// `expected` rows, if it is not the last, and a function may have changed their number.
    pub fn cut(self, batch: Value, expected: Option<usize>) -> Result<Option<Value>> {
        let batch = batch.into_result()?.force()?;
        let (total, is_listed) = match (count_rows(&batch), expected) {
            (Ok(total), _) if Some(total) == expected => (total, false),
            (_, Some(total)) if has_rows(&batch, total) => (total, true),
            (Ok(total), _) => (total, false),
            (Err(error), _) => (count_listed(&batch).ok_or(error)?, true),
        };
        if self.vanishes(total) {
            return Ok(None);
        }
        let RankRows { numbers, real } = self.rows(total)?;
        let own = match is_listed {
            true => take_listed(batch, total, &numbers, true)?,
            false => take_rows(batch, &numbers)?,
        };
        self.deliver(own, numbers.len(), real).map(Some)
    }
}

pub fn count_rows(batch: &Value) -> Result<usize> {
    let mut counts = Vec::new();
    batch.for_each_leaf(&mut |leaf| counts.push(leaf.shape().first().copied()));
    match counts.first() {
        Some(&Some(count)) if counts.iter().all(|other| *other == Some(count)) => Ok(count),
        _ => Err(Error::wrong_type(format!(
            "the parts of a batch must have the same number of rows, but this one is {}",
            crate::Spec::of(batch)
        ))
        .in_step("distribute")
        .remedy(
            "Pass collate=\"local\", so that each rank runs the steps after batch on its own rows",
        )),
    }
}

/// Whether `value` is a list or a tuple with an item for each of `total` rows.
fn lists_rows(value: &Value, total: usize) -> bool {
    matches!(value, Value::Nest(Layout::Tuple | Layout::List | Layout::Parts, items) if items.len() == total)
}

fn parts_have_rows(value: &Value, total: usize) -> bool {
    match value {
        Value::Nest(_, items) => items.iter().all(|item| has_rows(item, total)),
        leaf => leaf.shape().first() == Some(&total),
    }
}

/// Whether each part has `total` rows, along its first axis or as the items of a list. Rows of
/// unequal shapes are collated so, as in `tuple(zip(*rows))`.
fn has_rows(value: &Value, total: usize) -> bool {
    lists_rows(value, total) || parts_have_rows(value, total)
}

/// The length of the innermost of the first lists that the batch's other parts agree with.
fn count_listed(batch: &Value) -> Option<usize> {
    let Value::Nest(_, items) = batch else { return batch.shape().first().copied() };
    let lengths = items.first().into_iter().chain([batch]).filter_map(|part| match part {
        Value::Nest(_, items) => Some(items.len()),
        leaf => leaf.shape().first().copied(),
    });
    lengths.into_iter().find(|&total| has_rows(batch, total))
}

/// Takes `rows` of a value that [has](has_rows) `total`. A batch that could be either is a tuple
/// of parts, and a part that could be either is a list of rows.
fn take_listed(value: Value, total: usize, rows: &[usize], is_whole: bool) -> Result<Value> {
    let is_list = lists_rows(&value, total) && !(is_whole && parts_have_rows(&value, total));
    let Value::Nest(layout, items) = value else { return take_rows(value, rows) };
    let items = match is_list {
        true => rows.iter().map(|&row| items[row].clone()).collect(),
        false => items
            .into_iter()
            .map(|item| take_listed(item, total, rows, false))
            .collect::<Result<_>>()?,
    };
    Ok(Value::Nest(layout, items))
}

fn take_rows(batch: Value, rows: &[usize]) -> Result<Value> {
    batch.map_leaves(&mut |leaf| {
        let Value::Objects(objects) = &leaf else {
            return Ok(leaf.to_tensor()?.gather(rows)?.into());
        };
        let (width, mut shape) = (objects.shape[1..].iter().product(), objects.shape.clone());
        shape[0] = rows.len();
        let items = rows.iter().flat_map(|row| &objects.items[row * width..][..width]);
        Ok(Value::Objects(Arc::new(Objects { shape, items: items.cloned().collect() })))
    })
}
