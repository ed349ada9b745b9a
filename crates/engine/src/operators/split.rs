//! `split`: one of several disjoint parts of an indexed dataset, whose members never change.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Number;

use super::unique::fingerprint;
use crate::random::{Permutation, mix};
use crate::{
    Cardinality, Chunk, Column, Error, Operator, Parts, Pass, Plan, Properties, Result, Value,
};

/// Keeps a split apart from a shuffle with the same seed.
const SPLIT_KEY: u64 = 0x5b117;
/// What rounding may add to, or take from, a sum of fractions.
const SLACK: f64 = 1e-6;

crate::parameters! {
    /// Its one value, if any, holds a label for each element.
    #[derive(Serialize)]
    pub struct Split as "split" {
        /// All counts, or all fractions.
        sizes: Vec<Number>,
        seed: u64 = 0,
        part: usize,
    }
    state {
        #[serde(skip)]
        members: Option<Members>,
    }
}

enum Members {
    /// A stretch of a permutation of the input.
    Drawn {
        order: Box<Permutation>,
        start: u64,
        len: u64,
    },
    Listed(Vec<u64>),
}

impl Split {
    fn counts(&self, len: u64) -> Result<Vec<u64>> {
        let sizes = || Vec::from_iter(self.sizes.iter().map(Number::to_string)).join(", ");
        if let Some(counts) = self.sizes.iter().map(Number::as_u64).collect::<Option<Vec<_>>>() {
            if counts.iter().map(|&count| u128::from(count)).sum::<u128>() > len.into() {
                return Err(Error::plan(format!(
                    "the sizes [{}] add up to more than the {len} elements",
                    sizes()
                ))
                .remedy("Make them smaller, or pass fractions"));
            }
            return Ok(counts);
        }
        let fractions = Vec::from_iter(self.sizes.iter().filter_map(Number::as_f64));
        if fractions.iter().any(|&fraction| fraction < 0.0)
            || fractions.iter().sum::<f64>() > 1.0 + SLACK
        {
            return Err(Error::plan(format!(
                "the sizes [{}] are neither counts nor fractions that add up to at most 1",
                sizes()
            )));
        }
        let (mut sum, mut given) = (0.0, 0);
        let counts = fractions.into_iter().map(|fraction| {
            sum += fraction;
            let end = if sum >= 1.0 - SLACK { len } else { (sum * len as f64).round() as u64 };
            end - std::mem::replace(&mut given, end)
        });
        Ok(counts.collect())
    }

    /// Lines the elements up class by class, and deals each part its share at even intervals.
    fn stratified(
        &self,
        labels: &Value,
        order: &Permutation,
        len: u64,
        counts: &[u64],
    ) -> Result<Vec<u64>> {
        let labels = Column::unstack(labels.clone())?;
        if labels.len() as u64 != len {
            return Err(Error::plan(format!(
                "stratify has {} labels, but the dataset has {len} elements",
                labels.len()
            ))
            .remedy("Pass one label for each element"));
        }
        let (mut numbers, mut classes) = (HashMap::new(), Vec::<Vec<u64>>::new());
        for rank in 0..len {
            let label = fingerprint(&labels.get(order.get(rank) as usize))?;
            let class = *numbers.entry(label).or_insert(classes.len());
            classes.resize_with(numbers.len(), Vec::new);
            classes[class].push(rank);
        }
        let (mut left, mut dealt) = (classes.concat(), Vec::new());
        for &count in &counts[..=self.part] {
            let total = left.len() as u64;
            let mut credit = total / 2;
            (dealt, left) = left.into_iter().partition(|_| {
                credit += count;
                let is_due = credit >= total;
                credit %= total;
                is_due
            });
        }
        dealt.sort_unstable();
        Ok(dealt.into_iter().map(|rank| order.get(rank)).collect())
    }

    fn members(&self) -> &Members {
        self.members.as_ref().expect("set by prepare")
    }
}

impl Operator for Split {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)?;
        let input = &parts.inputs[0];
        super::leaks::refuse_reshuffled(input)?;
        if input.any_step(|step| step.repeats) {
            return Err(Error::plan(
                "the input is repeated, so copies of one element would leak into several parts",
            )
            .remedy("Call split before repeat"));
        }
        if input.any_step(|step| step.overlaps) {
            return Err(Error::plan(
                "the windows overlap, so their elements would leak into several parts",
            )
            .remedy("Cut the series with take and skip, and make windows of each part"));
        }
        let len = input.indexed_len()?.ok_or_else(|| {
            Error::plan("the input is a stream or endless, so its elements have no fixed positions")
                .remedy("Split earlier in the pipeline, such as before filter or the list of files; explain() shows which step makes it a stream")
        })?;
        let (counts, order) = (self.counts(len)?, Permutation::new(len, mix(self.seed, SPLIT_KEY)));
        let count =
            *counts.get(self.part).ok_or_else(|| Error::plan("needs a size for each part"))?;
        self.members = Some(match parts.values.first() {
            Some(labels) => Members::Listed(self.stratified(labels, &order, len, &counts)?),
            None => Members::Drawn {
                order: Box::new(order),
                start: counts[..self.part].iter().sum(),
                len: count,
            },
        });
        Ok(())
    }

    fn properties(&self) -> Properties {
        Properties { scatters: true, cuts: true, ..Properties::default() }
    }

    fn seed(&self) -> Option<u64> {
        Some(self.seed)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(match self.members() {
            Members::Drawn { len, .. } => *len,
            Members::Listed(members) => members.len() as u64,
        }))
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let members = positions.iter().map(|&position| match self.members() {
            Members::Drawn { order, start, .. } => order.get(start + position),
            Members::Listed(members) => members[position as usize],
        });
        plan.inputs[0].fetch(&Vec::from_iter(members), pass)
    }

    fn identity(&self, plan: &Plan) -> Result<String> {
        Ok(super::arguments_and_values(plan))
    }
}
