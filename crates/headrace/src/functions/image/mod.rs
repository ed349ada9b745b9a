//! Decoding and transforming images, which are height by width by channels.
//!
//! Results are lazy: a chain of these functions is computed in one pass when its result is used.

use headrace_engine::Json;

use super::{call, call_on};
use crate::{DType, IntoValue, Result, Value, json};

/// Calls a kernel that could also move masks and boxes, without any.
fn geometric(kernel: &str, image: impl IntoValue, params: Json) -> Result<Value> {
    call(kernel, &[image.into_value()?, Value::None, Value::None, "xyxy".into()], params)
}

/// A JPEG, PNG, WebP, GIF, BMP or TIFF as upright uint8, with `channels` or else its own.
pub fn decode_image(contents: impl IntoValue, channels: impl Into<Option<u8>>) -> Result<Value> {
    let params = json!({"channels": channels.into(), "dtype": DType::U8, "expand_animations": false, "apply_exif_orientation": true, "expand_palette": true});
    call_on("decode_image", contents, params)
}

/// The bytes of a PNG.
pub fn encode_png(image: impl IntoValue) -> Result<Value> {
    call_on("encode_png", image, json!({"compression": -1}))
}

/// The bytes of a JPEG of `quality` from 1 to 100.
pub fn encode_jpeg(image: impl IntoValue, quality: u8) -> Result<Value> {
    call_on(
        "encode_jpeg",
        image,
        json!({"quality": quality, "progressive": false, "optimize_size": false, "chroma_downsampling": true}),
    )
}

/// The image as another dtype, scaled between the integers' range and 0 to 1.
pub fn convert_image_dtype(image: impl IntoValue, dtype: DType) -> Result<Value> {
    call_on("convert_image_dtype", image, json!({"dtype": dtype}))
}

/// `(image - mean) / std` by channel, as float32. Integers are first scaled to 0 to 1.
pub fn normalize(image: impl IntoValue, mean: &[f64], std: &[f64]) -> Result<Value> {
    call_on("normalize", image, json!({"mean": mean, "std": std}))
}

/// The image at `[height, width]`, bilinear and antialiased.
pub fn resize(image: impl IntoValue, size: [usize; 2]) -> Result<Value> {
    geometric(
        "resize",
        image,
        json!({"size": size, "method": "bilinear", "preserve_aspect_ratio": false, "antialias": true}),
    )
}

/// A random part of 8% to all of the image's area, resized to `[height, width]`.
pub fn random_resized_crop(image: impl IntoValue, size: [usize; 2]) -> Result<Value> {
    let params = json!({"size": size, "scale": [0.08, 1.0], "ratio": [3.0 / 4.0, 4.0 / 3.0], "method": "bilinear", "antialias": true});
    geometric("random_resized_crop", image, params)
}

/// The middle `fraction` of the height and of the width.
pub fn central_crop(image: impl IntoValue, fraction: f64) -> Result<Value> {
    geometric("central_crop", image, json!({"central_fraction": fraction}))
}

/// A part of shape `size`, at a random offset.
pub fn random_crop(image: impl IntoValue, size: &[usize]) -> Result<Value> {
    geometric("random_crop", image, json!({"size": size}))
}

/// The mirror image.
pub fn flip_left_right(image: impl IntoValue) -> Result<Value> {
    geometric("flip_left_right", image, json!({}))
}

/// The mirror image, half of the time.
pub fn random_flip_left_right(image: impl IntoValue) -> Result<Value> {
    geometric("random_flip_left_right", image, json!({"p": 0.5}))
}

/// `num_ops` random changes of colour or geometry, of a `magnitude` from 0 to 30.
pub fn rand_augment(image: impl IntoValue, num_ops: usize, magnitude: usize) -> Result<Value> {
    let params = json!({"num_ops": num_ops, "magnitude": magnitude, "num_magnitude_bins": 31, "method": "nearest", "fill": 0, "mask_fill": 0});
    geometric("rand_augment", image, params)
}
