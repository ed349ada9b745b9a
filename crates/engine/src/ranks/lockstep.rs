//! What the rest of a pipeline must respect for ranks to agree.

use super::distribute::{By, Distribute};
use crate::{Error, Plan, Result};

fn distributes(step: &Plan) -> Option<&Distribute> {
    step.operator_as::<Distribute>().filter(|distribute| distribute.share().ranks > 1)
}

/// The step of `plan` that deals files to ranks.
pub(crate) fn dealing(plan: &Plan) -> Option<&Plan> {
    let deals = |step: &&Plan| distributes(step).is_some_and(|step| step.by == By::File);
    plan.steps().into_iter().find(deals)
}

/// Which rank of how many `plan` is for, as text.
pub(crate) fn share_of(plan: &Plan) -> String {
    let shares = plan.steps().into_iter().filter_map(distributes).map(Distribute::share);
    shares.map(|share| format!("{}/{};", share.rank, share.ranks)).collect()
}

/// Refuses a step after `distribute` with which ranks would take unequal numbers of steps.
pub(crate) fn keep_in_step(step: &Plan) -> Result<()> {
    let by_content =
        step.properties.drops || (step.properties.truncates && !step.functions.is_empty());
    if !by_content || !step.steps().into_iter().any(|step| distributes(step).is_some()) {
        return Ok(());
    }
    Err(Error::plan("after distribute, each rank would drop different batches, so the ranks would take unequal numbers of steps")
        .remedy("Move this step before batch and distribute"))
}

/// Text on which two numbers of ranks must agree for a position in `plan` to mean the same batch.
/// That is a question only where `remainder="drop"` makes a batch vanish and others follow it.
pub(crate) fn step_counting(plan: &Plan) -> Result<String> {
    let steps = plan.steps();
    let repeats_batches =
        || steps.iter().any(|step| step.properties.repeats && step.any_step(|step| step.batches));
    let mut text = String::new();
    for step in &steps {
        if let Some(distribute) = step.operator_as::<Distribute>() {
            text += &distribute.step_counting(&step.inputs[0], repeats_batches())?;
        }
    }
    Ok(text)
}
