//! The functions that change colours.

use headrace_engine::random::Rng;
use headrace_engine::{Call, DType, Result, parameters};
use rand::RngExt;
use rand::seq::SliceRandom;
use smallvec::smallvec;

use super::arguments::{Interval, Spread, require, sometimes};
use crate::colour::Change;
use crate::steps::{Recipe, Size, Step, Steps, draws};

/// A function that makes one change, from parameters that each have bounds.
macro_rules! fixed {
    ($name:ident $text:literal { $($field:ident: $type:ty $(= $default:literal)?, in $bounds:expr);* } => $change:expr $(, $extra:item)?) => {
        parameters! {
            pub struct $name as $text { $($field: $type $(= $default)?),* }
        }

        impl Recipe for $name {
            fn check(&self) -> Result<()> {
                $(require(stringify!($field), self.$field, $bounds)?;)*
                Ok(())
            }

            fn steps(&self, _size: Size, _rng: &mut Rng) -> Result<Steps> {
                let Self { $($field),* } = *self;
                Ok(smallvec![Step::Recolour($change)])
            }

            $($extra)?
        }
    };
}

fixed!(AdjustBrightness "adjust_brightness" { delta: f32, in .. } => Change::AddBrightness(delta));
fixed!(AdjustContrast "adjust_contrast" { contrast_factor: f32, in .. } => Change::ChannelContrast(contrast_factor));
fixed!(AdjustSaturation "adjust_saturation" { saturation_factor: f32, in 0.0.. } => Change::HsvSaturation(saturation_factor));
fixed!(AdjustHue "adjust_hue" { delta: f32, in -1.0..=1.0 } => Change::Hue(delta));
fixed!(AdjustGamma "adjust_gamma" { gamma: f32 = 1.0, in 0.0..; gain: f32 = 1.0, in 0.0.. } => Change::Gamma { gamma, gain });
fixed!(AdjustSharpness "adjust_sharpness" { sharpness_factor: f32, in 0.0.. } => Change::Sharpness(sharpness_factor));
fixed!(Posterize "posterize" { bits: u32, in 0..=8 } => Change::Posterize { bits });
fixed!(Invert "invert" {} => Change::Invert);
fixed!(Autocontrast "autocontrast" {} => Change::AutoContrast);
fixed!(Equalize "equalize" {} => Change::Equalize);
fixed!(RgbToGrayscale "rgb_to_grayscale" {} => Change::Channels(1), fn channels(&self) -> Option<usize> { Some(1) });
fixed!(GrayscaleToRgb "grayscale_to_rgb" {} => Change::Channels(3), fn channels(&self) -> Option<usize> { Some(3) });
fixed!(PerImageStandardization "per_image_standardization" {} => Change::Standardize, fn dtype(&self) -> Option<DType> { Some(DType::F32) });

/// A function that makes one change by an amount drawn from an interval.
macro_rules! random {
    ($name:ident $text:literal { $($field:ident = $bounds:expr),* } $interval:expr => $change:path) => {
        parameters! {
            pub struct $name as $text { $($field: f64,)* seed: Option<u64> = None, per_image: bool = true }
        }

        impl Recipe for $name {
            fn check(&self) -> Result<()> {
                let Self { $($field,)* .. } = *self;
                $(require(stringify!($field), $field, $bounds)?;)*
                Ok(())
            }

            draws!();

            fn steps(&self, _size: Size, rng: &mut Rng) -> Result<Steps> {
                let Self { $($field,)* .. } = *self;
                Ok(smallvec![Step::Recolour($change($interval.draw(rng) as f32))])
            }
        }
    };
}

random!(RandomBrightness "random_brightness" { max_delta = 0.0.. }
    Interval(-max_delta, max_delta) => Change::AddBrightness);
random!(RandomContrast "random_contrast" { lower = 0.0.., upper = lower.. }
    Interval(lower, upper) => Change::ChannelContrast);
random!(RandomSaturation "random_saturation" { lower = 0.0.., upper = lower.. }
    Interval(lower, upper) => Change::HsvSaturation);
random!(RandomHue "random_hue" { max_delta = 0.0..=0.5 }
    Interval(-max_delta, max_delta) => Change::Hue);

parameters! {
    pub struct Solarize as "solarize" {
        threshold: f32,
        p: f64 = 1.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl Recipe for Solarize {
    fn check(&self) -> Result<()> {
        require("threshold", self.threshold, 0.0..)?;
        require("p", self.p, 0.0..=1.0)
    }

    /// It takes no generator unless it needs one, as that would change what later functions draw.
    fn rng(&self, call: &mut Call) -> Option<Rng> {
        (self.p < 1.0).then(|| call.rng("solarize", self.seed))
    }

    fn per_image(&self) -> bool {
        self.per_image
    }

    fn steps(&self, _size: Size, rng: &mut Rng) -> Result<Steps> {
        let change = match self.threshold {
            threshold @ ..=1.0 => Change::Solarize { threshold },
            level => Change::SolarizeLevel(level),
        };
        Ok(sometimes(self.p, rng, Step::Recolour(change)))
    }
}

parameters! {
    pub struct ColorJitter as "color_jitter" {
        brightness: Spread = Spread::Reach(0.0),
        contrast: Spread = Spread::Reach(0.0),
        saturation: Spread = Spread::Reach(0.0),
        hue: Spread = Spread::Reach(0.0),
        p: f64 = 1.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl ColorJitter {
    fn factors(&self) -> [Interval; 3] {
        [self.brightness, self.contrast, self.saturation].map(Spread::of_factor)
    }
}

impl Recipe for ColorJitter {
    fn check(&self) -> Result<()> {
        for (name, factor) in ["brightness", "contrast", "saturation"].iter().zip(self.factors()) {
            factor.check(name, 0.0..)?;
        }
        self.hue.about_zero().check("hue", -0.5..=0.5)?;
        require("p", self.p, 0.0..=1.0)
    }

    draws!();

    fn steps(&self, _size: Size, rng: &mut Rng) -> Result<Steps> {
        let [brightness, contrast, saturation] =
            self.factors().map(|factor| factor.draw(rng) as f32);
        let hue = self.hue.about_zero().draw(rng) as f32;
        let mut changes = [
            (brightness != 1.0).then_some(Change::Brightness(brightness)),
            (contrast != 1.0).then_some(Change::Contrast(contrast)),
            (saturation != 1.0).then_some(Change::Saturation(saturation)),
            (hue != 0.0).then_some(Change::Hue(hue)),
        ];
        changes.shuffle(rng);
        let applies = rng.random_bool(self.p);
        Ok(changes.into_iter().flatten().filter(|_| applies).map(Step::Recolour).collect())
    }
}

parameters! {
    pub struct RandomGrayscale as "random_grayscale" {
        p: f64 = 0.1,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl Recipe for RandomGrayscale {
    fn check(&self) -> Result<()> {
        require("p", self.p, 0.0..=1.0)
    }

    draws!();

    fn steps(&self, _size: Size, rng: &mut Rng) -> Result<Steps> {
        Ok(sometimes(self.p, rng, Step::Recolour(Change::Desaturate)))
    }
}
