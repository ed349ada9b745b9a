//! File formats. Each finds its sound's exact length without decoding it.

mod blocks;
mod demuxer;
mod flac;
mod listed;
mod mp4;
mod recording;
mod remembered;
mod sphere;
mod trimming;
pub mod wav;

use std::sync::Arc;

use headrace_engine::{Error, Result};

pub use self::recording::Recording;
use crate::contents::Contents;
use crate::cursor::Cursor;
use crate::errors::lacking;

/// How the names of files end that hold only sound.
pub const EXTENSIONS: &[&str] = &[
    "wav", "wave", "flac", "mp3", "ogg", "oga", "opus", "m4a", "m4b", "aac", "aif", "aiff", "aifc",
    "sph", "mka", "weba",
];

/// How much of a file tells its format.
const HEAD: u64 = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Wav,
    Aiff,
    Sphere,
    Flac,
    Mp3,
    Adts,
    Ogg,
    Mp4,
    Matroska,
}

impl Format {
    /// The format that a file starts as.
    pub fn of(head: &[u8]) -> Option<Self> {
        let has = |at: usize, marks: &[&[u8]]| {
            head.get(at..).is_some_and(|rest| marks.iter().any(|mark| rest.starts_with(mark)))
        };
        Some(match *head {
            _ if has(0, &[b"RIFF", b"RIFX", b"RF64", b"BW64"]) && has(8, &[b"WAVE"]) => Self::Wav,
            _ if has(0, &[b"FORM"]) && has(8, &[b"AIFF", b"AIFC"]) => Self::Aiff,
            _ if has(0, &[b"NIST_1A\n"]) => Self::Sphere,
            _ if has(0, &[b"fLaC\0", b"fLaC\x80"]) => Self::Flac,
            _ if has(0, &[b"OggS\0"]) => Self::Ogg,
            [0, _, _, _, b'f', b't', b'y', b'p', ..] => Self::Mp4,
            [0x1a, 0x45, 0xdf, 0xa3, ..] => Self::Matroska,
            [0xff, 0xf0 | 0xf1 | 0xf8 | 0xf9, rates, ..] if rates >> 2 & 15 < 13 => Self::Adts,
            // Layer 2 or 3 of a known version, with a bit rate and a sample rate.
            [0xff, 0xe2..=0xe5 | 0xf2..=0xf5 | 0xfa..=0xfd, rates @ 0x10..0xf0, ..]
                if rates & 12 != 12 =>
            {
                Self::Mp3
            }
            // A tag with a picture may be longer than the head.
            _ => {
                let rest = head.get(id3_size(head)? as usize..);
                rest.filter(|rest| id3_size(rest).is_none()).and_then(Self::of).unwrap_or(Self::Mp3)
            }
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Wav => "WAV",
            Self::Aiff => "AIFF",
            Self::Sphere => "SPHERE",
            Self::Flac => "FLAC",
            Self::Mp3 => "MP3",
            Self::Adts => "AAC",
            Self::Ogg => "Ogg",
            Self::Mp4 => "MP4",
            Self::Matroska => "Matroska",
        }
    }
}

/// The size of the ID3v2 tag that `bytes` start with, if they do.
fn id3_size(bytes: &[u8]) -> Option<u64> {
    let &[b'I', b'D', b'3', 2..=4, _, flags, ref size @ ..] = bytes.first_chunk::<10>()? else {
        return None;
    };
    let size = size.iter().fold(0, |size, &byte| size << 7 | u64::from(byte & 127));
    Some(size + if flags & 16 == 0 { 10 } else { 20 })
}

/// The file without the ID3v1 and APE tags at its end, which a demuxer would take for sound.
fn without_end_tags(contents: &Contents) -> Result<Contents> {
    let tail = contents.tail(160)?;
    let has_id3 = tail.last_chunk::<128>().is_some_and(|tag| tag.starts_with(b"TAG"));
    let mut size = if has_id3 { 128 } else { 0 };
    if let Some(footer) = tail[..tail.len() - size as usize].last_chunk::<32>()
        && footer.starts_with(b"APETAGEX")
    {
        size += Cursor(&footer[12..]).le(4)? + if footer[23] & 128 == 0 { 0 } else { 32 };
    }
    contents.part(0..contents.len().saturating_sub(size))
}

/// Reads a file's headers. With `exact`, a part of the sound will have the same bits as that part
/// of the whole, at any cost.
pub fn open(contents: &Contents, exact: bool) -> Result<Recording> {
    let (format, stream) = find_stream(contents)?;
    Recording::new(format, stream, exact, contents.name())
}

fn find_stream(whole: &Contents) -> Result<(Format, Arc<recording::Stream>)> {
    let (mut contents, mut head) = (whole.clone(), whole.read_up_to(0, HEAD)?);
    while let Some(size) = id3_size(&head) {
        contents = contents.part(size..contents.len())?;
        head = contents.read_up_to(0, HEAD)?;
    }
    // MP3 files often have padding before their first frame.
    let padding = head.iter().take_while(|&&byte| byte == 0).count();
    let is_mp3 = contents.len() < whole.len() || Format::of(&head[padding..]) == Some(Format::Mp3);
    let format = Format::of(&head).or(is_mp3.then_some(Format::Mp3)).ok_or_else(|| {
        if head.is_empty() {
            return lacking("contents: it is empty");
        }
        let start = head[..head.len().min(16)].escape_ascii();
        Error::data(format!("not sound in a known format: it starts with \"{start}\""))
            .remedy("Use WAV, AIFF, FLAC, MP3, Ogg, Opus, AAC, MP4, Matroska or WebM")
    })?;
    let stream = match format {
        Format::Wav => wav::open(&contents).map(Arc::new),
        Format::Sphere => sphere::open(&contents).map(Arc::new),
        Format::Flac => flac::open(&without_end_tags(&contents)?).map(Arc::new),
        Format::Mp3 | Format::Adts => {
            remembered::stream(whole, || listed::open(&without_end_tags(&contents)?, format))
        }
        _ => remembered::stream(whole, || listed::open(&contents, format)),
    };
    Ok((format, stream?))
}
