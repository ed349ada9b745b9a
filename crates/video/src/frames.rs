//! A frame as the source of a lazy image.

use std::sync::Arc;

use headrace_engine::runtime::activity;
use headrace_engine::{DType, Error, Result, Stacked, Value};
use headrace_image::custom::{
    Axis, Filter, Image, Method, Raster, Rect, Source, Weights, convolve, stages,
};

use crate::colour;
use crate::ffmpeg::to_rgb;
use crate::reading::{Claim, claim};
use crate::video::Video;

/// Lazy, upright images of these frames, which are decoded together.
fn images(video: &Video, frames: &[usize], step: &'static str) -> Vec<Value> {
    let (size, orientation) = (video.index.parameters.size(), video.index.orientation);
    let bytes_each = video.held_bytes() / frames.len().max(1) + size_of::<Image>();
    let image = |claim| {
        Image::new(Whole { claim, size, bytes_each }, DType::U8, size, 3).orient(orientation).into()
    };
    claim(video, frames, step).into_iter().map(image).collect()
}

pub fn image(video: &Video, frame: usize, step: &'static str) -> Value {
    images(video, &[frame], step).remove(0)
}

/// There must be at least one frame.
pub fn clip(video: &Video, frames: &[usize], step: &'static str) -> Result<Value> {
    let stacked = Stacked::of(&images(video, frames, step));
    Ok(Value::from(stacked.ok_or_else(|| Error::internal("a clip has no frames"))?).into_clips())
}

#[derive(Clone)]
struct Whole {
    claim: Arc<Claim>,
    /// The video's size. A frame of another is scaled to it.
    size: (usize, usize),
    bytes_each: usize,
}

impl Source for Whole {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        self.claim.with_frame(|frame| {
            let _span = activity::span("convert");
            to_rgb(frame, self.size, region)
        })
    }

    fn resized(&self, part: Rect, size: (usize, usize), filter: Filter) -> Option<Arc<dyn Source>> {
        let resized = Resized { whole: self.clone(), part, size, filter };
        (filter.method != Method::Nearest).then(|| Arc::new(resized) as _)
    }

    fn held_bytes(&self) -> usize {
        self.bytes_each
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        let decode = format!("decode {}", self.claim.video().index.parameters.codec());
        stages(Vec::new(), Some(&decode), region, self.size)
    }
}

/// A part of a frame at another size. Where it can be, it is resized before it is made RGB.
struct Resized {
    whole: Whole,
    part: Rect,
    size: (usize, usize),
    filter: Filter,
}

impl Source for Resized {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        let Self { part, size, filter, .. } = *self;
        let axis = |pixels: usize| Axis { pixels, start: 0.0, len: pixels as f64, reduction: 1 };
        self.whole.claim.with_frame(|frame| {
            let _span = activity::span("resize");
            let (rows, columns) = (region.top..region.bottom(), region.left..region.right());
            let mut down = Weights::resizing(axis(part.height), size.0, rows, filter);
            let mut across = Weights::resizing(axis(part.width), size.1, columns, filter);
            let (rows, columns) = (down.trim(), across.trim());
            let (top, left) = (part.top + rows.start, part.left + columns.start);
            let used = Rect { top, left, height: rows.len(), width: columns.len() };
            match frame
                .planes()
                .filter(|_| frame.size() == self.whole.size && !frame.is_interlaced())
            {
                Some(planes) => colour::resize(frame, planes, used, &down, &across),
                None => convolve::<u8>(&to_rgb(frame, self.whole.size, used)?, &down, &across),
            }
        })
    }

    fn held_bytes(&self) -> usize {
        self.whole.held_bytes()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(self.whole.stages(self.part), Some("resize"), region, self.size)
    }
}
