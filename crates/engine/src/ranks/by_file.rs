//! `distribute(by="file")`: each rank reads files of its own, and all take the same steps.
//!
//! Ranks never talk to each other. Each works out every rank's number of rows, from indexes or by
//! reading through the files, unless the input is endless.

use std::sync::{LazyLock, OnceLock};

use serde_json::json;

use super::share::{CHOICES, Remainder, Share};
use super::sizes::Batching;
use crate::runtime::pool;
use crate::{
    Cardinality, Chunk, Column, Element, Error, Operator, Parts, Pass, Plan, Properties, Registry,
    Result, Stream, Task,
};

/// Steps that make a dataset of each element, which is how a listing's files are opened.
const OPENING: [&str; 2] = ["flat_map", "interleave"];
/// Besides row-wise steps, shuffles, repeats and caches: those that mean the same on a part of the files.
const DIVISIBLE: [&str; 4] = ["concatenate", "pack", "sample_from_datasets", "unbatch"];

/// Those of them that may give another number of elements for another order.
const ORDERED: [&str; 1] = ["pack"];

static OPERATORS: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::default();
    crate::operators::register(&mut registry);
    registry
});

/// The rows of each rank, where they are the same in every pass.
pub type Counts = OnceLock<Vec<u64>>;

pub struct ByFile<'a> {
    input: &'a Plan,
    batching: Batching<'a>,
    share: Share,
    /// The rows of one rank's batch.
    size: usize,
    counts: &'a Counts,
}

/// `plan` over one rank's files, if it reads any. Without `caches` its rows are as many, but in
/// any order, and none are kept.
fn deal(plan: &Plan, rank: usize, ranks: usize, caches: bool) -> Result<Option<Plan>> {
    if let Some(source) = plan.operator.deal_files(rank, ranks)? {
        return Ok(Some(plan.with_operator(source, json!([rank, ranks]))));
    }
    let (step, opens) = (plan.properties, OPENING.contains(&plan.name));
    let caches = caches || ORDERED.contains(&plan.name);
    let is_left_out =
        |plan: &Plan| !caches && plan.properties.mixes_fully && plan.params["freeze"] != true;
    let inputs = plan.inputs.iter().map(|input| deal(input, rank, ranks, caches));
    let inputs: Option<Vec<_>> = inputs.collect::<Result<_>>()?;
    match (inputs, &plan.inputs[..]) {
        (_, []) => Ok(None),
        (None, [paths]) if opens || step.sequential => {
            let params = json!({ "num_shards": ranks, "index": rank });
            let parts = Parts { params, inputs: vec![paths.clone()], ..Parts::default() };
            plan.with_inputs(vec![OPERATORS.plan("shard", parts)?]).map(Some)
        }
        (None, _) => Ok(None),
        (Some(mut inputs), [input]) if is_left_out(plan) || step.permutes && is_left_out(input) => {
            Ok(inputs.pop())
        }
        (Some(inputs), _)
            if opens || step.row_wise || keeps_count(plan) || DIVISIBLE.contains(&plan.name) =>
        {
            plan.with_inputs(inputs).map(Some)
        }
        _ => Err(Error::plan(format!(
            "{} would mean something else on each rank's part of the files",
            plan.name
        ))
        .remedy("Move it after distribute, or leave out by=\"file\"")),
    }
}

/// Whether the step's number of elements follows from that of its input.
fn keeps_count(step: &Plan) -> bool {
    let Properties { row_wise, drops, permutes, repeats, mixes_fully, .. } = step.properties;
    row_wise && !drops || permutes || repeats || mixes_fully
}

/// `plan` with `new` in place of its step `old`.
fn replace(plan: &Plan, old: &Plan, new: Plan) -> Result<Plan> {
    if plan.is(old) { Ok(new) } else { plan.with_inputs(vec![replace(&plan.inputs[0], old, new)?]) }
}

impl<'a> ByFile<'a> {
    pub fn new(input: &'a Plan, share: Share, counts: &'a Counts) -> Result<Self> {
        let batching = Batching::beneath(input).ok_or_else(|| {
            Error::plan("by=\"file\" needs batches of one size, from batch or padded_batch")
        })?;
        let this = Self { input, batching, share, size: share.count(batching.size)?, counts };
        this.rows_of(share.rank).map(|_| this)
    }

    fn rows_of(&self, rank: usize) -> Result<Plan> {
        let is_own = rank == self.share.rank;
        deal(&self.batching.step.inputs[0], rank, self.share.ranks, is_own)?.ok_or_else(|| {
            Error::plan("by=\"file\" needs every source to be files of records")
                .remedy("Leave it out: on indexed data, each rank reads only its own rows anyway")
        })
    }

    fn is_endless(&self) -> Result<bool> {
        Ok(self.rows_of(self.share.rank)?.cardinality()? == Cardinality::Infinite)
    }

    /// How many rows every rank gives, when they have `counts`.
    fn common(&self, counts: &[u64]) -> Result<u64> {
        let unit = if self.batching.drops_remainder { self.size as u64 } else { 1 };
        let usable = || counts.iter().map(|count| count / unit * unit);
        let (fewest, most) = (usable().min().unwrap_or(0), usable().max().unwrap_or(0));
        match self.share.remainder {
            Some(Remainder::Pad) => Ok(most),
            _ if fewest == most => Ok(fewest),
            Some(Remainder::Drop) if fewest > 0 => Ok(fewest),
            remainder => Err(Error::plan(format!(
                "the ranks cannot be kept in step: their files hold from {fewest} to {most} rows"
            ))
            .remedy(match remainder {
                None => format!("Pass {CHOICES}; or call repeat() before batch"),
                Some(_) => "Pass remainder=\"pad\", or leave out by=\"file\"".into(),
            })),
        }
    }

