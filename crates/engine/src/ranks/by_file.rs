//! `distribute(by="file")`: each rank reads files of its own, and all take the same steps.
//!
//! Ranks never talk to each other. Each works out every rank's number of rows, from indexes or by
//! reading through the files, unless the input is endless.

use std::sync::{Arc, OnceLock};

use super::dealing::{
    Dealer, Hand, are_even, count, count_varies, has_cache, is_endless, needs_order,
};
use super::own_batches::{batches_of, common_rows, masked};
use super::share::{CHOICES, Remainder, Share};
use super::sizes::Batching;
use crate::plan::{Doubt, Skips};
use crate::resume::{Bookmark, History, Kind, Wanted, count_to, join};
use crate::runtime::pool;
use crate::{
    Cardinality, Chunk, Column, Element, Error, Operator, Parts, Pass, Plan, Result, Stream, Task,
};

/// What has been counted, where it is the same in every pass.
#[derive(Default)]
pub struct Counts {
    ranks: OnceLock<Vec<u64>>,
    turns: OnceLock<Turns>,
}

/// The dealings that epochs go through, so that `remainder="drop"` does not always cut the same files.
#[derive(Clone)]
struct Turns {
    shifts: Vec<u64>,
    /// The rows that every rank has in all of them.
    rows: u64,
}

pub struct ByFile<'a> {
    input: &'a Plan,
    batching: Batching<'a>,
    share: Share,
    /// The rows of one rank's batch.
    size: usize,
    counts: &'a Counts,
    /// False if a loaded state has each rank keep its files.
    rotates: bool,
    /// See [`Dealer::lists`].
    lists: Vec<Option<usize>>,
}

impl<'a> ByFile<'a> {
    /// `plan` ends in the `distribute`.
    pub fn new(plan: &'a Plan, share: Share, counts: &'a Counts) -> Result<Self> {
        let input = &plan.inputs[0];
        let batching = Batching::beneath(input).ok_or_else(|| {
            Error::plan("by=\"file\" needs batches of one size, from batch or padded_batch")
        })?;
        if share.remainder == Some(Remainder::Uneven) {
            return Err(Error::plan("by=\"file\" gives all ranks equally many rows")
                .remedy(format!("Pass {CHOICES}")));
        }
        let size = share.count(batching.size)?;
        let rotates = share.ranks > 1 && !plan.step.memory.lock().keeps_files;
        let mut dealer =
            Dealer::new(Hand { rank: share.rank, ranks: share.ranks, shift: 0 }, rotates);
        dealer.rows(&batching.step.inputs[0], true)?;
        Ok(Self { input, batching, share, size, counts, rotates, lists: dealer.lists })
    }

    fn all_rows(&self) -> &Plan {
        &self.batching.step.inputs[0]
    }

    fn rows_of(&self, rank: usize, shift: u64) -> Result<Plan> {
        let hand = Hand { rank, ranks: self.share.ranks, shift };
        Dealer::new(hand, self.rotates).rows(self.all_rows(), rank == self.share.rank)
    }

    /// Whether each epoch may have a dealing of its own. A cache would fill anew for each.
    fn deals_anew(&self) -> bool {
        self.rotates && self.share.remainder == Some(Remainder::Drop) && !has_cache(self.all_rows())
    }

    /// The rows of each file alone, if there is one list of files and their rows add up.
    fn files(&self) -> Option<impl ExactSizeIterator<Item = Result<Plan>>> {
        let [Some(ranks)] = self.lists[..] else { return None };
        let rows = move |rank| {
            Dealer::new(Hand { rank, ranks, shift: 0 }, true).rows(self.all_rows(), false)
        };
        let adds_up = !self.all_rows().any_step(needs_order) && !self.varies();
        (self.deals_anew() && adds_up).then(|| (0..ranks).map(rows))
    }

