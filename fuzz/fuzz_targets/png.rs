//! PNG: five bytes of options, then a file whose checksums are put right.
//!
//! With the signature `RAW`, image data is given as filtered rows, and is deflated here.

#![no_main]

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use headrace_fuzz::{decode_image, start};

fn repaired(signature: &[u8; 8], mut chunks: &[u8]) -> Vec<u8> {
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    while let Some((length, rest)) = chunks.split_first_chunk()
        && let Some((chunk, rest)) = rest.split_at_checked(u32::from_be_bytes(*length) as usize + 8)
    {
        let mut chunk = chunk[..chunk.len() - 4].to_vec();
        if signature.starts_with(b"RAW") && chunk.starts_with(b"IDAT") {
            let mut encoder = ZlibEncoder::new(b"IDAT".to_vec(), Compression::none());
            encoder.write_all(&chunk[4..]).unwrap();
            chunk = encoder.finish().unwrap();
        }
        file.extend((chunk.len() as u32 - 4).to_be_bytes());
        file.extend(&chunk);
        file.extend(crc_fast::crc32_iso_hdlc(&chunk).to_be_bytes());
        chunks = rest;
    }
    [&file, chunks].concat()
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    if let Some((options, file)) = input.split_first_chunk()
        && let Some((signature, chunks)) = file.split_first_chunk()
    {
        decode_image(repaired(signature, chunks), *options);
    }
});
