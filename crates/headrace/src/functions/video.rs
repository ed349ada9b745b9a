//! Reading frames of videos, with FFmpeg's libraries from the system or from the folder that
//! `HEADRACE_FFMPEG` names.
//!
//! A clip is frames by height by width by RGB. It is lazy, and the functions of
//! [`image`](super::image) treat its frames alike. A `source` is a path, a URL or a file's bytes.

use headrace_engine::BoundKernel;
use headrace_video::Video;
use headrace_video::kernels::{FrameTimes, RandomClip, ReadClip, ReadFrames};
pub use headrace_video::{EXTENSIONS, Info, set_library_folders};

use super::{apply, run};
use crate::{FromValue, IntoValue, Result, Tensor, Value};

/// The frames `start`, `start + stride` and so on. A negative `start` counts from the end.
pub fn read_clip(
    source: impl IntoValue,
    num_frames: usize,
    start: i64,
    stride: usize,
) -> Result<Value> {
    apply(ReadClip::new(num_frames).with_start(start).with_stride(stride), source)
}

/// [`read_clip`] from a start that is drawn evenly among those where the clip fits.
pub fn random_clip(source: impl IntoValue, num_frames: usize, stride: usize) -> Result<Value> {
    apply(RandomClip::new(num_frames).with_stride(stride), source)
}

/// The clip of the frames with these numbers, in any order.
pub fn read_frames(source: impl IntoValue, indices: &[i64]) -> Result<Value> {
    let indices = Tensor::from_slice(&[indices.len()], indices)?;
    run(&BoundKernel::of(ReadFrames::new())?, &[source.into_value()?, indices.into()])
}

/// The clip of the frames that are on show at these times, in seconds from the first frame.
pub fn read_frames_at(source: impl IntoValue, times: &[f64]) -> Result<Value> {
    let times = Tensor::from_slice(&[times.len()], times)?;
    run(&BoundKernel::of(ReadFrames::new())?, &[source.into_value()?, Value::None, times.into()])
}

/// The number of frames, their size and their rate.
pub fn info(source: impl IntoValue) -> Result<Info> {
    Ok(Video::open(&source.into_value()?, 0)?.info())
}

/// When each frame is first shown, in seconds from the first.
pub fn frame_times(source: impl IntoValue) -> Result<Vec<f64>> {
    FromValue::from_value(apply(FrameTimes::new(), source)?)
}
