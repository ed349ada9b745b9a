//! JSON Lines files, with inferred and with stated types.

#![no_main]

use headrace_fuzz::{choice, read_both_ways, start};
use serde_json::json;

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    let (choice, file) = choice(input);
    let params = match choice % 4 {
        0 => json!({}),
        1 => json!({"columns": ["b"]}),
        2 => json!({"record_defaults": [{"default": "none"}]}),
        _ => json!({"record_defaults": [
            {"column": "a", "dtype": "uint8", "default": {"number": "0"}},
            {"column": "b", "dtype": "object"},
        ]}),
    };
    read_both_ways("json_lines", file, params);
});
