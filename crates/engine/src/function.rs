//! Users' functions, as `map`, `filter` and their kin see them.

use std::any::Any;

use crate::{Call, Column, ColumnBuilder, Json, Result, Spec, Value};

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

/// What a file cache must know of a function, to tell when its results might change.
#[derive(Default)]
pub struct Identity {
    /// A hash of its code and of the values that it captured.
    pub code: String,
    /// A hash of the installed code that it uses.
    pub installed: String,
    /// What it depends on that neither hash covers.
    pub unseen: Option<String>,
    /// Whether a cache of format 1 that was named by `code` surely holds today's results.
    pub is_as_in_format_1: bool,
    /// The files and folders that it names, and so might read unseen.
    pub files: Vec<String>,
}

pub trait Function: Any + Send + Sync {
    /// Its name in plans and errors. It is part of a pipeline's identity in a saved state, so it
    /// must be the same in every process.
    fn name(&self) -> String;

    /// Gives one row for each row of `input`, which holds no failures but may be lazy. A call that
    /// fails gives a [`Value::Failed`] row. There is one `Call` a row.
    fn apply(&self, input: Column, calls: &mut [Call]) -> Column;

    fn concurrency(&self) -> Concurrency;

    /// Tells it that its step calls [`Function::apply_ahead`] whenever that is offered.
    fn allow_ahead(&self) {}

    /// How many calls of [`Function::apply_ahead`] may run at once just now, if any.
    fn width(&self) -> Option<usize> {
        None
    }

    /// Like `apply` for a serial function, but out of turn and leaving no trace. The results count
    /// only if, once all earlier elements are made, it still has a [`Function::width`].
    fn apply_ahead(&self, input: Column, calls: &mut [Call]) -> Column {
        self.apply(input, calls)
    }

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

    /// Changes when a function without side effects has come to give other results.
    fn version(&self) -> u64 {
        0
    }

    /// The user's key, if there is one, stands for whatever the function changes itself.
    fn identity(&self, _has_key: bool) -> Result<Identity> {
        Ok(Identity { unseen: Some("its code cannot be read".into()), ..Identity::default() })
    }

    /// Whether its results are known to depend on its earlier calls.
    fn keeps_state(&self) -> bool {
        false
    }

    /// See [`Operator::witness`](crate::Operator::witness).
    fn witness(&self) -> Result<Json> {
        Ok(Json::Null)
    }

    /// A source of randomness other than headrace's that the function uses, such as `np.random`,
    /// as far as its code and its calls so far show. It is cheap to ask again.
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
        let len = calls.len();
        let mut results = ColumnBuilder::new(len);
        let mut rows = input.into_iter().zip(calls);
        match rows.try_for_each(|(row, call)| results.push(self.0(row, call).into())) {
            Ok(()) => results.finish(),
            Err(error) => Column::Rows(vec![Value::Failed(error); len]),
        }
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::Pure
    }

    fn explain(&self) -> Vec<String> {
        vec!["native".into()]
    }
}
