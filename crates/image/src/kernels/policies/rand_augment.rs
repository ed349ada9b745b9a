//! RandAugment (Cubuk and others, 2019), with torchvision's operations or with timm's.

use headrace_engine::random::Rng;
use headrace_engine::{Error, Result, parameters};
use rand::RngExt;

use super::operations::{Canvas, Operation, USUAL, checked, either_sign};
use super::timm::{Config, Settings, vary};
use crate::kernels::arguments::{PerChannel, require};
use crate::steps::{Recipe, Sampling, Size, Steps, draws};

parameters! {
    pub struct RandAugment as "rand_augment" {
        num_ops: usize = 2,
        magnitude: f64 = 9.0,
        num_magnitude_bins: u32 = 31,
        magnitude_std: f64 = 0.0,
        prob: Option<f64> = None,
        increasing: Option<bool> = None,
        config: Option<Config> = None,
        method: Sampling = Sampling::Nearest,
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl RandAugment {
    /// The settings, if timm's operations are asked for.
    fn of_timm(&self) -> Option<Settings> {
        let Self { num_ops, magnitude, magnitude_std, .. } = *self;
        let spelled_out = self.increasing.map(|increasing| {
            let prob = self.prob.unwrap_or(Settings::DEFAULT.prob);
            Settings { num_ops, magnitude, magnitude_std, prob, increasing, ..Settings::DEFAULT }
        });
        self.config.as_ref().map(|config| config.settings).or(spelled_out)
    }
}

impl Recipe for RandAugment {
    draws!();

    fn check(&self) -> Result<()> {
        let chosen =
            |it: &Self| (it.num_ops, it.magnitude, it.magnitude_std, it.prob, it.increasing);
        if self.config.is_some() && chosen(self) != chosen(&Self::new()) {
            return Err(Error::plan(
                "config sets the operations, their number and their magnitude",
            )
            .remedy("Put all of those in the config, as in 'rand-m9-n3-mstd0.5-inc1'"));
        }
        if let Some(settings) = self.of_timm() {
            return settings.check();
        }
        require("num_ops", self.num_ops, 0..=100)?;
        require("num_magnitude_bins", self.num_magnitude_bins, 2..)?;
        require("magnitude_std", self.magnitude_std, 0.0..)?;
        require("prob", self.prob.unwrap_or(1.0), 0.0..=1.0)?;
        require("magnitude", self.magnitude, 0.0..=f64::from(self.num_magnitude_bins - 1))
    }

    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps> {
        let canvas =
            Canvas { size, sampling: self.method, fill: &self.fill, mask_fill: self.mask_fill };
        if let Some(settings) = self.of_timm() {
            return Ok(checked(settings.draw(&canvas, rng)));
        }
        let most = f64::from(self.num_magnitude_bins - 1);
        Ok(checked((0..self.num_ops).filter_map(|_| {
            self.prob.is_none_or(|prob| rng.random_bool(prob)).then_some(())?;
            let strength = vary(self.magnitude, self.magnitude_std, most, rng) / most;
            let signed = either_sign(strength, rng);
            Operation::one_of_fourteen(rng).step(signed, &USUAL, &canvas)
        })))
    }
}
