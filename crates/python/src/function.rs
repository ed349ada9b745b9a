//! A Python function as a step's function: compiled where that is provably right, else interpreted.

mod compiled;
mod interpreted;
mod trace;
mod turnstile;

use std::sync::Arc;

use headrace_engine::program::Results;
use headrace_engine::runtime::generation;
use headrace_engine::sync::Mutex;
use headrace_engine::{Call, Column, Concurrency, Error, Function, Layout, Result, Spec, Value};
use pyo3::intern;
use pyo3::prelude::*;

use self::compiled::{Compiled, Verdict};
pub use self::interpreted::call_with;
use self::turnstile::Turnstile;
use crate::interpreter::{self, Callback};
use crate::processes::Workers;
use crate::values::Reader;

pub struct PyFunction {
    /// A `headrace._function.Function`.
    callback: Callback,
    name: String,
    threads: Option<usize>,
    workers: Option<Workers>,
    must_be_native: bool,
    concurrency: Concurrency,
    state: Mutex<State>,
    /// The function without its draws from `np.random`, which it takes as an argument.
    after_draws: Option<Box<PyFunction>>,
}

/// Made anew in a forked child, where its locks may be held for ever.
#[derive(Clone)]
struct State {
    generation: u32,
    compiled: Arc<Compiled>,
    /// Keeps a function with side effects to one call at a time, even from several iterators, and
    /// even if it was pure when the step was built.
    alone: Arc<Turnstile>,
}

impl State {
    fn new(verdict: Verdict) -> Self {
        let compiled = Arc::new(Compiled::new(verdict));
        Self { generation: generation(), compiled, alone: Arc::default() }
    }
}

impl PyFunction {
    pub fn new(function: &Bound<'_, PyAny>) -> PyResult<Self> {
        let threads: Option<usize> = function.getattr("threads")?.extract()?;
        let verdict: Verdict = function.call_method0("refresh")?.extract()?;
        let processes: Option<usize> = function.getattr("processes")?.extract()?;
        let rest: Option<Bound<'_, PyAny>> = function.call_method0("split_off_draws")?.extract()?;
        Ok(Self {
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
            state: Mutex::new(State::new(verdict)),
        })
    }

    fn state(&self) -> State {
        let mut state = self.state.lock();
        if state.generation != generation() {
            *state = State::new(state.compiled.verdict.clone());
        }
        state.clone()
    }

    fn ask<T>(&self, question: impl FnOnce(Bound<'_, PyAny>) -> PyResult<T>) -> Result<T> {
        interpreter::attach(|py| question(self.callback.get(py)?))
    }

    /// Starts afresh if something that the function captured has changed.
    fn recheck(&self, in_passing: bool) {
        let verdict = self.ask(|function| {
            function.call_method1(intern!(function.py(), "refresh"), (in_passing,))?.extract()
        });
        let verdict = verdict.unwrap_or_else(|error| Verdict::unknown(&error));
        if verdict.version != self.state().compiled.verdict.version {
            let fresh = Arc::new(Compiled::new(verdict));
            // Its constants may be Python's, so it is dropped outside the lock.
            let _stale = std::mem::replace(&mut self.state.lock().compiled, fresh);
        }
    }

    /// The function's other part, while that compiles.
    fn compiled_rest(&self) -> Option<&Self> {
        self.after_draws.as_deref().filter(|rest| rest.state().compiled.obstacles().is_empty())
    }

    /// The draws of `count` calls. If they fail, the function is called whole and raises for itself.
    fn draw(&self, state: &State, count: usize) -> Option<Column> {
        let drawn = state.alone.pass(|| {
            self.ask(|function| {
                Reader::copying()
                    .read(&function.call_method1(intern!(function.py(), "draw"), (count,))?)
            })
        });
        Column::unstack(drawn.ok()?).ok()
    }

    fn interpret(&self, state: &State, input: Column, calls: &mut [Call]) -> Column {
        if self.must_be_native
            && let Some(obstacle) = state.compiled.obstacles().first()
        {
            let error = Error::plan(format!("{} cannot run natively: {obstacle}", self.name));
            return Column::Rows(vec![Value::Failed(error); input.len()]);
        }
        headrace_engine::cache::note_files_named_in(&input);
        if let Some(workers) = &self.workers {
            return workers.call_each(&self.callback, input, calls);
        }
        let rows = input.into_exclusive_rows();
        let call_each = || interpreted::call_each(&self.callback, rows, calls);
        if state.compiled.is_pure() || self.threads.is_some() {
            return call_each();
        }
        state.alone.pass(call_each)
    }
}

impl Function for PyFunction {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn apply(&self, input: Column, calls: &mut [Call]) -> Column {
        let state = self.state();
        if !state.compiled.is_pure() {
            if let Some(rest) = self.compiled_rest()
                && let Some(draws) = self.draw(&state, calls.len())
            {
                return rest.apply(Column::Nest(Layout::Tuple, vec![draws, input]), calls);
            }
            return self.interpret(&state, input, calls);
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

    fn call_often(&self, work: &mut dyn FnMut()) {
        let state = self.state();
        let is_native = state.compiled.is_pure() && state.compiled.obstacles().is_empty();
        // The turnstile comes first, so that no other call holds a lock while it waits for the GIL.
        state.alone.pass(|| {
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
        let compiled = self.state().compiled;
        let (paths, obstacles) = (compiled.native_paths(), compiled.explained_obstacles());
        let schedule = match (compiled.is_pure(), self.concurrency, self.threads) {
            (_, Concurrency::Limited(count), _) if self.workers.is_some() => {
                let place = if obstacles.is_empty() { "threads" } else { "worker processes" };
                format!("calls run in {count} {place}")
            }
            (true, Concurrency::Pure, _) if obstacles.is_empty() => "calls run on all cores".into(),
            (true, Concurrency::Pure, _) => {
                "calls have no side effects, and run on all cores as far as the GIL allows".into()
            }
            (_, _, Some(threads)) => format!("calls run on up to {threads} threads"),
            (_, Concurrency::Pure, _) => "calls run one at a time".into(),
            _ => "calls run one at a time, in order; num_parallel_calls= allows threads".into(),
        };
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
        lines
    }

    fn refresh(&self) {
        self.recheck(false);
        self.after_draws.iter().for_each(|rest| rest.refresh());
    }

    fn refresh_in_passing(&self) {
        // An interpreted function sees changes by itself.
        if self.state().compiled.is_pure() {
            self.recheck(true);
        }
        self.after_draws.iter().for_each(|rest| rest.refresh_in_passing());
    }

    fn content_key(&self) -> Result<String> {
        let (key, doubt): (String, Option<String>) =
            self.ask(|function| function.call_method0("content_key")?.extract())?;
        doubt.map_or(Ok(key), |doubt| {
            Err(Error::plan(format!("cannot tell when {} changes, since {doubt}", self.name)))
        })
    }

    fn partial_key(&self) -> Result<String> {
        self.ask(|function| function.call_method0("partial_key")?.extract())
    }

    fn outside_randomness(&self) -> Option<String> {
        self.ask(|function| function.call_method0("outside_randomness")?.extract()).ok().flatten()
    }
}
