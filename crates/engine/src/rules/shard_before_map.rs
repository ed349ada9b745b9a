//! Picks a shard of a stream before pure work on its elements, rather than after.

use crate::{Concurrency, Plan, Result};

pub fn apply(plan: &Plan) -> Result<Option<Plan>> {
    if !plan.properties.strides {
        return Ok(None);
    }
    let input = &plan.inputs[0];
    let is_pure =
        input.functions.iter().all(|function| function.concurrency() == Concurrency::Pure);
    if !input.properties.row_wise || input.properties.drops || !is_pure {
        return Ok(None);
    }
    let moved = plan.with_inputs(input.inputs.clone())?;
    input.with_inputs(vec![apply(&moved)?.unwrap_or(moved)]).map(Some)
}
