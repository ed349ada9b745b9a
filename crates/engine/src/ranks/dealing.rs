//! Which files a rank reads under `distribute(by="file")`, and its plan over them.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use serde_json::json;

use crate::operators::Choose;
use crate::resume::sequence::{Numbered, sequence};
use crate::runtime::{check_cancelled, pool};
use crate::sync::Mutex;
use crate::{
    Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Registry, Result, Spec,
    Stream,
};

pub static OPERATORS: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::default();
    crate::operators::register(&mut registry);
    registry
});

/// Every `ranks`th file from number `rank`, once the list has been turned by `shift` places.
#[derive(Clone, Copy)]
pub struct Hand {
    pub rank: usize,
    pub ranks: usize,
    pub shift: u64,
}

impl Hand {
    fn shift_among(self, count: usize) -> usize {
        (self.shift % count.max(1) as u64) as usize
    }

    pub fn numbers(self, count: usize) -> impl Iterator<Item = usize> {
        let shift = self.shift_among(count);
        (self.rank..count).step_by(self.ranks).map(move |place| (place + shift) % count)
    }

    fn check_enough(self, count: u64) -> Result<()> {
        if count >= self.ranks as u64 {
            return Ok(());
        }
        Err(Error::plan(format!("{count} file(s) cannot be dealt to {} ranks", self.ranks))
            .remedy("Write the data as more files, or leave out by=\"file\""))
    }
}

/// Whether ranks with these numbers of rows weigh their files alike, to within a hundredth.
pub fn are_even(counts: &[u64]) -> bool {
    let (fewest, most) = (counts.iter().min().unwrap_or(&0), counts.iter().max().unwrap_or(&0));
    most - fewest <= most / 100
}

fn is_endless_repeat(step: &Plan) -> bool {
    step.properties.repeats && step.params["count"].is_null()
}

/// Whether `plan` goes on for ever, though steps such as `filter` hide its length. Reads nothing.
pub fn is_endless(plan: &Plan) -> bool {
    match &plan.inputs[..] {
        [] => !plan.is_sequential() && matches!(plan.cardinality(), Ok(Cardinality::Infinite)),
        _ if plan.properties.truncates => false,
        [input] => is_endless_repeat(plan) || is_endless(input),
        [choices, sources @ ..]
            if plan.operator_as::<Choose>().is_some_and(|it| !it.stop_on_empty_dataset) =>
        {
            is_endless(choices) && sources.iter().any(is_endless)
        }
        inputs if plan.properties.divisible && plan.params["stop_on_empty_dataset"] != true => {
            inputs.iter().any(is_endless)
        }
        inputs => inputs.iter().all(is_endless),
    }
}

/// Whether only reading can show that `plan` ends, as with a generator or a `take_while`.
pub fn might_not_end(plan: &Plan) -> bool {
    if plan.inputs.is_empty() {
        let has_length = || plan.cardinality().is_ok_and(|len| len.known().is_some());
        return plan.operator.file_count().is_none() && !has_length();
    }
    let is_bounded = plan.properties.truncates && plan.functions.is_empty();
    !is_bounded && (is_endless_repeat(plan) || plan.inputs.iter().any(might_not_end))
}

pub fn has_cache(plan: &Plan) -> bool {
    plan.any_step(|step| step.mixes_fully)
}

/// Whether the step's number of elements follows from that of its input.
pub fn keeps_count(step: &Plan) -> bool {
    let Properties { row_wise, drops, permutes, repeats, mixes_fully, .. } = step.properties;
    row_wise && !drops || permutes || repeats || mixes_fully
}

/// Whether the step may give another number of elements for another order, as `pack` does.
pub fn needs_order(step: Properties) -> bool {
    step.divisible && step.drops
}

/// Whether the number of `rows` in a part of the sources may differ between passes.
pub fn count_varies(rows: &Plan) -> bool {
    let is_random =
        |plan: &Plan| plan.steps().iter().any(|step| step.properties.random || step.has_drawn());
    rows.steps().into_iter().any(|step| {
        !keeps_count(step) && is_random(step) || step.properties.drops && step.limits_parallelism()
    })
}

