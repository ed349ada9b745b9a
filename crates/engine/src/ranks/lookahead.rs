//! Finding the ends of lanes that might have none, by counting one step ahead of the batches.

use crate::runtime::pool;
use crate::{Result, Stream};

/// A second stream over each of all lanes, which is only skipped.
pub struct Lookahead {
    /// With the rows that each has been found to have.
    lanes: Vec<(Box<dyn Stream>, u64)>,
    /// The rows that all of them have.
    common: u64,
}

impl Lookahead {
    pub fn new(lanes: Vec<Box<dyn Stream>>) -> Self {
        Self { lanes: lanes.into_iter().map(|lane| (lane, 0)).collect(), common: 0 }
    }

    /// If a lane has fewer than so many `rows`, the whole count of every lane. That is given once.
    pub fn counts_if_short_of(&mut self, rows: u64) -> Result<Option<Vec<u64>>> {
        if rows <= self.common {
            return Ok(None);
        }
        self.count_to(rows)?;
        if self.lanes.iter().all(|(_, count)| *count == rows) {
            return Ok(None);
        }
        self.count_to(u64::MAX)?;
        Ok(Some(self.lanes.drain(..).map(|(_, count)| count).collect()))
    }

    fn count_to(&mut self, rows: u64) -> Result<()> {
        let from = std::mem::replace(&mut self.common, rows);
        let going = self.lanes.iter_mut().filter(|(_, count)| *count == from).collect();
        let skip = |(lane, count): &mut (Box<dyn Stream>, u64)| {
            lane.skip(rows - from).map(|found| *count += found)
        };
        pool::map(going, skip).into_iter().collect()
    }
}
