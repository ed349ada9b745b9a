//! WebDataset: a tar archive whose checksums are put right.

#![no_main]

use headrace_fuzz::{choice, read_both_ways, start};
use serde_json::json;

fn repaired(archive: &[u8]) -> Vec<u8> {
    let mut archive = archive.to_vec();
    for block in archive.as_chunks_mut::<512>().0 {
        if block[257..].starts_with(b"ustar") {
            block[148..156].fill(b' ');
            let sum: u32 = block.iter().copied().map(u32::from).sum();
            block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
        }
    }
    archive
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    let (choice, archive) = choice(input);
    let params = match choice % 3 {
        0 => json!({}),
        1 => json!({"split_at": "last", "looked_up": ["cls"]}),
        _ => json!({"columns": ["jpg;png", "cls"]}),
    };
    read_both_ways("webdataset", &repaired(archive), params);
});
