//! Blur, noise, JPEG's artefacts and local equalisation.

use headrace_engine::random::Rng;
use headrace_engine::{Error, Result, parameters};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::arguments::{Amount, Interval, POSITIVE, require, sometimes};
use crate::colour::{Change, Grain, Tiles};
use crate::pixels::blur::Gaussian;
use crate::steps::{Recipe, Size, Step, Steps, draws};

/// The widest filter, to each side of a pixel.
pub(super) const MOST_RADIUS: usize = 4096;

/// A count along x and along y, which is the order of torchvision and OpenCV.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a whole number, or one along x and one along y")]
pub enum Counts {
    Both(usize),
    Each(usize, usize),
    One([usize; 1]),
}

impl Counts {
    fn down_and_across(self) -> [usize; 2] {
        match self {
            Self::Both(count) | Self::One([count]) => [count; 2],
            Self::Each(across, down) => [down, across],
        }
    }
}

parameters! {
    pub struct GaussianBlur as "gaussian_blur" {
        kernel_size: Option<Counts> = None,
        sigma: Option<Amount> = None,
        p: f64 = 1.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

/// The blur whose filter reaches three deviations.
pub(super) fn blur_of(sigma: f64) -> Change {
    Change::Blur([Gaussian { sigma, radius: (3.0 * sigma).ceil() as usize }; 2])
}

impl Recipe for GaussianBlur {
    draws!();

    fn check(&self) -> Result<()> {
        for side in self.kernel_size.iter().flat_map(|sides| sides.down_and_across()) {
            require("kernel_size", side, 1..=2 * MOST_RADIUS + 1)?;
            if side % 2 == 0 {
                return Err(Error::plan(format!("kernel_size must be odd, not {side}")));
            }
        }
        let sigmas = POSITIVE.start..=1000.0;
        self.sigma.map_or(Ok(()), |sigma| sigma.interval().check("sigma", sigmas))?;
        require("p", self.p, 0.0..=1.0)
    }

    fn steps(&self, _size: Size, rng: &mut Rng) -> Result<Steps> {
        let sigma = self.sigma.map(|sigma| sigma.interval().draw(rng));
        let change = match self.kernel_size {
            Some(sides) => Change::Blur(sides.down_and_across().map(|side| Gaussian {
                sigma: sigma.unwrap_or(0.15 * side as f64 + 0.35),
                radius: side / 2,
            })),
            None => blur_of(sigma.unwrap_or_else(|| Interval(0.1, 2.0).draw(rng))),
        };
        Ok(sometimes(self.p, rng, Step::Recolour(change)))
    }
}

parameters! {
    pub struct GaussianNoise as "gaussian_noise" {
        mean: f64 = 0.0,
        sigma: Amount = Amount::Fixed(0.1),
        clip: bool = true,
        p: f64 = 1.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl Recipe for GaussianNoise {
    draws!();

    fn check(&self) -> Result<()> {
        self.sigma.interval().check("sigma", 0.0..)?;
        require("p", self.p, 0.0..=1.0)
    }

    fn steps(&self, _size: Size, rng: &mut Rng) -> Result<Steps> {
        let sigma = self.sigma.interval().draw(rng) as f32;
        let grain = Grain { mean: self.mean as f32, sigma, clips: self.clip, seed: rng.random() };
        Ok(sometimes(self.p, rng, Step::Recolour(Change::Noise(grain))))
    }
}

parameters! {
    pub struct JpegQuality as "jpeg_quality" {
        quality: Amount = Amount::Fixed(75.0),
        p: f64 = 1.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl Recipe for JpegQuality {
    draws!();

    fn check(&self) -> Result<()> {
        self.quality.interval().check("quality", 1.0..=100.0)?;
        require("p", self.p, 0.0..=1.0)
    }

    fn steps(&self, _size: Size, rng: &mut Rng) -> Result<Steps> {
        let quality = self.quality.interval().draw_whole(rng) as u8;
        Ok(sometimes(self.p, rng, Step::Recolour(Change::Jpeg { quality })))
    }
}

parameters! {
    pub struct Clahe as "clahe" {
        clip_limit: Amount = Amount::Fixed(4.0),
        tile_grid_size: Counts = Counts::Each(8, 8),
        p: f64 = 1.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl Recipe for Clahe {
    draws!();

    fn check(&self) -> Result<()> {
        self.clip_limit.interval().check("clip_limit", 0.0..)?;
        for count in self.tile_grid_size.down_and_across() {
            require("tile_grid_size", count, 1..=128)?;
        }
        require("p", self.p, 0.0..=1.0)
    }

    fn steps(&self, _size: Size, rng: &mut Rng) -> Result<Steps> {
        let grid = self.tile_grid_size.down_and_across().into();
        let tiles = Tiles { grid, clip_limit: self.clip_limit.interval().draw(rng) };
        Ok(sometimes(self.p, rng, Step::Recolour(Change::Clahe(tiles))))
    }
}
