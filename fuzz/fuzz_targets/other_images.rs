//! WebP, GIF, BMP and PNM: five bytes of options, then the file.

#![no_main]

use headrace_fuzz::{decode_with_frames, start};

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    if let Some((options, file @ [b'R' | b'G' | b'B' | b'P', ..])) = input.split_first_chunk() {
        decode_with_frames(file, *options);
    }
});
