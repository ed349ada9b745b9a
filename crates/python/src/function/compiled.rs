//! The programs of a function, which grow as elements take new turns through it.

use std::sync::Arc;

use headrace_engine::cache::{self, Access};
use headrace_engine::program::{Program, Results, Trace};
use headrace_engine::runtime::{activity, pool};
use headrace_engine::sync::Mutex;
use headrace_engine::{Call, Column, Error, Spec, Value};
use pyo3::prelude::*;

use super::trace::PyTrace;
use crate::interpreter::{self, Callback};

/// After this many elements that could not be traced, only one in `RETRY_EVERY` is tried.
const PATIENCE: usize = 32;
const RETRY_EVERY: usize = 128;

/// What the purity analysis found, while the captured values stay as they are.
#[derive(Clone, FromPyObject)]
pub struct Verdict {
    pub version: Option<u64>,
    pub obstacle: Option<String>,
}

impl Verdict {
    pub fn unknown(error: &Error) -> Self {
        Self { version: None, obstacle: Some(format!("it could not be checked: {error}")) }
    }
}

pub struct Compiled {
    pub verdict: Verdict,
    /// The local files that tracing read, such as a vocabulary that a kernel now holds.
    files: Mutex<Vec<(String, u64)>>,
    /// Without and with `Call::exact`.
    programs: [Mutex<Arc<Program>>; 2],
    /// Held while tracing; counts the elements that could not be traced.
    setbacks: Mutex<usize>,
    last_setback: Mutex<Option<String>>,
}

impl Compiled {
    pub fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            files: Mutex::default(),
            programs: Default::default(),
            setbacks: Mutex::new(0),
            last_setback: Mutex::new(None),
        }
    }

    pub fn is_pure(&self) -> bool {
        self.verdict.obstacle.is_none()
    }

    pub fn has_stale_files(&self) -> bool {
        self.files.lock().clone().iter().any(|(path, stamp)| cache::stamp(path) != *stamp)
    }

    /// Adds the results of the rows that can run natively, and returns the others, in order.
    pub fn run(
        &self,
        function: &Callback,
        input: &Column,
        calls: &mut [Call],
        results: &mut Results,
    ) -> Vec<usize> {
        let slot = &self.programs[usize::from(calls.first().is_some_and(|call| call.exact))];
        let (mut pending, mut left): (Vec<_>, _) = ((0..calls.len()).collect(), Vec::new());
        while !pending.is_empty() {
            let program = slot.lock().clone();
            let Ok(rows) = input.gather(&pending) else { break };
            let outcome = program.run(rows, pending, calls, results);
            left.extend(outcome.interpreted);
            pending = outcome.untraced;
            // The element that is traced runs natively like any other, so that its result does not
            // depend on which thread came first.
            let grows =
                |&row: &usize| self.grow(slot, &program, function, input.get(row), calls[row]);
            let useless = pending.iter().position(grows).unwrap_or(pending.len());
            left.extend(pending.drain(..useless));
        }
        left.extend(pending);
        left.sort_unstable();
        left
    }

    /// Traces an element that `tried` handed back. Tells whether there is a newer program.
    fn grow(
        &self,
        slot: &Mutex<Arc<Program>>,
        tried: &Arc<Program>,
        function: &Callback,
        element: Value,
        call: Call,
    ) -> bool {
        if tried.is_full() || interpreter::should_stop() {
            return false;
        }
        let mut setbacks =
            self.setbacks.try_lock().unwrap_or_else(|| pool::waiting(|| self.setbacks.lock()));
        if !Arc::ptr_eq(&slot.lock(), tried) {
            return true;
        }
        if *setbacks < PATIENCE || setbacks.is_multiple_of(RETRY_EVERY) {
            let _span = activity::span("compile");
            let (traced, notes) = cache::notes_of(|| self.trace(function, element, call));
            let is_local =
                |(access, path): &(_, String)| *access == Access::File && !path.contains("://");
            let stamped = notes.into_iter().filter(is_local).map(|(_, it)| (cache::stamp(&it), it));
            self.files.lock().extend(stamped.map(|(stamp, path)| (path, stamp)));
            let grown = traced.and_then(|trace| {
                tried.with(&trace).ok_or_else(|| "an element did not follow its trace".into())
            });
            match grown {
                Ok(program) => {
                    *slot.lock() = Arc::new(program);
                    *setbacks = 0;
                    return true;
                }
                Err(reason) => *self.last_setback.lock() = Some(reason),
            }
        }
        *setbacks += 1;
        false
    }

    fn trace(&self, function: &Callback, element: Value, call: Call) -> Result<Trace, String> {
        let traced = interpreter::attach(|py| {
            let trace = Bound::new(py, PyTrace::new(element, call))?;
            let setback =
                function.get(py)?.call_method1("trace", (&trace, self.verdict.version))?;
            match setback.extract::<Option<String>>()? {
                None => trace.get().take().map(Ok),
                Some(reason) => trace.get().take().map(|_| Err(reason)),
            }
        });
        traced.unwrap_or_else(|error| Err(error.to_string()))
    }

    fn traced_programs(&self) -> impl Iterator<Item = Arc<Program>> {
        self.programs.iter().map(|slot| slot.lock().clone()).filter(|program| program.traces() > 0)
    }

    pub fn spec(&self, input: &Spec) -> Spec {
        self.traced_programs().next().map_or(Spec::Unknown, |program| program.spec(input))
    }

    pub fn native_paths(&self) -> Vec<String> {
        self.traced_programs().flat_map(|program| program.native_paths()).collect()
    }

    /// Why elements are interpreted, apart from those on which the function raises.
    pub fn obstacles(&self) -> Vec<String> {
        let mut obstacles: Vec<_> = self.verdict.obstacle.iter().cloned().collect();
        for program in self.traced_programs() {
            obstacles.extend(program.obstacles());
            if program.is_full() {
                obstacles.push(
                    "elements take too many different paths through it; choose with np.where, and \
                     do not loop over a size that varies"
                        .into(),
                );
            }
        }
        obstacles
    }

    /// Also says what went wrong, if no element could be traced at all.
    pub fn explained_obstacles(&self) -> Vec<String> {
        let mut obstacles = self.obstacles();
        if self.traced_programs().next().is_none() {
            obstacles.extend(self.last_setback.lock().clone());
        }
        obstacles
    }
}
