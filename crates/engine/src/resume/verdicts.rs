//! The history of a step that keeps some elements and drops others.

use std::collections::BTreeMap;

use super::route::{Finder, Router, Trail};
use super::{Bookmark, History, Journal, Route, Wanted};
use crate::{Chunk, Result, Stream};

/// The verdicts on consecutive elements of the input.
pub struct Block {
    len: u64,
    kept: u64,
    rows: KeptRows,
}

enum KeptRows {
    Spaced { first: u64, step: u64 },
    Bits(Vec<u64>),
}

impl Block {
    pub fn new(len: usize, kept: &[usize]) -> Self {
        if kept.is_empty() || kept.len() == len {
            return Self::spaced(len as u64, kept.len() as u64, 0, 1);
        }
        let mut bits = vec![0; len.div_ceil(64)];
        kept.iter().for_each(|row| bits[row / 64] |= 1 << (row % 64));
        Self { len: len as u64, kept: kept.len() as u64, rows: KeptRows::Bits(bits) }
    }

    /// Of `len` elements, so many were `kept`: row `first`, and then one in every `step`.
    pub fn spaced(len: u64, kept: u64, first: u64, step: u64) -> Self {
        Self { len, kept, rows: KeptRows::Spaced { first, step } }
    }

    /// The row of the kept element with this number.
    fn row(&self, mut number: u64) -> u64 {
        let bits = match &self.rows {
            KeptRows::Spaced { first, step } => return first + number * step,
            KeptRows::Bits(bits) => bits,
        };
        for (index, &word) in bits.iter().enumerate() {
            let Some(left) = number.checked_sub(word.count_ones().into()) else {
                let rest = (0..number).fold(word, |word, _| word & (word - 1));
                return 64 * index as u64 + u64::from(rest.trailing_zeros());
            };
            number = left;
        }
        unreachable!("the block has kept so many")
    }
}

#[derive(Default)]
struct Blocks {
    /// By their first positions. Tasks add them in any order.
    blocks: BTreeMap<u64, Block>,
    /// How many elements were given, and how many read, before the first.
    start: (u64, u64),
}

impl Trail for Blocks {
    fn follow(&mut self, next: u64, forgets: bool, finder: &mut Finder) -> Route {
        let (mut given, mut read) = self.start;
        let mut end = read;
        for (&start, block) in self.blocks.iter().filter(|_| next > self.start.0) {
            finder.pass(next.min(given + block.kept), |at| (0, start + block.row(at - given)));
            if given + block.kept >= next {
                end = start + block.row(next - 1 - given) + 1;
                break;
            }
            (given, read) = (given + block.kept, start + block.len);
        }
        if forgets {
            (self.blocks, self.start) = (self.blocks.split_off(&read), (given, read));
        }
        Route::at(end)
    }

    fn begin_at(&mut self, next: u64, route: &Route) {
        self.start = (next, route.nexts[&0]);
    }
}

#[derive(Clone, Default)]
pub struct Verdicts(Journal<Router<Blocks>>);

impl Verdicts {
    pub fn history(&self, input: History) -> History {
        self.0.begin(Router::new(Blocks::default(), [(0, input)]))
    }

    /// Records the verdicts on the input from position `start` on.
    pub fn add(&self, start: u64, block: impl FnOnce() -> Block) {
        if let Some(block) = self.0.is_kept().then(block).filter(|block| block.len > 0) {
            self.0.write(|log| _ = log.trail.blocks.insert(start, block));
        }
    }

    /// Seeks `input`, unless the bookmark is empty. Gives the earlier elements as `input` has
    /// them, and its next position.
    pub fn seek(
        &self,
        input: &mut dyn Stream,
        bookmark: &Bookmark,
        wanted: &Wanted,
    ) -> Result<Option<(Chunk, u64)>> {
        let Some(route) = Route::read(bookmark, wanted)? else { return Ok(None) };
        self.0.write(|log| log.begin_at(wanted, &route));
        let visit = route.visits(bookmark).remove(0);
        Ok(Some((input.seek(visit.bookmark, &visit.wanted)?, visit.wanted.next)))
    }
}
