//! `ignore_errors`: leaves out the elements that failed, and says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Deserialize;

use super::staged::{self, Outbox, Stage};
use crate::{Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Stream};

/// After this many in one pass, only each power of ten is logged.
const MOST_LOGGED: u64 = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IgnoreErrors {
    /// Logs every error, however many.
    log_warning: bool,
    /// Over all passes.
    #[serde(skip)]
    skipped: Arc<AtomicU64>,
}

impl Operator for IgnoreErrors {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { row_wise: true, drops: true, ..Properties::default() }
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let tally =
            Tally { logs_all: self.log_warning, seen: 0, skipped: 0, total: self.skipped.clone() };
        staged::on_forced(plan, pass, tally)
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

impl Stage for Tally {
    fn push(&mut self, chunk: Chunk, out: &mut Outbox) -> Result<()> {
        self.seen += chunk.len() as u64;
        let mut keeps = vec![true; chunk.len()];
        for (row, error) in chunk.column.failures().filter(|(_, error)| error.is_of_element()) {
            self.note(error);
            keeps[row] = false;
        }
        out.chunk(chunk.gather(&Vec::from_iter((0..chunk.len()).filter(|&row| keeps[row])))?);
        Ok(())
    }

    fn finish(&mut self, _out: &mut Outbox) -> Result<()> {
        if self.skipped > 0 {
            log::warn!(
                "ignore_errors skipped {} of {} elements in this pass",
                self.skipped,
                self.seen
            );
        }
        Ok(())
    }
}
