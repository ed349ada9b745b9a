//! A file's sound, of which a read decodes only the packets that it needs.

use std::ops::Range;
use std::sync::Arc;

use headrace_engine::runtime::{activity, check_cancelled};
use headrace_engine::{Error, Result, limits};

use super::Format;
use crate::codecs::Codec;
use crate::errors::{cut, damaged, lacking};
use crate::sound::Signal;

/// Takes a packet, after the samples that it gives.
pub type Visit<'a> = &'a mut dyn FnMut(Range<u64>, &[u8]) -> Result<()>;

pub trait Packets: Send + Sync {
    /// Visits, in order, the packets that hold `wanted`, after those that `codec` needs first.
    fn visit(&self, wanted: Range<u64>, codec: &Codec, visit: Visit) -> Result<()>;

    fn held_bytes(&self) -> usize;
}

pub struct Stream {
    pub codec: Codec,
    pub packets: Box<dyn Packets>,
    /// The samples that are neither the encoder's delay nor its padding.
    pub played: Range<u64>,
}

pub struct Recording {
    pub format: Format,
    pub stream: Arc<Stream>,
    may_seek: bool,
    name: Option<Arc<str>>,
}

pub fn check_duration(samples: u64, rate: u32) -> Result<()> {
    limits::SOUND_SECONDS.check(samples.div_ceil(rate.into()))
}

impl Recording {
    pub(super) fn new(
        format: Format,
        stream: Arc<Stream>,
        exact: bool,
        name: Option<Arc<str>>,
    ) -> Result<Self> {
        if stream.played.is_empty() {
            return Err(lacking("samples"));
        }
        check_duration(stream.played.end - stream.played.start, stream.codec.rate)?;
        Ok(Self { format, may_seek: !exact || stream.codec.seeks_exactly(), stream, name })
    }

    pub fn samples(&self) -> usize {
        (self.stream.played.end - self.stream.played.start) as usize
    }

    fn decode(&self, start: usize, mut out: &mut [f32]) -> Result<()> {
        let Stream { codec, played, .. } = &*self.stream;
        let mut start = played.start + start as u64;
        let Some(run) = codec.longest_run() else {
            return self.decode_run(if self.may_seek { start } else { 0 }, start, out);
        };
        while !out.is_empty() {
            let first = start - start % run;
            let count = out.len().min((first + run - start) as usize * codec.channels);
            let (part, rest) = out.split_at_mut(count);
            self.decode_run(first, start, part)?;
            (start, out) = (first + run, rest);
        }
        Ok(())
    }

    /// Fills `out` from the sample `next` on, with one decoder that starts at the sample `first`.
    fn decode_run(&self, first: u64, mut next: u64, mut out: &mut [f32]) -> Result<()> {
        let Stream { codec, packets, .. } = &*self.stream;
        let channels = codec.channels;
        let wanted = first..next + (out.len() / channels) as u64;
        let (mut decode, mut samples) = (codec.decoder()?, Vec::new());
        packets.visit(wanted, codec, &mut |held, packet| {
            check_cancelled()?;
            let decoded = decode(packet, held.end - held.start, &mut samples);
            // A packet of the lead-in may lack what came before it.
            if held.end <= next {
                return Ok(());
            }
            decoded?;
            if held.start > next {
                return Err(damaged(format!("the samples from {next} to {} are lost", held.start)));
            }
            if samples.len() as u64 != (held.end - held.start) * channels as u64 {
                return Err(damaged("a packet is not as long as its header says"));
            }
            let samples = &samples[(next - held.start) as usize * channels..];
            let (part, rest) = {
                let count = samples.len().min(out.len());
                std::mem::take(&mut out).split_at_mut(count)
            };
            part.copy_from_slice(&samples[..part.len()]);
            (next, out) = (held.end, rest);
            Ok(())
        })?;
        out.is_empty().then_some(()).ok_or_else(cut)
    }
}

impl Signal for Recording {
    fn read(&self, start: usize, out: &mut [f32]) -> Result<()> {
        let _span = activity::span("decode_audio");
        let decoded = limits::DECOMPRESSED_BYTES
            .check(size_of_val(out) as u64)
            .and_then(|()| self.decode(start, out));
        decoded
            .map_err(|error| self.name.iter().fold(error.in_step("decode_audio"), Error::in_file))
    }

    fn held_bytes(&self) -> usize {
        self.stream.packets.held_bytes()
    }

    fn stages(&self) -> Vec<String> {
        vec![format!("decode {}", self.stream.codec.name)]
    }
}
