//! A run of blocks of one size, such as PCM's samples, of which any can be read directly.

use std::ops::Range;

use headrace_engine::Result;
use symphonia::core::codecs::audio::AudioCodecId;
use symphonia::core::codecs::audio::well_known as id;

use super::recording::{Packets, Stream, Visit};
use crate::codecs::Codec;
use crate::contents::Contents;
use crate::errors::{damaged, unsupported};

/// How much is fetched at a time, and how much PCM is converted at a time.
const PIECE: u64 = 8 << 20;
const PACKET: u64 = 8 << 10;

pub struct Blocks {
    pub contents: Contents,
    /// The bytes and the samples of one block.
    pub size: u64,
    pub samples: u64,
}

/// The codec of signed integers of `size` bytes.
pub fn signed(size: u64, is_big_endian: bool) -> Result<AudioCodecId> {
    let both = match size {
        1 => [id::CODEC_ID_PCM_S8; 2],
        2 => [id::CODEC_ID_PCM_S16LE, id::CODEC_ID_PCM_S16BE],
        3 => [id::CODEC_ID_PCM_S24LE, id::CODEC_ID_PCM_S24BE],
        4 => [id::CODEC_ID_PCM_S32LE, id::CODEC_ID_PCM_S32BE],
        _ => return Err(unsupported(format!("PCM with integers of {size} bytes"))),
    };
    Ok(both[usize::from(is_big_endian)])
}

impl Blocks {
    pub fn open(self, codec: AudioCodecId, rate: u32, channels: u16) -> Result<Stream> {
        let codec = Codec::plain(codec, rate, channels)?;
        let count = self.contents.len().checked_div(self.size);
        let count = count.ok_or_else(|| damaged("its header gives samples no size"))?;
        Ok(Stream { codec, played: 0..count * self.samples, packets: Box::new(self) })
    }
}

impl Packets for Blocks {
    fn visit(&self, wanted: Range<u64>, _codec: &Codec, visit: Visit) -> Result<()> {
        let (mut next, end) = (wanted.start / self.samples, wanted.end.div_ceil(self.samples));
        let in_packet = if self.samples == 1 { PACKET.div_ceil(self.size) } else { 1 };
        while next < end {
            let last = end.min(next + PIECE.div_ceil(self.size));
            let piece = self.contents.read(next * self.size..last * self.size)?;
            for packet in piece.chunks((in_packet * self.size) as usize) {
                let start = next;
                next += packet.len() as u64 / self.size;
                visit(start * self.samples..next * self.samples, packet)?;
            }
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.contents.held_bytes()
    }
}
