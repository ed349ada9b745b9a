//! What a cache's elements depend on.

use std::collections::{HashMap, HashSet};

use xxhash_rust::xxh3::xxh3_128;

use crate::random::{hash_bytes, mix};
use crate::{Error, ErrorKind, Pass, Plan, Result};

/// The release whose steps gave what today's do. Changing it has every cache made again, so it
/// changes only when a result was wrong.
pub const RESULTS_AS_OF: &str = "0.1.0";

/// The steps that run to make `plan`, once each, inputs first. It does not look into those that
/// `stop` picks out.
pub(super) fn steps_until(plan: &Plan, stop: impl Fn(&Plan) -> bool) -> Vec<&Plan> {
    let (mut found, mut seen, mut stack) = (Vec::new(), HashSet::new(), vec![(plan, false)]);
    while let Some((plan, inputs_done)) = stack.pop() {
        if inputs_done {
            found.push(plan);
        } else if seen.insert(std::ptr::from_ref(&**plan)) && !stop(plan) {
            stack.push((plan, true));
            stack.extend(plan.inputs.iter().rev().map(|input| (input, false)));
        }
    }
    found
}

/// The steps that run anew in each pass, since no cache before this one holds their results.
pub(crate) fn live_steps(plan: &Plan) -> Vec<&Plan> {
    steps_until(plan, |step| step.properties.mixes_fully)
}

fn content_steps(plan: &Plan) -> impl Iterator<Item = &Plan> {
    steps_until(plan, |_| false).into_iter().filter(|step| !step.properties.transparent)
}

/// A hash of the seeds that decide which element of `input` is where.
pub(super) fn order(input: &Plan, pass: &Pass) -> u64 {
    let ordering =
        content_steps(input).filter(|step| step.properties.permutes || step.properties.random);
    ordering.fold(0, |hash, step| mix(hash, pass.seed(step)))
}

/// Tells `input` from any other plan of this process.
pub(super) fn in_process(input: &Plan) -> u64 {
    // A shard is built anew each time that files are dealt, and its parameters say all.
    let uid = |step: &Plan| if step.properties.strides { 0 } else { step.step.uid };
    let hash = |step: &Plan| mix(uid(step), hash_bytes(step.params.to_string().as_bytes()));
    content_steps(input).map(hash).fold(0, mix)
}

/// A hash of all that decides the elements of `input`, in any process, and of `context`.
///
/// What cannot be known is an error, unless the user has given a `key`.
pub(super) fn of_content(input: &Plan, key: Option<&str>, context: &str) -> Result<String> {
    const NAME_IT: &str = "Name this version of the data, as in cache(path, key=\"v1\"), \
        and change the key when it changes";
    let known = |part: Result<String>| match part {
        Err(error) if error.kind() != ErrorKind::Plan => Err(error),
        Err(error) if key.is_none() => Err(Error::plan(error.message()).remedy(NAME_IT)),
        part => Ok(part.unwrap_or_default()),
    };
    let mut hashes = HashMap::new();
    let address = |plan: &Plan| std::ptr::from_ref(&**plan);
    for step in steps_until(input, |_| false) {
        let inputs: Vec<u128> = step.inputs.iter().map(|input| hashes[&address(input)]).collect();
        let hash = if step.properties.transparent {
            inputs[0]
        } else {
            let own = known(step.operator.content_key(step))?;
            let functions = step.functions.iter().map(|function| {
                known(if key.is_some() { function.partial_key() } else { function.content_key() })
            });
            let functions: Vec<_> = functions.collect::<Result<_>>()?;
            xxh3_128(format!("{:?}", (step.name, own, functions, inputs)).as_bytes())
        };
        hashes.insert(address(step), hash);
    }
    let all = format!("{:?}", (RESULTS_AS_OF, hashes[&address(input)], key, context));
    Ok(format!("{:032x}", xxh3_128(all.as_bytes())))
}
