//! `zip`: the elements of several datasets, side by side.

use std::sync::{Arc, OnceLock};

use serde::Serialize;

use super::pairing::{self, OPT_OUT, SameRecords};
use crate::resume::{Bookmark, History, Kind, Wanted};
use crate::runtime::take_tasks;
use crate::{
    Cardinality, Chunk, Column, Error, Layout, Operator, Parts, Pass, Plan, Result, Spec, Stream,
    Task, Value,
};

crate::parameters! {
    #[derive(Serialize)]
    pub struct Zip as "zip" {
        strict: bool = true,
    }
    state {
        /// Set by `prepare`: a nest whose leaves stand for the inputs, in order.
        #[serde(skip)]
        structure: Option<Value>,
        /// Set once the files of its branches have been compared.
        #[serde(skip)]
        compared: OnceLock<()>,
    }
}

/// Builds `structure` with each leaf replaced by the next of `leaves`.
fn fill<T>(
    structure: &Value,
    leaves: &mut impl Iterator<Item = T>,
    nest: &impl Fn(Layout, Vec<T>) -> T,
) -> T {
    match structure {
        Value::Nest(layout, items) => {
            nest(layout.clone(), items.iter().map(|item| fill(item, leaves, nest)).collect())
        }
        _ => leaves.next().expect("prepare counted the leaves"),
    }
}

fn join(structure: &Value, mut chunks: Vec<Chunk>) -> Chunk {
    let len = chunks.iter().map(Chunk::len).min().unwrap_or(0);
    chunks
        .iter_mut()
        .filter(|chunk| chunk.len() > len)
        .for_each(|chunk| *chunk = chunk.slice(0..len));
    let mut ids = std::mem::take(&mut chunks[0].ids);
    for other in &chunks[1..] {
        ids.iter_mut().zip(&other.ids).for_each(|(id, other)| *id = id.branch(other.key));
    }
    let mut columns = chunks.into_iter().map(|chunk| chunk.column);
    Chunk {
        ids,
        column: fill(structure, &mut columns, &|layout, columns| Column::zip(layout, columns, len)),
    }
}

impl Zip {
    fn structure(&self) -> &Value {
        self.structure.as_ref().expect("set by prepare")
    }
}

impl Operator for Zip {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        let flat = || Value::tuple(parts.inputs.iter().map(|_| Value::None));
        let mut leaves = 0;
        self.structure
            .insert(parts.values.first().cloned().unwrap_or_else(flat))
            .for_each_leaf(&mut |_| leaves += 1);
        if leaves == 0 {
            return Err(Error::plan("needs at least one dataset"));
        }
        parts.expect(leaves, 0)?;
        if self.strict { pairing::check(&parts.inputs) } else { Ok(()) }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        plan.inputs.iter().try_fold(Cardinality::Infinite, |shortest, input| {
            Ok(match (shortest, input.cardinality()?) {
                (Cardinality::Known(a), Cardinality::Known(b)) if self.strict && a != b => {
                    return Err(Error::plan(format!(
                        "the branches have unequal lengths: {a} and {b}"
                    ))
                    .remedy(format!("Check for missing elements; {OPT_OUT}")));
                }
                (Cardinality::Known(a), Cardinality::Known(b)) => Cardinality::Known(a.min(b)),
                (Cardinality::Infinite, other) | (other, Cardinality::Infinite) => other,
                _ => Cardinality::Unknown,
            })
        })
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs.iter().try_fold(true, |all, input| Ok(all && input.is_indexed()?))
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let chunks = plan.inputs.iter().map(|input| input.fetch(positions, pass));
        Ok(join(self.structure(), chunks.collect::<Result<_>>()?))
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let paired = if self.strict { &plan.inputs[..] } else { &[] };
        if self.compared.get().is_none() {
            pairing::check_cuts(paired, pass)?;
            _ = self.compared.set(());
        }
        let inputs = plan.inputs.iter().map(|input| input.open(pass)).collect::<Result<_>>()?;
        Ok(Box::new(Zipped {
            inputs,
            structure: self.structure().clone(),
            strict: self.strict,
            same_records: Arc::new(SameRecords::new(paired)?),
            plan: plan.clone(),
            position: 0,
            end: None,
        }))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        fill(self.structure(), &mut plan.inputs.iter().map(Plan::spec), &Spec::Nest)
    }
}

struct Zipped {
    inputs: Vec<Box<dyn Stream>>,
    structure: Value,
    strict: bool,
    same_records: Arc<SameRecords>,
    plan: Plan,
    position: u64,
    /// How the pass ends, kept until the elements before that are handed on.
    end: Option<Result<()>>,
}

impl Zipped {
    /// Checks that no finite branch has more elements, now that one has ended. `counts` are how
    /// many each has just given.
    fn check_end(&mut self, counts: &[usize]) -> Result<()> {
        let fewest = counts.iter().copied().min().unwrap_or(0);
        for (branch, input) in self.inputs.iter_mut().enumerate().filter(|_| self.strict) {
            let is_longer = counts[branch] > fewest || input.next(1)?.is_some();
            if is_longer && self.plan.inputs[branch].cardinality()? != Cardinality::Infinite {
                let position = self.position;
                return Err(Error::plan(format!("the branches have unequal lengths: one ends after {position} elements, but branch {branch} goes on"))
                    .remedy(format!("Check for missing elements; {OPT_OUT} to stop at the shortest")));
            }
        }
        Ok(())
    }
}

impl Stream for Zipped {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if let Some(end) = &self.end {
            return end.clone().map(|()| None);
        }
        let first = self.inputs[0].next(want)?;
        let wanted = first.as_ref().map_or(0, Task::rows);
        let (mut branches, mut error) = (vec![Vec::from_iter(first)], None);
        for input in &mut self.inputs[1..] {
            let mut tasks = Vec::new();
            error = error.or(take_tasks(&mut **input, wanted, wanted, &mut tasks).err());
            branches.push(tasks);
        }
        let counts: Vec<usize> =
            branches.iter().map(|tasks| tasks.iter().map(Task::rows).sum()).collect();
        let rows = counts.iter().copied().min().unwrap_or(0);
        self.position += rows as u64;
        if rows < wanted.max(1) {
            self.end = Some(error.map_or_else(|| self.check_end(&counts), Err));
        }
        if rows == 0 {
            return self.next(want);
        }
        let (structure, same_records) = (self.structure.clone(), self.same_records.clone());
        Ok(Some(Task::new(rows, move || {
            let chunks = branches.into_iter().map(|tasks| Task::join(tasks).run());
            let chunks: Vec<_> = chunks.collect::<Result<_>>()?;
            same_records.check(&chunks)?;
            Ok(join(&structure, chunks))
        })))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let counts: Vec<_> = self
            .inputs
            .iter_mut()
            .map(|input| Ok(input.skip(count)? as usize))
            .collect::<Result<_>>()?;
        let skipped = counts.iter().copied().min().unwrap_or(0) as u64;
        self.position += skipped;
        if skipped < count {
            self.check_end(&counts)?;
        }
        Ok(skipped)
    }

    fn history(&mut self) -> History {
        History::abreast(
            Kind::GROUP,
            (0..).zip(self.inputs.iter_mut().map(|input| input.history())).collect(),
        )
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        self.position = wanted.next;
        let inputs = (0..).zip(&mut self.inputs);
        let chunks = inputs.map(|(number, input)| input.seek(bookmark.input(number), wanted));
        Ok(join(&self.structure, chunks.collect::<Result<_>>()?))
    }
}