/// The number of elements, by reading them if need be.
pub fn count(rows: &Plan, pass: &Pass) -> Result<u64> {
    rows.cardinality()?.known().map_or_else(|| rows.open(pass)?.skip(u64::MAX), Ok)
}

/// Fails once an endless `repeat` has found each of `count` portions `empty` many times in a row.
pub fn check_not_dry(empty: u64, count: usize) -> Result<()> {
    const MOST_EMPTY_TURNS: u64 = 16;
    if empty < MOST_EMPTY_TURNS * count as u64 {
        return Ok(());
    }
    Err(Error::data("the files give no rows, so repeat has nothing to repeat")
        .remedy("Check the files, and the filters before repeat"))
}

/// Makes the plan of one hand.
pub struct Dealer {
    hand: Hand,
    /// Whether the hands go round from one round of an endless `repeat` to the next.
    rotates: bool,
    /// For each list of files that it has divided, its length if it is the same in every pass.
    pub lists: Vec<Option<usize>>,
}

impl Dealer {
    pub fn new(hand: Hand, rotates: bool) -> Self {
        Self { hand, rotates, lists: Vec::new() }
    }

    /// `plan` over the hand's files. Without `caches` its rows are as many, but in any order, and
    /// none are kept.
    pub fn rows(&mut self, plan: &Plan, caches: bool) -> Result<Plan> {
        self.deal(plan, caches)?.ok_or_else(|| {
            Error::plan("by=\"file\" needs every source to be files of records")
                .remedy("Leave it out: on indexed data, each rank reads only its own rows anyway")
        })
    }

    /// `None` if `plan` has a source that is not files, as a list of paths is.
    fn deal(&mut self, plan: &Plan, caches: bool) -> Result<Option<Plan>> {
        let (hand, step) = (self.hand, plan.properties);
        if let Some(count) = plan.operator.file_count() {
            hand.check_enough(count as u64)?;
            self.lists.push(Some(count));
            let source = plan.operator.with_files(&Vec::from_iter(hand.numbers(count)))?;
            let variant = match hand.shift_among(count) {
                0 => json!([hand.rank, hand.ranks]),
                shift => json!([hand.rank, hand.ranks, shift]),
            };
            return Ok(Some(plan.with_operator(source, variant)));
        }
        let (caches, lists) = (caches || needs_order(step), self.lists.len());
        let is_left_out =
            |plan: &Plan| !caches && plan.properties.mixes_fully && plan.params["freeze"] != true;
        let inputs = plan.inputs.iter().map(|input| self.deal(input, caches));
        let inputs: Option<Vec<_>> = inputs.collect::<Result<_>>()?;
        match (inputs, &plan.inputs[..]) {
            (_, []) => Ok(None),
            (None, [paths]) if step.opens => {
                self.lists.truncate(lists);
                plan.with_inputs(vec![self.paths(paths)?]).map(Some)
            }
            (None, _) => Ok(None),
            (Some(mut inputs), [input])
                if is_left_out(plan) || step.permutes && is_left_out(input) =>
            {
                Ok(inputs.pop())
            }
            (Some(_), [round]) if self.rotates && is_endless_repeat(plan) => {
                Rotation { round: round.clone(), is_of_paths: false, hand }.plan().map(Some)
            }
            (Some(inputs), _)
                if step.opens || step.row_wise || step.divisible || keeps_count(plan) =>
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

    /// The hand's part of a dataset whose elements stand for files.
    fn paths(&mut self, paths: &Plan) -> Result<Plan> {
        let hand = self.hand;
        let is_fixed = |paths: &Plan| !paths.any_step(|step| step.random);
        let repeat = paths.lineage().find(|step| !step.properties.row_wise);
        if let Some(repeat) = repeat.filter(|step| is_endless_repeat(step) && is_fixed(step))
            && self.rotates
        {
            let round = repeat.inputs[0].clone();
            round.cardinality()?.known().map_or(Ok(()), |count| hand.check_enough(count))?;
            return paths.replacing(repeat, Rotation { round, is_of_paths: true, hand }.plan()?);
        }
        let count = if is_fixed(paths) { paths.indexed_len()? } else { None };
        let count = count.map(|count| count as usize);
        self.lists.push(count);
        let parts = Parts { inputs: vec![paths.clone()], ..Parts::default() };
        match count.filter(|&count| hand.shift_among(count) > 0) {
            Some(count) => Plan::new("distribute", Picked(hand.numbers(count).collect()), parts),
            None => {
                let params = json!({ "num_shards": hand.ranks, "index": hand.rank });
                OPERATORS.plan("shard", Parts { params, ..parts })
            }
        }
    }
}

/// The elements of its input at these positions.
struct Picked(Vec<usize>);

impl Operator for Picked {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(self.0.len() as u64))
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let picked = positions.iter().map(|&position| self.0[position as usize] as u64);
        plan.inputs[0].fetch(&Vec::from_iter(picked), pass)
    }
}

