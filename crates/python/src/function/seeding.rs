//! A seed for each item of a source that draws from a global generator.
//!
//! The item's draws then do not depend on where it is made, or on what was made before it. Each
//! pass takes one seed from those generators, so seeding them still fixes the run.

use std::collections::{HashSet, VecDeque};
use std::sync::OnceLock;

use headrace_engine::Call;
use headrace_engine::random::mix;
use headrace_engine::runtime::activity::Context;
use headrace_engine::sync::Mutex;
use pyo3::prelude::*;

use crate::interpreter::{self, Callback};

/// Only the thread that is alone in the function uses it.
pub struct Seeding {
    pub is_on: bool,
    /// Whether the source draws, once its first call has shown that.
    draws: OnceLock<bool>,
    /// The seeds of the latest runs.
    passes: Mutex<VecDeque<(u64, u64)>>,
}

impl Seeding {
    pub fn new(is_on: bool) -> Self {
        Self { is_on, draws: OnceLock::new(), passes: Mutex::default() }
    }

    /// Takes what the first call has `drawn` from.
    pub fn settle(&self, function: &Callback, drawn: HashSet<String>) {
        if self.is_on && self.draws.get().is_none() {
            let ask = |py: Python<'_>| {
                function.get(py)?.call_method1("settle_seeding", (drawn,))?.extract()
            };
            _ = self.draws.set(interpreter::attach(ask).unwrap_or(false));
            // The consumer is still waiting, so it cannot draw first.
            self.seeds(function, &[]);
        }
    }

    pub fn seeds(&self, function: &Callback, calls: &[Call]) -> Option<Vec<u64>> {
        const REMEMBERED_RUNS: usize = 16;
        self.draws.get().filter(|draws| **draws)?;
        let run = Context::with_run(|run| run.uid).unwrap_or(0);
        let known = self.passes.lock().iter().find(|(known, _)| *known == run).map(|it| it.1);
        let seed = known.or_else(|| {
            let ask = |py: Python<'_>| function.get(py)?.call_method0("draw_seed")?.extract();
            let (seed, mut passes) = (interpreter::attach(ask).ok()?, self.passes.lock());
            passes.push_front((run, seed));
            passes.truncate(REMEMBERED_RUNS);
            Some(seed)
        })?;
        Some(calls.iter().map(|call| mix(seed, call.element)).collect())
    }
}

/// Runs `calls` with these seeds, and then puts the generators back as they were.
pub fn lending<T>(function: &Callback, seeds: Option<Vec<u64>>, calls: impl FnOnce() -> T) -> T {
    let Some(seeds) = seeds else { return calls() };
    let lend =
        |py: Python<'_>| Ok(function.get(py)?.call_method1("lend_seeds", (seeds,))?.unbind());
    let restore = interpreter::attach(lend);
    let result = calls();
    _ = restore.and_then(|restore| {
        interpreter::attach(move |py| restore.into_bound(py).call0().map(drop))
    });
    result
}