    /// The turns for files of these `sizes`. A dealing that would cost a tenth of the steps is left out.
    fn turns(&self, sizes: &[u64]) -> Result<Turns> {
        let ranks = self.share.ranks;
        let counts = |shift| {
            let hands = (0..ranks).map(|rank| Hand { rank, ranks, shift });
            Vec::from_iter(
                hands.map(|hand| hand.numbers(sizes.len()).map(|n| sizes[n]).sum::<u64>()),
            )
        };
        let first = self.common(&counts(0))?;
        let mut turns = Turns { shifts: vec![0], rows: first };
        let shifts = if are_even(&counts(0)) { 1 } else { sizes.len() as u64 };
        for shift in 1..shifts {
            if let Ok(rows) = self.common(&counts(shift))
                && rows >= first - first / 10
            {
                turns.shifts.push(shift);
                turns.rows = turns.rows.min(rows);
            }
        }
        Ok(turns)
    }

    /// How many rows every rank gives, when they have `counts`.
    fn common(&self, counts: &[u64]) -> Result<u64> {
        let unit = if self.batching.drops_remainder { self.size as u64 } else { 1 };
        common_rows(counts, unit, self.share.remainder, ("ranks", "leave out by=\"file\""))
    }

    pub fn cardinality(&self) -> Result<Cardinality> {
        if is_endless(self.all_rows()) {
            return Ok(Cardinality::Infinite);
        }
        let len = |rows: Result<Plan>| Ok(rows?.cardinality()?.known().filter(|_| !self.varies()));
        let rows = match self.files() {
            Some(files) => {
                let sizes: Option<Vec<_>> = files.map(len).collect::<Result<_>>()?;
                sizes.map(|sizes| self.turns(&sizes).map(|turns| turns.rows))
            }
            None => {
                let hands = (0..self.share.ranks).map(|rank| self.rows_of(rank, 0));
                let counts: Option<Vec<_>> = hands.map(len).collect::<Result<_>>()?;
                counts.map(|counts| self.common(&counts))
            }
        };
        let steps = |rows: u64| Cardinality::Known(rows.div_ceil(self.size as u64));
        Ok(rows.transpose()?.map_or(Cardinality::Unknown, steps))
    }

    /// Whether a rank's number of rows may differ between passes.
    fn varies(&self) -> bool {
        count_varies(self.all_rows())
    }

    fn count(&self, shift: u64, pass: &Pass) -> Result<Vec<u64>> {
        if let Some(counts) = self.counts.ranks.get() {
            return Ok(counts.clone());
        }
        let ranks = Vec::from_iter(0..self.share.ranks);
        let counts = pool::map(ranks, |rank| count(&self.rows_of(rank, shift)?, pass));
        let counts: Vec<_> = counts.into_iter().collect::<Result<_>>()?;
        if !self.varies() {
            _ = self.counts.ranks.set(counts.clone());
        }
        Ok(counts)
    }

    /// This rank's rows in a pass over finite files, and how many of them are real.
    fn evened(&self, pass: &Pass) -> Result<(Plan, u64)> {
        let (shift, fullest, real, total) = if let Some(files) = self.files() {
            if self.counts.turns.get().is_none() {
                let sizes = pool::map(files.collect(), |rows| count(&rows?, pass));
                _ = self
                    .counts
                    .turns
                    .set(self.turns(&sizes.into_iter().collect::<Result<Vec<_>>>()?)?);
            }
            let Turns { shifts, rows } = self.counts.turns.wait();
            (shifts[(pass.number % shifts.len() as u64) as usize], 0, *rows, *rows)
        } else {
            // Where the counts vary, they are taken in each epoch anyway.
            let is_free = self.varies() && self.counts.ranks.get().is_none();
            let shift = if self.deals_anew() && is_free { pass.number } else { 0 };
            let counts = self.count(shift, pass)?;
            let fullest = (0..counts.len()).max_by_key(|&rank| counts[rank]).unwrap_or(0);
            let total = self.common(&counts)?;
            (shift, fullest, counts[self.share.rank].min(total), total)
        };
        let inputs = vec![self.rows_of(self.share.rank, shift)?, self.rows_of(fullest, shift)?];
        let parts = Parts { inputs, ..Parts::default() };
        Ok((Plan::new("distribute", Evened { real, total }, parts)?, real))
    }

