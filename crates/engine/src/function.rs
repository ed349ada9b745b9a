//! Users' functions, as `map`, `filter` and their kin see them.

use std::any::Any;

use crate::{Call, Column, Error, Result, Spec, Value};

/// How many calls of a function may run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concurrency {
    /// It has no side effects: any number, in any order.
    Pure,
    /// Up to this many, on threads that do not count as compute threads, since the calls may wait.
    Limited(usize),
    /// One at a time, in the order of the elements.
    Serial,
}

pub trait Function: Any + Send + Sync {
    /// Its name in plans and errors. It is part of a pipeline's identity in a saved state, so it
    /// must be the same in every process.
    fn name(&self) -> String;

    /// Gives one row for each row of `input`, which holds no failures but may be lazy. A call that
    /// fails gives a [`Value::Failed`] row. There is one `Call` a row.
    fn apply(&self, input: Column, calls: &mut [Call]) -> Column;

    fn concurrency(&self) -> Concurrency;

    /// Runs `work`, which calls the function many times, so that what each call must acquire is
    /// acquired once.
    fn call_often(&self, work: &mut dyn FnMut()) {
        work();
    }

    /// What is sure of the results, as far as the calls so far have shown the function.
    fn spec(&self, _input: &Spec) -> Spec {
        Spec::Unknown
    }

    /// Lines for `explain`: how the calls so far ran and, if slowly, what to write instead.
    fn explain(&self) -> Vec<String>;

    /// Called on the consumer's thread before a pass, to notice changes in whatever the function
    /// captured.
    fn refresh(&self) {}

    /// Like `refresh`, between chunks. It may put off a check that would slow the pass.
    fn refresh_in_passing(&self) {
        self.refresh();
    }

    /// Text that changes whenever the function's results might, for keying a file cache.
    fn content_key(&self) -> Result<String> {
        Err(Error::plan(format!("cannot tell when {} changes", self.name())))
    }

    /// What is left of the content key when the user's own key stands for whatever cannot be
    /// known, and for whatever the function changes itself.
    fn partial_key(&self) -> Result<String> {
        self.content_key()
    }

    /// A source of randomness other than headrace's that the function uses, such as `np.random`.
    fn outside_randomness(&self) -> Option<String> {
        None
    }
}

/// A Rust closure as a [`Function`]. It is taken to have no side effects.
pub struct Closure<F>(pub F);

impl<F> Function for Closure<F>
where
    F: Fn(Value, &mut Call) -> Result<Value> + Send + Sync + 'static,
{
    fn name(&self) -> String {
        "closure".into()
    }

    fn apply(&self, input: Column, calls: &mut [Call]) -> Column {
        let rows = input.into_rows().into_iter().zip(calls);
        Column::from_rows(rows.map(|(row, call)| self.0(row, call).into()).collect())
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::Pure
    }

    fn explain(&self) -> Vec<String> {
        vec!["native".into()]
    }
}
