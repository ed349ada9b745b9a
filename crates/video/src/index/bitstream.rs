//! The few facts that are read from a codec's own bytes.

use crate::ffmpeg::Parameters;

/// In HEVC with several temporal layers, an "unreferenced" frame may still serve a higher layer.
pub fn marks_unreferenced_frames(parameters: &Parameters) -> bool {
    match (parameters.codec(), parameters.extradata()) {
        ("h264", _) => true,
        ("hevc", record @ [1, ..]) => record.get(21).is_some_and(|byte| (byte >> 3) & 7 == 1),
        _ => false,
    }
}

/// Whether a packet of VP8 only updates the frames that others refer to.
pub fn is_hidden_vp8(packet: &[u8]) -> bool {
    packet.first().is_some_and(|tag| tag & 0x10 == 0)
}

/// Whether a packet of H.264 or HEVC, as MP4 and Matroska store them, holds the kind of frame that
/// is usually shown before the one decoded ahead of it.
pub fn is_b_frame(mut packet: &[u8], parameters: &Parameters) -> bool {
    let is_h264 = parameters.codec() == "h264";
    let record = Some(parameters.extradata()).filter(|record| record.first() == Some(&1));
    let Some(sizes) = record.and_then(|it| it.get(if is_h264 { 4 } else { 21 })) else {
        return false;
    };
    while let Some((length, rest)) = packet.split_at_checked(usize::from(sizes & 3) + 1) {
        match rest {
            // A first slice starts with the Exp-Golomb codes of 0, and of its type: 1 or 6 for B.
            [header, codes, ..] if is_h264 && header & 0x1f == 1 => {
                return codes >> 4 == 0b1010 || codes >> 2 == 0b10_0111;
            }
            // These types are the unreferenced pictures and the leading ones.
            [header, ..] if !is_h264 && matches!(header >> 1, 0 | 2 | 4 | 6..=9) => return true,
            _ => {}
        }
        let length = length.iter().fold(0, |length, &byte| length << 8 | usize::from(byte));
        packet = rest.get(length..).unwrap_or_default();
    }
    false
}
