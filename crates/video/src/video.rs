//! A video that is ready to be read, and the indexes of those that were read lately.

use std::sync::Arc;
use std::time::{Duration, Instant};

use headrace_engine::runtime::activity;
use headrace_engine::{Blob, Error, Result, Value, cache};
use headrace_storage::{File, Recent, is_remote};

use crate::decoding::Decoding;
use crate::index::Index;
use crate::input::Input;

/// What the remembered indexes may take, which is about seven million frames.
const INDEX_BYTES: usize = 256 << 20;
/// For so long, a store is not asked again whether a file has changed. Reading it still checks.
const TRUSTED: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Video {
    pub(crate) input: Input,
    pub(crate) index: Arc<Index>,
}

/// What `hr.video.info` tells.
#[derive(Clone, Debug, PartialEq)]
pub struct Info {
    /// How many frames can be read.
    pub num_frames: usize,
    /// Of the upright frames.
    pub height: usize,
    /// Of the upright frames.
    pub width: usize,
    /// The mean number of frames in a second.
    pub fps: f64,
    /// In seconds, from the first frame to the end of the last.
    pub duration: f64,
    /// The container's time of the first frame, which other times count from.
    pub start_time: f64,
    /// FFmpeg's name for the codec.
    pub codec: &'static str,
}

/// A path, and the number of a video stream in its file.
type Key = (Arc<str>, usize);

struct Known {
    file: File,
    checked: Instant,
    index: Arc<Index>,
}

static RECENT: Recent<Key, Known> = Recent::new(INDEX_BYTES, |known| known.index.held_bytes());

fn index_of(input: &Input, stream: usize) -> Result<Arc<Index>> {
    let _span = activity::span("index");
    Index::build(input, stream).map(Arc::new).map_err(|error| input.blame(error))
}

impl Video {
    /// `source` is a path, a URL or a file's bytes, and `stream` counts the file's video streams.
    pub fn open(source: &Value, stream: usize) -> Result<Self> {
        let video = match source {
            Value::Str(path) => {
                RECENT.with(&(path.clone(), stream), |known| Self::stored(path, stream, known))?
            }
            Value::Bytes(blob) => Self::in_memory(blob, stream)?,
            other => {
                return Err(other
                    .is_not("the path or the bytes of one video")
                    .remedy("Read clips before batching"));
            }
        };
        // The index may have been made under other limits.
        video.index.check_limits().map_err(|error| video.blame(error))?;
        Ok(video)
    }

    fn in_memory(blob: &Blob, stream: usize) -> Result<Self> {
        let input = Input::Memory(blob.clone());
        let may_be_path = blob.file.is_none()
            && (1..1024).contains(&blob.data.len())
            && str::from_utf8(&blob.data).is_ok();
        match index_of(&input, stream) {
            Ok(index) => Ok(Self { input, index }),
            Err(error) if may_be_path => {
                Err(error.remedy("Bytes are taken for a file's contents, so .decode() a path"))
            }
            Err(error) => Err(error),
        }
    }

    fn stored(path: &str, stream: usize, known: &mut Option<Known>) -> Result<Self> {
        let (file, checked) = match &*known {
            Some(known) if is_remote(path) && known.checked.elapsed() < TRUSTED => {
                (known.file.clone(), known.checked)
            }
            _ => (File::stat(path)?, Instant::now()),
        };
        if cache::is_listening() {
            // A cache depends on the file even if nothing more is read from it.
            file.read_ranges(&[])?;
        }
        let input = Input::Stored(file.clone());
        let index = match known.take() {
            Some(known) if known.file.stamp() == file.stamp() => known.index,
            _ => index_of(&input, stream)?,
        };
        *known = Some(Known { file, checked, index: index.clone() });
        Ok(Self { input, index })
    }

    pub fn info(&self) -> Info {
        let index = &self.index;
        let (height, width) = index.orientation.swap(index.parameters.size());
        Info {
            num_frames: index.frames.len(),
            height,
            width,
            fps: index.frame_rate,
            duration: index.duration,
            start_time: index.start_time,
            codec: index.parameters.codec(),
        }
    }

    pub fn key_frames(&self) -> usize {
        self.index.entries.iter().filter(|entry| entry.is_key && entry.is_shown).count()
    }

    /// Decodes every frame, and keeps none.
    pub fn verify(&self) -> Result<()> {
        let count = self.index.frames.len();
        let decode = || {
            let mut decoding = Decoding::new(self, (0..count).collect(), false)?;
            (0..count).try_for_each(|_| decoding.advance().map(drop))
        };
        decode().map_err(|error| self.blame(error))
    }

    pub(crate) fn blame(&self, error: Error) -> Error {
        self.input.blame(error)
    }

    /// The memory that only this handle keeps.
    pub(crate) fn held_bytes(&self) -> usize {
        match &self.input {
            Input::Memory(blob) => blob.data.len() + self.index.held_bytes(),
            Input::Stored(_) => 0,
        }
    }
}
