//! timm's form of RandAugment: its operations, its magnitudes out of ten, and its strings.

use headrace_engine::Result;
use headrace_engine::random::Rng;
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::operations::{Canvas, either_sign};
use crate::colour::Change;
use crate::kernels::arguments::require;
use crate::kernels::degrade::blur_of;
use crate::steps::{Matrix, Step};

#[derive(Clone, Copy, Debug)]
enum Operation {
    AutoContrast,
    Equalize,
    Invert,
    Rotate,
    Posterize,
    Solarize,
    SolarizeAdd,
    Color,
    Contrast,
    Brightness,
    Sharpness,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Desaturate,
    Blur,
}

/// The operations to pick from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Set {
    Usual,
    Weighted,
    Three,
    ThreeWeighted,
}

/// Each operation's weight in each [`Set`].
const WEIGHTS: [(Operation, [u32; 4]); 17] = [
    (Operation::AutoContrast, [1, 5, 0, 1]),
    (Operation::Equalize, [1, 1, 0, 1]),
    (Operation::Invert, [1, 1, 0, 1]),
    (Operation::Rotate, [1, 60, 0, 3]),
    (Operation::Posterize, [1, 1, 0, 1]),
    (Operation::Solarize, [1, 1, 1, 6]),
    (Operation::SolarizeAdd, [1, 1, 0, 0]),
    (Operation::Color, [1, 5, 0, 1]),
    (Operation::Contrast, [1, 1, 0, 1]),
    (Operation::Brightness, [1, 1, 0, 1]),
    (Operation::Sharpness, [1, 5, 0, 1]),
    (Operation::ShearX, [1, 40, 0, 2]),
    (Operation::ShearY, [1, 40, 0, 2]),
    (Operation::TranslateX, [1, 20, 0, 0]),
    (Operation::TranslateY, [1, 20, 0, 0]),
    (Operation::Desaturate, [0, 0, 1, 6]),
    (Operation::Blur, [0, 0, 1, 6]),
];

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub num_ops: usize,
    pub magnitude: f64,
    pub magnitude_std: f64,
    pub magnitude_max: f64,
    pub prob: f64,
    /// Whether every operation grows stronger with the magnitude. Only the usual set has a choice.
    pub increasing: bool,
    pub set: Set,
}

/// A string such as `rand-m9-mstd0.5-inc1`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Config {
    text: String,
    pub(super) settings: Settings,
}

impl From<Config> for String {
    fn from(config: Config) -> Self {
        config.text
    }
}

impl TryFrom<String> for Config {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (mut parts, mut settings) = (text.split('-'), Settings::DEFAULT);
        if parts.next() != Some("rand") || !parts.all(|part| settings.read(part).is_some()) {
            return Err(format!(
                "'{text}' is not 'rand' and then parts such as -m9, -n2, -p0.5, -mstd0.5, \
                 -mmax20, -inc1, -tweights, -t3a or -t3aw"
            ));
        }
        Ok(Self { text, settings })
    }
}

/// A magnitude from a normal distribution, or from 0 to the `mean` if `std` is above 100.
pub fn vary(mean: f64, std: f64, most: f64, rng: &mut Rng) -> f64 {
    let drawn = match std {
        0.0 => mean,
        ..=100.0 => mean + std * rng.sample::<f64, _>(StandardNormal),
        _ => mean * rng.random::<f64>(),
    };
    drawn.clamp(0.0, most)
}

impl Settings {
    pub const DEFAULT: Self = Self {
        num_ops: 2,
        magnitude: 10.0,
        magnitude_std: 0.0,
        magnitude_max: 10.0,
        prob: 0.5,
        increasing: false,
        set: Set::Usual,
    };

