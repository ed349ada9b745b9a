//! Moving a costly function into processes without being asked.
//!
//! Its calls run in this process while their cost is measured, and while workers start. Whatever
//! then goes wrong in a worker only brings the calls back, so the results never depend on timing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use headrace_engine::runtime::activity::Context;
use headrace_engine::runtime::{check_cancelled, memory_limit};
use headrace_engine::sync::Mutex;
use headrace_engine::{Column, Error, Result, Value};
use pyo3::prelude::*;

use super::asking::ask;
use super::crew::Workers;
use super::io_counts::thread_io;
use super::worker::Request;
use crate::interpreter::{self, Callback};

/// What a call must cost before its trip to a worker is a small part of it.
const CALL_NANOS: u64 = 80_000;
const NANOS_PER_BYTE: u64 = 1;
/// Each of the first two stages lasts until calls have cost this much more than their trips would.
const STAGE: Duration = Duration::from_millis(60);
/// One slow call, as when it imports a library, says little.
const MOST_PER_CALL: Duration = Duration::from_millis(30);
const MEMORY_PER_WORKER: usize = 1 << 30;

#[derive(Clone, Default)]
pub struct Automatic(Arc<Mutex<Stage>>);

enum Stage {
    /// With what the calls have cost so far.
    Timing(Duration),
    /// The same again, to see whether they change this fingerprint or write anything.
    Watching(Duration, String),
    /// A thread is moving it on.
    Between,
    /// With how many workers are ready.
    Started(Arc<Workers>, usize),
    Never(String),
}

impl Default for Stage {
    fn default() -> Self {
        Self::Timing(Duration::ZERO)
    }
}

impl Automatic {
    /// How many workers take calls. One alone would gain nothing.
    pub fn width(&self) -> Option<usize> {
        match &*self.0.lock() {
            Stage::Started(workers, 2..) => Some(workers.count),
            _ => None,
        }
    }

    pub fn workers(&self) -> Option<Arc<Workers>> {
        match &*self.0.lock() {
            Stage::Started(workers, _) => Some(workers.clone()),
            _ => None,
        }
    }

    pub fn give_up(&self, why: &str) {
        let mut stage = self.0.lock();
        if !matches!(*stage, Stage::Never(_)) {
            // Its workers are ended outside the lock.
            let _ended = std::mem::replace(&mut *stage, Stage::Never(why.into()));
            drop(stage);
        }
    }

    /// What keeps the calls in this process, whatever they cost.
    pub fn why_not(&self, function: &Callback) -> Option<String> {
        if let Stage::Never(why) = &*self.0.lock() {
            return Some(why.clone());
        }
        ask(|module| {
            module.call_method1("why_not_by_itself", (function.get(module.py())?,))?.extract()
        })
        .unwrap_or_else(|error| Some(error.message().into()))
    }

    /// Runs `calls`, on so many `rows` that hold so many `bytes`, and learns from their cost.
    pub fn timing(
        &self,
        function: &Callback,
        rows: usize,
        bytes: usize,
        calls: impl FnOnce() -> Column,
    ) -> Column {
        let written = match &*self.0.lock() {
            Stage::Timing(_) => Some(None),
            Stage::Watching(..) => Some(thread_io().map(|counts| counts.writes)),
            _ => None,
        };
        let Some(written) = written else { return calls() };
        // The wait for the GIL is not the function's cost.
        let timed = interpreter::attach(|_| {
            let start = Instant::now();
            Ok((calls(), start.elapsed()))
        });
        let (results, spent) = match timed {
            Ok(timed) => timed,
            Err(error) => return Column::Rows(vec![Value::Failed(error); rows]),
        };
        if written.is_some() && written != thread_io().map(|counts| counts.writes) {
            self.give_up("it writes to a file or a stream");
        }
        let trips =
            rows as u64 * CALL_NANOS + (bytes + results.held_bytes()) as u64 * NANOS_PER_BYTE;
        let gained = spent.min(MOST_PER_CALL * rows as u32);
        if let Some(stage) = self.add(gained, Duration::from_nanos(trips))
            && let Err(error) = self.move_on(stage, function)
        {
            self.fail(&error);
        }
        results
    }

    /// Gives the stage that has just ended, if one has.
    fn add(&self, spent: Duration, trips: Duration) -> Option<Stage> {
        let mut stage = self.0.lock();
        let (Stage::Timing(total) | Stage::Watching(total, _)) = &mut *stage else { return None };
        *total = (*total + spent).saturating_sub(trips);
        (*total >= STAGE).then(|| std::mem::replace(&mut *stage, Stage::Between))
    }

    fn move_on(&self, ended: Stage, function: &Callback) -> Result<()> {
        let cores = Context::with_run(|run| run.pool.slots()).unwrap_or(1);
        let count = cores.min((memory_limit() / MEMORY_PER_WORKER).max(2));
        if count < 2 {
            return Err(Error::plan("the pipeline has one thread"));
        }
        let state: String = ask(|module| {
            module.call_method1("state_of", (function.get(module.py())?,))?.extract()
        })?;
        let Stage::Watching(_, before) = ended else {
            self.enter(Stage::Watching(Duration::ZERO, state));
            return Ok(());
        };
        if state != before {
            return Err(Error::plan("its calls were seen to change what it holds"));
        }
        let (workers, own) = (Arc::new(Workers::new(count)), Arc::downgrade(&self.0));
        self.enter(Stage::Started(workers.clone(), 0));
        workers.start(function, move |loaded| {
            let Some(own) = own.upgrade().map(Self) else { return };
            match loaded {
                Ok(()) => own.count_ready(),
                Err(error) => own.give_up(error.message()),
            }
        })
    }

    fn enter(&self, next: Stage) {
        let mut stage = self.0.lock();
        if matches!(*stage, Stage::Between) {
            *stage = next;
        }
    }

    fn count_ready(&self) {
        if let Stage::Started(_, ready) = &mut *self.0.lock() {
            *ready += 1;
        }
    }

    /// An error that only came of abandoning the pass has it start over.
    fn fail(&self, error: &Error) {
        match check_cancelled() {
            Ok(()) => self.give_up(error.message()),
            Err(_) => _ = std::mem::take(&mut *self.0.lock()),
        }
    }

    /// After an error in a pass that goes on, it has no width.
    pub fn call_each(&self, function: &Callback, request: Request) -> Result<Vec<Value>> {
        let workers = self.workers().ok_or_else(Error::cancelled)?;
        let reply = workers.call_each(function, request);
        if let Err(error) = &reply
            && check_cancelled().is_ok()
        {
            self.give_up(error.message());
        }
        Ok(reply?.rows)
    }
}
