//! What is known of a video once its packets have been listed.

mod bitstream;
mod completeness;
mod order;
mod scan;

use std::sync::Arc;

use headrace_engine::{Error, Result, limits};
use headrace_image::custom::Orientation;

use crate::ffmpeg::{Demuxer, Parameters, Stream};
use crate::input::Input;

/// One packet. Packets are numbered in the order in which they are stored and decoded.
#[derive(Clone, Copy)]
pub struct Entry {
    /// Where its bytes start if the index [is direct](Index::is_direct), and else where FFmpeg says
    /// that it is, if anywhere.
    pub position: Option<u64>,
    pub size: u32,
    /// Its place among the packets in the order of showing.
    pub rank: u32,
    pub is_key: bool,
    /// Whether it makes one of the video's frames.
    pub is_shown: bool,
}

pub struct Index {
    pub parameters: Arc<Parameters>,
    /// Which of the file's video streams it is.
    pub stream: usize,
    /// Which of all its streams.
    pub track: usize,
    pub orientation: Orientation,
    pub entries: Vec<Entry>,
    /// Whether each packet is just a range of the file, which can be read without FFmpeg.
    pub is_direct: bool,
    /// If not, each packet's time in the container's ticks, for seeking.
    pub seek_times: Vec<i64>,
    /// Whether the decoder can safely pass over frames that it takes to be unreferenced.
    pub may_skip: bool,
    /// Each frame's packet. There is at least one.
    pub frames: Vec<u32>,
    /// When each frame is shown, in seconds from the first.
    pub times: Vec<f64>,
    /// The container's time of the first frame.
    pub start_time: f64,
    pub duration: f64,
    pub frame_rate: f64,
}

impl Index {
    pub fn build(input: &Input, stream: usize) -> Result<Self> {
        if input.size() == 0 {
            return Err(Error::data("the file is empty"));
        }
        let mut demuxer = Demuxer::open(input, stream)?;
        completeness::check(demuxer.container(), demuxer.cursor())?;
        let Stream { mut parameters, tick, frame_rate, stated_frames, matrix } =
            demuxer.stream()?;
        let (height, width) = parameters.size();
        limits::PIXELS.check(height as u64 * width as u64)?;
        // The others state it only as a hint, and leave nonsense there when they are streamed.
        limits::VIDEO_FRAMES.check(if demuxer.is_mp4() { stated_frames } else { 0 })?;
        let mut scan = scan::scan(&mut demuxer, &parameters)?;
        let track = demuxer.track();
        drop(demuxer);
        let by_decoding = order::settle(&mut scan, &mut parameters, input, stream)?;
        let mut frames: Vec<_> = (0..scan.entries.len() as u32)
            .filter(|&at| scan.entries[at as usize].is_shown)
            .collect();
        frames.sort_by_key(|&at| scan.entries[at as usize].rank);
        if frames.is_empty() || height == 0 || width == 0 {
            return Err(Error::data("the video has no frames that can be decoded"));
        }
        let (mut times, duration) = order::times(&scan, &frames, tick, frame_rate);
        let start_time = times[0];
        times.iter_mut().for_each(|time| *time -= start_time);
        // Containers round their times, so the stated rate is the better one where it fits them.
        let count = frames.len() as f64;
        let stated_rate = frame_rate.filter(|rate| (duration * rate - count).abs() < 0.25);
        let seek_times = scan.stamps.iter().filter(|_| !scan.is_direct);
        scan.entries.shrink_to_fit();
        Ok(Self {
            may_skip: !by_decoding && bitstream::marks_unreferenced_frames(&parameters),
            parameters: Arc::new(parameters),
            stream,
            track,
            orientation: matrix.map_or(Orientation::UPRIGHT, orientation),
            seek_times: seek_times.map(|stamp| stamp.dts.or(stamp.pts).unwrap_or(0)).collect(),
            entries: scan.entries,
            is_direct: scan.is_direct,
            frames,
            times,
            start_time,
            duration,
            frame_rate: stated_rate.unwrap_or(count / duration),
        })
    }

    pub fn check_limits(&self) -> Result<()> {
        let (height, width) = self.parameters.size();
        limits::PIXELS.check(height as u64 * width as u64)?;
        limits::VIDEO_FRAMES.check(self.entries.len() as u64)?;
        limits::VIDEO_SECONDS.check(self.duration.ceil() as u64)
    }

    /// The last packet from `floor` on at which decoding can start and give the frame of `packet`.
    /// In an open group of pictures, frames that are shown before a key frame need the group before.
    pub fn key_for(&self, packet: usize, floor: usize) -> Option<usize> {
        let rank = self.entries[packet].rank;
        (floor..=packet).rfind(|&at| self.entries[at].is_key && self.entries[at].rank <= rank)
    }

    pub fn held_bytes(&self) -> usize {
        let lists = size_of_val(&self.entries[..]) + size_of_val(&self.seek_times[..]);
        lists + 12 * self.frames.len() + self.parameters.extradata().len() + 1024
    }
}

/// The quarter turn, mirrored or not, that is nearest to a display matrix.
fn orientation([a, b, _, c, d, ..]: [i32; 9]) -> Orientation {
    match b.unsigned_abs() > a.unsigned_abs() {
        true => Orientation { transposed: true, up_down: b < 0, left_right: c < 0 },
        false => Orientation { transposed: false, up_down: d < 0, left_right: a < 0 },
    }
}
