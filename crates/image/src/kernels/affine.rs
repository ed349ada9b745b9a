//! The functions that rotate, shift, zoom and shear.

use headrace_engine::random::Rng;
use headrace_engine::{Result, parameters};
use smallvec::smallvec;

use super::arguments::{Interval, POSITIVE, PerChannel, Spread, require};
use crate::steps::{Fill, Matrix, Recipe, Sampling, Size, Step, Steps, draws};

const SHEARS: std::ops::RangeInclusive<f64> = -89.0..=89.0;

parameters! {
    pub struct Affine as "affine" {
        angle: f64 = 0.0,
        translate: (f64, f64) = (0.0, 0.0),
        scale: f64 = 1.0,
        shear: (f64, f64) = (0.0, 0.0),
        expand: bool = false,
        method: Sampling = Sampling::Bilinear,
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
    }
}

impl Recipe for Affine {
    fn check(&self) -> Result<()> {
        require("shear", self.shear.0, SHEARS)?;
        require("shear", self.shear.1, SHEARS)?;
        require("scale", self.scale, POSITIVE)
    }

    fn steps(&self, mut size: Size, _rng: &mut Rng) -> Result<Steps> {
        let mut matrix = Matrix::shear(self.shear.0, self.shear.1)
            .then(Matrix::rotation(self.angle))
            .then(Matrix::scale(self.scale, self.scale))
            .about_centre(size);
        if self.expand {
            let (height, width) = (size.0 as f64, size.1 as f64);
            let [left, top, right, bottom] = matrix.bounds([0.0, 0.0, width, height]);
            size = [bottom - top, right - left]
                .map(|side| (side - 1e-6).ceil().max(1.0) as usize)
                .into();
            matrix = matrix
                .then(Matrix::shift((size.1 as f64 - width) / 2.0, (size.0 as f64 - height) / 2.0));
        }
        let matrix = matrix.then(Matrix::shift(self.translate.0, self.translate.1));
        let fill = Fill { image: self.fill.clone(), mask: self.mask_fill };
        Ok(smallvec![Step::Warp { matrix, size, sampling: self.method, fill }])
    }

    fn result_size(&self, size: [Option<usize>; 2]) -> [Option<usize>; 2] {
        if self.expand { [None; 2] } else { size }
    }
}

parameters! {
    pub struct RandomAffine as "random_affine" {
        degrees: Spread = Spread::Reach(0.0),
        translate: (f64, f64) = (0.0, 0.0),
        scale: Interval = Interval(1.0, 1.0),
        shear: Spread = Spread::Reach(0.0),
        method: Sampling = Sampling::Bilinear,
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl Recipe for RandomAffine {
    fn check(&self) -> Result<()> {
        self.degrees.about_zero().check("degrees", ..)?;
        require("translate", self.translate.0, 0.0..=1.0)?;
        require("translate", self.translate.1, 0.0..=1.0)?;
        self.scale.check("scale", POSITIVE)?;
        self.shear.about_zero().check("shear", SHEARS)
    }

    draws!();

    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps> {
        let mut shift =
            |share: f64, side: usize| (Interval(-share, share).draw(rng) * side as f64).round();
        let drawn = Affine {
            translate: (shift(self.translate.0, size.1), shift(self.translate.1, size.0)),
            angle: self.degrees.about_zero().draw(rng),
            scale: self.scale.draw(rng),
            shear: (self.shear.about_zero().draw(rng), 0.0),
            expand: false,
            method: self.method,
            fill: self.fill.clone(),
            mask_fill: self.mask_fill,
        };
        drawn.steps(size, rng)
    }
}
