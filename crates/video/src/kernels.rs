//! The functions of `hr.video`.

use headrace_engine::{
    Call, DType, Error, Kernel, LeafType, Origin, Parameters, Registry, Result, Spec, Tensor,
    Value, input, limits, parameters,
};
use rand::RngExt;

use crate::frames::{clip, image};
use crate::video::Video;

/// A time this near to a frame's start means that frame, since containers round to milliseconds.
const SLACK_SECONDS: f64 = 1.0001e-3;

pub fn register(registry: &mut Registry) {
    registry.declare_kernel::<ReadClip>();
    registry.declare_kernel::<RandomClip>();
    registry.declare_kernel::<ReadFrames>();
    registry.declare_kernel::<VideoInfo>();
    registry.declare_kernel::<FrameTimes>();
}

fn clip_spec(frames: Option<usize>) -> Spec {
    Spec::Leaf(Some(LeafType::Array(DType::U8)), Some(vec![frames, None, None, Some(3)]))
}

/// Evenly spaced frames.
struct Spacing {
    num_frames: usize,
    stride: usize,
    pad: bool,
}

impl Spacing {
    fn check(&self) -> Result<()> {
        if self.num_frames == 0 || self.stride == 0 {
            return Err(Error::plan("num_frames and stride must be at least 1"));
        }
        limits::VIDEO_FRAMES.check(self.num_frames as u64)
    }

    /// From the first frame to the last.
    fn reach(&self) -> usize {
        (self.num_frames - 1).saturating_mul(self.stride)
    }

    fn read(&self, video: &Video, start: usize, step: &'static str) -> Result<Value> {
        let (count, last) = (video.index.frames.len(), start.saturating_add(self.reach()));
        if start >= count || last >= count && !self.pad {
            let error = Error::data(format!(
                "frames {start} to {last} are needed, but the video has only {count}"
            ));
            return Err(video.blame(error.remedy(match start < count {
                true => "Pass pad=True to repeat the last frame, or skip it with ignore_errors",
                false => "Start earlier",
            })));
        }
        let frame = |at: usize| start.saturating_add(at.saturating_mul(self.stride)).min(count - 1);
        clip(video, &Vec::from_iter((0..self.num_frames).map(frame)), step)
    }
}

/// The frame that `index` means, counting from the end if it is negative.
fn frame_at_index(video: &Video, index: i64) -> Result<usize> {
    let count = video.index.frames.len() as i64;
    if !(-count..count).contains(&index) {
        let error = Error::data(format!("frame {index} is needed, but the video has only {count}"));
        return Err(video.blame(error));
    }
    Ok(index.rem_euclid(count) as usize)
}

/// The frame that is on show at `time`.
fn frame_at_time(video: &Video, time: f64) -> Result<usize> {
    let (times, duration) = (&video.index.times, video.index.duration);
    // Times are often stored as float32, which is coarse late in a long video.
    let slack =
        SLACK_SECONDS.min(0.25 / video.index.frame_rate) + time * f64::from(f32::EPSILON) / 2.0;
    if !(-slack..duration).contains(&time) {
        let error = format!("the frame at {time} s is needed, but the video lasts {duration:.3} s");
        return Err(video.blame(Error::data(error).remedy("Count times from the first frame")));
    }
    Ok(times.partition_point(|&start| start <= time + slack).saturating_sub(1))
}

parameters! {
    pub struct ReadClip as "read_clip" {
        num_frames: usize,
        start: i64 = 0,
        stride: usize = 1,
        pad: bool = false,
        stream: usize = 0,
    }
}

impl ReadClip {
    fn spacing(&self) -> Spacing {
        Spacing { num_frames: self.num_frames, stride: self.stride, pad: self.pad }
    }
}

impl Kernel for ReadClip {
    fn prepare(&mut self) -> Result<()> {
        self.spacing().check()
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let video = Video::open(input(inputs, 0)?, self.stream)?;
        let start = usize::try_from(self.start).or_else(|_| frame_at_index(&video, self.start))?;
        self.spacing().read(&video, start, Self::NAME)
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        clip_spec(Some(self.num_frames))
    }
}

parameters! {
    pub struct RandomClip as "random_clip" {
        num_frames: usize,
        stride: usize = 1,
        pad: bool = false,
        stream: usize = 0,
        seed: Option<u64> = None,
    }
}