    pub fn open(&self, pass: &Pass) -> Result<Box<dyn Stream>> {
        // Each rank skips errors of its own, and one state serves them all.
        let pass = &mut pass.clone();
        let skips = pass.skips.take().filter(|_| self.input.any_step(|step| step.forgives));
        let (rows, real) = match is_endless(self.all_rows()) {
            true => (self.rows_of(self.share.rank, 0)?, u64::MAX),
            false => self.evened(pass)?,
        };
        let (mut batches, size) =
            (batches_of(self.input, rows, self.size)?.open(pass)?, self.size as u64);
        if self.share.remainder == Some(Remainder::Pad) {
            let real = move |step: u64| real.saturating_sub(step.saturating_mul(size)).min(size);
            batches = masked(batches, self.share, real);
        }
        Ok(Box::new(OwnFiles { batches, rank: self.share.rank as u64, skips }))
    }
}

/// A rank's batches, whose bookmark is of no use to another rank.
struct OwnFiles {
    batches: Box<dyn Stream>,
    rank: u64,
    /// Present if it skips errors, which counting cannot be sure to repeat.
    skips: Option<Arc<Skips>>,
}

impl Stream for OwnFiles {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        self.batches.next(want)
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        self.skips.iter().for_each(|skips| skips.raise(Doubt::Unrecorded));
        self.batches.skip(count)
    }

    fn history(&mut self) -> History {
        History::abreast(Kind::SHARES, vec![(self.rank, self.batches.history())])
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        match bookmark.input(self.rank) {
            own if own.is_empty() => count_to(self, 0, wanted),
            own => self.batches.seek(own, wanted),
        }
    }
}

/// The first `real` rows of one input, then the first of the other until there are `total`.
#[derive(Clone, Copy)]
struct Evened {
    real: u64,
    total: u64,
}

impl Operator for Evened {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(2, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(self.total))
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let filler = match self.real < self.total {
            true => plan.inputs[1].open(pass)?.next(1)?.map(Task::run).transpose()?,
            false => None,
        };
        Ok(Box::new(EvenedRows {
            rows: plan.inputs[0].open(pass)?,
            filler: filler.map(|chunk| chunk.force().get(0)),
            real: self.real,
            fill: self.total - self.real,
        }))
    }
}

struct EvenedRows {
    rows: Box<dyn Stream>,
    filler: Option<Element>,
    /// How many real rows, and then how many of filler, are still to come.
    real: u64,
    fill: u64,
}

fn ended_early() -> Error {
    Error::data("the files gave fewer rows than were counted, so the ranks cannot be kept in step")
        .remedy("Keep the files unchanged, and let filters draw from headrace.random only")
}

/// What is `wanted` of the first `real` rows.
fn real_part(wanted: &Wanted, real: u64) -> Wanted {
    let earlier = wanted.earlier.iter().copied().filter(|&row| row < real).collect();
    Wanted { earlier, next: wanted.next.min(real) }
}

impl Stream for EvenedRows {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if self.real > 0 {
            let task =
                self.rows.next(self.real.min(want as u64) as usize)?.ok_or_else(ended_early)?;
            self.real -= task.rows() as u64;
            return Ok(Some(task));
        }
        let count = self.skip(want as u64)? as usize;
        if count == 0 {
            return Ok(None);
        }
        let Element { id, value } = self.filler.clone().ok_or_else(ended_early)?;
        Ok(Some(Task::Ready(Chunk {
            ids: vec![id; count],
            column: Column::Rows(vec![value; count]),
        })))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let real = count.min(self.real);
        if self.rows.skip(real)? < real {
            return Err(ended_early());
        }
        let fill = (count - real).min(self.fill);
        (self.real, self.fill) = (self.real - real, self.fill - fill);
        Ok(real + fill)
    }

    fn history(&mut self) -> History {
        let real = self.real;
        self.rows.history().through(move |wanted| real_part(wanted, real))
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let real = real_part(wanted, self.real);
        let mut chunks = vec![self.rows.seek(bookmark, &real)?];
        (self.real, self.fill) = (self.real - real.next, self.fill - (wanted.next - real.next));
        let filled = wanted.earlier.len() - real.earlier.len();
        chunks.extend(self.filler.clone().map(|filler| Chunk::from_iter(vec![filler; filled])));
        join(chunks)
    }
}
