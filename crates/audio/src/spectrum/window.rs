//! The windows that taper a frame.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Window {
    #[serde(alias = "hanning")]
    Hann,
    Hamming,
    Blackman,
    Povey,
    Rectangular,
}

impl Window {
    /// `length` weights of the window that repeats after `period` samples.
    pub fn weights(self, length: usize, period: usize) -> Vec<f32> {
        let weight = |at: usize| {
            let cos = (TAU * at as f64 / period.max(1) as f64).cos();
            match self {
                Self::Hann => 0.5 - 0.5 * cos,
                Self::Hamming => 0.54 - 0.46 * cos,
                Self::Blackman => 0.34 - 0.5 * cos + 0.16 * cos * cos,
                Self::Povey => (0.5 - 0.5 * cos).powf(0.85),
                Self::Rectangular => 1.0,
            }
        };
        (0..length).map(|at| weight(at) as f32).collect()
    }
}
