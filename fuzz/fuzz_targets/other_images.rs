//! WebP, GIF, BMP and TIFF: five bytes of options, then the file.

#![no_main]

use headrace_fuzz::{decode_image, start};

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    if let Some((options, file @ [b'R' | b'G' | b'B' | b'I' | b'M', ..])) = input.split_first_chunk() {
        decode_image(file.to_vec(), *options);
    }
});
