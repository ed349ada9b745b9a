//! A COCO annotation file, with its masks.

#![no_main]

use headrace_engine::Parts;
use headrace_fuzz::{accepted, in_order, registry, start};

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let values = vec![file.path().to_str().unwrap().into(), "images".into()];
    let parts = Parts { params: serde_json::json!({}), values, ..Parts::default() };
    accepted(registry().plan("coco", parts)).and_then(|plan| in_order(&plan));
});
