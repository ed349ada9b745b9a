//! Listing a stream's packets, without decoding them.

use headrace_engine::{Result, limits};

use super::completeness::cut;
use super::{Entry, bitstream};
use crate::ffmpeg::{Demuxer, Packet, Parameters};
use crate::input::{Cursor, check_wanted};

/// So many packets at the start are looked into for B-frames.
const SAMPLED: usize = 8;
/// The most bytes that a container puts between a packet's position and its data.
const HEADER_BYTES: u64 = 24;

/// A packet's times, in the container's ticks.
pub struct Stamp {
    pub pts: Option<i64>,
    pub dts: Option<i64>,
    pub duration: i64,
}

pub struct Scan {
    pub container: &'static str,
    /// Their ranks are not set yet.
    pub entries: Vec<Entry>,
    pub stamps: Vec<Stamp>,
    pub is_direct: bool,
    pub starts_with_b_frames: bool,
}

pub fn scan(demuxer: &mut Demuxer, parameters: &Parameters) -> Result<Scan> {
    let (codec, is_mp4, size) = (parameters.codec(), demuxer.is_mp4(), demuxer.cursor().size());
    demuxer.guess_nothing()?;
    // MP4's header says where the packets are, so their bytes need not be fetched.
    let mut listed = if is_mp4 { demuxer.listed_packets() } else { Vec::new() };
    if listed.iter().any(|range| range.end > size) {
        return Err(cut());
    }
    let sampled = match codec {
        "h264" | "hevc" => SAMPLED,
        "vp8" => usize::MAX,
        _ => 0,
    };
    let (mut entries, mut stamps, mut starts) = (Vec::new(), Vec::new(), Some(Vec::new()));
    let (mut starts_with_b_frames, mut ends_incomplete) = (false, false);
    loop {
        if is_mp4 && entries.len() == sampled {
            demuxer.pass_over(std::mem::take(&mut listed));
        }
        let Some(packet) = demuxer.read()? else { break };
        limits::VIDEO_FRAMES.check(entries.len() as u64 + 1)?;
        if entries.len().is_multiple_of(4096) {
            check_wanted()?;
        }
        if let Some(found) = &mut starts {
            let start = match packet.position() {
                _ if packet.has_settings() => None,
                Some(position) if is_mp4 => Some(position),
                Some(position) => start_of(&packet, position, demuxer.cursor())?,
                None => None,
            };
            match start {
                Some(start) if start + packet.len() as u64 <= size => found.push(start),
                _ => starts = None,
            }
        }
        starts_with_b_frames |= matches!(codec, "h264" | "hevc")
            && entries.len() < SAMPLED
            && bitstream::is_b_frame(packet.data(), parameters);
        ends_incomplete = packet.is_incomplete();
        let is_hidden = codec == "vp8" && bitstream::is_hidden_vp8(packet.data());
        entries.push(Entry {
            position: packet.position(),
            size: packet.len() as u32,
            rank: 0,
            is_key: packet.is_key(),
            is_shown: !packet.is_edited_out() && !is_hidden,
        });
        stamps.push(Stamp { pts: packet.pts(), dts: packet.dts(), duration: packet.duration() });
    }
    if ends_incomplete {
        return Err(cut());
    }
    for (entry, &start) in entries.iter_mut().zip(starts.iter().flatten()) {
        entry.position = Some(start);
    }
    let (container, is_direct) = (demuxer.container(), starts.is_some());
    Ok(Scan { container, entries, stamps, is_direct, starts_with_b_frames })
}

/// Where the file holds the packet's bytes in one piece, if it does so near `position`.
fn start_of(packet: &Packet, position: u64, cursor: &mut Cursor) -> Result<Option<u64>> {
    for start in position..=position + HEADER_BYTES {
        if cursor.has_at(start, packet.data())? {
            return Ok(Some(start));
        }
    }
    Ok(None)
}
