//! A video that is ready to be read, and the indexes of those that were read lately.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use headrace_engine::runtime::{PerProcess, activity, pool};
use headrace_engine::sync::Mutex;
use headrace_engine::{Blob, Error, Result, Value, cache};
use headrace_storage::{File, is_remote};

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

/// Locked while its video is indexed, so that threads do not each do that.
type Place = Arc<Mutex<Option<Known>>>;

#[derive(Default)]
struct Recent {
    /// With the number of each one's latest use, and its size.
    places: HashMap<Key, (Place, u64, usize)>,
    by_use: BTreeMap<u64, Key>,
    uses: u64,
    bytes: usize,
}

static RECENT: PerProcess<Mutex<Recent>> = PerProcess::new();

impl Recent {
    /// Notes a use of `key`, and its index's size if that is given.
    fn visit(&mut self, key: &Key, size: Option<usize>) -> Place {
        self.uses += 1;
        let (place, used, bytes) = self.places.entry(key.clone()).or_default();
        self.by_use.remove(&std::mem::replace(used, self.uses));
        self.by_use.insert(self.uses, key.clone());
        let (place, size) = (place.clone(), size.unwrap_or(*bytes).max(512));
        self.bytes = self.bytes + size - std::mem::replace(bytes, size);
        while self.bytes > INDEX_BYTES && self.by_use.len() > 1 {
            let oldest = self.by_use.pop_first().and_then(|(_, key)| self.places.remove(&key));
            self.bytes -= oldest.map_or(0, |(_, _, bytes)| bytes);
        }
        place
    }
}

fn index_of(input: &Input, stream: usize) -> Result<Arc<Index>> {
    let _span = activity::span("index");
    Index::build(input, stream).map(Arc::new).map_err(|error| input.blame(error))
}

impl Video {
    /// `source` is a path, a URL or a file's bytes, and `stream` counts the file's video streams.
    pub fn open(source: &Value, stream: usize) -> Result<Self> {
        let video = match source {
            Value::Str(path) => Self::stored(path, stream)?,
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

    fn stored(path: &Arc<str>, stream: usize) -> Result<Self> {
        let key = (path.clone(), stream);
        let place = RECENT.get().lock().visit(&key, None);
        let mut known = place.try_lock().unwrap_or_else(|| pool::waiting(|| place.lock()));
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
            _ => {
                let index = index_of(&input, stream)?;
                RECENT.get().lock().visit(&key, Some(index.held_bytes()));
                index
            }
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
