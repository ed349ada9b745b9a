//! A Python function as a step's function: compiled where that is provably right, else interpreted.

mod compiled;
mod hoisting;
mod interpreted;
mod placing;
mod seeding;
mod trace;
mod turnstile;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use headrace_engine::cache::Identity;
use headrace_engine::program::Results;
use headrace_engine::runtime::generation;
use headrace_engine::sync::Mutex;
use headrace_engine::{
    Call, Column, Concurrency, Error, Function, Json, Result, Spec, Value, plan,
};
use pyo3::intern;
use pyo3::prelude::*;

use self::compiled::{Compiled, Verdict};
use self::seeding::Seeding;
use self::turnstile::Turnstile;
use self::watch::Watch;
use crate::interpreter::{self, Callback};
use crate::json;
use crate::processes::{Automatic, Workers};

pub struct PyFunction {
    /// A `headrace._function.Function`.
    pub callback: Callback,
    name: String,
    threads: Option<usize>,
    /// The processes that the user asked for.
    workers: Option<Workers>,
    /// Whether the user has left it to the engine where the calls run.
    is_automatic: bool,
    /// Whether its step can use that freedom.
    may_spread: AtomicBool,
    must_be_native: bool,
    concurrency: Concurrency,
    state: Mutex<State>,
    /// How often it has started afresh.
    version: AtomicU64,
    /// The function without its draws from `np.random`, which it takes as an argument.
    after_draws: Option<Box<PyFunction>>,
}

#[derive(Clone)]
struct State {
    compiled: Arc<Compiled>,
    local: Arc<Local>,
}

/// Made anew in a forked child, where its locks may be held for ever.
struct Local {
    generation: u32,
    /// Keeps a function with side effects to one call at a time, even from several iterators, and
    /// even if it was pure when the step was built.
    alone: Turnstile,
    watch: Watch,
    seeding: Seeding,
    automatic: Automatic,
}

impl State {
    /// A function that another one builds, as for each element of `flat_map`, `is_nested`.
    fn new(verdict: Verdict, is_nested: bool, gets_seeds: bool) -> Self {
        let local = Local {
            generation: generation(),
            alone: Turnstile::default(),
            watch: Watch::new(is_nested),
            seeding: Seeding::new(gets_seeds),
            automatic: Automatic::default(),
        };
        Self { compiled: Arc::new(Compiled::new(verdict)), local: Arc::new(local) }
    }
}

impl PyFunction {
    pub fn new(function: &Bound<'_, PyAny>) -> PyResult<Self> {
        let threads: Option<usize> = function.getattr("threads")?.extract()?;
        let verdict: Verdict = function.call_method0("refresh")?.extract()?;
        let processes: Option<usize> = function.getattr("processes")?.extract()?;
        let rest: Option<Bound<'_, PyAny>> = function.call_method0("split_off_draws")?.extract()?;
        let is_nested = plan::is_in_callback();
        let is_automatic = function.getattr("is_automatic")?.is_truthy()? && !is_nested;
        let gets_seeds = is_automatic && function.getattr("is_source")?.is_truthy()?;
        Ok(Self {
            is_automatic,
            version: AtomicU64::new(0),
            may_spread: AtomicBool::new(false),
            after_draws: rest.map(|rest| Self::new(&rest).map(Box::new)).transpose()?,
            callback: Callback::new(function)?,
            name: function.getattr("name")?.extract()?,
            threads,
            workers: processes.map(Workers::new),
            must_be_native: function.getattr("native")?.is_truthy()?,
            concurrency: match (&verdict.obstacle, processes.or(threads)) {
                (None, _) if processes.is_none() => Concurrency::Pure,
                (_, Some(threads)) => Concurrency::Limited(threads),
                _ => Concurrency::Serial,
            },
            state: Mutex::new(State::new(verdict, is_nested, gets_seeds)),
        })
    }

    fn state(&self) -> State {
        let mut state = self.state.lock();
        if state.local.generation != generation() {
            let Local { watch, seeding, .. } = &*state.local;
            *state = State::new(state.compiled.verdict.clone(), watch.is_nested, seeding.is_on);
        }
        state.clone()
    }

