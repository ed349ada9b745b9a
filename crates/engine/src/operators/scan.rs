//! `scan`: a function of each element and of a state that it carries along.

use serde::Deserialize;

use super::Caller;
use super::staged::{self, Outbox, Stage};
use crate::runtime::check_cancelled;
use crate::{
    Cardinality, Chunk, Column, Element, Error, Id, Layout, Operator, Parts, Pass, Plan,
    Properties, Result, Spec, Stream, Value,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scan {}

impl Operator for Scan {
    fn properties(&self) -> Properties {
        Properties { passes_values: true, ..Properties::default() }
    }

    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if parts.values.len() != 1 {
            return Err(Error::plan("needs an initial state"));
        }
        parts.expect(1, 1)
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        plan.inputs[0].cardinality()
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let state = plan.values[0].clone();
        staged::on_forced(
            plan,
            pass,
            Scanning { state, caller: Caller::default(), plan: plan.clone(), pass: pass.clone() },
        )
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        Spec::Unknown
    }

    fn identity(&self, plan: &Plan) -> Result<String> {
        Ok(super::arguments_and_values(plan))
    }
}

struct Scanning {
    state: Value,
    caller: Caller,
    plan: Plan,
    pass: Pass,
}

impl Scanning {
    /// The output for one element. After a failure the state is as it was.
    fn advance(&mut self, id: Id, value: Value) -> Result<Value> {
        check_cancelled()?;
        let value = Value::tuple([self.state.clone(), value.into_result()?]);
        let result = self.caller.call_here(
            &self.plan,
            Chunk::from_iter([Element { id, value }]),
            &self.pass,
        )?;
        match result.column.get(0).into_result()? {
            Value::Nest(Layout::Tuple | Layout::Named(_), mut pair) if pair.len() == 2 => {
                self.state = pair.remove(0).force()?;
                Ok(pair.remove(0))
            }
            other => Err(other.is_not("a pair").remedy("Return (new_state, output)")),
        }
    }
}

impl Stage for Scanning {
    fn push(&mut self, Chunk { ids, column }: Chunk, out: &mut Outbox) -> Result<()> {
        let mut rows = column.into_rows();
        self.plan.functions[0].clone().call_often(&mut || {
            for (row, &id) in rows.iter_mut().zip(&ids) {
                *row = self.advance(id, std::mem::replace(row, Value::None)).into();
            }
        });
        out.chunk(
            Chunk { ids, column: Column::from_rows(rows) }.locate_failures(self.plan.label()),
        );
        Ok(())
    }

    fn appetite(&self, want: usize) -> usize {
        want
    }
}