/// An endless `repeat` in which a rank goes on to the next rank's hand in each round, unless the
/// hands are even. Otherwise the files of a small hand would come round more often.
#[derive(Clone)]
struct Rotation {
    /// What is repeated, over all files.
    round: Plan,
    is_of_paths: bool,
    hand: Hand,
}

impl Rotation {
    fn plan(self) -> Result<Plan> {
        Plan::new("distribute", self, Parts { params: json!({}), ..Parts::default() })
    }

    fn rows(&self, rank: usize, shift: u64, caches: bool) -> Result<Plan> {
        let mut dealer = Dealer::new(Hand { rank, shift, ..self.hand }, true);
        if self.is_of_paths { dealer.paths(&self.round) } else { dealer.rows(&self.round, caches) }
    }

    /// Files are read through to find out only where it spares a cache from holding them all.
    fn is_even(&self, pass: &Pass) -> Result<bool> {
        if self.is_of_paths {
            return Ok(false);
        }
        let rows_of = |rank| {
            let rows = self.rows(rank, 0, false)?;
            match has_cache(&self.round) {
                true => count(&rows, pass).map(Some),
                false => Ok(rows.cardinality()?.known()),
            }
        };
        let counts = pool::map(Vec::from_iter(0..self.hand.ranks), rows_of);
        let counts: Option<Vec<_>> = counts.into_iter().collect::<Result<_>>()?;
        Ok(counts.is_some_and(|counts| are_even(&counts)))
    }
}

impl Operator for Rotation {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(0, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Infinite)
    }

    fn stream(&self, _plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let (step, pass) = (self.clone(), pass.clone());
        Ok(sequence(Rotating { step, pass, is_even: OnceLock::new(), hands: Mutex::default() }, 0))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        self.round.spec()
    }
}

struct Rotating {
    step: Rotation,
    pass: Pass,
    /// Unknown until it matters, which is after the first round of the first pass.
    is_even: OnceLock<bool>,
    hands: Mutex<HashMap<(usize, u64), Plan>>,
}

impl Numbered for Rotating {
    fn open(&self, round: u64, empty: u64) -> Result<Option<Box<dyn Stream>>> {
        check_cancelled()?;
        let Hand { rank, ranks, .. } = self.step.hand;
        check_not_dry(empty, ranks)?;
        if self.is_even.get().is_none() && (round, self.pass.number) != (0, 0) {
            _ = self.is_even.set(self.step.is_even(&self.pass)?);
        }
        // Passes that stop within a round get other hands too, unless each would fill a cache.
        let (turn, shift) = match self.is_even.get() {
            Some(false) if has_cache(&self.step.round) => (round, 0),
            Some(false) => (round, self.pass.number),
            _ => (0, 0),
        };
        let rank = (rank + (turn % ranks as u64) as usize) % ranks;
        let known = self.hands.lock().get(&(rank, shift)).cloned();
        let rows = known.map_or_else(|| self.step.rows(rank, shift, true), Ok)?;
        self.hands.lock().insert((rank, shift), rows.clone());
        rows.open(&self.pass.round(round)).map(Some)
    }
}
