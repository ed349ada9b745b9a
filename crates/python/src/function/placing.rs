//! Where the calls of an interpreted function run: on this thread, or in worker processes.

use std::sync::atomic::Ordering::Relaxed;

use headrace_engine::random::mix;
use headrace_engine::{Call, Column, Concurrency, Error, Result, Value};

use super::{Local, PyFunction, State, interpreted, seeding, watch};
use crate::processes::{Request, Workers};

impl PyFunction {
    pub(super) fn interpret(&self, state: &State, input: Column, calls: &mut [Call]) -> Column {
        if self.must_be_native
            && let Some(obstacle) = state.compiled.obstacles().first()
        {
            let error = Error::plan(format!("{} cannot run natively: {obstacle}", self.name));
            return Column::Rows(vec![Value::Failed(error); input.len()]);
        }
        if let Some(workers) = &self.workers {
            return self.call_as_asked(workers, state, input, calls);
        }
        if !state.compiled.is_pure() {
            let call_here = || self.call_here(state, input, calls);
            return if self.threads.is_some() {
                call_here()
            } else {
                state.local.alone.pass(call_here)
            };
        }
        if state.local.automatic.width().is_some() {
            let input = input.force();
            let results = self.call_elsewhere(state, &input, calls);
            return results.unwrap_or_else(|| self.call_here(state, input, calls));
        }
        self.call_here(state, input, calls)
    }

    fn call_here(&self, state: &State, input: Column, calls: &mut [Call]) -> Column {
        let Local { watch, seeding, automatic, .. } = &*state.local;
        let (mut rows, is_pure) = (input.into_exclusive_rows(), state.compiled.is_pure());
        let call = |rows: Vec<Value>, calls: &mut [Call]| {
            let bytes = rows.iter().map(Value::held_bytes).sum();
            let (count, call_each) =
                (rows.len(), || interpreted::call_each(&self.callback, rows, calls));
            match self.may_spread.load(Relaxed) {
                true => automatic.timing(&self.callback, count, bytes, call_each),
                false => call_each(),
            }
        };
        if is_pure {
            return call(rows, calls);
        }
        let watched = |rows: Vec<Value>, calls: &mut [Call]| {
            let names_files = watch::note_paths_in(&rows);
            let seeds = seeding.seeds(&self.callback, calls);
            let (results, drawn) = seeding::lending(&self.callback, seeds, || {
                watch.around(&self.callback, || watch.reading(names_files, || call(rows, calls)))
            });
            seeding.settle(&self.callback, drawn);
            results
        };
        // The first calls are watched one by one, since other threads are seldom still for long.
        let mut first = Vec::new();
        while rows.len() > 1 && watch.is_early() {
            let index = first.len();
            first.extend(watched(vec![rows.remove(0)], &mut calls[index..=index]).into_rows());
        }
        let others = watched(rows, &mut calls[first.len()..]);
        if first.is_empty() {
            return others;
        }
        first.extend(others.into_rows());
        Column::from_rows(first)
    }

    /// Calls it in the processes that the user asked for, where every generator gets a seed.
    fn call_as_asked(
        &self,
        workers: &Workers,
        state: &State,
        input: Column,
        calls: &mut [Call],
    ) -> Column {
        let (len, rows) = (input.len(), input.force().into_rows());
        watch::note_paths_in(&rows);
        let results = around_failures(rows, calls, |rows, calls| {
            let seeds = &Vec::from_iter(calls.iter().map(|call| mix(call.seed, call.element)));
            let request = Request { rows, calls, seeds, pickler: "pickle_arguments" };
            let reply = workers.call_each(&self.callback, request)?;
            state.local.watch.note_drawn(reply.drawn);
            Ok(reply.rows)
        });
        Column::from_rows(results.unwrap_or_else(|error| vec![Value::Failed(error); len]))
    }

    /// The results from the processes that the engine started, unless they turn out not to serve.
    pub(super) fn call_elsewhere(
        &self,
        state: &State,
        input: &Column,
        calls: &mut [Call],
    ) -> Option<Column> {
        let Local { alone, seeding, automatic, .. } = &*state.local;
        let (rows, before) = (input.clone().into_rows(), calls.to_vec());
        watch::note_paths_in(&rows);
        let results = around_failures(rows, calls, |rows, calls| {
            let seeds = alone.pass(|| seeding.seeds(&self.callback, calls));
            let seeds = &seeds.unwrap_or_else(|| vec![0; calls.len()]);
            automatic.call_each(
                &self.callback,
                Request { rows, calls, seeds, pickler: "pickle_plain_arguments" },
            )
        });
        let Ok(mut results) = results else {
            calls.copy_from_slice(&before);
            return None;
        };
        // A worker may lack a plugin that the program registered, so only a failure here counts.
        for (row, result) in results.iter_mut().enumerate().filter(|(_, it)| it.failure().is_some())
        {
            calls[row] = before[row];
            let element = Column::Rows(vec![input.get(row)]);
            *result = alone.pass(|| self.call_here(state, element, &mut calls[row..=row])).get(0);
            if result.failure().is_none() {
                automatic.give_up("an element failed there, and not in this process");
            }
        }
        Some(Column::from_rows(results))
    }

    pub(super) fn schedule(&self, state: &State, is_native: bool) -> String {
        let (is_pure, automatic) = (state.compiled.is_pure(), &state.local.automatic);
        let here = match (is_pure, self.concurrency, self.threads) {
            (_, Concurrency::Limited(count), _) if self.workers.is_some() => {
                let place = if is_native { "threads" } else { "worker processes" };
                return format!("calls run in {count} {place}");
            }
            (true, Concurrency::Pure, _) if is_native => return "calls run on all cores".into(),
            (true, Concurrency::Pure, _) => {
                "calls have no side effects, and run on all cores as far as the GIL allows"
            }
            (_, _, Some(threads)) => return format!("calls run on up to {threads} threads"),
            (_, Concurrency::Pure, _) => return "calls run one at a time".into(),
            _ => "calls run one at a time, in order",
        };
        if let Some(count) = automatic.width() {
            return format!("calls run in {count} worker processes");
        }
        if !self.may_spread.load(Relaxed) {
            return here.into();
        }
        match automatic.why_not(&self.callback) {
            Some(why) => format!("{here}, and get no processes, since {why}"),
            None => format!("{here}, until they prove costly enough for processes"),
        }
    }
}

/// Applies `work` to the rows that have not failed.
fn around_failures(
    mut rows: Vec<Value>,
    calls: &mut [Call],
    work: impl FnOnce(Vec<Value>, &mut [Call]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let sound: Vec<_> = (0..rows.len()).filter(|&row| rows[row].failure().is_none()).collect();
    let taken = sound.iter().map(|&row| std::mem::replace(&mut rows[row], Value::None)).collect();
    let mut their_calls: Vec<_> = sound.iter().map(|&row| calls[row]).collect();
    let results = work(taken, &mut their_calls)?;
    for ((row, result), call) in sound.into_iter().zip(results).zip(their_calls) {
        (rows[row], calls[row]) = (result, call);
    }
    Ok(rows)
}