    pub fn cardinality(&self) -> Result<Cardinality> {
        let mut counts = Vec::new();
        for rank in 0..self.share.ranks {
            match self.rows_of(rank)?.cardinality()? {
                Cardinality::Known(count) if !self.varies() => counts.push(count),
                Cardinality::Infinite => return Ok(Cardinality::Infinite),
                _ => return Ok(Cardinality::Unknown),
            }
        }
        Ok(Cardinality::Known(self.common(&counts)?.div_ceil(self.size as u64)))
    }

    /// Whether a rank's number of rows may differ between passes.
    fn varies(&self) -> bool {
        let is_random = |plan: &Plan| {
            plan.steps().iter().any(|step| step.properties.random || step.has_drawn())
        };
        self.batching.step.inputs[0].steps().into_iter().any(|step| {
            !keeps_count(step) && is_random(step) || step.properties.drops && step.is_undivided()
        })
    }

    fn count(&self, pass: &Pass) -> Result<Vec<u64>> {
        if let Some(counts) = self.counts.get() {
            return Ok(counts.clone());
        }
        let count = |rank| {
            let rows = self.rows_of(rank)?;
            rows.cardinality()?.known().map_or_else(|| rows.open(pass)?.skip(u64::MAX), Ok)
        };
        let counts = pool::map(Vec::from_iter(0..self.share.ranks), count);
        let counts: Vec<_> = counts.into_iter().collect::<Result<_>>()?;
        if !self.varies() {
            _ = self.counts.set(counts.clone());
        }
        Ok(counts)
    }

    pub fn open(&self, pass: &Pass) -> Result<Box<dyn Stream>> {
        let (mut rows, mut real) = (self.rows_of(self.share.rank)?, u64::MAX);
        if !self.is_endless()? {
            let counts = self.count(pass)?;
            let fullest = (0..counts.len()).max_by_key(|&rank| counts[rank]).unwrap_or(0);
            let total = self.common(&counts)?;
            real = counts[self.share.rank].min(total);
            let parts = Parts { inputs: vec![rows, self.rows_of(fullest)?], ..Parts::default() };
            rows = Plan::new("distribute", Evened { real, total }, parts)?;
        }
        let step = self.batching.step;
        let mut parts = step.parts(vec![rows]);
        parts.params["batch_size"] = self.size.into();
        let batches = replace(self.input, step, OPERATORS.plan(step.name, parts)?)?.open(pass)?;
        if self.share.remainder != Some(Remainder::Pad) {
            return Ok(batches);
        }
        Ok(Box::new(Masked { batches, share: self.share, size: self.size as u64, real }))
    }
}

/// The first `real` rows of one input, then the first of the other until there are `total`.
#[derive(Clone, Copy)]
struct Evened {
    real: u64,
    total: u64,
}

impl Operator for Evened {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(2, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(self.total))
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let filler = match self.real < self.total {
            true => plan.inputs[1].open(pass)?.next(1)?.map(Task::run).transpose()?,
            false => None,
        };
        Ok(Box::new(EvenedRows {
            rows: plan.inputs[0].open(pass)?,
            filler: filler.map(|chunk| chunk.force().get(0)),
            real: self.real,
            fill: self.total - self.real,
        }))
    }
}

struct EvenedRows {
    rows: Box<dyn Stream>,
    filler: Option<Element>,
    /// How many real rows, and then how many of filler, are still to come.
    real: u64,
    fill: u64,
}

fn ended_early() -> Error {
    Error::data("the files gave fewer rows than were counted, so the ranks cannot be kept in step")
        .remedy("Keep the files unchanged, and let filters draw from headrace.random only")
}

impl Stream for EvenedRows {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if self.real > 0 {
            let task =
                self.rows.next(self.real.min(want as u64) as usize)?.ok_or_else(ended_early)?;
            self.real -= task.rows() as u64;
            return Ok(Some(task));
        }
        let count = self.skip(want as u64)? as usize;
        if count == 0 {
            return Ok(None);
        }
        let Element { id, value } = self.filler.clone().ok_or_else(ended_early)?;
        Ok(Some(Task::Ready(Chunk {
            ids: vec![id; count],
            column: Column::Rows(vec![value; count]),
        })))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let real = count.min(self.real);
        if self.rows.skip(real)? < real {
            return Err(ended_early());
        }
        let fill = (count - real).min(self.fill);
        (self.real, self.fill) = (self.real - real, self.fill - fill);
        Ok(real + fill)
    }
}

/// Batches of `size`, each with its mask.
struct Masked {
    batches: Box<dyn Stream>,
    share: Share,
    size: u64,
    /// How many real rows are still to come.
    real: u64,
}

impl Stream for Masked {
    fn next(&mut self, _want: usize) -> Result<Option<Task>> {
        let Some(task) = self.batches.next(1)? else { return Ok(None) };
        let (share, real) = (self.share, self.real.min(self.size));
        self.real -= real;
        let mask = move |Element { id, value }| {
            let masked = value.into_result().and_then(|batch| {
                let count = super::share::count_rows(&batch)?;
                share.deliver(batch, count, real as usize)
            });
            Element { id, value: masked.into() }
        };
        Ok(Some(task.then(move |chunk| Ok(chunk.into_elements().map(mask).collect()))))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        self.real = self.real.saturating_sub(count.saturating_mul(self.size));
        self.batches.skip(count)
    }
}
