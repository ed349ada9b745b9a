//! Changes of colour. Those that treat each item alone become part of a lazy image's table.

mod clahe;
mod degrade;
mod lightness;
mod mixing;
pub mod statistics;

pub use clahe::Tiles;
pub use degrade::Grain;
use headrace_engine::runtime::activity;
use headrace_engine::{DType, Error, Lazy, Result, Tensor, Value};

use crate::channels::with_channels;
use crate::convert::{cast_rounding, convert, full_scale, map, map_items, map_per_channel};
use crate::lazy::Image;
use crate::pixels::blur::Gaussian;

/// Amounts are on the scale where white is 1.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    AddBrightness(f32),
    /// About each channel's own mean.
    ChannelContrast(f32),
    /// Scales the S of HSV.
    HsvSaturation(f32),
    /// In whole turns.
    Hue(f32),
    Gamma {
        gamma: f32,
        gain: f32,
    },
    /// This and the next three blend with a degenerate image, as Pillow and torchvision do: black,
    /// the mean grey, the grey image and a blurred one. A factor of 1 changes nothing.
    Brightness(f32),
    Contrast(f32),
    Saturation(f32),
    Sharpness(f32),
    Posterize {
        bits: u32,
    },
    Solarize {
        threshold: f32,
    },
    /// From this value of an integer image up.
    SolarizeLevel(f32),
    /// Adds to the items that are darker than half of white.
    LiftShadows(f32),
    Invert,
    AutoContrast,
    Equalize,
    Clahe(Tiles),
    /// Down and across.
    Blur([Gaussian; 2]),
    Noise(Grain),
    Jpeg {
        quality: u8,
    },
    /// Grey, in as many channels as before.
    Desaturate,
    Channels(usize),
    /// Changes nothing, but refuses an image that any blend would.
    Check,
    Standardize,
}

impl Change {
    pub fn apply(self, image: Image) -> Result<Image> {
        let _span = activity::span("colour");
        let (dtype, channels) = (image.dtype(), image.channels());
        let white = full_scale(dtype) as f32;
        match self {
            Self::AddBrightness(delta) => map_levels(image, &[delta * white], |x, delta| x + delta),
            Self::ChannelContrast(factor) => {
                let (image, pixels) = computed(image)?;
                let means = statistics::means(&pixels, channels)?;
                map_levels(image, &means, |x, mean| (x - mean) * factor + mean)
            }
            Self::Gamma { gamma, gain } => {
                map_levels(image, &[gamma], |x, gamma| (x / white).powf(gamma) * gain * white)
            }
            Self::Brightness(factor) => {
                map_levels(in_unit_range(image)?, &[factor], |x, factor| {
                    (x * factor).clamp(0.0, white)
                })
            }
            Self::Contrast(factor) => {
                let (image, pixels) = computed(in_unit_range(image)?)?;
                let mean = statistics::mean_grey(&pixels, is_rgb(&image)?)?;
                map_levels(image, &[mean], |x, mean| ((x - mean) * factor + mean).clamp(0.0, white))
            }
            Self::HsvSaturation(_) | Self::Hue(_) | Self::Saturation(_) if !is_rgb(&image)? => {
                Ok(image)
            }
            Self::HsvSaturation(factor) => mixing::hsv_saturation(image, factor),
            Self::Hue(turns) => mixing::hue(image, turns),
            Self::Saturation(factor) => mixing::saturation(in_unit_range(image)?, factor),
            Self::Sharpness(factor) => mixing::sharpness(in_unit_range(image)?, factor),
            Self::Posterize { bits } => {
                let (span, steps) =
                    (if dtype.is_float() { 1.0 } else { white + 1.0 }, (1 << bits) as f32);
                map_levels(in_unit_range(image)?, &[span / steps], |x, step| {
                    (x / step).floor().clamp(0.0, steps - 1.0) * step
                })
            }
            Self::Solarize { threshold } => solarize(image, threshold * white),
            Self::SolarizeLevel(level) if dtype.is_integer() => solarize(image, level),
            Self::SolarizeLevel(level) => {
                Err(Error::data(format!("for {dtype}, threshold must be from 0 to 1, not {level}"))
                    .remedy("Divide it by 255, or solarize the image while it is uint8"))
            }
            Self::Invert => solarize(image, f32::NEG_INFINITY),
            Self::LiftShadows(delta) => {
                map_levels(in_unit_range(image)?, &[delta * white], |x, delta| {
                    if x < white / 2.0 { (x + delta).min(white) } else { x }
                })
            }
            Self::Clahe(tiles) => {
                is_rgb(&image).and_then(|_| clahe::clahe(in_unit_range(image)?, tiles))
            }
            Self::Blur(filters) => degrade::blurred(image, filters),
            Self::Noise(grain) if grain.clips => degrade::noisy(in_unit_range(image)?, grain),
            Self::Noise(grain) => degrade::noisy(image, grain),
            Self::Jpeg { quality } => {
                is_rgb(&image).and_then(|_| degrade::compressed(in_unit_range(image)?, quality))
            }
            Self::AutoContrast => {
                let (image, pixels) = computed(image)?;
                let ranges = statistics::ranges(&pixels, channels)?;
                map_levels(image, &ranges, |x, (low, high)| {
                    if low < high { (x - low) * (white / (high - low)) } else { x }
                })
            }
            Self::Equalize => {
                let bytes = convert(&in_unit_range(image)?.into(), DType::U8)?;
                let (bytes, pixels) = computed(Image::of(&bytes)?)?;
                let table = statistics::equalizing_table(pixels.bytes(), channels)?;
                Image::of(&convert(&bytes.with_table(table).into(), dtype)?)
            }
            Self::Desaturate if is_rgb(&image)? => with_channels(with_channels(image, 1)?, 3),
            Self::Desaturate => Ok(image),
            Self::Channels(wanted) => {
                is_rgb(&image).and_then(|_| with_channels(image.with_channel_axis(), wanted))
            }
            Self::Check => is_rgb(&image).and_then(|_| in_unit_range(image)),
            Self::Standardize => {
                let (image, pixels) = computed(image)?;
                let (mean, deviation) = statistics::mean_and_deviation(&pixels)?;
                let scale = 1.0 / deviation.max(1.0 / (pixels.count() as f32).sqrt());
                let standardize =
                    |items| map(&cast_rounding(&items, DType::F32)?, |x: f32| (x - mean) * scale);
                Image::of(&map_items(&image.into(), 1, &standardize)?)
            }
        }
    }
}

