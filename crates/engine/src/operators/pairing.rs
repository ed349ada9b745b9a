//! Whether the branches of a `zip` stay paired, as far as their steps show.

mod cuts;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::{Cardinality, Error, Plan, Properties, Result};

pub(super) use cuts::{SameRecords, check_cuts};

pub(super) const OPT_OUT: &str = "if they need not pair up, pass strict=False";

/// Refuses branches whose elements would not stay paired. Endless ones count only where they
/// repeat equally many elements, since they are otherwise unrelated.
pub(super) fn check(inputs: &[Plan]) -> Result<()> {
    let (mut finite, mut by_round) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for input in inputs {
        if input.is_sequential() || input.cardinality()? != Cardinality::Infinite {
            finite.push(input.clone());
        } else if let Some(repeat) = input.lineage().find(|step| step.properties.repeats)
            && let Some(len) = repeat.inputs[0].cardinality()?.known()
        {
            by_round.entry(len).or_default().push(input.clone());
        }
    }
    by_round.values().try_for_each(|endless| check_shuffles(endless))?;
    check_dropping(&finite)?;
    check_shuffles(&finite)?;
    check_lengths(&finite, "")
}

fn differ<T: Ord>(items: impl Iterator<Item = T>) -> bool {
    BTreeSet::from_iter(items).len() > 1
}

fn steps_that(input: &Plan, test: fn(&Plan) -> bool) -> BTreeSet<u64> {
    input.steps().into_iter().filter(|step| test(step)).map(|step| step.step.uid).collect()
}

fn check_dropping(inputs: &[Plan]) -> Result<()> {
    if differ(inputs.iter().map(|input| steps_that(input, |step| step.properties.drops))) {
        return Err(Error::plan(
            "the branches drop elements independently, so they would be mispaired",
        )
        .remedy(format!("Zip first, then filter or ignore_errors; {OPT_OUT}")));
    }
    Ok(())
}

/// What a shuffle draws from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Draws {
    Seed(u64),
    OwnOf(u64),
}

/// The shuffles of a branch, each with words for how it turns its draws into an order.
fn shuffles(input: &Plan) -> Result<BTreeMap<Draws, BTreeSet<String>>> {
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    // Not the steps as they were written, since a shuffle sinks to where it may need no buffer.
    let (mut pending, mut seen) = (vec![input], HashSet::new());
    while let Some(step) = pending.pop() {
        pending.extend(step.inputs.iter().filter(|input| seen.insert(&raw const ***input)));
        let Properties { permutes, copies, random, drops, .. } = step.properties;
        if !(permutes || copies || random && !drops && !step.inputs.is_empty()) {
            continue;
        }
        let how = if !permutes {
            format!("{}({})", step.name, step.operator.identity(step)?)
        } else if step.is_indexed()? || step.inputs[0].properties.mixes_fully {
            "a full permutation".into()
        } else {
            format!("a buffer of {}", step.params["buffer_size"])
        };
        let when = if step.properties.random { "" } else { " that is the same in every epoch" };
        let draws = step.operator.seed().map_or(Draws::OwnOf(step.step.uid), Draws::Seed);
        found.entry(draws).or_default().insert(how + when);
    }
    Ok(found)
}

fn check_shuffles(inputs: &[Plan]) -> Result<()> {
    let unseeded = inputs.iter().map(|input| {
        steps_that(input, |step| step.properties.permutes && step.operator.seed().is_none())
    });
    if differ(unseeded.filter(|shuffles| !shuffles.is_empty())) {
        return Err(Error::plan(
            "the branches are shuffled independently, so they would be mispaired",
        )
        .remedy(format!("Zip first and shuffle after, or give the shuffles one seed; {OPT_OUT}")));
    }
    let branches: Vec<_> = inputs.iter().map(shuffles).collect::<Result<_>>()?;
    let mut first_use = BTreeMap::new();
    for (draws, ways) in branches.iter().flatten() {
        let first = *first_use.entry(draws).or_insert(ways);
        if first.is_disjoint(ways)
            && let (Some(one), Some(other)) = (first.first(), ways.first())
        {
            return Err(Error::plan(format!(
                "the branches are shuffled with one seed, but one through {one} and another through {other}, so they would be mispaired"
            ))
            .remedy(format!("Zip first and shuffle after; {OPT_OUT}")));
        }
    }
    if differ(branches.iter().map(|branch| Vec::from_iter(branch.keys()))) {
        return Err(Error::plan("the branches are not shuffled alike, so they would be mispaired")
            .remedy(format!("Zip first and shuffle after; {OPT_OUT}")));
    }
    Ok(())
}

fn check_lengths(inputs: &[Plan], beneath: &str) -> Result<()> {
    let lengths = inputs
        .iter()
        .filter(|input| !input.is_sequential())
        .map(|input| Ok(input.cardinality()?.known()));
    let lengths: Vec<_> = lengths.filter_map(Result::transpose).collect::<Result<_>>()?;
    if differ(lengths.iter()) {
        return Err(Error::plan(format!(
            "the branches have unequal lengths{beneath}: {lengths:?}"
        ))
        .remedy(format!("Check for missing elements; {OPT_OUT} to stop at the shortest")));
    }
    let batch_of = |input| {
        Plan::lineage(input)
            .find(|plan| !plan.properties.row_wise && !plan.properties.permutes)
            .filter(|plan| plan.properties.batches)
    };
    let batches = inputs.iter().map(batch_of).collect::<Option<Vec<_>>>().unwrap_or_default();
    if batches.is_empty() {
        return Ok(());
    }
    let rows = Vec::from_iter(batches.iter().map(|batch| batch.inputs[0].clone()));
    check_lengths(&rows, " beneath batch")?;
    let sizes =
        Vec::from_iter(batches.iter().filter_map(|batch| batch.params["batch_size"].as_u64()));
    // With as many rows and as many batches, only a lone batch is the same at any size.
    if lengths.len() == inputs.len() && lengths[0] > 1 && differ(sizes.iter()) {
        return Err(Error::plan(format!("the branches have unequal batch sizes: {sizes:?}"))
            .remedy(format!("Zip first and batch after; {OPT_OUT}")));
    }
    Ok(())
}
