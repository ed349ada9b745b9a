//! TFRecord, text lines and records of one length, plain or compressed.

#![no_main]

use headrace_fuzz::{choice, read_both_ways, start};
use serde_json::json;

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The TFRecord file with its checksums put right, but for those of payloads that start with 255.
fn repaired(file: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    let mut rest = &mut file[..];
    while let Some(header) = rest.split_off_mut(..12) {
        let (length, sum) = header.split_first_chunk_mut::<8>().unwrap();
        sum.copy_from_slice(&checksum(length));
        let Some(payload) = rest.split_off_mut(..usize::from_le_bytes(*length)) else { break };
        let Some(sum) = rest.split_off_mut(..4) else { break };
        if !payload.starts_with(&[255]) {
            sum.copy_from_slice(&checksum(payload));
        }
    }
    file
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    let (choice, file) = choice(input);
    let variant = choice / 4;
    match choice % 4 {
        0 => read_both_ways("tfrecord", &repaired(file), json!({})),
        1 => read_both_ways("tfrecord", file, json!({})),
        2 => {
            let encoding = [None, Some("utf-8"), Some("utf-16"), Some("cp1252")][variant % 4];
            read_both_ways("text_lines", file, json!({"encoding": encoding}));
        }
        _ => {
            let params = json!({
                "record_bytes": 1 + variant % 7,
                "header_bytes": variant / 7 % 3,
                "footer_bytes": variant / 21,
            });
            read_both_ways("fixed_length_records", file, params);
        }
    }
});
