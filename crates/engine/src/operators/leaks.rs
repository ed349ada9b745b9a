//! Refusing to cut a dataset by position when the positions change from epoch to epoch, since the
//! parts would leak into each other.

use crate::cache::live_steps;
use crate::{Error, Plan, Result};

const TO_RESUME: &str = "To resume a pass, use state_dict and load_state_dict";

fn leak(cause: &str, remedy: &str) -> Error {
    Error::plan(format!("{cause}, so the parts that are cut from it would leak into each other"))
        .remedy(format!("{remedy}. {TO_RESUME}"))
}

fn draws_anew(step: &Plan) -> Error {
    leak(&format!("{} draws anew in every epoch", step.label()), "Call split(sizes) before it")
}

/// The first step that draws the order or the members of `input` anew in each epoch.
pub(super) fn reshuffling(input: &Plan) -> Option<&Plan> {
    live_steps(input).into_iter().find(|step| step.properties.random && !step.inputs.is_empty())
}

/// Refuses what is known without running it: a step that draws its order or its members.
pub(super) fn refuse_reshuffled(input: &Plan) -> Result<()> {
    let mut steps = input.steps().into_iter();
    match steps.find(|step| step.properties.random && !step.inputs.is_empty()) {
        Some(step) if step.properties.permutes => Err(leak(
            "the input is reshuffled in every epoch",
            "Call split(sizes) before shuffle, or pass reshuffle_each_iteration=False",
        )),
        Some(step) => Err(draws_anew(step)),
        None if input.any_step(|step| step.copies) => Err(leak(
            "the input draws some elements several times",
            "Call split(sizes) before that",
        )),
        None => Ok(()),
    }
}

/// Whether the positions of its elements may follow from their contents.
pub(super) fn has_choices(input: &Plan) -> bool {
    live_steps(input).into_iter().any(|step| {
        step.properties.drops || (!step.properties.row_wise && !step.functions.is_empty())
    })
}

/// Refuses a function that chose elements by chance. `has_moved` says whether the cut fell at
/// another element than in an earlier pass, which tells if draws further back made a difference.
pub(super) fn refuse_chosen_by_chance(input: &Plan, has_moved: bool) -> Result<()> {
    let mut suspects = live_steps(input).into_iter().filter(|step| {
        !step.inputs.is_empty() && (has_moved || step.properties.drops || step.properties.truncates)
    });
    suspects.find(|step| step.code_draws()).map_or(Ok(()), |step| Err(draws_anew(step)))
}
