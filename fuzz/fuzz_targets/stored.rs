//! What headrace itself stores: caches and saved datasets, record indexes and iterator states.

#![no_main]

use headrace_engine::random::hash_bytes;
use headrace_engine::{Iter, Parts, State, cache};
use headrace_formats::source::Offsets;
use headrace_fuzz::{accepted, choice, registry, start};
use serde_json::json;

/// The index is given without its checksum.
fn index(body: &[u8]) -> Option<()> {
    let key = u64::from_le_bytes(*body.get(16..)?.first_chunk()?);
    let offsets = Offsets::decode(&[body, &hash_bytes(body).to_le_bytes()].concat(), key)?;
    offsets.spans(&Vec::from_iter(0..offsets.count()));
    Some(())
}

/// The state is given the pipeline's own hashes, so that the rest of it is used.
fn state(text: &[u8]) -> Option<()> {
    let mut state = accepted(State::from_json(&serde_json::from_slice(text).ok()?))?;
    let steps = [
        ("range", json!({"start": 0, "stop": 50, "step": 1, "output_type": "int64"})),
        ("shuffle", json!({"reshuffle_each_iteration": true})),
        ("repeat", json!({"count": (state.epoch % 2 == 0).then_some(3)})),
        ("batch", json!({"batch_size": 7, "drop_remainder": false})),
    ];
    let plan = steps.into_iter().fold(None, |input, (name, params)| {
        let parts = Parts { params, inputs: Vec::from_iter(input), ..Parts::default() };
        Some(registry().plan(name, parts).unwrap())
    });
    let mut iter = Iter::new(plan?);
    let own = iter.state().unwrap();
    (state.pipeline, state.data) = (own.pipeline, own.data);
    accepted(iter.restore(&state))?;
    accepted(iter.next()?)?;
    accepted(iter.state()).map(drop)
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    let (choice, file) = choice(input);
    match choice % 3 {
        0 => _ = accepted(cache::decode(file, false)),
        1 => _ = index(file),
        _ => _ = state(file),
    }
});
