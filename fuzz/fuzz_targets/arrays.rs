//! `.npy`, `.npz` and IDX files, and compressed bytes.

#![no_main]

use headrace_engine::Value;
use headrace_fuzz::{call, choice, digest, start};
use serde_json::json;

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    let (choice, file) = choice(input);
    let name = ["decode_npy", "decode_npz", "decode_idx", "decode_compressed"][choice % 4];
    call(name, &[Value::bytes(file.to_vec())], json!({})).and_then(digest);
});
