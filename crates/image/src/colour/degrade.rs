//! Changes that make an image worse, as cameras and files do.

use std::sync::LazyLock;

use headrace_engine::random::rng;
use headrace_engine::{Blob, DType, Error, Lazy, Result, Tensor};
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

/// The standard normal distribution in 65,536 equal shares, each given by its middle. Looking up
/// 16 random bits is several times quicker than a draw, and as good once rounded to a byte.
static QUANTILES: LazyLock<Vec<f32>> = LazyLock::new(|| {
    const STEP: f64 = 1e-4;
    let (mut x, mut area) = (0f64, 0f64);
    let upper = (0..1 << 15).map(|share| {
        while area < (f64::from(share) + 0.5) / 65536.0 {
            area += (-0.5 * (x + STEP / 2.0).powi(2)).exp() / std::f64::consts::TAU.sqrt() * STEP;
            x += STEP;
        }
        x as f32
    });
    upper.flat_map(|x| [x, -x]).collect()
});

pub fn noisy(image: Image, Grain { mean, sigma, clips, seed }: Grain) -> Result<Image> {
    let (dtype, mut rng) = (image.dtype(), rng(seed));
    let white = full_scale(dtype) as f32;
    if dtype.is_integer() && sigma.max(mean.abs()) > 1.0 {
        return Err(Error::data(
            "mean and sigma are on the scale where white is 1, so they are too large",
        )
        .remedy(format!("Divide them by {white}")));
    }
    let scaled = |normal: f32| (normal * sigma + mean) * white;
    if dtype == DType::U8 {
        let pixels = image.into_tensor()?;
        let noisy = Tensor::build::<u8>(pixels.shape(), |out| {
            let (quantiles, mut normals) = (&QUANTILES[..1 << 16], [0.0; 256]);
            for (to, from) in out.chunks_mut(256).zip(pixels.bytes().chunks(256)) {
                for four in normals.as_chunks_mut::<4>().0 {
                    let bits: u64 = rng.random();
                    *four =
                        [0, 16, 32, 48].map(|shift| quantiles[usize::from((bits >> shift) as u16)]);
                }
                for ((to, &level), &normal) in to.iter_mut().zip(from).zip(&normals) {
                    *to = truncate_to_byte(f32::from(level) + scaled(normal) + 0.5);
                }
            }
            Ok(())
        });
        return Image::of(&noisy?.into());
    }
    let (low, high) = if clips && dtype.is_float() { (0.0, 1.0) } else { (f32::MIN, f32::MAX) };
    let pixels = cast(image, DType::F32)?.into_tensor()?;
    let noisy = Tensor::build::<f32>(pixels.shape(), |out| {
        let levels = out.iter_mut().zip(pixels.items::<f32>()?);
        levels.for_each(|(to, level)| {
            *to = (level + scaled(rng.sample(StandardNormal))).clamp(low, high)
        });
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
