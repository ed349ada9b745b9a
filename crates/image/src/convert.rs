//! Changes of an image's dtype, and other functions of each item.

use headrace_engine::simd::multiversion;
use headrace_engine::{Buffer, DType, Error, Lazy, Result, Scalar, Tensor, Value, with_scalar};
use num_traits::AsPrimitive;

use crate::lazy::Image;

/// Applies a function of each item, which may differ by channel if `channels` is more than one.
/// On bytes it becomes a table, and is applied when the image is written.
pub fn map_items(
    value: &Value,
    channels: usize,
    function: &dyn Fn(Tensor) -> Result<Tensor>,
) -> Result<Value> {
    /// Below this many items, the table costs more than it saves.
    const FEWEST: usize = 2048;
    let folded = |value: &Value| match value {
        Value::Lazy(lazy) => lazy.map_items(&[&[channels]], function),
        _ => None,
    };
    if let Some(folded) = folded(value) {
        return Ok(folded);
    }
    let tensor = tensor_of(value)?;
    if tensor.dtype() == DType::U8 && tensor.count() >= FEWEST {
        let shape = tensor.shape();
        if let [_, _] | [_, _, _] = shape {
            if let Some(folded) = folded(&Image::of(&tensor.clone().into())?.into()) {
                return Ok(folded);
            }
        } else if let Ok(row) = tensor.reshape(&[1, tensor.count() / channels, channels])
            && let Some(folded) = folded(&Image::of(&row.into())?.into())
        {
            return Ok(folded.to_tensor()?.reshape(shape)?.into());
        }
    }
    function(tensor).map(Value::from)
}

fn tensor_of(value: &Value) -> Result<Tensor> {
    match value {
        Value::Lazy(lazy) if let Some(image) = lazy.downcast::<Image>() => {
            image.clone().into_tensor()
        }
        _ => value.to_tensor(),
    }
}

#[multiversion]
pub fn map<A: Scalar, B: Scalar, F: Fn(A) -> B>(tensor: &Tensor, function: F) -> Result<Tensor> {
    let from = tensor.items::<A>()?;
    let mut buffer = Buffer::new(Tensor::size_for(B::DTYPE, tensor.shape())?)?;
    for (to, &from) in bytemuck::cast_slice_mut(&mut buffer).iter_mut().zip(from) {
        *to = function(from);
    }
    Ok(Tensor::from_buffer(B::DTYPE, tensor.shape(), buffer))
}

/// The value of white.
pub fn full_scale(dtype: DType) -> f64 {
    if dtype.is_integer() { ((1u128 << value_bits(dtype)) - 1) as f64 } else { 1.0 }
}

fn value_bits(dtype: DType) -> u32 {
    let signed = matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64);
    8 * dtype.size() as u32 - u32::from(signed)
}

/// Drops the fraction and saturates, like `as`, in a form that vectorises.
#[inline(always)]
pub fn truncate_to_byte(x: f32) -> u8 {
    let positive = if x > 0.0 { x } else { 0.0 };
    let clamped = if positive < 255.0 { positive } else { 255.0 };
    // SAFETY: the comparisons above leave a number from 0 to 255, and turn NaN into 0.
    unsafe { clamped.to_int_unchecked::<i32>() as u8 }
}

/// Makes an array of any dtype. Integers drop the fraction and saturate.
pub fn from_f64s(dtype: DType, shape: &[usize], items: &[f64]) -> Result<Tensor> {
    Tensor::build_bytes(dtype, shape, |out| {
        with_scalar!(dtype, T => {
            let out: &mut [T] = bytemuck::cast_slice_mut(out);
            out.iter_mut().zip(items).for_each(|(to, item)| *to = item.as_());
        });
        if dtype == DType::Bool {
            out.iter_mut().for_each(|truth| *truth = (*truth).min(1));
        }
        Ok(())
    })
}

