//! `from_generator`: a Python iterable as a stream.
//!
//! Each pass runs on one thread from start to finish, as database cursors need, and hands on each
//! element as it comes, since the next may be long in coming.

mod agreement;
mod backlog;
mod channel;
mod record;
mod snapshots;

use std::sync::Arc;

use headrace_engine::resume::Journal;
use headrace_engine::runtime::activity::{self, Context};
use headrace_engine::runtime::{generation, spawn_feeder};
use headrace_engine::sync::Mutex;
use headrace_engine::{
    Cardinality, Error, ErrorKind, Function, Json, Operator, Parts, Pass, Plan, Result, Spec,
    Stream, catch_panic,
};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyIterator, PyList};
use serde::Deserialize;

use self::agreement::{Checker, Ledger, Reading, Saved};
use self::channel::{Channel, Receiver};
use self::snapshots::{Snapshot, Snapshots};
use crate::errors::Raise;
use crate::function::PyFunction;
use crate::interpreter::{self, Callback};
use crate::values::Reader;
use crate::{json, specs};

/// So many elements are watched for draws.
const WATCHED: usize = 16;

pub struct Generator {
    /// A `headrace._dataset.python_sources.Start`.
    start: Arc<PyFunction>,
    spec: Spec,
    len: Option<u64>,
    ledger: Ledger,
    /// Of the latest run: its first pass and, under `repeat`, its last two.
    latest: Mutex<Vec<Arc<Reading>>>,
    /// From the state that was last loaded, for the passes of its epoch.
    expected: Mutex<Vec<Saved>>,
}

impl Generator {
    pub fn new(start: &Bound<'_, PyAny>) -> PyResult<Self> {
        let ledger = start.call_method1("share_ledger", (Ledger::default(),))?;
        Ok(Self {
            start: Arc::new(PyFunction::new(start)?),
            spec: specs::from_python(&start.getattr("spec")?)?,
            len: start.getattr("len")?.extract()?,
            ledger: ledger.cast::<Ledger>()?.get().clone(),
            latest: Mutex::default(),
            expected: Mutex::default(),
        })
    }

    fn remember(&self, reading: &Arc<Reading>) {
        let mut latest = self.latest.lock();
        latest.retain(|known| known.run == reading.run);
        latest.push(reading.clone());
        if latest.len() > 3 {
            latest.remove(1);
        }
    }
}

impl Operator for Generator {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(0, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(self.len.map_or(Cardinality::Unknown, Cardinality::Known))
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let (reading, channel) = (Reading::new(plan, pass), Arc::new(Channel::default()));
        let saved = self.expected.lock().iter().find(|saved| saved.is_for(pass)).cloned();
        self.remember(&reading);
        self.ledger.add(&reading);
        let ledger = self.ledger.clone();
        let (sender, start) = (channel.clone(), self.start.clone());
        let (plan, run) = (plan.clone(), pass.run.clone());
        let journal = Journal::<Snapshots>::default();
        let notes = journal.clone();
        let begin = move |from: Option<Snapshot>| {
            spawn_feeder(move || {
                let end = Context::of(&run).enter(|| {
                    let _span = activity::step(&plan);
                    catch_panic(|| {
                        let code = start.clone();
                        let draws = Box::new(move || code.outside_randomness().is_some());
                        let mut checker = Checker::new(
                            reading.clone(),
                            start.name(),
                            ledger,
                            saved.as_ref(),
                            draws,
                        );
                        if from.is_some() {
                            checker.start_midway(saved.as_ref());
                        }
                        let own = saved.map(|saved| saved.own).unwrap_or_default();
                        let place = (&own, from, &notes);
                        interpreter::attach(|py| {
                            produce(py, &start, place, &reading, checker, &sender)
                        })
                    })
                });
                sender.end(end);
            })
        };
        let mut receiver = Receiver { channel, journal, begin: Some(Box::new(begin)) };
        // After a state was loaded, a seek may yet say where to begin.
        if self.expected.lock().is_empty() {
            receiver.begin(None)?;
        }
        Ok(Box::new(receiver))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        self.spec.clone()
    }

