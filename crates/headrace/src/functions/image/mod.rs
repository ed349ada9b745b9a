//! Decoding and transforming images, which are height by width by channels.
//!
//! Results are lazy: a chain of these functions is computed in one pass when its result is used.

mod colour;
mod geometry;

pub use colour::*;
pub use geometry::*;

use super::{call, call_on};
use crate::{DType, FromValue, IntoValue, Result, Value, json};

/// A JPEG, PNG, WebP, GIF, BMP or TIFF as upright uint8, with `channels` or else its own.
pub fn decode_image(contents: impl IntoValue, channels: impl Into<Option<u8>>) -> Result<Value> {
    decode(contents, channels.into(), Some(DType::U8), true)
}

/// The numbers that a mask's file holds, in its own dtype: a palette's indices, or grey levels.
pub fn decode_mask(contents: impl IntoValue) -> Result<Value> {
    decode(contents, None, None, false)
}

fn decode(
    contents: impl IntoValue,
    channels: Option<u8>,
    dtype: Option<DType>,
    expand_palette: bool,
) -> Result<Value> {
    let params = json!({
        "channels": channels, "dtype": dtype, "expand_palette": expand_palette,
        "expand_animations": false, "apply_exif_orientation": true,
    });
    call_on("decode_image", contents, params)
}

/// The bytes of a PNG.
pub fn encode_png(image: impl IntoValue) -> Result<Value> {
    call_on("encode_png", image, json!({"compression": -1}))
}

/// The bytes of a JPEG of `quality` from 1 to 100.
pub fn encode_jpeg(image: impl IntoValue, quality: u8) -> Result<Value> {
    let params = json!({
        "quality": quality, "progressive": false, "optimize_size": false, "chroma_downsampling": true,
    });
    call_on("encode_jpeg", image, params)
}

/// The image as another dtype, scaled between the integers' range and 0 to 1.
pub fn convert_image_dtype(image: impl IntoValue, dtype: DType) -> Result<Value> {
    call_on("convert_image_dtype", image, json!({"dtype": dtype}))
}

/// `(image - mean) / std` by channel, as float32. Integers are first scaled to 0 to 1.
pub fn normalize(image: impl IntoValue, mean: &[f64], std: &[f64]) -> Result<Value> {
    call_on("normalize", image, json!({"mean": mean, "std": std}))
}

/// With probability `p`, zeros over a rectangle of 2% to 33% of the area.
pub fn random_erasing(image: impl IntoValue, p: f64) -> Result<Value> {
    let params = json!({"p": p, "scale": [0.02, 0.33], "ratio": [0.3, 3.3], "value": 0});
    call_on("random_erasing", image, params)
}

/// Each image of a batch, and its row of float labels, blended with the one before it.
pub fn mixup(images: impl IntoValue, labels: impl IntoValue, alpha: f64) -> Result<(Value, Value)> {
    mix("mixup", [images.into_value()?, labels.into_value()?], alpha)
}

/// Like [`mixup`], pasting in a rectangle. The labels are blended by the areas.
pub fn cutmix(
    images: impl IntoValue,
    labels: impl IntoValue,
    alpha: f64,
) -> Result<(Value, Value)> {
    mix("cutmix", [images.into_value()?, labels.into_value()?], alpha)
}

fn mix(kernel: &str, inputs: [Value; 2], alpha: f64) -> Result<(Value, Value)> {
    FromValue::from_value(call(kernel, &inputs, json!({"alpha": alpha, "p": 1}))?)
}
