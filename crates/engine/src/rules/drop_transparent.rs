//! Removes steps that only configure the engine.

use crate::{Plan, Result};

pub fn apply(plan: &Plan) -> Result<Option<Plan>> {
    Ok(plan.properties.transparent.then(|| plan.inputs[0].clone()))
}