    fn witness(&self, _plan: &Plan) -> Result<Json> {
        let mut saved = Vec::from_iter(self.latest.lock().iter().map(|reading| reading.saved()));
        if saved.is_empty() {
            saved.clone_from(&self.expected.lock());
        }
        Ok(if saved.is_empty() { Json::Null } else { serde_json::json!(saved) })
    }

    fn expect_witness(&self, _plan: &Plan, saved: &Json) -> Result<()> {
        *self.expected.lock() = Vec::deserialize(saved).map_err(|error| {
            Error::new(ErrorKind::State, format!("the record of a generator is damaged: {error}"))
        })?;
        self.latest.lock().clear();
        Ok(())
    }

    fn code(&self) -> Option<&dyn Function> {
        Some(&*self.start)
    }

    fn outside_randomness(&self, _plan: &Plan) -> Option<String> {
        self.start.outside_randomness()
    }

    fn explain(&self, _plan: &Plan) -> Vec<String> {
        vec!["Python, on a thread of its own".into()]
    }
}

/// Runs one pass. While it waits, only the dataset holds the iterator, so that the garbage
/// collector can free an object that reads its own generator method.
fn produce(
    py: Python<'_>,
    start: &PyFunction,
    (own, from, journal): (&Json, Option<Snapshot>, &Journal<Snapshots>),
    reading: &Reading,
    mut checker: Checker,
    channel: &Arc<Channel>,
) -> PyResult<()> {
    // If the dataset goes first, the iterator still ends on this thread.
    let (left, closing) = (Arc::new(Mutex::new(None)), channel.clone());
    let (heir, process) = (Arc::downgrade(&left), generation());
    let hand_back = PyCFunction::new_closure(py, None, None, move |arguments, _| {
        // The child of a fork has no such thread, and may have got the channel locked.
        if generation() != process {
            return;
        }
        let iterator = arguments.clone().unbind();
        heir.upgrade()
            .into_iter()
            .for_each(|left| *left.lock() = Some(iterator.clone_ref(arguments.py())));
        closing.close();
    })?;
    let how = (json::to_python(py, own)?, from, hand_back);
    let running = start.watching(|| start.callback.get(py)?.call_method1("begin", how))?;
    *reading.own.lock() = json::from_python(&running.getattr("saved")?)?;
    let is_tracked = !running.getattr("tracked")?.is_none();
    let weak = Callback::new(&running)?;
    drop(running);
    let (mut reader, mut count) = (Reader::copying(), 0);
    let mut fill = || -> PyResult<bool> {
        let mut elements = weak.get(py)?.getattr("elements")?.cast_into::<PyIterator>()?;
        let snapshots = || weak.get(py)?.getattr("tracked")?.getattr("snapshots");
        let snapshots = is_tracked.then(snapshots).transpose()?;
        let snapshots = snapshots.map(Bound::cast_into::<PyList>).transpose()?;
        loop {
            count += 1;
            let next =
                if count <= WATCHED { start.watching(|| elements.next()) } else { elements.next() };
            let value = next.map(|object| reader.read(&object?)).transpose()?;
            if let Some(new) = snapshots.as_ref().filter(|new| !new.is_empty()) {
                let snapshot: Snapshot = new.call_method0("pop")?.extract()?;
                journal.write(|log| log.0.push_back(snapshot));
            }
            let in_doubt = checker.see(value.as_ref()).inspect_err(|_| channel.clear()).raise()?;
            in_doubt.into_iter().for_each(|in_doubt| channel.hold(in_doubt));
            let Some(value) = value else { return Ok(false) };
            if !channel.push(value) {
                return Ok(true);
            }
            if interpreter::should_stop() {
                return Err(Error::cancelled()).raise();
            }
        }
    };
    let outcome = loop {
        match fill() {
            Ok(true) if py.detach(|| channel.wait_for_room()) => {}
            Ok(true) => break Err(Error::cancelled()).raise(),
            outcome => break outcome.map(drop),
        }
    };
    if let Ok(running) = weak.get(py) {
        running.call_method0("end")?;
    }
    drop(left.lock().take());
    outcome
}
