//! Where a cache goes, so that it freezes no randomness.

use super::key::live_steps;
use crate::{Error, Plan, Result};

fn reshuffles(step: &Plan) -> bool {
    step.properties.permutes && step.properties.random
}

pub(super) fn is_reshuffled(plan: &Plan) -> bool {
    live_steps(plan).into_iter().any(reshuffles)
}

/// `plan`, with `cache` applied as late as it can be without fixing the order.
///
/// A shuffle moves after the cache, past steps that treat each element alone. Any other step after
/// a shuffle, such as `batch`, sees other elements in each epoch, so the cache goes before it.
pub(super) fn beneath_shuffles(
    plan: &Plan,
    cache: &mut dyn FnMut(Plan) -> Result<Plan>,
) -> Result<Plan> {
    if !is_reshuffled(plan) {
        return cache(plan.clone());
    }
    let mut row_wise = Vec::new();
    let mut step = plan;
    while step.properties.row_wise {
        row_wise.push(step);
        step = &step.inputs[0];
    }
    let reapply =
        |base: Plan| row_wise.iter().try_rfold(base, |input, step| step.with_inputs(vec![input]));
    if reshuffles(step) && step.inputs.len() == 1 {
        let unshuffled = reapply(step.inputs[0].clone())?;
        return step.with_inputs(vec![beneath_shuffles(&unshuffled, cache)?]);
    }
    if step.inputs.is_empty() {
        return Err(would_freeze(&format!("the order of {}", step.label())));
    }
    let inputs = step.inputs.iter().map(|input| match is_reshuffled(input) {
        true => beneath_shuffles(input, cache),
        false => Ok(input.clone()),
    });
    reapply(step.with_inputs(inputs.collect::<Result<_>>()?)?)
}

fn would_freeze(what: &str) -> Error {
    Error::plan(format!("{what} is random, and the cache would give the same draws in every epoch"))
        .remedy("Move the random step after the cache, or pass cache(freeze=True) to keep one draw")
}

/// Refuses what is known to be random without being run. A key names one version of a source's
/// data, however that was drawn.
pub(super) fn refuse_random(input: &Plan, has_key: bool) -> Result<()> {
    for step in live_steps(input) {
        let is_named = has_key && step.inputs.is_empty();
        if !is_named {
            refuse_drawn(step)?;
        }
        if step.properties.random {
            return Err(would_freeze(&step.label()));
        }
    }
    Ok(())
}

/// Refuses a step whose code is known to draw random numbers.
pub(super) fn refuse_drawn(step: &Plan) -> Result<()> {
    match step.operator.outside_randomness(step) {
        Some(source) => Err(would_freeze(&format!("{}, which uses {source},", step.label()))),
        None if step.has_drawn() => Err(would_freeze(&step.label())),
        None => Ok(()),
    }
}
