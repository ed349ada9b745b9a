//! Changes of colour. Amounts are on the scale where white is 1.

use headrace_image::kernels::*;

use crate::functions::apply;
use crate::{IntoValue, Result, Value};

/// Functions that take an image through one recipe.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($($parameter:ident: $type:ty),*) => $recipe:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(image: impl IntoValue, $($parameter: $type),*) -> Result<Value> {
            apply(Stepwise($recipe), image)
        }
    )*};
}

functions! {
    /// `delta` added to every item.
    adjust_brightness(delta: f64) => AdjustBrightness::new(delta as f32);
    /// Each channel's distance from its own mean, scaled.
    adjust_contrast(contrast_factor: f64) => AdjustContrast::new(contrast_factor as f32);
    /// The S of HSV, scaled.
    adjust_saturation(saturation_factor: f64) => AdjustSaturation::new(saturation_factor as f32);
    /// The colour wheel turned by `delta` of a whole turn.
    adjust_hue(delta: f64) => AdjustHue::new(delta as f32);
    /// `gain * image.powf(gamma)`.
    adjust_gamma(gamma: f64, gain: f64)
        => AdjustGamma::new().with_gamma(gamma as f32).with_gain(gain as f32);
    /// Blurred at 0, unchanged at 1, and sharpened above that.
    adjust_sharpness(sharpness_factor: f64) => AdjustSharpness::new(sharpness_factor as f32);
    /// [`adjust_brightness`] by up to `max_delta` either way.
    random_brightness(max_delta: f64) => RandomBrightness::new(max_delta);
    /// [`adjust_contrast`] by a factor from `lower` to `upper`.
    random_contrast(lower: f64, upper: f64) => RandomContrast::new(lower, upper);
    /// [`adjust_saturation`] by a factor from `lower` to `upper`.
    random_saturation(lower: f64, upper: f64) => RandomSaturation::new(lower, upper);
    /// [`adjust_hue`] by up to `max_delta` either way.
    random_hue(max_delta: f64) => RandomHue::new(max_delta);
    /// With probability `p`, four changes in a random order, each by up to its amount either way.
    color_jitter(brightness: f64, contrast: f64, saturation: f64, hue: f64, p: f64)
        => ColorJitter::new()
            .with_brightness(Spread::Reach(brightness))
            .with_contrast(Spread::Reach(contrast))
            .with_saturation(Spread::Reach(saturation))
            .with_hue(Spread::Reach(hue))
            .with_p(p);
    /// Grey with probability `p`, with its channels kept.
    random_grayscale(p: f64) => RandomGrayscale::new().with_p(p);
    /// The top `bits` bits of each item.
    posterize(bits: u8) => Posterize::new(bits.into());
    /// The items from `threshold` up, inverted.
    solarize(threshold: f64) => Solarize::new(threshold as f32);
    /// White less each item.
    invert() => Invert::new();
    /// The contrast of each of 8 by 8 tiles raised, up to a limit.
    clahe(clip_limit: f64) => Clahe::new().with_clip_limit(Amount::Fixed(clip_limit));
    /// Blurred with a deviation in pixels from `lower` to `upper`.
    gaussian_blur(lower: f64, upper: f64)
        => GaussianBlur::new().with_sigma(Some(Amount::Between(Interval(lower, upper))));
    /// With normal noise of this deviation.
    gaussian_noise(sigma: f64) => GaussianNoise::new().with_sigma(Amount::Fixed(sigma));
    /// After a trip through a JPEG file of a quality from `lower` to `upper`.
    jpeg_quality(lower: u8, upper: u8)
        => JpegQuality::new().with_quality(Amount::Between(Interval(lower.into(), upper.into())));
    /// Each channel stretched from black to white.
    autocontrast() => Autocontrast::new();
    /// Each channel's histogram flattened.
    equalize() => Equalize::new();
    /// One channel of luma.
    rgb_to_grayscale() => RgbToGrayscale::new();
    /// A grey image's channel, three times.
    grayscale_to_rgb() => GrayscaleToRgb::new();
    /// float32 with a mean of 0 and a variance of 1.
    per_image_standardization() => PerImageStandardization::new();
}
