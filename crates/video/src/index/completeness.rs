//! Telling a cut file from a short one, where FFmpeg just stops at the end.

use headrace_engine::{Error, Result};

use crate::input::Cursor;

pub fn cut() -> Error {
    Error::data("the video is cut short").remedy("Copy or download it again")
}

pub fn check(container: &str, cursor: &mut Cursor) -> Result<()> {
    if !matches!(container, "matroska" | "avi" | "mpegts") {
        return Ok(());
    }
    let (size, head) = (cursor.size(), cursor.bytes_at(0)?);
    let needed = match container {
        "matroska" => matroska_size(head),
        "avi" => riff_size(head),
        _ => transport_packet_size(head).map(|packet| size.next_multiple_of(packet)),
    };
    if needed.is_some_and(|needed| size < needed) { Err(cut()) } else { Ok(()) }
}

/// The end of the segment, which follows the EBML header. A live recording does not state it.
fn matroska_size(head: &[u8]) -> Option<u64> {
    let end_of = |start: usize, id: [u8; 4]| {
        let rest = head.get(start..)?.strip_prefix(&id)?;
        let len = rest.first()?.leading_zeros() as usize + 1;
        let bytes = rest.get(..len).filter(|_| len <= 8)?;
        let unknown = (1u64 << (7 * len)) - 1;
        let size = bytes.iter().fold(0, |size, &byte| size << 8 | u64::from(byte)) & unknown;
        (size != unknown).then_some((start + 4 + len) as u64 + size)
    };
    end_of(end_of(0, [0x1a, 0x45, 0xdf, 0xa3])?.try_into().ok()?, [0x18, 0x53, 0x80, 0x67])
}

/// Some writers count the chunk's own header, so that is not added.
fn riff_size(head: &[u8]) -> Option<u64> {
    let size = u32::from_le_bytes(*head.strip_prefix(b"RIFF")?.first_chunk()?);
    (size != u32::MAX).then_some(size.into())
}

fn transport_packet_size(head: &[u8]) -> Option<u64> {
    let repeats = |&(start, size): &(usize, usize)| {
        (0..4).all(|packet| head.get(start + packet * size) == Some(&0x47))
    };
    [(0, 188), (4, 192), (0, 204)].into_iter().find(repeats).map(|(_, size)| size as u64)
}
