//! Process-wide limits that turn absurd or hostile input into a quick refusal.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{Error, ErrorKind, Result};

pub struct Limit {
    pub name: &'static str,
    value: AtomicU64,
}

/// The size of one record, line or cell.
pub static RECORD_BYTES: Limit = Limit::new("record_bytes", 1 << 30);
/// Width times height of one image.
pub static PIXELS: Limit = Limit::new("pixels", 1 << 28);
/// The packets of one video stream, whether or not they make frames, and the frames of one clip.
pub static VIDEO_FRAMES: Limit = Limit::new("video_frames", 1 << 23);
/// The duration of one video.
pub static VIDEO_SECONDS: Limit = Limit::new("video_seconds", 30 * 24 * 3600);
/// The duration of one sound file.
pub static SOUND_SECONDS: Limit = Limit::new("sound_seconds", 48 * 3600);
/// What one compressed block or member may expand to.
pub static DECOMPRESSED_BYTES: Limit = Limit::new("decompressed_bytes", 1 << 31);
/// The depth of tuples, dicts and lists within one element.
pub static NESTING: Limit = Limit::new("nesting", 64);
/// The longest chain of steps in a pipeline.
pub static STEPS: Limit = Limit::new("steps", 2000);

pub static ALL: [&Limit; 8] = [
    &RECORD_BYTES,
    &PIXELS,
    &VIDEO_FRAMES,
    &VIDEO_SECONDS,
    &SOUND_SECONDS,
    &DECOMPRESSED_BYTES,
    &NESTING,
    &STEPS,
];

impl Limit {
    const fn new(name: &'static str, value: u64) -> Self {
        Self { name, value: AtomicU64::new(value) }
    }

    pub fn get(&self) -> u64 {
        self.value.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.value.store(value, Relaxed);
    }

    pub fn check(&self, found: u64) -> Result<()> {
        let (name, limit) = (self.name, self.get());
        if found <= limit {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Limit, format!("{found} is past the {name} limit of {limit}"))
            .remedy(format!("If the input is sound, raise it with set_limits({name}=...)")))
    }
}
