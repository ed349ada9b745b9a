//! Decoding and transforming images, which are height by width by channels.
//!
//! Results are lazy: a chain of these functions is computed in one pass when its result is used.

mod colour;
mod geometry;

pub use colour::*;
pub use geometry::*;

use headrace_engine::BoundKernel;
use headrace_image::kernels::{
    ConvertImageDtype, Cutmix, DecodeImage, EncodeJpeg, EncodePng, Mixup, Normalize, PerChannel,
    RandomErasing, Stepwise,
};

use super::{apply, run};
use crate::{DType, FromValue, IntoValue, Result, Value};

/// A JPEG, PNG, WebP, GIF, BMP or TIFF as upright uint8, with `channels` or else its own.
pub fn decode_image(contents: impl IntoValue, channels: impl Into<Option<u8>>) -> Result<Value> {
    apply(DecodeImage::new().with_channels(channels.into().map(usize::from)), contents)
}

/// The numbers that a mask's file holds, in its own dtype: a palette's indices, or grey levels.
pub fn decode_mask(contents: impl IntoValue) -> Result<Value> {
    apply(DecodeImage::new().with_expand_palette(false), contents)
}

/// The bytes of a PNG.
pub fn encode_png(image: impl IntoValue) -> Result<Value> {
    apply(EncodePng::new(), image)
}

/// The bytes of a JPEG of `quality` from 1 to 100.
pub fn encode_jpeg(image: impl IntoValue, quality: u8) -> Result<Value> {
    apply(EncodeJpeg::new().with_quality(quality), image)
}

/// The image as another dtype, scaled between the integers' range and 0 to 1.
pub fn convert_image_dtype(image: impl IntoValue, dtype: DType) -> Result<Value> {
    apply(ConvertImageDtype::new(dtype), image)
}

/// `(image - mean) / std` by channel, as float32. Integers are first scaled to 0 to 1.
pub fn normalize(image: impl IntoValue, mean: &[f64], std: &[f64]) -> Result<Value> {
    apply(Normalize::new(PerChannel::Each(mean.into()), PerChannel::Each(std.into())), image)
}

/// With probability `p`, zeros over a rectangle of 2% to 33% of the area.
pub fn random_erasing(image: impl IntoValue, p: f64) -> Result<Value> {
    apply(Stepwise(RandomErasing::new().with_p(p)), image)
}

/// Each image of a batch, and its row of float labels, blended with the one before it.
pub fn mixup(images: impl IntoValue, labels: impl IntoValue, alpha: f64) -> Result<(Value, Value)> {
    mix(BoundKernel::of(Mixup::new().with_alpha(alpha))?, images, labels)
}

/// Like [`mixup`], pasting in a rectangle. The labels are blended by the areas.
pub fn cutmix(
    images: impl IntoValue,
    labels: impl IntoValue,
    alpha: f64,
) -> Result<(Value, Value)> {
    mix(BoundKernel::of(Cutmix::new().with_alpha(alpha))?, images, labels)
}

fn mix(
    kernel: BoundKernel,
    images: impl IntoValue,
    labels: impl IntoValue,
) -> Result<(Value, Value)> {
    FromValue::from_value(run(&kernel, &[images.into_value()?, labels.into_value()?])?)
}
