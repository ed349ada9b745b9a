//! NIST's SPHERE, which TIMIT and other speech corpora use, often under the name `.WAV`.

use headrace_engine::Result;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_PCM_ALAW, CODEC_ID_PCM_MULAW};

use super::blocks::{Blocks, signed};
use super::recording::Stream;
use crate::contents::Contents;
use crate::errors::{damaged, unsupported};

pub fn open(contents: &Contents) -> Result<Stream> {
    let start = String::from_utf8_lossy(&contents.read(8..15)?).trim().parse::<u64>();
    let start = start.map_err(|_| damaged("its SPHERE header has no size"))?;
    let header = contents.read(0..start)?;
    let header = String::from_utf8_lossy(&header);
    // A line is a name, a type and a value.
    let field = |name: &str| {
        let mut lines = header.lines().map(str::split_whitespace);
        lines.find_map(|mut words| (words.next()? == name).then(|| words.nth(1))?)
    };
    let number = |name: &str| {
        let found = field(name).and_then(|text| text.parse::<u32>().ok());
        found.ok_or_else(|| damaged(format!("its SPHERE header has no {name}")))
    };
    let is_big_endian = field("sample_byte_format").is_some_and(|order| !order.starts_with('0'));
    let (codec, size) = match field("sample_coding").unwrap_or("pcm") {
        "pcm" => {
            let size = number("sample_n_bytes")?.into();
            (signed(size, is_big_endian)?, size)
        }
        "ulaw" | "mu-law" => (CODEC_ID_PCM_MULAW, 1),
        "alaw" => (CODEC_ID_PCM_ALAW, 1),
        other => return Err(unsupported(format!("SPHERE's encoding {other:?}"))),
    };
    let channels = number("channel_count")?.try_into().unwrap_or(u16::MAX);
    let size = size * u64::from(channels);
    let contents = contents.part(start..start + size * u64::from(number("sample_count")?))?;
    Blocks { contents, size, samples: 1 }.open(codec, number("sample_rate")?, channels)
}