fn solarize(image: Image, level: f32) -> Result<Image> {
    let white = full_scale(image.dtype()) as f32;
    map_levels(in_unit_range(image)?, &[level], |x, level| if x >= level { white - x } else { x })
}

/// Whether the image is RGB and not grey. Anything else is an error.
fn is_rgb(image: &Image) -> Result<bool> {
    match image.channels() {
        1 => Ok(false),
        3 => Ok(true),
        other => Err(Error::data(format!("expected a grey or RGB image, found {other} channels"))
            .remedy("Keep channels on the last axis, and decode with channels=3")),
    }
}

/// The image's pixels, and an image that reads them, so that nothing is computed twice.
fn computed(image: Image) -> Result<(Image, Tensor)> {
    let pixels = image.into_tensor()?;
    Ok((Image::of(&pixels.clone().into())?, pixels))
}

/// Refuses floats that clipping to 0..1 would ruin. Resizing may overshoot that range a little.
fn in_unit_range(image: Image) -> Result<Image> {
    if !image.dtype().is_float() {
        return Ok(image);
    }
    let (image, pixels) = computed(image)?;
    match statistics::ranges(&pixels, 1)?[..] {
        [(low, high)] if low < -0.5 || high > 1.5 => {
            Err(Error::data(format!("a float image must be from 0 to 1, not from {low} to {high}"))
                .remedy("Change colours before normalize, and keep uint8 until then"))
        }
        _ => Ok(image),
    }
}

/// Applies `change` to each item with its channel's setting; one setting serves all channels.
/// Integers are rounded and saturate.
fn map_levels<S: Copy>(
    image: Image,
    settings: &[S],
    change: impl Fn(f32, S) -> f32,
) -> Result<Image> {
    let changed = map_items(&Value::from(image), settings.len(), &|items| {
        cast_rounding(&map_per_channel(&items, settings, &change)?, items.dtype())
    });
    Image::of(&changed?)
}
