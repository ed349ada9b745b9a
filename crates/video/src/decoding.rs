//! Decoding chosen frames of a video, in order, from as few packets as they need.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use headrace_engine::runtime::activity;
use headrace_engine::{Error, Result};

use crate::ffmpeg::{Decoder, Frame};
use crate::index::Index;
use crate::input::check_wanted;
use crate::packets::Packets;
use crate::pool;
use crate::video::Video;

/// A cautious read starts at least so many packets before the key frame.
const RUN_UP: usize = 300;

/// Packets that are decoded without a reset.
struct Run {
    /// Those that are still to be sent.
    packets: Range<usize>,
    /// The key frame that its first wanted frame needs. What comes before may fail to decode.
    key: usize,
    /// How many wanted frames it has still to give.
    frames: usize,
}

pub struct Decoding {
    video: Video,
    /// The frames that are still to come.
    frames: VecDeque<usize>,
    wanted_packets: HashSet<usize>,
    runs: VecDeque<Run>,
    packets: Packets,
    /// Absent once it has gone back to the pool.
    decoder: Option<Decoder>,
    /// Whether the decoder has seen other packets, whose headers may have replaced the video's.
    is_reused: bool,
    is_finishing: bool,
    may_skip: bool,
}

fn plan(index: &Index, frames: &[usize], is_cautious: bool) -> VecDeque<Run> {
    let mut runs = VecDeque::<Run>::new();
    for &frame in frames {
        let packet = index.frames[frame] as usize;
        // The next packet may be the frame's second field.
        let is_paired = index.parameters.is_interlaced()
            && index.entries.get(packet + 1).is_some_and(|next| !next.is_shown);
        let end = packet + 1 + usize::from(is_paired);
        // Only a key frame beyond the last run can start another.
        let reached = runs.back().map(|run| run.packets.end);
        let floor = reached.map_or(0, |end| end + 1);
        let key = index.key_for(packet, floor).or(reached).unwrap_or(0);
        let earlier = || index.key_for(key.saturating_sub(RUN_UP).min(packet), floor);
        let start = if is_cautious { earlier().or(reached).unwrap_or(0) } else { key };
        match runs.back_mut() {
            Some(run) if start <= run.packets.end => {
                (run.packets.end, run.frames) = (run.packets.end.max(end), run.frames + 1);
            }
            _ => runs.push_back(Run { packets: start..end, key, frames: 1 }),
        }
    }
    runs
}

impl Decoding {
    /// `frames` are sorted and distinct. `is_cautious` is for a second try, in case the container
    /// is wrong about where decoding can start.
    pub fn new(video: &Video, frames: Vec<usize>, is_cautious: bool) -> Result<Self> {
        let index = &video.index;
        let runs = plan(index, &frames, is_cautious);
        let idle =
            if index.is_direct && !is_cautious { pool::take(&index.parameters) } else { None };
        Ok(Self {
            video: video.clone(),
            wanted_packets: frames.iter().map(|&frame| index.frames[frame] as usize).collect(),
            frames: frames.into(),
            packets: Packets::new(
                video.clone(),
                runs.iter().map(|run| run.packets.clone()).collect(),
            ),
            runs,
            is_reused: idle.is_some(),
            decoder: Some(idle.map_or_else(|| Decoder::new(&index.parameters), Ok)?),
            is_finishing: false,
            may_skip: index.may_skip && !is_cautious,
        })
    }

    pub fn will_give(&self, frame: usize) -> bool {
        self.frames.binary_search(&frame).is_ok()
    }

    pub fn is_done(&self) -> bool {
        self.frames.is_empty()
    }

    /// The next frame and its number. After an error, nothing more can be decoded.
    pub fn advance(&mut self) -> Result<(usize, Frame)> {
        let _span = activity::span("decode");
        let (Some(number), Some(mut decoder), Some(mut run)) =
            (self.frames.pop_front(), self.decoder.take(), self.runs.pop_front())
        else {
            return Err(Error::internal("more frames were taken than were wanted"));
        };
        let packet = self.video.index.frames[number] as usize;
        let frame = self.decode(&mut decoder, &mut run, packet);
        let frame = frame.map_err(|error| error.at(format_args!("frame {number}")))?;
        run.frames -= 1;
        if run.frames > 0 {
            self.runs.push_front(run);
        } else {
            // Packets are fetched in order, so any that the run did not need must be taken too.
            run.packets.try_for_each(|_| self.packets.take().map(drop))?;
            decoder.reset();
            self.is_finishing = false;
        }
        if self.is_done() && self.video.index.is_direct {
            pool::give_back(self.video.index.parameters.clone(), decoder);
        } else {
            self.decoder = Some(decoder);
        }
        Ok((number, frame))
    }

    fn decode(&mut self, decoder: &mut Decoder, run: &mut Run, wanted: usize) -> Result<Frame> {
        let index = &self.video.index;
        let (key, key_rank) = (run.key, index.entries[run.key].rank);
        // Frames that are shown before the key frame may refer to some that were not sent.
        let matters = |packet: usize| {
            self.wanted_packets.contains(&packet)
                || packet >= key
                    && index
                        .entries
                        .get(packet)
                        .is_some_and(|it| it.is_shown && it.rank >= key_rank)
        };
        let damaged = || Error::data("the video is damaged").remedy("Copy or encode it again");
        loop {
            match decoder.receive() {
                Ok(Some(frame)) => match frame.tag() {
                    Some(tag) if frame.is_damaged() && matters(tag) => return Err(damaged()),
                    Some(tag) if tag == wanted => return Ok(frame),
                    _ => continue,
                },
                Ok(None) if self.is_finishing => return Err(damaged()),
                Err(error) if self.is_finishing || matters(run.packets.start.saturating_sub(1)) => {
                    return Err(error);
                }
                _ => {}
            }
            check_wanted()?;
            let Some(number) = run.packets.next() else {
                self.is_finishing = true;
                decoder.finish()?;
                continue;
            };
            let (mut packet, parameters) = (self.packets.take()?, &index.parameters);
            if std::mem::take(&mut self.is_reused)
                && matches!(parameters.codec(), "h264" | "hevc")
                && !parameters.extradata().is_empty()
            {
                packet.add_extradata(parameters.extradata())?;
            }
            let may_skip = self.may_skip && !self.wanted_packets.contains(&number);
            if let Err(error) = decoder.send(packet, number, may_skip)
                && matters(number)
            {
                return Err(error);
            }
        }
    }
}
