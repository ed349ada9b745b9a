//! The batches of a rank that reads rows of its own, by file or in lanes.

use std::sync::Arc;

use super::dealing::OPERATORS;
use super::share::{CHOICES, Remainder, Share, count_rows};
use super::sizes::Batching;
use crate::operators::each_chunk_at;
use crate::resume::{Bookmark, History, Wanted};
use crate::{Chunk, Element, Error, Plan, Result, Stream, Task};

/// The steps of `plan` from its `batch` on, over other `rows` and with another `size`.
pub fn batches_of(plan: &Plan, rows: Plan, size: usize) -> Result<Plan> {
    let step = Batching::beneath(plan).ok_or_else(|| Error::internal("there is no batch"))?.step;
    let mut parts = step.parts(vec![rows]);
    parts.params["batch_size"] = size.into();
    plan.replacing(step, OPERATORS.plan(step.name, parts)?)
}

/// How many rows each gives of the ranks or lanes that have `counts`, in whole `unit`s. Messages
/// say which they are, and how to do without them.
pub fn common_rows(
    counts: &[u64],
    unit: u64,
    remainder: Option<Remainder>,
    (who, way_out): (&str, &str),
) -> Result<u64> {
    let usable = || counts.iter().map(|count| count / unit * unit);
    let (fewest, most) = (usable().min().unwrap_or(0), usable().max().unwrap_or(0));
    match remainder {
        Some(Remainder::Pad) => Ok(most),
        _ if fewest == most => Ok(fewest),
        Some(Remainder::Drop) if fewest > 0 => Ok(fewest),
        _ => Err(Error::plan(format!(
            "the {who} cannot be kept in step: their files hold from {fewest} to {most} rows"
        ))
        .remedy(match remainder {
            Some(Remainder::Drop) => format!("Pass remainder=\"pad\", or {way_out}"),
            _ => format!("Pass {CHOICES}; or call repeat() before batch"),
        })),
    }
}

/// Each of the `batches` with its mask. `real` says how many rows of a step come before its filler.
pub fn masked(
    batches: Box<dyn Stream>,
    share: Share,
    real: impl Fn(u64) -> u64 + Send + Sync + 'static,
) -> Box<dyn Stream> {
    let mask: Arc<Mask> = Arc::new(move |chunk, steps| {
        let mask = |(Element { id, value }, step): (Element, u64)| {
            let masked = value.into_result().and_then(|batch| {
                let count = count_rows(&batch)?;
                share.deliver(batch, count, real(step) as usize)
            });
            Element { id, value: masked.into() }
        };
        chunk.into_elements().zip(steps).map(mask).collect()
    });
    let in_order = mask.clone();
    let batches = each_chunk_at(batches, move |chunk, start| match start {
        Some(start) => Ok(in_order(chunk, &mut (start..))),
        None => Ok(chunk),
    });
    Box::new(Masked { batches, mask })
}

type Mask = dyn Fn(Chunk, &mut dyn Iterator<Item = u64>) -> Chunk + Send + Sync;

/// Masks the earlier batches of a seek too.
struct Masked {
    batches: Box<dyn Stream>,
    mask: Arc<Mask>,
}

impl Stream for Masked {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        self.batches.next(want)
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        self.batches.skip(count)
    }

    fn history(&mut self) -> History {
        self.batches.history()
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let earlier = self.batches.seek(bookmark, wanted)?;
        Ok((self.mask)(earlier, &mut wanted.earlier.iter().copied()))
    }
}
