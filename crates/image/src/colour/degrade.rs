//! Changes that make an image worse, as cameras and files do.

use headrace_engine::random::rng;
use headrace_engine::{Blob, DType, Lazy, Result, Tensor};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::codecs::Encoded;
use crate::codecs::jpeg::{self, Subsampling};
use crate::convert::{cast, convert, full_scale, truncate_to_byte};
use crate::lazy::Image;
use crate::pixels::blur::{Gaussian, blur};

/// `filters` are down and across.
pub fn blurred(image: Image, filters: [Gaussian; 2]) -> Result<Image> {
    let dtype = image.dtype();
    let blur = match dtype {
        DType::U8 => blur::<u8>,
        DType::F32 => blur::<f32>,
        DType::F64 => blur::<f64>,
        _ => {
            let float = if dtype.size() <= 2 { DType::F32 } else { DType::F64 };
            return cast(blurred(cast(image, float)?, filters)?, dtype);
        }
    };
    let pixels = image.render()?;
    Image::of(&Tensor::build_bytes(dtype, image.shape(), |out| blur(&pixels, filters, out))?.into())
}

/// Noise from a normal distribution, on the scale where white is 1.
#[derive(Clone, Copy, Debug)]
pub struct Grain {
    pub mean: f32,
    pub sigma: f32,
    /// Whether floats are kept from 0 to 1. Integers always saturate.
    pub clips: bool,
    pub seed: u64,
}

pub fn noisy(image: Image, Grain { mean, sigma, clips, seed }: Grain) -> Result<Image> {
    let (dtype, mut rng) = (image.dtype(), rng(seed));
    let white = full_scale(dtype) as f32;
    let mut draw = || (rng.sample::<f32, _>(StandardNormal) * sigma + mean) * white;
    if dtype == DType::U8 {
        let pixels = image.into_tensor()?;
        let noisy = Tensor::build::<u8>(pixels.shape(), |out| {
            for (to, &level) in out.iter_mut().zip(pixels.bytes()) {
                *to = truncate_to_byte(f32::from(level) + draw() + 0.5);
            }
            Ok(())
        });
        return Image::of(&noisy?.into());
    }
    let (low, high) = if clips && dtype.is_float() { (0.0, 1.0) } else { (f32::MIN, f32::MAX) };
    let pixels = cast(image, DType::F32)?.into_tensor()?;
    let noisy = Tensor::build::<f32>(pixels.shape(), |out| {
        let levels = out.iter_mut().zip(pixels.items::<f32>()?);
        levels.for_each(|(to, level)| *to = (level + draw()).clamp(low, high));
        Ok(())
    });
    cast(Image::of(&noisy?.into())?, dtype)
}

/// A grey or RGB image after a trip through a JPEG file.
pub fn compressed(image: Image, quality: u8) -> Result<Image> {
    let bytes = Image::of(&convert(&image.clone().into(), DType::U8)?)?;
    let data = jpeg::encode(&bytes.render()?, quality, Subsampling::Half, false, false)?.into();
    let file = Encoded { blob: Blob { data, file: None }, step: "jpeg_quality" };
    let pixels = jpeg::open(file, false)?.image.into_tensor()?.reshape(image.shape())?;
    Image::of(&convert(&pixels.into(), image.dtype())?)
}
