//! FLAC files. The header states the length and a frame its first sample, so a read can seek.

use std::ops::Range;

use headrace_engine::Result;
use symphonia::core::packet::Packet;

use super::demuxer::Demuxer;
use super::recording::{Packets, Stream, Visit};
use super::{Format, listed};
use crate::codecs::Codec;
use crate::contents::Contents;
use crate::cursor::Cursor;
use crate::errors::cut;

/// The bytes of a frame of silence.
const SMALLEST_FRAME: u64 = 10;

struct Frames(Contents);

pub fn open(contents: &Contents) -> Result<Stream> {
    let demuxer = Demuxer::open(contents, Format::Flac)?;
    // An encoder that wrote to a pipe could not state the length.
    let Some(samples) = demuxer.track.num_frames else {
        return listed::open(contents, Format::Flac);
    };
    let parameters = demuxer.parameters()?;
    let longest_frame =
        Cursor(parameters.extra_data.as_deref().unwrap_or_default()).skip(2)?.be(2)?;
    // A damaged length must not become a request for memory.
    if samples > contents.len() / SMALLEST_FRAME * longest_frame {
        return Err(cut());
    }
    let codec = Codec::new(parameters)?;
    Ok(Stream { codec, played: 0..samples, packets: Box::new(Frames(contents.clone())) })
}

fn samples_of(frame: &Packet) -> Range<u64> {
    let start = frame.pts.get() as u64;
    start..start + frame.dur.get()
}

impl Frames {
    /// The frame that holds `sample` or an earlier one, and the demuxer that goes on from it.
    fn seek(&self, sample: u64) -> Result<(Option<Packet>, Demuxer)> {
        if sample > 0 {
            let mut demuxer = Demuxer::open(&self.0, Format::Flac)?;
            // Compressed bytes may look like a frame's header, and mislead the search.
            if let Ok(Some(frame)) = demuxer.seek(sample).and_then(|()| demuxer.next_packet())
                && samples_of(&frame).start <= sample
            {
                return Ok((Some(frame), demuxer));
            }
        }
        let mut demuxer = Demuxer::open(&self.0, Format::Flac)?;
        Ok((demuxer.next_packet()?, demuxer))
    }
}

impl Packets for Frames {
    fn visit(&self, wanted: Range<u64>, _codec: &Codec, visit: Visit) -> Result<()> {
        let (mut next, mut demuxer) = self.seek(wanted.start)?;
        while let Some(frame) = next {
            let samples = samples_of(&frame);
            if samples.end > wanted.start {
                visit(samples.clone(), &frame.data)?;
            }
            next = if samples.end < wanted.end { demuxer.next_packet()? } else { None };
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.0.held_bytes()
    }
}
