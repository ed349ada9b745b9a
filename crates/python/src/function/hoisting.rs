//! Running a function whose draws from `np.random` were split off from its compiled rest.

use std::ops::Range;

use headrace_engine::program::Results;
use headrace_engine::{Call, Column, Function, Layout};
use pyo3::intern;
use pyo3::prelude::*;

use super::{PyFunction, State};
use crate::interpreter;
use crate::values::Reader;

/// A `headrace._compiler.analysis.hoisting.Draws`.
struct Draws {
    columns: Column,
    keep_only: Py<PyAny>,
}

impl Draws {
    /// Takes back those of all calls but the first `count`, and tells whether that could be done.
    fn keep_only(self, count: usize) -> bool {
        interpreter::attach(|py| self.keep_only.into_bound(py).call1((count,))?.is_truthy())
            .unwrap_or(false)
    }
}

impl PyFunction {
    /// Gives what calling the function on each row would, and leaves the generators the same.
    pub(super) fn apply_after_draws(
        &self,
        rest: &Self,
        state: &State,
        input: &Column,
        calls: &mut [Call],
    ) -> Column {
        let (mut results, len) = (Results::default(), calls.len());
        let mut add = |rows: Range<usize>, made| results.add(&Vec::from_iter(rows), made);
        let (mut start, mut most) = (0, len);
        while start < len {
            let Some(draws) = self.draw(state, most.min(len - start)) else {
                let left = input.slice(start..len);
                add(start..len, self.interpret(state, left, &mut calls[start..]));
                break;
            };
            let mut rows = start..start + draws.columns.len();
            let before = calls[rows.clone()].to_vec();
            let arguments = vec![draws.columns.clone(), input.slice(rows.clone())];
            let made = rest.apply(Column::Nest(Layout::Tuple, arguments), &mut calls[rows.clone()]);
            let first_failure = made.failures().next().map(|(row, _)| row);
            // Only the function itself knows which draws it makes before it fails.
            if let Some(sound) = first_failure.filter(|&sound| draws.keep_only(sound)) {
                let failed = start + sound..start + sound + 1;
                calls[failed.start..rows.end].copy_from_slice(&before[sound..]);
                add(start..failed.start, made.slice(0..sound));
                let element = input.slice(failed.clone());
                add(failed.clone(), self.interpret(state, element, &mut calls[failed.clone()]));
                rows.end = failed.end;
            } else {
                add(rows.clone(), made);
            }
            // So the work that failures undo is at most twice that which is kept.
            (start, most) = (rows.end, 2 * rows.len());
        }
        results.finish()
    }

    /// The draws of up to `count` calls. Without them, the function must be called whole.
    fn draw(&self, state: &State, count: usize) -> Option<Draws> {
        let ask = |function: Bound<'_, PyAny>| {
            let drawn = function.call_method1(intern!(function.py(), "draw"), (count,))?;
            let drawn: Option<(Bound<'_, PyAny>, Py<PyAny>)> = drawn.extract()?;
            let Some((columns, keep_only)) = drawn else { return Ok(None) };
            Ok(Some((Reader::copying().read(&columns)?, keep_only)))
        };
        let (columns, keep_only) = state.local.alone.pass(|| self.ask(ask)).ok()??;
        Some(Draws { columns: Column::unstack(columns).ok()?, keep_only })
    }
}
