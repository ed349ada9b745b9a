//! What a cache's elements depend on.

use std::collections::{HashMap, HashSet};

use xxhash_rust::xxh3::xxh3_128;

use crate::plan::hash_values;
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

/// Changes when a function that runs to make `input` has come to give other results.
pub(super) fn versions(input: &Plan) -> u64 {
    content_steps(input).flat_map(|step| &step.functions).map(|it| it.version()).fold(0, mix)
}

pub(super) fn needs_key(why: impl std::fmt::Display) -> Error {
    Error::plan(why).remedy(
        "Name this version of the data, as in cache(path, key=\"v1\"), \
        and change the key when it changes",
    )
}

/// What the files of a cache go by.
#[derive(Clone, Default)]
pub(super) struct Names {
    /// A hash of all that decides its elements, in any process.
    pub key: String,
    /// The key in format 1, if a file of that name surely holds the same elements.
    pub older: Option<String>,
    /// The files and folders that its functions name.
    pub files: Vec<String>,
}

/// What cannot be known is an error, unless the user has given a `key`, which adds to the rest.
pub(super) fn of_content(input: &Plan, key: Option<&str>, context: &str) -> Result<Names> {
    let (mut hashes, mut added) = (HashMap::new(), Vec::new());
    let (mut files, mut is_as_in_format_1) = (Vec::new(), true);
    let address = |plan: &Plan| std::ptr::from_ref(&**plan);
    for step in steps_until(input, |_| false) {
        let inputs: Vec<u128> = step.inputs.iter().map(|input| hashes[&address(input)]).collect();
        if step.properties.transparent {
            hashes.insert(address(step), inputs[0]);
            continue;
        }
        let own = match step.operator.content_key(step) {
            Err(error) if error.kind() != ErrorKind::Plan => return Err(error),
            Err(error) if key.is_none() => return Err(needs_key(error.message())),
            Err(_) => {
                added.push(format!("{} {:x}", step.params, hash_values(&step.values)));
                is_as_in_format_1 = false;
                String::new()
            }
            Ok(own) => own,
        };
        let mut codes = Vec::new();
        for function in step.functions.iter().map(|it| &**it).chain(step.operator.code()) {
            let identity = function.identity(key.is_some())?;
            if let Some(why) = identity.unseen.filter(|_| key.is_none()) {
                let name = function.name();
                return Err(needs_key(format!("cannot tell when {name} changes, since {why}")));
            }
            is_as_in_format_1 &= identity.is_as_in_format_1;
            codes.push(identity.code);
            added.push(identity.installed);
            files.extend(identity.files);
        }
        let hash = xxh3_128(format!("{:?}", (step.name, own, codes, inputs)).as_bytes());
        hashes.insert(address(step), hash);
    }
    let hex = |text: String| format!("{:032x}", xxh3_128(text.as_bytes()));
    let older = hex(format!("{:?}", (RESULTS_AS_OF, hashes[&address(input)], key, context)));
    let key = hex(format!("{:?}", (&older, added)));
    Ok(Names { key, older: is_as_in_format_1.then_some(older), files })
}
