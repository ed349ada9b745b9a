//! Parquet files, and the conversion of their columns.

#![no_main]

use headrace_fuzz::{read_both_ways, start};
use serde_json::json;

/// The `parquet` crate panics on some damage, which headrace catches. Only its own panics count.
fn allow_panics_in_libraries() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |location| location.file());
        if !file.contains("/registry/") && !file.starts_with("/rustc/") {
            abort(panic);
        }
    }));
}

libfuzzer_sys::fuzz_target!(init: { start(); allow_panics_in_libraries() }, |input: &[u8]| {
    read_both_ways("parquet", input, json!({}));
});
