//! Which rows of a batch belong to one rank.

use std::sync::Arc;

use serde::Deserialize;

use crate::{DType, Error, Objects, Result, Tensor, Value};

/// What becomes of a batch whose rows do not divide among the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Remainder {
    /// Its last rows are left out. A batch with fewer rows than there are ranks vanishes.
    Drop,
    /// Its last row is repeated, and every batch comes with a mask of its real rows.
    Pad,
}

pub const CHOICES: &str = "remainder=\"drop\" to leave out the odd rows, or remainder=\"pad\" to fill up and get (batch, mask)";

#[derive(Clone, Copy)]
pub struct Share {
    pub rank: usize,
    pub ranks: usize,
    pub remainder: Option<Remainder>,
}

/// One rank's rows of one batch.
pub struct Rows {
    pub numbers: Vec<usize>,
    /// How many come before the filler.
    pub real: usize,
}

impl Share {
    /// How many rows each rank gets of a batch of `total`.
    pub fn count(self, total: usize) -> Result<usize> {
        match self.remainder {
            Some(Remainder::Pad) => Ok(total.div_ceil(self.ranks)),
            None if !total.is_multiple_of(self.ranks) => Err(Error::plan(format!(
                "a batch of {total} rows does not divide among {} ranks",
                self.ranks
            ))
            .in_step("distribute")
            .remedy(format!("Pass {CHOICES}; or change the batch size or drop_remainder"))),
            _ => Ok(total / self.ranks),
        }
    }

    pub fn rows(self, total: usize) -> Result<Rows> {
        let count = self.count(total)?;
        let start = self.rank * count;
        Ok(Rows {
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

    /// Cuts the rank's rows from a whole batch, unless that vanishes.
    pub fn cut(self, batch: Value) -> Result<Option<Value>> {
        let batch = batch.into_result()?.force()?;
        let total = count_rows(&batch)?;
        if self.vanishes(total) {
            return Ok(None);
        }
        let Rows { numbers, real } = self.rows(total)?;
        self.deliver(take_rows(batch, &numbers)?, numbers.len(), real).map(Some)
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
        .remedy("Call distribute straight after batch, before the step that makes it so")),
    }
}

pub fn take_rows(batch: Value, rows: &[usize]) -> Result<Value> {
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
