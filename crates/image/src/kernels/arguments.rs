//! Kinds of parameter that several functions share.

use std::fmt::Debug;
use std::ops::RangeBounds;

use headrace_engine::random::Rng;
use headrace_engine::{Error, Result};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::steps::{Step, Steps};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a number, or one for each channel")]
pub enum PerChannel {
    All(f64),
    Each(Vec<f64>),
}

impl PerChannel {
    pub fn values(&self) -> &[f64] {
        match self {
            Self::All(value) => std::slice::from_ref(value),
            Self::Each(values) => values,
        }
    }

    pub fn for_channels(&self, name: &str, channels: usize) -> Result<Vec<f64>> {
        match self.values() {
            &[value] => Ok(vec![value; channels]),
            values if values.len() == channels => Ok(values.to_vec()),
            values => Err(Error::data(format!(
                "{name} has {} values, but the image has {channels} channels",
                values.len()
            ))
            .remedy(
                "Keep channels on the last axis, and decode with channels=3 to make grey files RGB",
            )),
        }
    }
}

/// The lowest and the highest of a draw.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Interval(pub f64, pub f64);

impl Interval {
    pub fn check(self, name: &str, bounds: impl RangeBounds<f64> + Debug + Clone) -> Result<()> {
        require(name, self.0, bounds.clone())?;
        require(name, self.1, bounds)?;
        if self.0 > self.1 {
            return Err(Error::plan(format!("{name} must give its lower end first")));
        }
        Ok(())
    }

    pub fn draw(self, rng: &mut Rng) -> f64 {
        self.0 + (self.1 - self.0) * rng.random::<f64>()
    }

    /// A whole number, which may be either end.
    pub fn draw_whole(self, rng: &mut Rng) -> f64 {
        Self(self.0.round(), self.1.round() + 1.0).draw(rng).floor().min(self.1.round())
    }

    /// Uniform in the logarithm, as suits a ratio.
    pub fn draw_ratio(self, rng: &mut Rng) -> f64 {
        Self(self.0.ln(), self.1.ln()).draw(rng).exp()
    }
}

/// An interval, or how far it reaches to each side of no change.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a number, or (lowest, highest)")]
pub enum Spread {
    Reach(f64),
    Between(Interval),
}

impl Spread {
    pub fn about_zero(self) -> Interval {
        match self {
            Self::Reach(reach) => Interval(-reach, reach),
            Self::Between(interval) => interval,
        }
    }

    pub fn of_factor(self) -> Interval {
        match self {
            Self::Reach(reach) => Interval((1.0 - reach).max(0.0), 1.0 + reach),
            Self::Between(interval) => interval,
        }
    }
}

/// A number, or an interval to draw one from.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a number, or (lowest, highest)")]
pub enum Amount {
    Fixed(f64),
    Between(Interval),
}

impl Amount {
    pub fn interval(self) -> Interval {
        match self {
            Self::Fixed(number) => Interval(number, number),
            Self::Between(interval) => interval,
        }
    }
}

/// The step with probability `p`, and else none.
pub fn sometimes(p: f64, rng: &mut Rng, step: Step) -> Steps {
    rng.random_bool(p).then_some(step).into_iter().collect()
}

/// Above zero.
pub const POSITIVE: std::ops::RangeFrom<f64> = 1e-9..;

pub fn require<T: PartialOrd + Debug>(
    name: &str,
    value: T,
    bounds: impl RangeBounds<T> + Debug,
) -> Result<()> {
    if bounds.contains(&value) {
        return Ok(());
    }
    let bounds = format!("{bounds:?}");
    let wanted = match bounds.strip_suffix("..") {
        Some(lowest) => format!("at least {lowest}"),
        None => format!("from {}", bounds.replace("..=", " to ")),
    };
    Err(Error::plan(format!("{name} must be {wanted}, not {value:?}")))
}
