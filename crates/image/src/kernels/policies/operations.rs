//! torchvision's operations, and how strong each can be.

use headrace_engine::random::Rng;
use rand::RngExt;

use crate::colour::Change;
use crate::kernels::PerChannel;
use crate::steps::{Fill, Matrix, Sampling, Size, Step, Steps};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Color,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
    Identity,
    Invert,
}

/// What RandAugment and TrivialAugment pick from. Seeded results rely on the order.
const FOURTEEN: [Operation; 14] = {
    use Operation::*;
    [
        ShearX,
        ShearY,
        TranslateX,
        TranslateY,
        Rotate,
        Brightness,
        Color,
        Contrast,
        Sharpness,
        Posterize,
        Solarize,
        AutoContrast,
        Equalize,
        Identity,
    ]
};

/// What the operations do at full strength.
pub struct Ranges {
    shear: f64,
    /// A share of the side, and pixels.
    shift: (f64, f64),
    degrees: f64,
    factor: f64,
    lost_bits: f64,
}

pub const USUAL: Ranges =
    Ranges { shear: 0.3, shift: (150.0 / 331.0, 0.0), degrees: 30.0, factor: 0.9, lost_bits: 4.0 };
pub const WIDE: Ranges =
    Ranges { shear: 0.99, shift: (0.0, 32.0), degrees: 135.0, factor: 0.99, lost_bits: 6.0 };

/// How the geometric operations resample an image.
pub struct Canvas<'a> {
    pub size: Size,
    pub sampling: Sampling,
    pub fill: &'a PerChannel,
    pub mask_fill: f64,
}

impl Canvas<'_> {
    pub fn warp(&self, matrix: Matrix) -> Step {
        let fill = Fill { image: self.fill.clone(), mask: self.mask_fill };
        Step::Warp { matrix, size: self.size, sampling: self.sampling, fill }
    }

    pub fn rotate(&self, degrees: f64) -> Step {
        self.warp(Matrix::rotation(degrees).about_centre(self.size))
    }
}

pub fn either_sign(strength: f64, rng: &mut Rng) -> f64 {
    if rng.random() { strength } else { -strength }
}

/// The steps after a check, so that a wrong image does not fail only now and then.
pub fn checked(steps: impl IntoIterator<Item = Step>) -> Steps {
    [Step::Recolour(Change::Check)].into_iter().chain(steps).collect()
}

impl Operation {
    pub fn one_of_fourteen(rng: &mut Rng) -> Self {
        FOURTEEN[rng.random_range(0..14u32) as usize]
    }

    /// `signed` is from -1 to 1. The operations that have no opposite ignore its sign.
    pub fn step(self, signed: f64, ranges: &Ranges, canvas: &Canvas<'_>) -> Option<Step> {
        let (strength, (height, width)) = (signed.abs(), canvas.size);
        let shear = (ranges.shear * signed).atan().to_degrees();
        let factor = (1.0 + ranges.factor * signed) as f32;
        let shift =
            |side: usize| ((ranges.shift.0 * side as f64 + ranges.shift.1) * signed).trunc();
        let change = match self {
            Self::Identity => return None,
            Self::ShearX => return Some(canvas.warp(Matrix::shear(shear, 0.0))),
            Self::ShearY => return Some(canvas.warp(Matrix::shear(0.0, shear))),
            Self::TranslateX => return Some(canvas.warp(Matrix::shift(shift(width), 0.0))),
            Self::TranslateY => return Some(canvas.warp(Matrix::shift(0.0, shift(height)))),
            Self::Rotate => return Some(canvas.rotate(ranges.degrees * signed)),
            Self::Brightness => Change::Brightness(factor),
            Self::Color => Change::Saturation(factor),
            Self::Contrast => Change::Contrast(factor),
            Self::Sharpness => Change::Sharpness(factor),
            Self::Posterize => Change::Posterize {
                bits: 8 - (ranges.lost_bits * strength).round_ties_even() as u32,
            },
            Self::Solarize => Change::Solarize { threshold: (1.0 - strength) as f32 },
            Self::AutoContrast => Change::AutoContrast,
            Self::Equalize => Change::Equalize,
            Self::Invert => Change::Invert,
        };
        Some(Step::Recolour(change))
    }
}
