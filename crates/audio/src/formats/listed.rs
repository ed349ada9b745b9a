//! Formats whose headers only estimate a length or a position. Their packets are listed first.

use std::ops::Range;

use headrace_engine::Result;

use super::demuxer::Demuxer;
use super::recording::{Packets, Stream, Visit, check_duration};
use super::trimming::Found;
use super::{Format, mp4};
use crate::codecs::Codec;
use crate::contents::Contents;

struct Listed {
    bytes: Vec<u8>,
    /// Where each packet starts in the bytes and in the samples, and then where the last ends.
    starts: Vec<(usize, u64)>,
}

impl Listed {
    fn packet(&self, number: usize) -> &[u8] {
        &self.bytes[self.starts[number].0..self.starts[number + 1].0]
    }
}

pub fn open(contents: &Contents, format: Format) -> Result<Stream> {
    let movie = (format == Format::Mp4).then(|| mp4::movie(contents)).transpose()?;
    let mut demuxer = Demuxer::open(movie.as_ref().map_or(contents, |(_, bare)| bare), format)?;
    let (parameters, mut next) = (demuxer.parameters()?, demuxer.next_packet()?);
    let mut codec =
        Codec::starting_with(parameters, next.as_ref().map_or(&[], |first| &first.data))?;
    let clock = demuxer.track.time_base.map(|base| (base.numer.get(), base.denom.get()));
    let counts_samples =
        !matches!(format, Format::Matroska | Format::Mp4) && clock == Some((1, codec.rate));
    if let (Format::Ogg, Some(opus)) = (format, &codec.opus) {
        codec.rate = opus.lowest_rate();
    }
    let mut listed = Listed { bytes: Vec::new(), starts: vec![(0, 0)] };
    let (mut first, mut total, mut decoder, mut decoded) = (None, 0, None, Vec::new());
    let mut end_time = 0;
    while let Some(packet) = next {
        let samples = match codec.samples_in(&packet.data) {
            Some(samples) => samples,
            None if counts_samples => packet.block_dur().get(),
            None => {
                let decode = match &mut decoder {
                    Some(decode) => decode,
                    None => decoder.insert(codec.decoder()?),
                };
                decode(&packet.data, 0, &mut decoded)?;
                (decoded.len() / codec.channels) as u64
            }
        };
        total += samples;
        check_duration(total, codec.rate)?;
        listed.bytes.extend(&packet.data);
        listed.starts.push((listed.bytes.len(), total));
        first.get_or_insert((packet.pts.get(), samples));
        end_time = packet.pts.saturating_add(packet.trim_start).saturating_add(packet.dur).get();
        next = demuxer.next_packet()?;
    }
    drop(decoder);
    let (start_time, first_samples) = first.unwrap_or_default();
    let last = listed.starts.len().checked_sub(2).map_or(&[][..], |last| listed.packet(last));
    let found = Found { track: &demuxer.track, codec: &codec, total, start_time, first_samples };
    let played = match (format, movie) {
        (_, Some((movie, _))) => found.in_mp4(&movie)?,
        (Format::Mp3, _) => found.in_mp3(last, contents)?,
        (Format::Ogg, _) => found.in_ogg(end_time)?,
        (Format::Matroska, _) => found.in_matroska(last, contents)?,
        (Format::Aiff, _) => found.as_stated()?,
        _ => 0..total,
    };
    let played = played.start..played.end.min(total);
    Ok(Stream { codec, played, packets: Box::new(listed) })
}

impl Packets for Listed {
    fn visit(&self, wanted: Range<u64>, codec: &Codec, visit: Visit) -> Result<()> {
        let first = self.starts.partition_point(|&(_, sample)| sample <= wanted.start) - 1;
        let end = self.starts.partition_point(|&(_, sample)| sample < wanted.end);
        let lead_in = codec.lead_in((0..first).rev().map(|number| self.packet(number)));
        (first.saturating_sub(lead_in)..end).try_for_each(|number| {
            visit(self.starts[number].1..self.starts[number + 1].1, self.packet(number))
        })
    }

    fn held_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.starts[..])
    }
}
