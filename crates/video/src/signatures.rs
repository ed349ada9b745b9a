//! Telling a video by its name or its bytes, without FFmpeg.

/// How the names of videos end. MPEG-TS's `ts` is left out, as it more often names timestamps.
pub const EXTENSIONS: &[&str] = &[
    "3gp", "asf", "avi", "flv", "m2ts", "m4v", "mkv", "mov", "mp4", "mpeg", "mpg", "mts", "mxf",
    "ogv", "webm", "wmv",
];

/// The container that `bytes` start as, if they show a video stream. Sounds and images use the
/// same containers.
pub fn container_of(bytes: &[u8]) -> Option<&'static str> {
    let head = &bytes[..bytes.len().min(64 << 10)];
    let is_handler = |it: &[u8]| it.starts_with(b"hdlr") && it.ends_with(b"vide");
    let is_codec = |it: &[u8]| matches!(it, [0x86, 0x80..=0xbf, b'V', b'_']);
    match bytes {
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => {
            bytes.windows(16).any(is_handler).then_some("MP4")
        }
        [0x1a, 0x45, 0xdf, 0xa3, ..] => head.windows(4).any(is_codec).then_some("Matroska"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'A', b'V', b'I', b' ', ..] => Some("AVI"),
        _ => is_transport_stream(head).then_some("MPEG-TS"),
    }
}

/// Whether `head` is packets that each start with the sync byte, and some begin a video frame.
fn is_transport_stream(head: &[u8]) -> bool {
    const PACKET_BYTES: usize = 188;
    head.len() >= 4 * PACKET_BYTES
        && head.iter().step_by(PACKET_BYTES).all(|&sync| sync == 0x47)
        && head.windows(4).any(|start| matches!(start, [0, 0, 1, 0xe0..=0xef]))
}