/// Keeps the values, as nearly as `dtype` can hold them.
pub fn cast_rounding(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    match (tensor.dtype(), dtype) {
        (from, to) if from == to => Ok(tensor.clone()),
        (DType::U8, DType::F32) => map(tensor, |x: u8| f32::from(x)),
        (DType::U16, DType::F32) => map(tensor, |x: u16| f32::from(x)),
        (DType::F32, DType::U8) => map(tensor, |x: f32| truncate_to_byte(x + 0.5)),
        (DType::F32, DType::U16) => map(tensor, |x: f32| (x + 0.5) as u16),
        (DType::I16, DType::F32) => map(tensor, |x: i16| f32::from(x)),
        (DType::F32, DType::I16) => map(tensor, |x: f32| x.round() as i16),
        _ => {
            let mut items = tensor.to_f64s();
            if !dtype.is_float() {
                items.iter_mut().for_each(|item| *item = item.round());
            }
            from_f64s(dtype, tensor.shape(), &items)
        }
    }
}

/// Keeps the brightness, with the arithmetic of TensorFlow's `convert_image_dtype`.
pub fn rescale(tensor: &Tensor, to: DType) -> Result<Tensor> {
    let (from, shape) = (tensor.dtype(), tensor.shape());
    // The product in the precision of `dtype`.
    let times = |items: Vec<f64>, factor: f64, dtype: DType| {
        let factor = from_f64s(dtype, &[], &[factor])?.to_f64s()[0];
        let mut items = from_f64s(dtype, shape, &items)?.to_f64s();
        items.iter_mut().for_each(|item| *item *= factor);
        from_f64s(dtype, shape, &items)
    };
    match (from, to) {
        _ if from == to => Ok(tensor.clone()),
        (DType::Bool, _) | (_, DType::Bool) => {
            Err(Error::wrong_type("bool has no scale of brightness").remedy("Use astype"))
        }
        (DType::U8, DType::F32) => map(tensor, |x: u8| f32::from(x) * (1.0 / 255.0)),
        (DType::U16, DType::F32) => map(tensor, |x: u16| f32::from(x) * (1.0 / 65535.0)),
        (DType::U16, DType::U8) => map(tensor, |x: u16| (x >> 8) as u8),
        (DType::F32, DType::U8) => map(tensor, |x: f32| truncate_to_byte(x * 255.5)),
        _ if from.is_float() && to.is_float() => from_f64s(to, shape, &tensor.to_f64s()),
        _ if to.is_float() => times(tensor.to_f64s(), 1.0 / full_scale(from), to),
        _ if from.is_float() => {
            from_f64s(to, shape, &times(tensor.to_f64s(), full_scale(to) + 0.5, from)?.to_f64s())
        }
        _ => {
            let factor = f64::from(value_bits(to)).exp2() / f64::from(value_bits(from)).exp2();
            let mut items = tensor.to_f64s();
            items.iter_mut().for_each(|item| *item = (*item * factor).floor());
            from_f64s(to, shape, &items)
        }
    }
}

/// [`rescale`], lazily where that is possible.
pub fn convert(value: &Value, dtype: DType) -> Result<Value> {
    if matches!(value, Value::Lazy(lazy) if lazy.dtype() == dtype) {
        return Ok(value.clone());
    }
    map_items(value, 1, &|tensor| rescale(&tensor, dtype))
}

/// [`cast_rounding`], lazily where that is possible.
pub fn cast(image: Image, dtype: DType) -> Result<Image> {
    if image.dtype() == dtype {
        return Ok(image);
    }
    Image::of(&map_items(&Value::from(image), 1, &|items| cast_rounding(&items, dtype))?)
}

/// Makes floats by applying `change` to each item with its channel's setting.
#[multiversion]
pub fn map_per_channel<S: Copy, F: Fn(f32, S) -> f32>(
    tensor: &Tensor,
    settings: &[S],
    change: F,
) -> Result<Tensor> {
    // Long enough for whole vectors, and a whole number of pixels.
    let (floats, settings) = (cast_rounding(tensor, DType::F32)?, settings.repeat(64));
    let mut buffer = Buffer::new(floats.bytes().len())?;
    let rows = bytemuck::cast_slice_mut(&mut buffer).chunks_mut(settings.len());
    for (to, from) in rows.zip(floats.items()?.chunks(settings.len())) {
        for ((to, &from), &setting) in to.iter_mut().zip(from).zip(&settings) {
            *to = change(from, setting);
        }
    }
    Ok(Tensor::from_buffer(DType::F32, tensor.shape(), buffer))
}
