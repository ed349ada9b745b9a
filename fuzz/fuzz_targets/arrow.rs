//! Arrow files and streams, and the conversion of their columns.

#![no_main]

use headrace_fuzz::{read_both_ways, start};
use serde_json::json;

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    read_both_ways("arrow", input, json!({}));
});
