//! The functions that paint rectangles over an image.

use headrace_engine::random::{self, Rng};
use headrace_engine::{Result, parameters};
use rand::RngExt;
use smallvec::smallvec;

use super::arguments::{Amount, Interval, POSITIVE, PerChannel, require, sometimes};
use super::resize::random_part;
use crate::pixels::Rect;
use crate::steps::{Paint, Recipe, Size, Step, Steps, draws};

parameters! {
    pub struct RandomErasing as "random_erasing" {
        p: f64 = 0.5,
        scale: Interval = Interval(0.02, 0.33),
        ratio: Interval = Interval(0.3, 3.3),
        value: Paint = Paint::Flat(PerChannel::All(0.0)),
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl Recipe for RandomErasing {
    draws!();

    fn check(&self) -> Result<()> {
        require("p", self.p, 0.0..=1.0)?;
        self.scale.check("scale", 0.0..=1.0)?;
        self.ratio.check("ratio", POSITIVE)
    }

    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps> {
        // As in torchvision, this function's ratio is height over width.
        let ratio = Interval(1.0 / self.ratio.1, 1.0 / self.ratio.0);
        let part = rng.random_bool(self.p).then(|| random_part(size, self.scale, ratio, rng));
        let Some(part) = part.flatten() else { return Ok(Steps::new()) };
        let noise = rng.clone();
        if let Paint::Noise(_) = self.value {
            // The next image must not draw from the numbers that make this one's noise.
            rng.jump();
        }
        Ok(smallvec![Step::Erase {
            parts: vec![part],
            paint: self.value.clone(),
            mask_fill: None,
            noise
        }])
    }
}

parameters! {
    pub struct CoarseDropout as "coarse_dropout" {
        num_holes_range: Amount = Amount::Between(Interval(1.0, 2.0)),
        hole_height_range: Amount = Amount::Between(Interval(0.1, 0.2)),
        hole_width_range: Amount = Amount::Between(Interval(0.1, 0.2)),
        fill: Paint = Paint::Flat(PerChannel::All(0.0)),
        mask_fill: Option<f64> = None,
        p: f64 = 1.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

/// The start and the length of a hole along one axis. Lengths up to 1 are shares of the side.
fn hole(lengths: Interval, side: usize, rng: &mut Rng) -> (usize, usize) {
    let len =
        if lengths.1 > 1.0 { lengths.draw_whole(rng) } else { lengths.draw(rng) * side as f64 };
    let len = (len as usize).clamp(1, side);
    (rng.random_range(0..=side - len), len)
}

impl Recipe for CoarseDropout {
    draws!();

    fn check(&self) -> Result<()> {
        self.num_holes_range.interval().check("num_holes_range", 0.0..=10_000.0)?;
        self.hole_height_range.interval().check("hole_height_range", 0.0..)?;
        self.hole_width_range.interval().check("hole_width_range", 0.0..)?;
        require("p", self.p, 0.0..=1.0)
    }

    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps> {
        let count = self.num_holes_range.interval().draw_whole(rng) as usize;
        let draw = |_| {
            let (top, height) = hole(self.hole_height_range.interval(), size.0, rng);
            let (left, width) = hole(self.hole_width_range.interval(), size.1, rng);
            Rect { top, left, height, width }
        };
        let (parts, noise) = ((0..count).map(draw).collect(), random::rng(rng.random()));
        let step =
            Step::Erase { parts, paint: self.fill.clone(), mask_fill: self.mask_fill, noise };
        Ok(sometimes(self.p, rng, step))
    }
}
