//! What the kernels' arguments and results have in common.

use std::fmt::Display;
use std::ops::RangeInclusive;

use headrace_engine::{DType, Dims, Error, LeafType, Result, Spec};

use crate::sound::{RATES, Sound};

/// The rate of a plain array's features, as in Kaldi, torchaudio and Whisper.
pub const USUAL_RATE: u32 = 16000;
pub const FRAME_LENGTHS: RangeInclusive<usize> = 2..=1 << 20;
pub const BANDS: RangeInclusive<usize> = 1..=4096;
pub const SECONDS: RangeInclusive<f64> = 0.0..=1e9;

/// Checks an argument, if it was given.
pub fn require<T: PartialOrd + Display>(
    name: &str,
    value: impl Into<Option<T>>,
    bounds: RangeInclusive<T>,
) -> Result<()> {
    match value.into() {
        Some(value) if !bounds.contains(&value) => Err(Error::plan(format!(
            "{name} must be from {} to {}, not {value}",
            bounds.start(),
            bounds.end()
        ))),
        _ => Ok(()),
    }
}

/// The sound's rate, which the argument `name` may state too.
pub fn rate_of(sound: &Sound, name: &str, stated: Option<u32>) -> Result<Option<u32>> {
    require(name, stated, RATES)?;
    match (sound.rate, stated) {
        (Some(own), Some(stated)) if own != stated => {
            Err(Error::data(format!("the sound is at {own} Hz, but {name} is {stated}"))
                .remedy(format!("Decode it with sample_rate={stated}, or pass {name}=None")))
        }
        (own, stated) => Ok(own.or(stated)),
    }
}

/// Like [`rate_of`], where nothing can be done without a rate.
pub fn known_rate(sound: &Sound, name: &str, stated: Option<u32>) -> Result<u32> {
    rate_of(sound, name, stated)?.ok_or_else(|| {
        Error::data("the array did not come from decode_audio, so its sample rate is not known")
            .remedy(format!("Give it as {name}"))
    })
}

pub fn in_samples(seconds: f64, rate: u32) -> usize {
    (seconds * f64::from(rate)).round() as usize
}

pub fn floats(dims: Dims) -> Spec {
    Spec::Leaf(Some(LeafType::Array(DType::F32)), Some(dims))
}

/// A sound like the first input, of another length.
pub fn with_length(inputs: &[Spec], length: Option<usize>) -> Spec {
    let mut dims = inputs.first().and_then(Spec::dims).cloned();
    dims.iter_mut().flatten().take(1).for_each(|first| *first = length);
    Spec::Leaf(Some(LeafType::Array(DType::F32)), dims)
}

/// The length of the first input, if it is sure.
pub fn length_of(inputs: &[Spec]) -> Option<usize> {
    *inputs.first()?.dims()?.first()?
}
