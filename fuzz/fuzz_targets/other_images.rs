//! WebP, GIF, BMP and TIFF: five bytes of options, then the file.

#![no_main]

use headrace_engine::Value;
use headrace_fuzz::{call, decode_image, digest, start};
use serde_json::json;

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    if let Some((options, file @ [b'R' | b'G' | b'B' | b'I' | b'M', ..])) = input.split_first_chunk() {
        decode_image(file.to_vec(), *options);
        let params = json!({
            "expand_palette": true, "apply_exif_orientation": true, "expand_animations": true,
        });
        call("decode_image", &[Value::bytes(file.to_vec())], params).and_then(digest);
    }
});
