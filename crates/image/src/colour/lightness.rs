//! Changing the L of CIELAB in sRGB bytes, and keeping their a and b.

use std::sync::LazyLock;

use headrace_engine::simd::multiversion;
use headrace_engine::{Result, Tensor};

use crate::convert::truncate_to_byte;

/// From linear RGB to XYZ as shares of the white D65's.
const TO_XYZ: [[f32; 3]; 3] =
    [[0.433953, 0.376219, 0.189828], [0.212671, 0.71516, 0.072169], [0.017758, 0.109477, 0.872765]];
const TO_RGB: [[f32; 3]; 3] = [
    [3.079933, -1.53715, -0.542782],
    [-0.921235, 1.875991, 0.045244],
    [0.052891, -0.204043, 1.151152],
];
/// The entries of a table over 0 to 1.
const STEPS: usize = 4096;
/// Pixels that are worked on together, so that the arithmetic between look-ups vectorises.
const RUN: usize = 64;
/// Below this, CIELAB's cube root gives way to a line.
const KNEE: f32 = 6.0 / 29.0;

struct Curves {
    linear: [f32; 256],
    root: [f32; STEPS],
    encoded: [u8; STEPS],
}

static CURVES: LazyLock<Curves> = LazyLock::new(|| {
    let share = |step: usize| step as f32 / (STEPS - 1) as f32;
    Curves {
        linear: std::array::from_fn(|level| match level as f32 / 255.0 {
            dark @ ..=0.04045 => dark / 12.92,
            light => ((light + 0.055) / 1.055).powf(2.4),
        }),
        root: std::array::from_fn(|step| match share(step) {
            dark if dark < KNEE.powi(3) => dark / (3.0 * KNEE * KNEE) + 4.0 / 29.0,
            light => light.cbrt(),
        }),
        encoded: std::array::from_fn(|step| match share(step) {
            dark @ ..=0.0031308 => (dark * 12.92 * 255.0).round() as u8,
            light => ((1.055 * light.powf(1.0 / 2.4) - 0.055) * 255.0).round() as u8,
        }),
    }
});

pub struct Lab {
    /// Bytes, with 255 for white.
    pub lightness: Tensor,
    /// For each run of pixels, by how much the roots of X and of Z exceed that of Y.
    chroma: Vec<[[f32; RUN]; 2]>,
}

impl Lab {
    pub fn of(rgb: &Tensor) -> Result<Self> {
        let mut chroma = Vec::with_capacity(rgb.count().div_ceil(3 * RUN));
        let lightness = Tensor::build::<u8>(&rgb.shape()[..2], |out| {
            let runs = rgb.bytes().chunks(3 * RUN).zip(out.chunks_mut(RUN));
            chroma.extend(runs.map(|(from, to)| split(&CURVES, from, to)));
            Ok(())
        })?;
        Ok(Self { lightness, chroma })
    }

    /// The image with another lightness.
    pub fn to_rgb(&self, lightness: &Tensor) -> Result<Tensor> {
        Tensor::build::<u8>(&[lightness.shape(), &[3]].concat(), |out| {
            let runs = lightness.bytes().chunks(RUN).zip(&self.chroma).zip(out.chunks_mut(3 * RUN));
            runs.for_each(|((lightness, chroma), to)| join(&CURVES, lightness, chroma, to));
            Ok(())
        })
    }
}

/// Multiplies each pixel by the matrix, and gives the nearest entries of a table.
#[inline(always)]
fn steps(matrix: &[[f32; 3]; 3], planes: &[[f32; RUN]; 3]) -> [[u32; RUN]; 3] {
    let mut steps = [[0; RUN]; 3];
    for (row, steps) in matrix.iter().zip(&mut steps) {
        for (i, step) in steps.iter_mut().enumerate() {
            let share = row[0] * planes[0][i] + row[1] * planes[1][i] + row[2] * planes[2][i];
            // Adding 2^23 leaves a small number's nearest integer in the low bits.
            *step = (share.clamp(0.0, 1.0) * (STEPS - 1) as f32 + 8388608.0).to_bits();
        }
    }
    steps
}

#[multiversion]
fn split(curves: &Curves, from: &[u8], to: &mut [u8]) -> [[f32; RUN]; 2] {
    let mut planes = [[0.0; RUN]; 3];
    for (i, rgb) in (0..RUN).zip(from.as_chunks::<3>().0) {
        (0..3).for_each(|at| planes[at][i] = curves.linear[usize::from(rgb[at])]);
    }
    for (plane, steps) in steps(&TO_XYZ, &planes).iter().enumerate() {
        (0..RUN).for_each(|i| planes[plane][i] = curves.root[steps[i] as usize % STEPS]);
    }
    let ([x, y, z], mut chroma) = (&planes, [[0.0; RUN]; 2]);
    (0..RUN).for_each(|i| (chroma[0][i], chroma[1][i]) = (x[i] - y[i], z[i] - y[i]));
    for (to, y) in to.iter_mut().zip(y) {
        *to = truncate_to_byte((116.0 * y - 16.0) * 2.55 + 0.5);
    }
    chroma
}

#[multiversion]
fn join(curves: &Curves, lightness: &[u8], chroma: &[[f32; RUN]; 2], to: &mut [u8]) {
    let cube = |root: f32| match root > KNEE {
        true => root * root * root,
        false => (root - 4.0 / 29.0) * (3.0 * KNEE * KNEE),
    };
    let mut planes = [[0.0; RUN]; 3];
    for (i, &level) in (0..RUN).zip(lightness) {
        let y = (f32::from(level) * (1.0 / 2.55) + 16.0) * (1.0 / 116.0);
        (planes[0][i], planes[1][i]) = (cube(y + chroma[0][i]), cube(y));
        planes[2][i] = cube(y + chroma[1][i]);
    }
    let steps = steps(&TO_RGB, &planes);
    for (i, rgb) in (0..RUN).zip(to.as_chunks_mut::<3>().0) {
        (0..3).for_each(|at| rgb[at] = curves.encoded[steps[at][i] as usize % STEPS]);
    }
}
