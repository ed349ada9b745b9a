//! Symphonia's readers of containers, on a file's contents.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use headrace_engine::runtime::check_cancelled;
use headrace_engine::{Error, Result};
use symphonia::core::codecs::CodecParameters;
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::errors::{Error as TheirError, Result as TheirResult};
use symphonia::core::formats::{FormatOptions, FormatReader, SeekMode, SeekTo, Track, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream};
use symphonia::core::packet::Packet;
use symphonia::core::units::Timestamp;
use symphonia::default::formats as theirs;

use super::Format;
use crate::contents::Contents;
use crate::errors::{damaged, guarded, lacking, unsupported};

/// Reads that follow each other grow from the one size to the other.
const SMALLEST_READ: u64 = 64 << 10;
const LARGEST_READ: u64 = 8 << 20;

struct Source {
    contents: Contents,
    position: u64,
    ahead: Bytes,
    next_read: u64,
    /// A failure of the storage, which the readers would take for the end of the file.
    failure: Arc<OnceLock<Error>>,
}

impl Read for Source {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.ahead.is_empty() {
            let read = self.contents.read_up_to(self.position, self.next_read);
            self.ahead = read.map_err(|error| {
                io::Error::other(self.failure.get_or_init(|| error).to_string())
            })?;
            self.next_read = LARGEST_READ.min(2 * self.next_read);
        }
        let count = out.len().min(self.ahead.len());
        self.ahead.copy_to_slice(&mut out[..count]);
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Source {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.contents.len().saturating_add_signed(offset),
        };
        match position.checked_sub(self.position) {
            Some(skipped) if skipped <= self.ahead.len() as u64 => {
                self.ahead.advance(skipped as usize)
            }
            _ => (self.ahead, self.next_read) = (Bytes::new(), SMALLEST_READ),
        }
        self.position = position;
        Ok(position)
    }
}

impl MediaSource for Source {
    fn is_seekable(&self) -> bool {
        true
    }

    fn byte_len(&self) -> Option<u64> {
        Some(self.contents.len())
    }
}

/// Gives the packets of a file's main sound track.
pub struct Demuxer {
    reader: Box<dyn FormatReader>,
    pub track: Track,
    failure: Arc<OnceLock<Error>>,
    /// Tables that name the same bytes many times would make a small file endless.
    bytes_left: u64,
    /// Whether it may end anywhere, as what a browser records does.
    is_open_ended: bool,
}

fn checked<T>(failure: &OnceLock<Error>, work: impl FnOnce() -> TheirResult<T>) -> Result<T> {
    let result = guarded(work);
    failure.get().cloned().map_or(result, Err)
}

/// Whether a Matroska file's segment leaves its size unstated.
fn has_no_size(head: &[u8]) -> bool {
    let segment = head.windows(4).position(|id| id == b"\x18\x53\x80\x67");
    matches!(segment.map(|at| &head[at + 4..]), Some([0xff, ..] | [1, 0xff, 0xff, 0xff, ..]))
}

impl Demuxer {
    pub fn open(contents: &Contents, format: Format) -> Result<Self> {
        let failure = Arc::new(OnceLock::new());
        let source = Source {
            contents: contents.clone(),
            position: 0,
            ahead: Bytes::new(),
            next_read: SMALLEST_READ,
            failure: failure.clone(),
        };
        let stream = MediaSourceStream::new(Box::new(source), Default::default());
        let options = FormatOptions::default();
        let reader = checked(&failure, || -> TheirResult<Box<dyn FormatReader>> {
            Ok(match format {
                Format::Aiff => Box::new(theirs::AiffReader::try_new(stream, options)?),
                Format::Flac => Box::new(theirs::FlacReader::try_new(stream, options)?),
                Format::Mp3 => Box::new(theirs::MpaReader::try_new(stream, options)?),
                Format::Adts => Box::new(theirs::AdtsReader::try_new(stream, options)?),
                Format::Ogg => Box::new(theirs::OggReader::try_new(stream, options)?),
                Format::Mp4 => Box::new(theirs::IsoMp4Reader::try_new(stream, options)?),
                Format::Matroska => Box::new(theirs::MkvReader::try_new(stream, options)?),
                Format::Wav | Format::Sphere => unreachable!("these have readers of their own"),
            })
        })?;
        let track = reader.default_track(TrackType::Audio).or(reader.first_track(TrackType::Audio));
        let track = track.ok_or_else(|| lacking("sound stream"))?.clone();
        let is_open_ended =
            format == Format::Matroska && has_no_size(&contents.read_up_to(0, 128)?);
        Ok(Self { reader, track, failure, bytes_left: 2 * contents.len(), is_open_ended })
    }

    pub fn parameters(&self) -> Result<AudioCodecParameters> {
        let parameters = self.track.codec_params.as_ref().and_then(CodecParameters::audio);
        parameters.cloned().ok_or_else(|| unsupported("the codec of its sound"))
    }

    pub fn next_packet(&mut self) -> Result<Option<Packet>> {
        loop {
            check_cancelled()?;
            let next = checked(&self.failure, || match self.reader.next_packet() {
                Err(TheirError::IoError(_)) if self.is_open_ended => Ok(None),
                next => next,
            });
            let Some(packet) = next? else { return Ok(None) };
            let left = self.bytes_left.checked_sub(packet.data.len().max(1) as u64);
            self.bytes_left = left.ok_or_else(|| damaged("its packets overlap"))?;
            if packet.track_id == self.track.id && !packet.data.is_empty() {
                return Ok(Some(packet));
            }
        }
    }

    /// Moves to the packet that holds a time of the track's clock.
    pub fn seek(&mut self, time: u64) -> Result<()> {
        let to = SeekTo::Timestamp { ts: Timestamp::new(time as i64), track_id: self.track.id };
        checked(&self.failure, || self.reader.seek(SeekMode::Accurate, to)).map(drop)
    }
}