    fn read(&mut self, part: &str) -> Option<()> {
        match part.split_at(part.find(|it: char| it.is_ascii_digit()).unwrap_or(part.len())) {
            ("m", number) => self.magnitude = number.parse().ok()?,
            ("n", number) => self.num_ops = number.parse().ok()?,
            ("p", number) => self.prob = number.parse().ok()?,
            ("mstd", number) => self.magnitude_std = number.parse().ok()?,
            ("mmax", number) => self.magnitude_max = number.parse().ok()?,
            ("inc", number) => self.increasing = number.parse::<u32>().ok()? != 0,
            ("tweights", "") => self.set = Set::Weighted,
            ("t", "3a") => self.set = Set::Three,
            ("t", "3aw") => self.set = Set::ThreeWeighted,
            _ => return None,
        }
        Some(())
    }

    pub fn check(&self) -> Result<()> {
        require("num_ops", self.num_ops, 0..=100)?;
        require("magnitude", self.magnitude, 0.0..)?;
        require("magnitude_std", self.magnitude_std, 0.0..)?;
        require("mmax", self.magnitude_max, 1.0..=100.0)?;
        require("prob", self.prob, 0.0..=1.0)
    }

    pub fn draw(&self, canvas: &Canvas<'_>, rng: &mut Rng) -> Vec<Step> {
        let (mut weights, mut steps) = (WEIGHTS.map(|(_, it)| it[self.set as usize]), Vec::new());
        for _ in 0..self.num_ops {
            let total: u32 = weights.iter().sum();
            let mut left = rng.random_range(0..total.max(1));
            let is_hit = |&weight: &u32| left.checked_sub(weight).map(|rest| left = rest).is_none();
            let Some(index) = weights.iter().position(is_hit) else { break };
            // The weighted sets give no operation twice.
            if matches!(self.set, Set::Weighted | Set::ThreeWeighted) {
                weights[index] = 0;
            }
            if rng.random_bool(self.prob) {
                let level =
                    vary(self.magnitude, self.magnitude_std, self.magnitude_max, rng) / 10.0;
                steps.push(self.step(WEIGHTS[index].0, either_sign(level, rng), canvas));
            }
        }
        steps
    }

    /// A `signed` level of 1 or -1 is a magnitude of ten.
    fn step(&self, operation: Operation, signed: f64, canvas: &Canvas<'_>) -> Step {
        let (level, (height, width)) = (signed.abs(), canvas.size);
        let increasing = self.increasing || self.set != Set::Usual;
        let factor =
            if increasing { (1.0 + 0.9 * signed).max(0.1) } else { 0.1 + 1.8 * level } as f32;
        let out_of = |most: f64| {
            let amount = (most * level).floor();
            if increasing { (most - amount).max(0.0) } else { amount }
        };
        let (shear, shift) = ((0.3 * signed).atan().to_degrees(), 0.45 * signed);
        Step::Recolour(match operation {
            Operation::Rotate => return canvas.rotate(30.0 * signed),
            Operation::ShearX => return canvas.warp(Matrix::shear(shear, 0.0)),
            Operation::ShearY => return canvas.warp(Matrix::shear(0.0, shear)),
            Operation::TranslateX => return canvas.warp(Matrix::shift(shift * width as f64, 0.0)),
            Operation::TranslateY => return canvas.warp(Matrix::shift(0.0, shift * height as f64)),
            Operation::AutoContrast => Change::AutoContrast,
            Operation::Equalize => Change::Equalize,
            Operation::Invert => Change::Invert,
            Operation::Posterize => Change::Posterize { bits: (out_of(4.0) as u32).min(8) },
            Operation::Solarize => {
                Change::Solarize { threshold: (out_of(256.0) as f32 - 0.5) / 255.0 }
            }
            Operation::SolarizeAdd => {
                Change::LiftShadows((110.0 * level).floor().min(128.0) as f32 / 255.0)
            }
            Operation::Color => Change::Saturation(factor),
            Operation::Contrast => Change::Contrast(factor),
            Operation::Brightness => Change::Brightness(factor),
            Operation::Sharpness => Change::Sharpness(factor),
            Operation::Desaturate => Change::Saturation(0.5 - 0.5 * level.min(1.0) as f32),
            Operation::Blur => blur_of(0.1 + 1.9 * level.min(1.0)),
        })
    }
}
