//! `flat_map`: the elements of the dataset that a function makes of each element.

use serde::Deserialize;

use super::Caller;
use super::staged::{Outbox, failure};
use crate::plan::Seeds;
use crate::runtime::{Elements, check_cancelled, replay};
use crate::{
    Cardinality, Chunk, Element, Error, NestedDataset, Operator, Parts, Pass, Plan, Properties,
    Result, Spec, Stream, Task,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlatMap {}

/// The datasets that a step's function makes, in order and ahead of their use.
pub(super) struct Datasets {
    results: Elements,
    plan: Plan,
    pass: Pass,
}

/// One of those datasets, opened.
pub(super) struct Inner {
    pub stream: Box<dyn Stream>,
    pub pass: Pass,
    /// Tells its elements' ids from those of the other datasets.
    pub branch: u64,
    pub is_sequential: bool,
}

impl Datasets {
    pub fn open(plan: &Plan, pass: &Pass) -> Result<Self> {
        let results =
            Caller::default()
                .stream(plan, plan.inputs[0].open(pass)?, pass, |chunk, call| call(chunk));
        let results = Elements::paced(results, plan.step.output_pace.clone(), pass);
        Ok(Self { results, plan: plan.clone(), pass: pass.clone() })
    }

    pub fn is_ready(&self) -> bool {
        self.results.is_ready()
    }

    /// The next dataset. One that could not be made holds just the error.
    pub fn next(&mut self) -> Result<Option<Inner>> {
        check_cancelled()?;
        let Some(Element { id, value }) = self.results.pull()? else { return Ok(None) };
        let opened = value.into_result().and_then(|value| {
            let dataset = value.opaque::<NestedDataset>().ok_or_else(|| {
                value.is_not("a Dataset").remedy("Return a dataset, such as Dataset.from_tensor_slices(x); zip the parts of a window of tuples or dicts")
            })?;
            if self.pass.is_skipped {
                super::leaks::refuse_reshuffled(&dataset.plan).map_err(|error| error.in_step("skip"))?;
            }
            Seeds::check_nested(&dataset.plan, &self.plan)?;
            let pass = self.pass.nested(dataset, &self.plan, id);
            let stream = dataset.plan.open(&pass)?;
            Ok(Inner { stream, pass, branch: id.key, is_sequential: dataset.plan.is_sequential() })
        });
        Ok(Some(opened.unwrap_or_else(|error| Inner {
            stream: Box::new(Lost(Some(failure(id, error.gap(), &self.plan)))),
            pass: self.pass.clone(),
            branch: id.key,
            is_sequential: false,
        })))
    }
}

struct Lost(Option<Chunk>);

impl Stream for Lost {
    fn next(&mut self, _want: usize) -> Result<Option<Task>> {
        Ok(self.0.take().map(Task::Ready))
    }
}

impl Operator for FlatMap {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 1)
    }

    fn properties(&self) -> Properties {
        Properties { opens: true, ..Properties::default() }
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Flattened {
            datasets: Datasets::open(plan, pass)?,
            current: None,
            ready: Outbox::default(),
            error: None,
        }))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        Spec::Unknown
    }
}

struct Flattened {
    datasets: Datasets,
    current: Option<Inner>,
    /// Elements that came ready. They are kept out of promises, where a skip would miss a gap.
    ready: Outbox,
    /// An error, kept until the elements before it are handed on.
    error: Option<Error>,
}

impl Flattened {
    fn current(&mut self) -> Result<Option<&mut Inner>> {
        if self.current.is_none() {
            self.current = self.datasets.next()?;
        }
        Ok(self.current.as_mut())
    }

    /// Adds promises of up to `want` elements, so that small datasets share a task.
    fn gather(&mut self, mut want: usize, tasks: &mut Vec<Task>) -> Result<()> {
        while want > 0 && (tasks.is_empty() || self.current.is_some() || self.datasets.is_ready()) {
            let Some(inner) = self.current()? else { break };
            let Some(task) = inner.stream.next(want)? else {
                self.current = None;
                continue;
            };
            let branch = inner.branch;
            want -= task.rows();
            match task.then_quickly(move |chunk| Ok(chunk.branch(branch)))? {
                Task::Ready(chunk) => {
                    self.ready.chunk(chunk);
                    break;
                }
                promise => tasks.push(promise),
            }
        }
        Ok(())
    }
}

impl Stream for Flattened {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if self.ready.is_empty() && self.error.is_none() {
            let mut tasks = Vec::new();
            self.error = self.gather(want, &mut tasks).err();
            if !tasks.is_empty() {
                return Ok(Some(Task::join(tasks)));
            }
        }
        self.ready
            .take(want)
            .map_or_else(|| self.error.clone().map_or(Ok(None), Err), |task| Ok(Some(task)))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        if !self.ready.is_empty() || self.error.is_some() {
            return replay(self, count);
        }
        let mut left = count;
        while let Some(inner) = self.current()? {
            left -= inner.stream.skip(left)?;
            if left == 0 {
                break;
            }
            self.current = None;
        }
        Ok(count - left)
    }
}
