//! TrivialAugment (Müller and Hutter, 2021), with the wide ranges.

use headrace_engine::random::Rng;
use headrace_engine::{Result, parameters};
use rand::RngExt;

use super::operations::{Canvas, Operation, WIDE, checked, either_sign};
use crate::kernels::arguments::{PerChannel, require};
use crate::steps::{Recipe, Sampling, Size, Steps, draws};

parameters! {
    pub struct TrivialAugment as "trivial_augment" {
        num_magnitude_bins: u32 = 31,
        method: Sampling = Sampling::Nearest,
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl Recipe for TrivialAugment {
    draws!();

    fn check(&self) -> Result<()> {
        require("num_magnitude_bins", self.num_magnitude_bins, 2..)
    }

    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps> {
        let canvas =
            Canvas { size, sampling: self.method, fill: &self.fill, mask_fill: self.mask_fill };
        let most = self.num_magnitude_bins - 1;
        let signed = either_sign(f64::from(rng.random_range(0..=most)) / f64::from(most), rng);
        Ok(checked(Operation::one_of_fourteen(rng).step(signed, &WIDE, &canvas)))
    }
}
