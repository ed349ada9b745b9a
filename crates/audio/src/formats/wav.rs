//! WAV's header. Symphonia's reader refuses the big-endian and the 64-bit forms, and files whose
//! sizes were never filled in.

use bytes::Bytes;
use headrace_engine::{Error, Result};
use symphonia::core::codecs::audio::well_known as id;

use super::blocks::{Blocks, signed};
use super::recording::Stream;
use super::{Format, listed};
use crate::contents::Contents;
use crate::cursor::Cursor;
use crate::errors::unsupported;

const INTEGER: u64 = 1;
const MS_ADPCM: u64 = 2;
const FLOAT: u64 = 3;
const A_LAW: u64 = 6;
const MU_LAW: u64 = 7;
const IMA_ADPCM: u64 = 0x11;
const MP3: u64 = 0x55;
const EXTENSIBLE: u64 = 0xfffe;

/// What FFmpeg, SoX and arecord put for the size when they write to a pipe.
fn is_placeholder(size: u64) -> bool {
    size == 0xffff_ffff || (0x7fff_e000..=0x8000_0000).contains(&size)
}

/// The bodies of the `fmt` and the `data` chunk.
fn find_chunks(contents: &Contents, is_big_endian: bool) -> Result<(Bytes, Contents)> {
    let size_in = |header: &[u8]| Cursor(&header[4..]).number(4, is_big_endian);
    let stated_end = 8 + size_in(&contents.read(0..8)?)?;
    let (mut at, mut format, mut data, mut long_size) = (12, None, None, None);
    loop {
        if let (Some(format), Some(data)) = (&format, &data) {
            return Ok((Bytes::clone(format), Contents::clone(data)));
        }
        let header = contents.read(at..at + 8)?;
        let (mut size, body) = (size_in(&header)?, at + 8);
        match &header[..4] {
            b"fmt " => format = Some(contents.read(body..body + size.min(40))?),
            b"ds64" => long_size = Some(Cursor(&contents.read(body + 8..body + 16)?).le(8)?),
            b"data" => {
                let rest = contents.len() - body;
                // A recorder that was stopped never filled in the sizes.
                let is_unfinished = stated_end <= body || stated_end > contents.len();
                size = match long_size {
                    Some(0) => rest,
                    Some(size) => size.min(rest + 1),
                    None if size == 0 && is_unfinished => rest,
                    None if size > rest && is_placeholder(size) => rest,
                    None => size,
                };
                data = Some(contents.part(body..body + size)?);
            }
            _ => {}
        }
        at = body + size + size % 2;
    }
}

pub(super) fn open(contents: &Contents) -> Result<Stream> {
    let is_big_endian = contents.read(0..4)?.starts_with(b"RIFX");
    let (format, contents) = find_chunks(contents, is_big_endian)?;
    let field = |at, size| Cursor(&format).skip(at)?.number(size, is_big_endian);
    let (channels, rate, block, bits) = (field(2, 2)?, field(4, 4)?, field(12, 2)?, field(14, 2)?);
    let tag = if field(0, 2)? == EXTENSIBLE { field(24, 4)? } else { field(0, 2)? };
    // Samples of 24 bits may be stored in 32. Some writers get the block's size wrong, though.
    let size = if bits == 24 && block == 4 * channels { 4 } else { bits.div_ceil(8) };
    let by_order = |both: [_; 2]| both[usize::from(is_big_endian)];
    let codec = match (tag, size) {
        (INTEGER, 1) => id::CODEC_ID_PCM_U8,
        (INTEGER, _) => signed(size, is_big_endian)?,
        (FLOAT, 4) => by_order([id::CODEC_ID_PCM_F32LE, id::CODEC_ID_PCM_F32BE]),
        (FLOAT, 8) => by_order([id::CODEC_ID_PCM_F64LE, id::CODEC_ID_PCM_F64BE]),
        (A_LAW, 1) => id::CODEC_ID_PCM_ALAW,
        (MU_LAW, 1) => id::CODEC_ID_PCM_MULAW,
        (MS_ADPCM, _) if bits == 4 => id::CODEC_ID_ADPCM_MS,
        (IMA_ADPCM, _) if bits == 4 => id::CODEC_ID_ADPCM_IMA_WAV,
        (MP3, _) => return listed::open(&contents, Format::Mp3),
        _ => return Err(unsupported(format!("WAV's encoding {tag:#06x} of {bits} bits"))),
    };
    // An ADPCM block has a header for each channel, which holds the first samples.
    let after = |header| 2 * (block / channels.max(1)).saturating_sub(header);
    let (size, samples) = match tag {
        MS_ADPCM => (block, 2 + after(7)),
        IMA_ADPCM => (block, 1 + after(4)),
        _ => (size * channels, 1),
    };
    Blocks { contents, size, samples }.open(codec, rate as u32, channels as u16)
}

/// A file of interleaved `samples`: integers of `bits` bits, which clip, or else float32.
pub fn encode(samples: &[f32], rate: u32, channels: usize, bits: Option<u32>) -> Result<Vec<u8>> {
    let size = bits.unwrap_or(32) as usize / 8;
    let (length, stride) = (samples.len() * size, channels * size);
    if length > u32::MAX as usize - 44 {
        return Err(Error::data("a WAV file holds less than 4 GiB").remedy("Save it in parts"));
    }
    let mut file = Vec::with_capacity(45 + length);
    let mut put = |text: &[u8], numbers: &[(usize, usize)]| {
        file.extend(text);
        numbers.iter().for_each(|&(number, size)| file.extend(&number.to_le_bytes()[..size]));
    };
    let (tag, rate) = (bits.map_or(FLOAT, |_| INTEGER) as usize, rate as usize);
    put(b"RIFF", &[(36 + length + length % 2, 4)]);
    put(b"WAVEfmt ", &[(16, 4), (tag, 2), (channels, 2), (rate, 4), (rate * stride, 4)]);
    put(b"", &[(stride, 2), (8 * size, 2)]);
    put(b"data", &[(length, 4)]);
    let full = bits.map(|bits| f64::from(1u32 << (bits - 1)));
    for &sample in samples {
        let word = full.map_or(sample.to_bits(), |full| {
            (f64::from(sample) * full).round_ties_even().clamp(-full, full - 1.0) as i32 as u32
        });
        file.extend(&word.to_le_bytes()[..size]);
    }
    file.resize(44 + length + length % 2, 0);
    Ok(file)
}
