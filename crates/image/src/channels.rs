//! Conversions between grey, grey with alpha, RGB and RGBA.

use bytemuck::{cast_slice, cast_slice_mut};
use headrace_engine::simd::multiversion;
use headrace_engine::{DType, Lazy, Result, Tensor, Value};

use crate::convert::{cast_rounding, from_f64s, full_scale};
use crate::lazy::Image;
use crate::pixels::Raster;
use crate::pixels::shuffle::Shuffle;

/// The shares of red, green and blue in grey, from ITU-R BT.601.
pub const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// [`LUMA`] for bytes, with Pillow's rounding.
#[inline(always)]
pub fn luma([red, green, blue]: [u8; 3]) -> u8 {
    ((u32::from(red) * 19595 + u32::from(green) * 38470 + u32::from(blue) * 7471 + 0x8000) >> 16)
        as u8
}

/// Alpha is dropped without blending, and made opaque where there was none.
pub fn with_channels(image: Image, wanted: usize) -> Result<Image> {
    match (image.channels(), wanted) {
        (stored, _) if stored == wanted => Ok(image),
        (2, 1) => image.pick(&[0]),
        (1 | 2, 3) => image.pick(&[0, 0, 0]),
        (2, 4) => image.pick(&[0, 0, 0, 1]),
        (_, 3) => image.pick(&[0, 1, 2]),
        (_, 1) => grey(image.pick(&[0, 1, 2])?),
        (stored, _) => {
            let alpha = (stored == 4).then(|| image.clone().pick(&[3])).transpose()?;
            with_alpha(with_channels(image, wanted - 1)?, alpha)
        }
    }
}

#[multiversion]
fn grey_bytes(pixels: &Raster, out: &mut [u8]) {
    // Whole words vectorise, where three bytes would not.
    let (spread, mut words) = (Shuffle::new(3, 1, Some(&[0, 1, 2, 2]), false), [0u32; 1024]);
    let is_packed = pixels.stride == pixels.row_size();
    let width = if is_packed { out.len() } else { pixels.width };
    for (y, row) in out.chunks_exact_mut(width).enumerate() {
        let from = &pixels.bytes()[y * pixels.stride..][..3 * width];
        for (to, from) in row.chunks_mut(words.len()).zip(from.chunks(3 * words.len())) {
            spread.write(from, cast_slice_mut(&mut words[..to.len()]));
            for (to, &word) in to.iter_mut().zip(&words) {
                let word = u32::from_le(word);
                *to = luma([word as u8, (word >> 8) as u8, (word >> 16) as u8]);
            }
        }
    }
}

fn grey(rgb: Image) -> Result<Image> {
    let ((height, width), dtype) = (rgb.size(), rgb.dtype());
    let grey = if dtype == DType::U8 {
        let pixels = rgb.render()?;
        Tensor::build(&[height, width, 1], |out| {
            grey_bytes(&pixels, out);
            Ok(())
        })?
    } else {
        let floats = cast_rounding(&Value::from(rgb).to_tensor()?, DType::F32)?;
        let grey = Tensor::build_bytes(DType::F32, &[height, width, 1], |out| {
            for (to, rgb) in cast_slice_mut::<_, f32>(out)
                .iter_mut()
                .zip(cast_slice::<_, [f32; 3]>(floats.bytes()))
            {
                *to = rgb[0] * LUMA[0] + rgb[1] * LUMA[1] + rgb[2] * LUMA[2];
            }
            Ok(())
        })?;
        cast_rounding(&grey, dtype)?
    };
    Image::of(&grey.into())
}

fn with_alpha(colour: Image, alpha: Option<Image>) -> Result<Image> {
    let ((height, width), dtype, size) = (colour.size(), colour.dtype(), colour.pixel_size());
    let opaque = from_f64s(dtype, &[width], &vec![full_scale(dtype); width])?;
    let (pixels, alpha) = (colour.render()?, alpha.map(|alpha| alpha.render()).transpose()?);
    let joined = Tensor::build_bytes(dtype, &[height, width, colour.channels() + 1], |out| {
        for (y, row) in out.chunks_exact_mut(width * (size + dtype.size())).enumerate() {
            let alphas = alpha.as_ref().map_or(opaque.bytes(), |alpha| alpha.row(y));
            let from = pixels.row(y).chunks_exact(size).zip(alphas.chunks_exact(dtype.size()));
            for (to, (colour, alpha)) in row.chunks_exact_mut(size + dtype.size()).zip(from) {
                to.iter_mut().zip(colour.iter().chain(alpha)).for_each(|(to, from)| *to = *from);
            }
        }
        Ok(())
    })?;
    Image::of(&joined.into())
}
