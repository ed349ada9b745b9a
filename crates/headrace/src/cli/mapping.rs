//! Applying a function to the records of a plan, on all threads.

use std::sync::Arc;

use headrace_engine::{Call, Closure, Column, Concurrency, Function, Parts, Plan, Result, Value};
use serde_json::json;

/// `plan` with `function` applied to each record.
pub fn mapped(
    plan: Plan,
    function: impl Fn(Value, &mut Call) -> Result<Value> + Send + Sync + 'static,
) -> Result<Plan> {
    mapped_by_columns(plan, |_| None, function)
}

/// Like [`mapped`], where `columns` may give the same results for many records at once.
pub fn mapped_by_columns(
    plan: Plan,
    columns: impl Fn(&Column) -> Option<Column> + Send + Sync + 'static,
    function: impl Fn(Value, &mut Call) -> Result<Value> + Send + Sync + 'static,
) -> Result<Plan> {
    let functions = vec![Arc::new(ByColumns { columns, rows: Closure(function) }) as _];
    crate::registry()
        .plan("map", Parts { params: json!({}), inputs: vec![plan], functions, values: Vec::new() })
}

struct ByColumns<C, R> {
    columns: C,
    rows: R,
}

impl<C, R: Function> Function for ByColumns<C, R>
where
    C: Fn(&Column) -> Option<Column> + Send + Sync + 'static,
{
    fn name(&self) -> String {
        self.rows.name()
    }

    fn apply(&self, input: Column, calls: &mut [Call]) -> Column {
        (self.columns)(&input).unwrap_or_else(|| self.rows.apply(input, calls))
    }

    fn concurrency(&self) -> Concurrency {
        self.rows.concurrency()
    }

    fn explain(&self) -> Vec<String> {
        self.rows.explain()
    }
}
