//! RandAugment (Cubuk and others, 2019), with torchvision's fourteen operations and strengths.

use headrace_engine::random::Rng;
use headrace_engine::{Call, Result, parameters};
use rand::RngExt;

use super::arguments::{PerChannel, require};
use crate::colour::Change;
use crate::sources::Sampling;
use crate::steps::{Fill, Matrix, Recipe, Size, Step, Steps};

parameters! {
    pub struct RandAugment as "rand_augment" {
        num_ops: usize = 2,
        magnitude: f64 = 9.0,
        num_magnitude_bins: u32 = 31,
        method: Sampling = Sampling::Nearest,
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
        seed: Option<u64> = None,
    }
}

impl RandAugment {
    fn draw(&self, size: Size, rng: &mut Rng) -> Option<Step> {
        let strength = self.magnitude / f64::from(self.num_magnitude_bins - 1);
        let signed = if rng.random() { strength } else { -strength };
        let (shear, factor) = ((0.3 * signed).atan().to_degrees(), (1.0 + 0.9 * signed) as f32);
        let shift = |side: usize| (150.0 / 331.0 * side as f64 * signed).trunc();
        let warp = |matrix| {
            let fill = Fill { image: self.fill.clone(), mask: self.mask_fill };
            Step::Warp { matrix, size, sampling: self.method, fill }
        };
        Some(match rng.random_range(0..14) {
            0 => warp(Matrix::shear(shear, 0.0)),
            1 => warp(Matrix::shear(0.0, shear)),
            2 => warp(Matrix::shift(shift(size.1), 0.0)),
            3 => warp(Matrix::shift(0.0, shift(size.0))),
            4 => warp(Matrix::rotation(30.0 * signed).about_centre(size)),
            5 => Step::Recolour(Change::Brightness(factor)),
            6 => Step::Recolour(Change::Saturation(factor)),
            7 => Step::Recolour(Change::Contrast(factor)),
            8 => Step::Recolour(Change::Sharpness(factor)),
            9 => Step::Recolour(Change::Posterize {
                bits: 8 - (4.0 * strength).round_ties_even() as u32,
            }),
            10 => Step::Recolour(Change::Solarize { threshold: (1.0 - strength) as f32 }),
            11 => Step::Recolour(Change::AutoContrast),
            12 => Step::Recolour(Change::Equalize),
            _ => return None,
        })
    }
}

impl Recipe for RandAugment {
    fn check(&self) -> Result<()> {
        require("num_ops", self.num_ops, 0..=100)?;
        require("num_magnitude_bins", self.num_magnitude_bins, 2..)?;
        require("magnitude", self.magnitude, 0.0..=f64::from(self.num_magnitude_bins - 1))
    }

    fn rng(&self, call: &mut Call) -> Option<Rng> {
        Some(call.rng("rand_augment", self.seed))
    }

    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps> {
        // Checked whatever is drawn, so that a wrong image does not fail only now and then.
        let drawn = (0..self.num_ops).filter_map(|_| self.draw(size, rng));
        Ok([Step::Recolour(Change::Check)].into_iter().chain(drawn).collect())
    }
}
