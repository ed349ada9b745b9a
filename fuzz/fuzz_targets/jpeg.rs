//! JPEG: five bytes that choose the channels, the crop and the scale, then the file.

#![no_main]

use headrace_fuzz::{decode_image, start};

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    if let Some((options, file @ [0xFF, 0xD8, ..])) = input.split_first_chunk() {
        decode_image(file.to_vec(), *options);
    }
});
