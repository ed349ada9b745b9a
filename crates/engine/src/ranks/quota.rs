//! How many rows each of a rank's lanes gives to each step.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::resume::Wanted;
use crate::resume::spans::Spans;

/// Where the lanes end.
pub struct Ends {
    /// The rows that each of all lanes has.
    pub counts: Vec<u64>,
    /// The rows that each gives, filler included.
    pub total: u64,
}

/// In a batch, filler comes last. Until `ends` is set the lanes are taken to be endless, which is
/// right for every step that all of them can fill.
#[derive(Clone)]
pub struct Quota {
    /// The rows of a lane in a full step.
    pub size: u64,
    pub own: Range<usize>,
    pub ends: Arc<OnceLock<Ends>>,
}

impl Quota {
    pub fn counts(&self) -> &[u64] {
        self.ends.get().map_or(&[], |ends| &ends.counts[..])
    }

    pub fn lane(&self, lane: usize) -> Spans {
        let count = |ends: &Ends| Some(ends.total.min(*ends.counts.get(lane)?));
        let total = self.ends.get().and_then(count).unwrap_or(u64::MAX);
        Spans { total, ..Spans::new(self.size, self.size) }
    }

    /// Of the rank's rows.
    pub fn batches(&self) -> Spans {
        let (lanes, size) = (self.own.len() as u64, self.size * self.own.len() as u64);
        let total = self.ends.get().map_or(u64::MAX, |ends| ends.total.saturating_mul(lanes));
        Spans { total, ..Spans::new(size, size) }
    }

    /// The steps that have these of the rank's rows.
    pub fn steps(&self, rows: &Wanted) -> Wanted {
        let size = self.batches().len;
        Wanted::new(rows.earlier.iter().map(|row| row / size).collect(), rows.next.div_ceil(size))
    }

    /// The rows that each of the rank's lanes gives to `step`.
    pub fn parts(&self, step: u64) -> impl Iterator<Item = usize> {
        self.own.clone().map(move |lane| len(self.lane(lane).rows(step)))
    }

    pub fn real(&self, step: u64) -> usize {
        self.parts(step).sum()
    }

    pub fn filler(&self, step: u64) -> usize {
        len(self.batches().rows(step)) - self.real(step)
    }
}

fn len(rows: Range<u64>) -> usize {
    (rows.end - rows.start) as usize
}
