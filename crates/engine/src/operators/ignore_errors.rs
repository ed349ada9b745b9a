//! `ignore_errors`: leaves out the elements that failed, and says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Serialize;

use super::staged::forced;
use crate::plan::{Doubt, Log, Skips};
use crate::resume::verdicts::{Block, Verdicts};
use crate::resume::{Bookmark, History, Wanted, count_to};
use crate::runtime::{ReadAhead, replay};
use crate::{
    Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Stream, Task,
};

/// After this many in one pass, only each power of ten is logged.
const MOST_LOGGED: u64 = 10;

crate::parameters! {
    #[derive(Serialize)]
    pub struct IgnoreErrors as "ignore_errors" {
        /// Logs every error, however many.
        log_warning: bool = false,
    }
    state {
        /// Over all passes.
        #[serde(skip)]
        skipped: Arc<AtomicU64>,
    }
}

impl Operator for IgnoreErrors {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { row_wise: true, drops: true, forgives: true, ..Properties::default() }
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let tally =
            Tally { logs_all: self.log_warning, seen: 0, skipped: 0, total: self.skipped.clone() };
        let input = forced(&plan.inputs[0], pass)?;
        Ok(Box::new(Sifted {
            source: ReadAhead::new(input, plan.step.input_pace.clone(), pass),
            record: pass.skips.clone().map(|skips| (skips.key(plan, pass), skips)),
            tally,
            verdicts: Verdicts::default(),
            is_by_position: !plan.inputs[0].is_sequential() && plan.inputs[0].is_indexed()?,
        }))
    }

    fn identity(&self, _plan: &Plan) -> Result<String> {
        Ok(String::new())
    }

    fn explain(&self, _plan: &Plan) -> Vec<String> {
        vec![format!("has skipped {} element(s) so far", self.skipped.load(Relaxed))]
    }
}

struct Tally {
    logs_all: bool,
    seen: u64,
    skipped: u64,
    total: Arc<AtomicU64>,
}

impl Tally {
    fn note(&mut self, error: &Error) {
        self.skipped += 1;
        self.total.fetch_add(1, Relaxed);
        let count = self.skipped;
        if error.is_gap() {
            log::warn!("ignore_errors skipped an unknown number of elements: {error}");
        } else if self.logs_all || count <= MOST_LOGGED || count == 10u64.pow(count.ilog10()) {
            log::warn!("ignore_errors skipped an element ({count} so far): {error}");
        }
    }
}

struct Sifted {
    source: ReadAhead,
    /// The name of its log, and where that is kept.
    record: Option<(String, Arc<Skips>)>,
    tally: Tally,
    verdicts: Verdicts,
    /// Whether the input goes to any position at once.
    is_by_position: bool,
}

impl Sifted {
    fn saved(record: &Option<(String, Arc<Skips>)>) -> Option<&Log> {
        record.as_ref().and_then(|(key, skips)| skips.saved(key))
    }

    fn record(&self, skipped: &[(u64, bool)]) {
        if let Some((key, skips)) = &self.record {
            skips.record(key, self.tally.seen, skipped);
        }
    }

    /// The sound elements of the input's next `chunk`, less those that a saved pass skipped.
    fn sift(&mut self, chunk: Chunk) -> Result<Chunk> {
        let (start, saved) = (self.tally.seen, Self::saved(&self.record));
        self.tally.seen += chunk.len() as u64;
        let mut skipped = Vec::new();
        for (row, error) in chunk.column.failures().filter(|(_, error)| error.is_of_element()) {
            self.tally.note(error);
            skipped.push((start + row as u64, error.is_gap()));
        }
        if let (Some(log), Some((_, skips))) = (saved, &self.record) {
            let differs = |&(at, is_gap): &(u64, bool)| {
                at < log.read && (!log.at.contains(&at) || is_gap != log.gaps.contains(&at))
            };
            let mended = log.at.range(start..self.tally.seen);
            let mended =
                mended.filter(|at| skipped.binary_search_by_key(*at, |(at, _)| *at).is_err());
            let mended = Vec::from_iter(mended.map(|&at| (at, false)));
            skipped.extend(mended);
            skipped.sort_unstable();
            if skipped.iter().any(differs) {
                skips.raise(Doubt::Changed);
            }
        }
        self.record(&skipped);
        if skipped.is_empty() {
            let len = chunk.len() as u64;
            self.verdicts.add(start, || Block::spaced(len, len, 0, 1));
            return Ok(chunk);
        }
        let mut keeps = vec![true; chunk.len()];
        skipped.iter().for_each(|(at, _)| keeps[(at - start) as usize] = false);
        let kept = Vec::from_iter((0..chunk.len()).filter(|&row| keeps[row]));
        self.verdicts.add(start, || Block::new(chunk.len(), &kept));
        chunk.gather(&kept)
    }

    /// Passes over up to `count` elements as the saved log counts them, without making them.
    fn skip_as_saved(&mut self, count: u64) -> Result<u64> {
        let (record, mut left) = (self.record.clone(), count);
        let Some(log) = Self::saved(&record) else { return Ok(0) };
        while left > 0 && self.tally.seen < log.read {
            let at = self.tally.seen;
            let run = (log.at.range(at..).next().unwrap_or(&log.read) - at).min(left);
            let is_gap = run == 0 && log.gaps.contains(&at);
            let is_there = if is_gap {
                let found = self.source.chunk(1)?;
                found.is_some_and(|chunk| chunk.column.failures().any(|(_, error)| error.is_gap()))
            } else {
                self.source.skip(run.max(1))? == run.max(1)
            };
            if !is_there {
                return Err(Skips::lost());
            }
            (self.tally.seen, left) = (at + run.max(1), left - run);
            self.verdicts.add(at, || Block::spaced(run.max(1), run, 0, 1));
            self.tally.skipped += u64::from(run == 0);
            self.record((run == 0).then_some((at, is_gap)).as_slice());
        }
        Ok(count - left)
    }
}

impl Stream for Sifted {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        while let Some(chunk) = self.source.chunk(want)? {
            let sound = self.sift(chunk)?;
            if !sound.is_empty() {
                return Ok(Some(Task::Ready(sound)));
            }
        }
        self.record(&[]);
        let Tally { skipped, seen, .. } = self.tally;
        if skipped > 0 {
            log::warn!("ignore_errors skipped {skipped} of {seen} elements in this pass");
        }
        Ok(None)
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let skipped = self.skip_as_saved(count)?;
        Ok(skipped + replay(self, count - skipped)?)
    }

    fn history(&mut self) -> History {
        let input = self.source.history();
        // An input that can only count must be led past its gaps, as the saved log does.
        if input.is_kept() || self.is_by_position { self.verdicts.history(input) } else { input }
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let Some((earlier, read)) = self.verdicts.seek(&mut self.source, bookmark, wanted)? else {
            return count_to(self, 0, wanted);
        };
        if let Some((_, error)) = earlier.column.failures().next() {
            return Err(if error.is_of_element() { Skips::lost() } else { error.clone() });
        }
        self.tally.seen = read;
        self.record.iter().for_each(|(key, skips)| skips.carry(key, read));
        Ok(earlier)
    }
}