    fn ask<T>(&self, question: impl FnOnce(Bound<'_, PyAny>) -> PyResult<T>) -> Result<T> {
        interpreter::attach(|py| question(self.callback.get(py)?))
    }

    /// Starts afresh if something that the function captured or loaded has changed.
    fn recheck(&self, in_passing: bool) {
        let verdict = self.ask(|function| {
            function.call_method1(intern!(function.py(), "refresh"), (in_passing,))?.extract()
        });
        let verdict = verdict.unwrap_or_else(|error| Verdict::unknown(&error));
        let compiled = self.state().compiled;
        if verdict.version != compiled.verdict.version
            || (!in_passing && compiled.has_stale_files())
        {
            self.version.fetch_add(1, Relaxed);
            let fresh = Arc::new(Compiled::new(verdict));
            // Its constants may be Python's, so it is dropped outside the lock.
            let _stale = std::mem::replace(&mut self.state.lock().compiled, fresh);
        }
    }

    /// The function's other part, while that compiles.
    fn compiled_rest(&self) -> Option<&Self> {
        self.after_draws.as_deref().filter(|rest| rest.state().compiled.obstacles().is_empty())
    }

    /// Runs `work`, which runs the user's code on this thread, and notes whether that draws.
    pub fn watching<T>(&self, work: impl FnOnce() -> T) -> T {
        self.state().local.watch.around(&self.callback, work).0
    }
}

impl Function for PyFunction {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn apply(&self, input: Column, calls: &mut [Call]) -> Column {
        let state = self.state();
        if !state.compiled.is_pure() {
            return match self.compiled_rest() {
                Some(rest) => self.apply_after_draws(rest, &state, &input, calls),
                None => self.interpret(&state, input, calls),
            };
        }
        let mut results = Results::default();
        let left = state.compiled.run(&self.callback, &input, calls, &mut results);
        if left.len() == calls.len() {
            return self.interpret(&state, input, calls);
        }
        if !left.is_empty() {
            let rows = Column::Rows(left.iter().map(|&row| input.get(row)).collect());
            let mut their_calls: Vec<_> = left.iter().map(|&row| calls[row]).collect();
            results.add(&left, self.interpret(&state, rows, &mut their_calls));
            left.iter().zip(their_calls).for_each(|(&row, call)| calls[row] = call);
        }
        results.finish()
    }

    fn allow_ahead(&self) {
        self.may_spread.store(self.is_automatic, Relaxed);
    }

    fn width(&self) -> Option<usize> {
        let state = self.state();
        state.local.automatic.width().filter(|_| !state.compiled.is_pure())
    }

    fn apply_ahead(&self, input: Column, calls: &mut [Call]) -> Column {
        let results = self.call_elsewhere(&self.state(), &input.force(), calls);
        results
            .unwrap_or_else(|| Column::Rows(vec![Value::Failed(Error::cancelled()); calls.len()]))
    }

    fn call_often(&self, work: &mut dyn FnMut()) {
        let state = self.state();
        let is_native = state.compiled.is_pure() && state.compiled.obstacles().is_empty();
        // The turnstile comes first, so that no other call holds a lock while it waits for the GIL.
        state.local.alone.pass(|| {
            let holding_gil = |_py: Python<'_>| {
                work();
                Ok(())
            };
            if is_native || interpreter::attach(holding_gil).is_err() {
                work();
            }
        });
    }

    fn concurrency(&self) -> Concurrency {
        self.concurrency
    }

    fn spec(&self, input: &Spec) -> Spec {
        self.state().compiled.spec(input)
    }

    fn explain(&self) -> Vec<String> {
        let state = self.state();
        let (paths, obstacles) =
            (state.compiled.native_paths(), state.compiled.explained_obstacles());
        let schedule = self.schedule(&state, obstacles.is_empty());
        let mut lines: Vec<_> = paths.iter().map(|path| format!("native: {path}")).collect();
        lines.extend(obstacles.iter().map(|obstacle| format!("Python: {obstacle}")));
        for path in
            self.compiled_rest().iter().flat_map(|rest| rest.state().compiled.native_paths())
        {
            lines.push(format!("only its draws are interpreted, and the rest is compiled: {path}"));
        }
        if lines.is_empty() {
            lines.push("not called yet".into());
        }
        lines.push(schedule);
        let automatic = state.local.automatic.workers();
        lines.extend(self.workers.iter().chain(automatic.as_deref()).flat_map(Workers::fusion));
        lines
    }

    fn refresh(&self) {
        self.recheck(false);
        self.state().local.watch.begin_pass();
        self.after_draws.iter().for_each(|rest| rest.refresh());
    }

    fn refresh_in_passing(&self) {
        let state = self.state();
        state.local.watch.note_delivery();
        // An interpreted function sees changes by itself.
        if state.compiled.is_pure() {
            self.recheck(true);
        }
        self.after_draws.iter().for_each(|rest| rest.refresh_in_passing());
    }

    fn version(&self) -> u64 {
        if self.state().compiled.is_pure() { self.version.load(Relaxed) } else { 0 }
    }

    fn identity(&self, has_key: bool) -> Result<Identity> {
        let (code, installed, unseen, is_as_in_format_1, files) =
            self.ask(|function| function.call_method1("identity", (has_key,))?.extract())?;
        Ok(Identity { code, installed, unseen, is_as_in_format_1, files })
    }

    fn keeps_state(&self) -> bool {
        self.concurrency != Concurrency::Pure
            && self.ask(|function| function.getattr("keeps_state")?.is_truthy()).unwrap_or(true)
    }

    fn witness(&self) -> Result<Json> {
        self.ask(|function| json::from_python(&function.call_method0("witness")?))
    }

    fn outside_randomness(&self) -> Option<String> {
        let state = self.state();
        let is_native = state.compiled.is_pure() && state.compiled.obstacles().is_empty();
        state.local.watch.randomness(&self.callback).filter(|_| !is_native)
    }
}
