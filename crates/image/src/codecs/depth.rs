//! From a file's dtype to the one that is asked for, without quietly losing what the file holds.

use headrace_engine::{DType, Error, Lazy, Result, Tensor, Value, with_scalar};
use num_traits::AsPrimitive;

use crate::convert::{cast_rounding, convert, full_scale, map, map_items};
use crate::lazy::Image;

/// Floats this far outside 0..1 are still brightness, which filters and lossy coding overshoot.
const OVERSHOOT: f64 = 0.5;

/// The least and the greatest item, leaving out NaN.
fn range_of(pixels: &Tensor) -> Result<(f64, f64)> {
    with_scalar!(pixels.dtype(), T => {
        let items = pixels.items::<T>()?.iter().map(|&item| AsPrimitive::<f64>::as_(item));
        Ok(items.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| (low.min(x), high.max(x))))
    })
}

/// Signed integers, and those of 32 bits or more, are labels or measurements and have no white. So
/// they are cast to `dtype`, not scaled. An image that `dtype` would leave little of is refused.
pub fn keep_numbers(image: Image, dtype: Option<DType>) -> Result<Image> {
    let stored = image.dtype();
    let Some(dtype) = dtype.filter(|&dtype| dtype != stored) else { return Ok(image) };
    let is_safe = match stored {
        DType::U8 => true,
        DType::U16 => dtype != DType::U8 || image.channels() > 1,
        _ => stored.is_float() && dtype.is_float(),
    };
    if is_safe {
        return Ok(image);
    }
    let pixels = image.into_tensor()?;
    let refuse = |reason: String| {
        Err(Error::data(reason).remedy("Pass dtype=None to get the file's own numbers"))
    };
    if stored == DType::U16 {
        return match pixels.items::<u16>()?.iter().max() {
            Some(most @ 1..=255) => refuse(format!(
                "the 16-bit image has no value above {most}, so as uint8 it would be all zeros"
            )),
            _ => Image::of(&pixels.into()),
        };
    }
    let (low, high) = range_of(&pixels)?;
    let (least, most) = match dtype {
        _ if stored.is_float() => (-OVERSHOOT, 1.0 + OVERSHOOT),
        _ if dtype.is_float() => (f64::MIN, f64::MAX),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
            (-full_scale(dtype) - 1.0, full_scale(dtype))
        }
        _ => (0.0, full_scale(dtype)),
    };
    if low < least || high > most {
        return refuse(format!(
            "the image holds {stored} from {low} to {high}, which {dtype} would clip"
        ));
    }
    Image::of(&if stored.is_float() { pixels } else { cast_rounding(&pixels, dtype)? }.into())
}

/// The same brightness in `dtype`.
pub fn scaled(image: Image, dtype: Option<DType>) -> Result<Value> {
    let stored = image.dtype();
    match (stored, dtype.unwrap_or(stored)) {
        // White stays white, which the shift of `convert` would not leave it.
        (DType::U8, DType::U16) => {
            map_items(&image.into(), 1, &|bytes: Tensor| map(&bytes, |x: u8| u16::from(x) * 257))
        }
        (_, dtype) => convert(&image.into(), dtype),
    }
}
