//! Which of a track's samples are sound, and which are the encoder's delay and padding.

use std::ops::Range;

use bytes::Bytes;
use headrace_engine::Result;
use symphonia::core::formats::Track;

use super::mp4;
use crate::codecs::{Codec, opus};
use crate::contents::Contents;
use crate::cursor::Cursor;
use crate::errors::{cut, damaged};

/// The delays of the usual encoders of AAC and MP3, in samples.
const USUAL_DELAYS: [u64; 5] = [481, 1024, 1105, 2048, 2112];

/// What listing a track's packets has shown.
pub struct Found<'a> {
    pub track: &'a Track,
    pub codec: &'a Codec,
    /// The samples of all the packets.
    pub total: u64,
    /// Of the first packet: its time by the track's clock, and its samples.
    pub start_time: i64,
    pub first_samples: u64,
}

/// What follows the `last` packet, if that lies in the `tail` of the file.
fn after(last: &[u8], tail: Bytes) -> Bytes {
    let at = tail.windows(last.len().max(1)).rposition(|bytes| bytes == last);
    at.map_or(Bytes::new(), |at| tail.slice(at + last.len()..))
}

impl Found<'_> {
    /// `count` ticks of `numer / denom` seconds each, to the nearest sample.
    fn samples_by(&self, count: u64, (numer, denom): (u32, u32)) -> u64 {
        let scaled = u128::from(count) * u128::from(numer) * u128::from(self.codec.rate);
        let denom = u128::from(denom.max(1));
        ((scaled + denom / 2) / denom).min(1 << 60) as u64
    }

    /// `count` ticks of the track's clock.
    fn samples(&self, count: u64) -> u64 {
        let clock = self.track.time_base.map(|base| (base.numer.get(), base.denom.get()));
        self.samples_by(count, clock.unwrap_or((1, self.codec.rate)))
    }

    fn pre_skip(&self) -> Option<u64> {
        self.codec
            .opus
            .as_ref()
            .map(|opus| opus.pre_skip / u64::from(opus::CLOCK / self.codec.rate))
    }

    pub fn as_stated(&self) -> Result<Range<u64>> {
        let stated = self.track.num_frames.unwrap_or(self.total);
        (stated <= self.total).then_some(0..stated).ok_or_else(cut)
    }

    /// `last` is the last whole frame.
    pub fn in_mp3(&self, last: &[u8], contents: &Contents) -> Result<Range<u64>> {
        // Symphonia passes over a frame that is cut.
        if let [0xff] | [0xff, 0xe0..=0xff, ..] = after(last, contents.tail(4 << 10)?)[..] {
            return Err(cut());
        }
        // Without LAME's tag nothing states a delay, and the length is an estimate.
        let (Some(delay), Some(length)) = (self.track.delay, self.track.num_frames) else {
            return Ok(0..self.total);
        };
        let (delay, padding) = (u64::from(delay), u64::from(self.track.padding.unwrap_or(0)));
        match delay + length + padding {
            // Some encoders count the frame of the tag.
            stated if stated > self.total + self.first_samples => Err(damaged(format!(
                "it is cut short or has lost frames, as it holds {} of {stated} samples",
                self.total
            ))),
            // Files were joined, and the tag tells only of the first.
            stated if stated + 2 * self.first_samples < self.total => Ok(delay..self.total),
            _ => Ok(delay..delay + length),
        }
    }

    /// `end_time` is that of the last packet.
    pub fn in_ogg(&self, end_time: i64) -> Result<Range<u64>> {
        let early = self.samples(self.start_time.min(0).unsigned_abs());
        let delay = match self.pre_skip() {
            Some(pre_skip) => early + pre_skip,
            None => early.max(self.track.delay.unwrap_or(0).into()),
        };
        // What is stated is the time of the end. A stream need not start at 0.
        let end = self.track.num_frames.unwrap_or(end_time.max(0) as u64);
        match self.samples(end.saturating_add_signed(self.start_time.saturating_neg())) {
            end if end > self.total + self.first_samples => Err(damaged("an Ogg page is lost")),
            end => Ok(delay..end),
        }
    }

    /// Times are in milliseconds, so the delay is taken to be the nearest usual one.
    pub fn in_matroska(&self, last: &[u8], contents: &Contents) -> Result<Range<u64>> {
        let early = self.samples(self.start_time.min(0).unsigned_abs());
        let usual = USUAL_DELAYS.into_iter().find(|delay| delay.abs_diff(early) <= self.samples(1));
        // The first packet of Vorbis only primes the decoder.
        let primer = (self.codec.name == "vorbis").then_some(self.first_samples);
        let delay = self.pre_skip().or(primer).or(usual).unwrap_or(early);
        // The last block may be followed by its duration, and by its padding in nanoseconds.
        let rest = after(last, contents.tail(1 << 20)?);
        let rest = match rest[..] {
            [0x9b, size @ 0x81..=0x88, ..] => rest.get(2 + usize::from(size & 15)..),
            _ => Some(&rest[..]),
        };
        let padding = match rest {
            Some(&[0x75, 0xa2, size @ 0x81..=0x88, ref number @ ..]) if number < &[0x80][..] => {
                self.samples_by(Cursor(number).be((size & 15).into())?, (1, 1_000_000_000))
            }
            _ => 0,
        };
        Ok(delay..self.total.saturating_sub(padding))
    }

    pub fn in_mp4(&self, movie: &[u8]) -> Result<Range<u64>> {
        let edit = mp4::edit(movie, self.track.id)?;
        let delay = edit.map_or(self.pre_skip().unwrap_or(0), |edit| self.samples(edit.start));
        if let (0, Some(played)) = (delay, mp4::itunes_gaps(movie)) {
            return Ok(played);
        }
        // A file in fragments may state no length, or only that of its first part.
        let stated = self.track.duration.map(|duration| self.samples(duration.get()));
        let stated = stated.filter(|&stated| stated + 2 * self.first_samples >= self.total);
        let end = stated.unwrap_or(self.total);
        Ok(match edit {
            // The movie's clock is often coarse, so the edit decides only if it is clearly shorter.
            Some(mp4::Edit { duration: duration @ 1.., clock, .. })
                if delay + self.samples_by(duration.saturating_add(1), (1, clock)) <= end =>
            {
                delay..delay + self.samples_by(duration, (1, clock))
            }
            _ => delay..end,
        })
    }
}
