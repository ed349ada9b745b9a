//! Example, SequenceExample and TensorProto, with and without a description.

#![no_main]

use headrace_engine::Value;
use headrace_fuzz::{call, choice, digest, start};
use serde_json::json;

/// What is parsed must come back the same once it is written again.
fn round_trip(record: Value, parse: &str, write: &str) {
    let Some(parsed) = call(parse, &[record], json!({})) else { return };
    // An empty list of strings is written with no kind, and then counts as missing.
    if let Value::Nest(_, features) = &parsed
        && features.iter().any(|it| matches!(it, Value::Objects(all) if all.items.is_empty()))
    {
        return;
    }
    let written = call(write, std::slice::from_ref(&parsed), json!({})).expect("it can be written");
    let again = call(parse, &[written], json!({})).expect("what was written is sound");
    let rewritten = |value| call(write, &[value], json!({})).and_then(digest);
    assert_eq!(rewritten(parsed), rewritten(again));
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    let (choice, record) = choice(input);
    let halves = record.chunks(record.len().div_ceil(2).max(1));
    let batch = Value::objects(halves.map(|half| Value::bytes(half.to_vec())).collect());
    let record = Value::bytes(record.to_vec());
    let lists = || json!({
        "a": {"presence": "sequence", "dtype": "int32", "shape": [2], "allow_missing": true},
        "b": {"presence": "variable", "dtype": "float16"},
        "c": {"presence": "sequence", "dtype": "str", "allow_missing": true},
    });
    let fixed = || json!({
        "a": {"presence": "fixed", "dtype": "uint8", "shape": [2], "default_value": [1]},
        "b": {"presence": "fixed", "dtype": "float32", "shape": [2]},
        "c": {"presence": "fixed", "dtype": "bytes", "default_value": ["none"]},
    });
    let (name, input, params) = match choice % 9 {
        0 => return round_trip(record, "parse_example", "encode_example"),
        1 => return round_trip(record, "parse_tensor", "serialize_tensor"),
        2 => ("parse_example", record, json!({"features": fixed()})),
        3 => ("parse_example", record, json!({"features": lists()})),
        4 => ("parse_example", batch, json!({"features": fixed()})),
        5 => ("parse_example", batch, json!({"features": lists()})),
        6 => ("parse_example", batch, json!({})),
        7 => ("parse_single_sequence_example", record, json!({})),
        _ => {
            let params = json!({"context_features": fixed(), "sequence_features": lists()});
            ("parse_single_sequence_example", record, params)
        }
    };
    call(name, &[input], params).and_then(digest);
});
