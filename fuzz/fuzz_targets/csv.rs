//! CSV files under several sets of parameters, and `decode_csv`.

#![no_main]

use headrace_engine::Value;
use headrace_fuzz::{call, choice, digest, read_both_ways, start};
use serde_json::json;

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    let (choice, file) = choice(input);
    let typed = || json!([
        {"column": 0, "dtype": "int8"},
        {"column": 1, "dtype": "float32", "default": {"number": "nan"}},
        {"column": 2, "dtype": "str", "default": "none"},
    ]);
    let params = match choice % 7 {
        0 => json!({}),
        1 => json!({"header": false, "skip_empty_rows": true, "use_quote_delim": false}),
        2 => json!({"field_delim": ";", "decimal": ",", "thousands": ".", "na_value": ["NA"]}),
        3 => json!({"skip_rows": 1, "columns": [1], "record_defaults": [{"default": "none"}]}),
        4 => json!({"column_names": ["a", "b", "c"], "record_defaults": typed()}),
        5 => json!({"encoding": "cp1252", "skip_empty_rows": true, "exclude_cols": [0]}),
        _ => {
            let params = json!({
                "record_defaults": typed(), "field_delim": ",", "use_quote_delim": true,
                "na_value": [], "select_cols": (choice > 127).then_some([0, 2, 3]),
            });
            call("decode_csv", &[Value::bytes(file.to_vec())], params).and_then(digest);
            return;
        }
    };
    read_both_ways("csv", file, params);
});
