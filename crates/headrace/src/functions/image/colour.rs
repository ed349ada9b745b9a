//! Changes of colour. Amounts are on the scale where white is 1.

use crate::functions::call_on;
use crate::{IntoValue, Result, Value, json};

/// Functions that are named as their kernels are, and take exactly their parameters.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        pub fn $name(image: impl IntoValue, $($parameter: $type),*) -> Result<Value> {
            call_on(stringify!($name), image, json!({$(stringify!($parameter): $parameter),*}))
        }
    )*};
}

functions! {
    /// `delta` added to every item.
    adjust_brightness(delta: f64);
    /// Each channel's distance from its own mean, scaled.
    adjust_contrast(contrast_factor: f64);
    /// The S of HSV, scaled.
    adjust_saturation(saturation_factor: f64);
    /// The colour wheel turned by `delta` of a whole turn.
    adjust_hue(delta: f64);
    /// `gain * image.powf(gamma)`.
    adjust_gamma(gamma: f64, gain: f64);
    /// Blurred at 0, unchanged at 1, and sharpened above that.
    adjust_sharpness(sharpness_factor: f64);
    /// [`adjust_brightness`] by up to `max_delta` either way.
    random_brightness(max_delta: f64);
    /// [`adjust_contrast`] by a factor from `lower` to `upper`.
    random_contrast(lower: f64, upper: f64);
    /// [`adjust_saturation`] by a factor from `lower` to `upper`.
    random_saturation(lower: f64, upper: f64);
    /// [`adjust_hue`] by up to `max_delta` either way.
    random_hue(max_delta: f64);
    /// With probability `p`, four changes in a random order, each by up to its amount either way.
    color_jitter(brightness: f64, contrast: f64, saturation: f64, hue: f64, p: f64);
    /// Grey with probability `p`, with its channels kept.
    random_grayscale(p: f64);
    /// The top `bits` bits of each item.
    posterize(bits: u8);
    /// The items from `threshold` up, inverted.
    solarize(threshold: f64);
    /// Each channel stretched from black to white.
    autocontrast();
    /// Each channel's histogram flattened.
    equalize();
    /// One channel of luma.
    rgb_to_grayscale();
    /// A grey image's channel, three times.
    grayscale_to_rgb();
    /// float32 with a mean of 0 and a variance of 1.
    per_image_standardization();
}
