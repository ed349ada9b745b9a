//! The functions that resize.

use headrace_engine::random::Rng;
use headrace_engine::{DType, Error, Result, parameters};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::arguments::{Interval, POSITIVE, PerChannel, require};
use crate::pixels::Rect;
use crate::pixels::weights::{Filter, Method};
use crate::steps::{Fill, Recipe, Size, Step, Steps, draws};

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected (height, width) or one side, in whole pixels")]
pub enum Target {
    Side(usize),
    Both(usize, usize),
}

impl Target {
    pub(super) fn size(self) -> Size {
        match self {
            Self::Side(side) => (side, side),
            Self::Both(height, width) => (height, width),
        }
    }

    pub(super) fn check(self) -> Result<()> {
        require("size", self.size().0.min(self.size().1), 1..)
    }
}

/// The largest size with the proportions of `size` that fits in `frame`.
fn fitted((height, width): Size, frame: Size) -> Size {
    let scale = (frame.0 as f64 / height as f64).min(frame.1 as f64 / width as f64);
    [height, width].map(|side| ((side as f64 * scale).round() as usize).max(1)).into()
}

/// The size whose shorter side is `shorter`, unless the other would then exceed `longer`. It rounds
/// as torchvision does.
fn by_sides(size: Size, shorter: Option<usize>, longer: Option<usize>) -> Size {
    let scaled = |(height, width): Size, to: usize, from: usize| -> Size {
        [height, width].map(|side| (side.saturating_mul(to) / from).max(1)).into()
    };
    let size = shorter.map_or(size, |shorter| scaled(size, shorter, size.0.min(size.1)));
    let limit = longer.filter(|&longer| shorter.is_none() || size.0.max(size.1) > longer);
    limit.map_or(size, |longer| scaled(size, longer, size.0.max(size.1)))
}

parameters! {
    pub struct Resize as "resize" {
        size: Option<Target> = None,
        shorter: Option<usize> = None,
        longer: Option<usize> = None,
        method: Method = Method::Bilinear,
        preserve_aspect_ratio: bool = false,
        antialias: bool = true,
        dtype: Option<DType> = None,
    }
}

impl Recipe for Resize {
    fn check(&self) -> Result<()> {
        if self.size.is_some() == self.shorter.or(self.longer).is_some() {
            return Err(Error::plan("give either a size, or one or both of shorter and longer"));
        }
        require("shorter", self.shorter.unwrap_or(1), 1..)?;
        require("longer", self.longer.unwrap_or(1), 1..)?;
        self.size.map_or(Ok(()), Target::check)
    }

    fn steps(&self, size: Size, _rng: &mut Rng) -> Result<Steps> {
        let size = match self.size {
            None => by_sides(size, self.shorter, self.longer),
            Some(Target::Side(shorter)) => by_sides(size, Some(shorter), None),
            Some(both) if self.preserve_aspect_ratio => fitted(size, both.size()),
            Some(both) => both.size(),
        };
        let filter = Filter { method: self.method, antialias: self.antialias };
        Ok(smallvec![Step::Resize { size, filter, dtype: self.dtype }])
    }

    fn result_size(&self, _size: [Option<usize>; 2]) -> [Option<usize>; 2] {
        match self.size {
            Some(Target::Both(height, width)) if !self.preserve_aspect_ratio => {
                [Some(height), Some(width)]
            }
            _ => [None; 2],
        }
    }

    fn dtype(&self) -> Option<DType> {
        self.dtype
    }
}

parameters! {
    pub struct ResizeWithPad as "resize_with_pad" {
        target_height: usize,
        target_width: usize,
        method: Method = Method::Bilinear,
        antialias: bool = true,
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
    }
}

impl Recipe for ResizeWithPad {
    fn check(&self) -> Result<()> {
        Target::Both(self.target_height, self.target_width).check()
    }

    fn steps(&self, size: Size, _rng: &mut Rng) -> Result<Steps> {
        let frame = (self.target_height, self.target_width);
        let size = fitted(size, frame);
        let filter = Filter { method: self.method, antialias: self.antialias };
        let corner = ((frame.0 - size.0) / 2, (frame.1 - size.1) / 2);
        let fill = Fill { image: self.fill.clone(), mask: self.mask_fill };
        Ok(smallvec![
            Step::Resize { size, filter, dtype: None },
            Step::Pad { corner, size: frame, fill }
        ])
    }

    fn result_size(&self, _size: [Option<usize>; 2]) -> [Option<usize>; 2] {
        [Some(self.target_height), Some(self.target_width)]
    }
}

/// A rectangle of a random share of the area and a random ratio of width to height, unless ten
/// draws in a row do not fit.
pub(super) fn random_part(
    (height, width): Size,
    scale: Interval,
    ratio: Interval,
    rng: &mut Rng,
) -> Option<Rect> {
    (0..10).find_map(|_| {
        let (area, ratio) = ((height * width) as f64 * scale.draw(rng), ratio.draw_ratio(rng));
        let [down, across] =
            [area / ratio, area * ratio].map(|square| square.sqrt().round() as usize);
        ((1..=height).contains(&down) && (1..=width).contains(&across)).then(|| Rect {
            top: rng.random_range(0..=height - down),
            left: rng.random_range(0..=width - across),
            height: down,
            width: across,
        })
    })
}

parameters! {
    pub struct RandomResizedCrop as "random_resized_crop" {
        size: Target,
        scale: Interval = Interval(0.08, 1.0),
        ratio: Interval = Interval(3.0 / 4.0, 4.0 / 3.0),
        method: Method = Method::Bilinear,
        antialias: bool = true,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl Recipe for RandomResizedCrop {
    fn check(&self) -> Result<()> {
        self.size.check()?;
        self.scale.check("scale", 0.0..)?;
        self.ratio.check("ratio", POSITIVE)
    }

    draws!();

    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps> {
        let part = random_part(size, self.scale, self.ratio, rng).unwrap_or_else(|| {
            // The largest central part whose ratio is allowed.
            let ratio = (size.1 as f64 / size.0 as f64).clamp(self.ratio.0, self.ratio.1);
            let height = ((size.1 as f64 / ratio).round() as usize).clamp(1, size.0);
            let width = ((size.0 as f64 * ratio).round() as usize).clamp(1, size.1);
            Rect { top: (size.0 - height) / 2, left: (size.1 - width) / 2, height, width }
        });
        let filter = Filter { method: self.method, antialias: self.antialias };
        Ok(smallvec![
            Step::Crop(part),
            Step::Resize { size: self.size.size(), filter, dtype: None }
        ])
    }

    fn result_size(&self, _size: [Option<usize>; 2]) -> [Option<usize>; 2] {
        <[usize; 2]>::from(self.size.size()).map(Some)
    }
}