impl RandomClip {
    fn spacing(&self) -> Spacing {
        Spacing { num_frames: self.num_frames, stride: self.stride, pad: self.pad }
    }
}

impl Kernel for RandomClip {
    fn prepare(&mut self) -> Result<()> {
        self.spacing().check()
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let (mut rng, spacing) = (call.rng(Self::NAME, self.seed), self.spacing());
        let video = Video::open(input(inputs, 0)?, self.stream)?;
        let latest = (video.index.frames.len() - 1).saturating_sub(spacing.reach());
        spacing.read(&video, rng.random_range(0..=latest), Self::NAME)
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        clip_spec(Some(self.num_frames))
    }
}

parameters! {
    /// Its inputs are the source and, optionally, indices and times. One number gives one image.
    pub struct ReadFrames as "read_frames" {
        stream: usize = 0,
    }
}

impl Kernel for ReadFrames {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let given = |at: usize| inputs.get(at).filter(|value| !matches!(value, Value::None));
        if given(1).is_some() && given(2).is_some() {
            return Err(Error::plan("give indices or times, but not both"));
        }
        let video = Video::open(input(inputs, 0)?, self.stream)?;
        let Some(places) = given(1).or(given(2)) else {
            return clip(&video, &Vec::from_iter(0..video.index.frames.len()), Self::NAME);
        };
        let places = match places {
            Value::Nest(_, items) if given(1).is_some() => {
                let indices: Vec<_> = items.iter().map(Value::to_i64).collect::<Result<_>>()?;
                Tensor::from_slice(&[indices.len()], &indices)?
            }
            Value::Nest(_, items) => {
                let times: Vec<_> = items.iter().map(Value::to_f64).collect::<Result<_>>()?;
                Tensor::from_slice(&[times.len()], &times)?
            }
            array => array.to_tensor()?,
        };
        if places.shape().len() > 1 || places.dtype() == DType::Bool {
            return Err(Value::from(places).is_not("a number or a list of numbers"));
        }
        if places.count() == 0 {
            let info = video.info();
            return Ok(Tensor::from_slice::<u8>(&[0, info.height, info.width, 3], &[])?.into());
        }
        let frames: Result<Vec<_>> = match given(1) {
            Some(_) => places.to_i64s()?.into_iter().map(|at| frame_at_index(&video, at)).collect(),
            None => places.to_f64s().into_iter().map(|at| frame_at_time(&video, at)).collect(),
        };
        match (&frames?[..], places.shape()) {
            (&[frame], []) => Ok(image(&video, frame, Self::NAME)),
            (frames, _) => clip(&video, frames, Self::NAME),
        }
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let given = inputs.iter().skip(1).find(|spec| **spec != Spec::of(&Value::None));
        match given.map(|spec| spec.dims().map(Vec::as_slice)) {
            None => clip_spec(None),
            Some(Some(&[frames])) => clip_spec(frames),
            Some(Some([])) => clip_spec(None).unbatched(),
            Some(_) => Spec::Leaf(Some(LeafType::Array(DType::U8)), None),
        }
    }
}

parameters! {
    pub struct VideoInfo as "video_info" {
        stream: usize = 0,
    }
}

impl Kernel for VideoInfo {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let info = Video::open(input(inputs, 0)?, self.stream)?.info();
        let own = |number: Value| number.with_origin(Origin::Python);
        Ok(Value::dict([
            ("num_frames", own((info.num_frames as i64).into())),
            ("height", own((info.height as i64).into())),
            ("width", own((info.width as i64).into())),
            ("fps", own(info.fps.into())),
            ("duration", own(info.duration.into())),
            ("start_time", own(info.start_time.into())),
            ("codec", info.codec.into()),
        ]))
    }
}

parameters! {
    pub struct FrameTimes as "frame_times" {
        stream: usize = 0,
    }
}

impl Kernel for FrameTimes {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let times = &Video::open(input(inputs, 0)?, self.stream)?.index.times;
        Ok(Tensor::from_slice(&[times.len()], times)?.into())
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        Spec::Leaf(Some(LeafType::Array(DType::F64)), Some(vec![None]))
    }
}
