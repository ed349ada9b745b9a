//! Looking at a plan's elements without using up an epoch.

use super::Seeds;
use crate::runtime::Purpose;
use crate::runtime::activity::Context;
use crate::{Error, ErrorKind, Pass, Plan, Result, Spec, Value, catch_panic};

impl Plan {
    /// Runs `work` on this thread, in a pass that sees the next epoch and does not use it up.
    pub fn look<T>(&self, work: impl FnOnce(&Pass) -> Result<T>) -> Result<T> {
        self.refresh_functions();
        let pass = Pass::new(self, self.epoch(), Seeds::of(self), Purpose::Look).within_current();
        let result = Context::of(&pass.run).enter(|| catch_panic(|| work(&pass)));
        pass.run.cancel();
        result
    }

    pub(crate) fn refresh_functions(&self) {
        self.steps()
            .iter()
            .flat_map(|step| &step.functions)
            .for_each(|function| function.refresh());
    }

    /// The first element, which may be lazy or failed.
    pub fn first(&self, pass: &Pass) -> Result<Option<Value>> {
        let task = self.open(pass)?.next(1)?;
        task.map(|task| Ok(task.run()?.column.get(0))).transpose()
    }

    /// The spec, with types and ranks from the first element where the steps do not state them.
    pub fn element_spec(&self) -> Result<Spec> {
        let stated = self.spec();
        if stated.is_complete() {
            return Ok(stated);
        }
        Ok(match self.look(|pass| self.first(pass))? {
            // Asked again, since functions show what they do by being called.
            Some(first) => self.spec().completed_by(Spec::of(&first.into_result()?)),
            None => stated,
        })
    }

    /// The element at `index` of the next pass. A negative index counts from the end.
    pub fn get(&self, index: i64) -> Result<Value> {
        if !self.is_indexed()? {
            return Err(Error::wrong_type(
                "this dataset is a stream, so it has no element at a position",
            )
            .remedy("Iterate over it; explain() shows which step makes it a stream"));
        }
        let len = self.cardinality()?.known();
        let position = if index < 0 {
            len.and_then(|len| len.checked_add_signed(index))
        } else {
            Some(index as u64)
        };
        let Some(position) = position.filter(|&position| len.is_none_or(|len| position < len))
        else {
            let len = len.map_or("an endless dataset".into(), |len| format!("{len} elements"));
            return Err(Error::new(
                ErrorKind::Index,
                format!("index {index} is out of range for {len}"),
            ));
        };
        self.look(|pass| {
            self.fetch(&[position], pass)?
                .force()
                .column
                .for_consumer()
                .into_exclusive_rows()
                .remove(0)
                .into_result()
        })
    }
}
