//! Idle decoders, whose buffers and tables serve the next read of a video like their last.

use std::collections::VecDeque;
use std::sync::Arc;

use headrace_engine::runtime::{PerProcess, default_threads};
use headrace_engine::sync::Mutex;

use crate::ffmpeg::{Decoder, Parameters};

struct Pool {
    /// The latest first.
    idle: Mutex<VecDeque<(Arc<Parameters>, Decoder)>>,
    most: usize,
}

impl Default for Pool {
    fn default() -> Self {
        Self { idle: Mutex::default(), most: 4 + default_threads() }
    }
}

static POOL: PerProcess<Pool> = PerProcess::new();

/// Whether a key frame and the parameters leave nothing of an earlier video in the decoder.
fn can_change_videos(parameters: &Parameters) -> bool {
    match parameters.codec() {
        "h264" | "hevc" => !parameters.extradata().is_empty(),
        codec => matches!(codec, "av1" | "vp8" | "vp9"),
    }
}

pub fn take(wanted: &Arc<Parameters>) -> Option<Decoder> {
    let can_change = can_change_videos(wanted);
    let mut idle = POOL.get().idle.lock();
    let at = idle.iter().position(|(parameters, _)| {
        Arc::ptr_eq(parameters, wanted) || can_change && parameters.are_like(wanted)
    })?;
    idle.remove(at).map(|(_, decoder)| decoder)
}

/// The decoder must have been reset.
pub fn give_back(parameters: Arc<Parameters>, decoder: Decoder) {
    let pool = POOL.get();
    let mut idle = pool.idle.lock();
    idle.push_front((parameters, decoder));
    let oldest = if idle.len() > pool.most { idle.pop_back() } else { None };
    drop(idle);
    drop(oldest);
}
