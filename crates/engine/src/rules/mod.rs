//! Rewrites that make a plan quicker and leave its output as it was.
//!
//! There are few, because fusing steps and skipping unused work follow from how plans run.

mod drop_transparent;
mod shard_before_map;

use std::collections::HashMap;

use crate::{Plan, Result};

type Rule = fn(&Plan) -> Result<Option<Plan>>;

const RULES: [Rule; 2] = [drop_transparent::apply, shard_before_map::apply];

pub fn optimize(plan: &Plan) -> Result<Plan> {
    if plan.options().optimize == Some(false) {
        Ok(plan.clone())
    } else {
        rewrite(plan, &mut HashMap::new())
    }
}

fn rewrite(plan: &Plan, done: &mut HashMap<usize, Plan>) -> Result<Plan> {
    let address = std::ptr::from_ref(&**plan).addr();
    if let Some(rewritten) = done.get(&address) {
        return Ok(rewritten.clone());
    }
    let inputs: Vec<_> =
        plan.inputs.iter().map(|input| rewrite(input, done)).collect::<Result<_>>()?;
    let unchanged = inputs.iter().zip(&plan.inputs).all(|(new, old)| new.is(old));
    let mut rewritten = if unchanged { plan.clone() } else { plan.with_inputs(inputs)? };
    for rule in RULES {
        rewritten = rule(&rewritten)?.unwrap_or(rewritten);
    }
    done.insert(address, rewritten.clone());
    Ok(rewritten)
}
