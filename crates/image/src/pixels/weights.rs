//! Which input pixels make each output pixel along one axis, and in what shares.

use std::f64::consts::PI;
use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Nearest,
    Bilinear,
    Bicubic,
    Area,
    Lanczos3,
    Lanczos5,
}

#[derive(Clone, Copy, Debug)]
pub struct Filter {
    pub method: Method,
    pub antialias: bool,
}

/// An axis of the input.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub pixels: usize,
    /// The stretch that the output covers. In a reduced image its ends fall within pixels.
    pub start: f64,
    pub len: f64,
    /// The side of the squares that each pixel is already the mean of.
    pub reduction: usize,
}

/// For each output position, a run of input positions and their weights, which sum to one.
#[derive(Default)]
pub struct Weights {
    pub runs: Vec<Range<usize>>,
    /// The weights of all the runs, end to end.
    pub shares: Vec<f64>,
}

impl Weights {
    /// The weights for the positions `wanted` of an axis that is resized to `size`.
    pub fn resizing(axis: Axis, size: usize, wanted: Range<usize>, filter: Filter) -> Self {
        let scale = axis.len / size as f64;
        // Decoding at reduced scale has blurred already, so the filter gives up that much variance.
        let blurred = (1.0 - (axis.reduction as f64).powi(-2)) / 2.0;
        let width = if filter.antialias { (scale * scale - blurred).max(1.0).sqrt() } else { 1.0 };
        let centres = wanted.map(|position| axis.start + (position as f64 + 0.5) * scale);
        let (pixels, per_pixel) = (axis.pixels, 1.0 / width);
        match filter.method {
            Method::Nearest | Method::Bilinear => {
                Self::new(centres, pixels, width, |x| 1.0 - x * per_pixel)
            }
            Method::Bicubic => Self::new(centres, pixels, 2.0 * width, |x| cubic(x * per_pixel)),
            Method::Area => {
                let radius = (scale + 1.0) / 2.0;
                Self::new(centres, pixels, radius, |x| (radius - x).min(scale).min(1.0))
            }
            Method::Lanczos3 | Method::Lanczos5 => {
                let lobes = if filter.method == Method::Lanczos3 { 3.0 } else { 5.0 };
                let lanczos = |x| sinc(x * per_pixel) * sinc(x * per_pixel / lobes);
                Self::new(centres, pixels, lobes * width, lanczos)
            }
        }
    }

    /// `weight` takes a distance less than `radius`. Pixel `i` has its centre at `i + 0.5`.
    pub fn new(
        centres: impl ExactSizeIterator<Item = f64>,
        pixels: usize,
        radius: f64,
        weight: impl Fn(f64) -> f64,
    ) -> Self {
        let mut weights = Self::with_capacity(centres.len(), pixels, radius);
        for centre in centres {
            let first = ((centre - radius + 0.5) as usize).min(pixels - 1);
            let end = ((centre + radius + 0.5 - 1e-9) as usize).clamp(first + 1, pixels);
            weights.push(first..end, |i| weight((i as f64 + 0.5 - centre).abs()));
        }
        weights
    }

    /// With room for `count` runs of that radius, on an axis of so many `pixels`.
    pub fn with_capacity(count: usize, pixels: usize, radius: f64) -> Self {
        let shares = Vec::with_capacity(count * pixels.min(2 * radius as usize + 2));
        Self { runs: Vec::with_capacity(count), shares }
    }

    /// Adds the next output position. `weight` takes an input position.
    #[inline(always)]
    pub fn push(&mut self, run: Range<usize>, weight: impl Fn(usize) -> f64) {
        let before = self.shares.len();
        self.shares.extend(run.clone().map(weight));
        let total: f64 = self.shares[before..].iter().sum();
        self.shares[before..].iter_mut().for_each(|share| *share /= total);
        self.runs.push(run);
    }

    /// The input positions that are used, which are then counted from the first of them.
    pub fn trim(&mut self) -> Range<usize> {
        let used = self.runs[0].start..self.runs[self.runs.len() - 1].end;
        self.runs.iter_mut().for_each(|run| *run = run.start - used.start..run.end - used.start);
        used
    }
}

/// Keys' cubic with a = -0.5, as in Pillow and TensorFlow.
fn cubic(x: f64) -> f64 {
    if x < 1.0 { (1.5 * x - 2.5) * x * x + 1.0 } else { ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0 }
}

fn sinc(x: f64) -> f64 {
    if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) }
}
