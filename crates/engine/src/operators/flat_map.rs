//! `flat_map`: the elements of the dataset that a function makes of each element.

use serde::Deserialize;

use super::Caller;
use super::staged::{Outbox, failure};
use crate::plan::Seeds;
use crate::resume::{Bookmark, History, Order, Route, Turn, Wanted, Weaver, count_to, ends_early};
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

    pub fn history(&mut self) -> History {
        self.results.history()
    }

    /// The next dataset, which is input `number` of `weaver`.
    pub fn next(&mut self, number: u64, weaver: &Weaver) -> Result<Option<Inner>> {
        check_cancelled()?;
        Ok(self.results.pull()?.map(|result| self.inner(result, number, weaver)))
    }

    /// Makes the datasets of a `route` again, and takes each to its place. Gives the earlier
    /// elements, and the datasets that are open with their numbers.
    pub fn seek(
        &mut self,
        bookmark: &Bookmark,
        route: &Route,
        weaver: &Weaver,
    ) -> Result<(Chunk, Vec<(u64, Inner)>)> {
        let mut visits = route.visits(bookmark);
        let supply = visits.pop().ok_or_else(ends_early)?;
        let results = self.results.seek(supply.bookmark, &supply.wanted)?;
        let (mut chunks, mut open) = (Vec::new(), Vec::new());
        for (visit, result) in visits.iter().zip(results.into_elements()) {
            check_cancelled()?;
            let mut inner = self.inner(result, visit.input, weaver);
            chunks.push(inner.stream.seek(visit.bookmark, &visit.wanted)?.branch(inner.branch));
            open.extend(weaver.is_open(visit.input).then_some((visit.input, inner)));
        }
        Ok((route.pick(&visits, chunks)?, open))
    }

    /// A dataset that could not be made holds just the error.
    fn inner(&self, Element { id, value }: Element, number: u64, weaver: &Weaver) -> Inner {
        let opened = value.into_result().and_then(|value| {
            let dataset = value.opaque::<NestedDataset>().ok_or_else(|| {
                value.is_not("a Dataset").remedy("Return a dataset, such as Dataset.from_tensor_slices(x); zip the parts of a window of tuples or dicts")
            })?;
            if self.pass.is_skipped {
                super::leaks::refuse_reshuffled(&dataset.plan).map_err(|error| error.in_step("skip"))?;
            }
            Seeds::check_nested(&dataset.plan, &self.plan)?;
            let pass = self.pass.nested(dataset, &self.plan, id);
            let mut stream = dataset.plan.open(&pass)?;
            weaver.watch(number, || stream.history());
            Ok(Inner { stream, pass, branch: id.key, is_sequential: dataset.plan.is_sequential() })
        });
        opened.unwrap_or_else(|error| Inner {
            stream: Box::new(Lost(Some(failure(id, error.gap(), &self.plan)))),
            pass: self.pass.clone(),
            branch: id.key,
            is_sequential: false,
        })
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
            weaver: Weaver::new(Order::Sequence),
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
    weaver: Weaver,
    current: Option<Inner>,
    /// Elements that came ready. They are kept out of promises, where a skip would miss a gap.
    ready: Outbox,
    /// An error, kept until the elements before it are handed on.
    error: Option<Error>,
}

impl Flattened {
    fn current(&mut self) -> Result<Option<&mut Inner>> {
        if let Turn::Open(number) = self.weaver.turn() {
            self.current = self.datasets.next(number, &self.weaver)?;
            self.weaver.opened(self.current.is_some());
        }
        Ok(self.current.as_mut())
    }

    fn move_on(&mut self) {
        self.current = None;
        self.weaver.ended();
    }

    /// Adds promises of up to `want` elements, so that small datasets share a task.
    fn gather(&mut self, mut want: usize, tasks: &mut Vec<Task>) -> Result<()> {
        while want > 0 && (tasks.is_empty() || self.current.is_some() || self.datasets.is_ready()) {
            let Some(inner) = self.current()? else { break };
            let Some(task) = inner.stream.next(want)? else {
                self.move_on();
                continue;
            };
            let branch = inner.branch;
            want -= task.rows();
            self.weaver.took(task.rows() as u64);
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
            let skipped = inner.stream.skip(left)?;
            self.weaver.took(skipped);
            left -= skipped;
            if left == 0 {
                break;
            }
            self.move_on();
        }
        Ok(count - left)
    }

    fn history(&mut self) -> History {
        self.weaver.history(self.datasets.history())
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let Some(route) = self.weaver.seek(bookmark, wanted)? else {
            return count_to(self, 0, wanted);
        };
        let (earlier, mut open) = self.datasets.seek(bookmark, &route, &self.weaver)?;
        self.current = open.pop().map(|(_, inner)| inner);
        Ok(earlier)
    }
}
