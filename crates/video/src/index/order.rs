//! Which packets make frames, in what order, and at what times.
//!
//! Timestamps tell that in a well-made MP4 or Matroska file. Where they cannot be trusted, as in
//! AVI, the video is decoded once to see.

use std::ops::Range;

use headrace_engine::Result;

use super::scan::Scan;
use crate::ffmpeg::{Decoder, Demuxer, Parameters};
use crate::input::{Input, check_wanted};

/// No codec holds back more frames than this.
const MOST_DELAY: usize = 16;
/// What FFmpeg takes a stream without any times to have.
const DEFAULT_RATE: f64 = 25.0;

/// Sets each entry's `rank` and `is_shown`. Returns whether that took decoding the whole video.
pub fn settle(
    scan: &mut Scan,
    parameters: &mut Parameters,
    input: &Input,
    stream: usize,
) -> Result<bool> {
    let count = scan.entries.len();
    let first_key = scan.entries.iter().position(|entry| entry.is_key);
    // Some decoders make up the frames before the first key frame. MP4 may just not list it.
    let start = first_key.filter(|_| scan.container != "mov").unwrap_or(0);
    scan.entries[..start].iter_mut().for_each(|entry| entry.is_shown = false);
    let may_pair_fields = parameters.codec() == "h264" && parameters.is_interlaced();
    let order = if scan.entries.iter().all(|entry| entry.is_key) && !may_pair_fields {
        Some((0..count).collect())
    } else {
        order_by_stamps(scan).filter(|_| !may_pair_fields)
    };
    let Some(order) = order else {
        let decoded = survey(parameters, input, stream, start..count)?;
        keep_only(scan, &decoded, count);
        rank_as_decoded(scan, &decoded);
        return Ok(true);
    };
    for (rank, &at) in order.iter().enumerate() {
        scan.entries[at].rank = rank as u32;
    }
    let shown: Vec<_> = scan.entries.iter().filter(|it| it.is_shown).map(|it| it.rank).collect();
    let overtaken = |at: usize| {
        shown[at.saturating_sub(MOST_DELAY)..at].iter().filter(|&&rank| rank > shown[at]).count()
    };
    parameters.raise_delay((0..shown.len()).map(overtaken).max().unwrap_or(0));
    // A recording that starts in mid-stream has frames whose references are not in the file.
    let first_key = first_key.unwrap_or(count);
    let key_rank = scan.entries.get(first_key).map_or(u32::MAX, |key| key.rank);
    if scan.entries.iter().any(|entry| entry.is_shown && entry.rank < key_rank) {
        let end = (first_key + 1..count).find(|&at| scan.entries[at].is_key).unwrap_or(count);
        keep_only(scan, &survey(parameters, input, stream, start..end)?, end);
    }
    Ok(false)
}

/// The packets in the order of their times, unless those are missing or at odds with the packets.
fn order_by_stamps(scan: &Scan) -> Option<Vec<usize>> {
    // These store the times of decoding, or only some of the times.
    if matches!(scan.container, "avi" | "asf" | "mpeg" | "rm" | "mxf" | "ogg" | "gif" | "apng") {
        return None;
    }
    let times: Vec<_> = scan.stamps.iter().map(|stamp| stamp.pts).collect::<Option<_>>()?;
    let mut order: Vec<_> = (0..times.len()).collect();
    if scan.starts_with_b_frames && times.is_sorted() {
        return None;
    }
    order.sort_by_key(|&at| times[at]);
    let shown = || order.iter().copied().filter(|&at| scan.entries[at].is_shown);
    let are_distinct = shown().is_sorted_by(|&a, &b| times[a] < times[b]);
    let keys_are_in_order = shown().filter(|&at| scan.entries[at].is_key).is_sorted();
    (are_distinct && keys_are_in_order).then_some(order)
}

/// Decodes some `packets`, and lists those that make frames, in the order of showing.
/// A damaged frame is listed, so that reading it fails and later frames keep their numbers.
fn survey(
    parameters: &Parameters,
    input: &Input,
    stream: usize,
    packets: Range<usize>,
) -> Result<Vec<usize>> {
    let (mut demuxer, mut decoder) = (Demuxer::open(input, stream)?, Decoder::new(parameters)?);
    decoder.neglect_pixels();
    (0..packets.start).try_for_each(|_| demuxer.read().map(drop))?;
    let (mut decoded, count) = (Vec::new(), packets.end);
    for at in packets.start..=count {
        check_wanted()?;
        let sent = match if at < count { demuxer.read()? } else { None } {
            Some(packet) => decoder.send(packet, at, false),
            None => decoder.finish(),
        };
        let received = sent.and_then(|()| {
            while let Some(frame) = decoder.receive()? {
                decoded.extend(frame.tag().filter(|&tag| tag < count));
            }
            Ok(())
        });
        if received.is_err() && !decoded.is_empty() && at < count {
            decoded.push(at);
        }
    }
    Ok(decoded)
}

/// Hides those of the first `count` packets that are not among the `decoded`.
fn keep_only(scan: &mut Scan, decoded: &[usize], count: usize) {
    let mut makes_frame = vec![false; count];
    decoded.iter().for_each(|&at| makes_frame[at] = true);
    scan.entries.iter_mut().zip(makes_frame).for_each(|(entry, makes)| entry.is_shown &= makes);
}

/// A packet that makes no frame gets the rank of the one before it.
fn rank_as_decoded(scan: &mut Scan, decoded: &[usize]) {
    for (rank, &at) in decoded.iter().enumerate() {
        scan.entries[at].rank = rank as u32 + 1;
    }
    let mut before = 0;
    for entry in &mut scan.entries {
        entry.rank = if entry.rank == 0 { before } else { entry.rank };
        before = entry.rank;
    }
}

/// When each of the `frames` is shown, in seconds, and how long they all last.
pub fn times(scan: &Scan, frames: &[u32], tick: f64, rate: Option<f64>) -> (Vec<f64>, f64) {
    let stamps = || frames.iter().map(|&at| &scan.stamps[at as usize]);
    let usual = 1.0 / rate.unwrap_or(DEFAULT_RATE);
    let length = |ticks: i64| (ticks > 0).then_some(ticks as f64 * tick);
    let stated = stamps().map(|it| it.pts).collect::<Option<Vec<_>>>();
    let stated =
        stated.or_else(|| stamps().map(|it| it.dts).collect()).and_then(|mut ticks: Vec<_>| {
            // Times of decoding are those of showing in another order. A clock that restarts is not.
            let restarts = ticks.iter().zip(ticks.iter().skip(2 * MOST_DELAY)).any(|(a, b)| a >= b);
            ticks.sort_unstable();
            (!restarts && ticks.is_sorted_by(|a, b| a < b)).then_some(ticks)
        });
    let times: Vec<_> = match stated {
        Some(ticks) => ticks.into_iter().map(|ticks| ticks as f64 * tick).collect(),
        None => {
            let lengths = stamps().map(|it| length(it.duration).unwrap_or(usual));
            lengths.scan(0.0, |now, length| Some(std::mem::replace(now, *now + length))).collect()
        }
    };
    let last = times.len() - 1;
    let last_length = length(scan.stamps[frames[last] as usize].duration)
        .unwrap_or_else(|| if last > 0 { times[last] - times[last - 1] } else { usual });
    let duration = times[last] - times[0] + last_length;
    (times, duration.max(f64::EPSILON))
}
