//! Conversion between dtypes, as `astype` does it.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use headrace_engine::{DType, Error, ItemUse, Result, Spec, Value, input, parameters, with_word};
use num_traits::{AsPrimitive, Zero};

use super::elementwise::{self, Loop, map1, try_map1, with_number};
use crate::array::{Array, ArrayKernel, dims};

parameters! {
    pub struct Cast as "cast" {
        dtype: DType,
        /// Whether an integer that does not fit is an error, as for a Python int. If not, it wraps.
        checked: bool = false,
    }
}

impl ArrayKernel for Cast {
    fn item_use(&self) -> ItemUse {
        ItemUse::Maps
    }

    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let array = input(inputs, 0)?;
        let result = cast(array, self.dtype)?;
        if self.checked
            && array.dtype().is_integer()
            && self.dtype.is_integer()
            && *array.integers()? != *result.integers()?
        {
            return Err(Error::data(format!("an integer is out of bounds for {}", self.dtype)));
        }
        Ok(result)
    }

    fn defer(&self, inputs: &[Value]) -> Option<Value> {
        match inputs {
            [same @ Value::Lazy(lazy)] if lazy.dtype() == self.dtype => Some(same.clone()),
            _ => elementwise::defer(self, inputs),
        }
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::array_spec(Some(self.dtype), inputs.first()?.dims().cloned())
    }
}

/// The array in the dtype that it is computed in: 16-bit floats become `float32`.
pub fn widen(array: &Array) -> Result<Array> {
    let is_half = matches!(array.dtype(), DType::F16 | DType::BF16);
    cast(array, if is_half { DType::F32 } else { array.dtype() })
}

/// A float that no integer of the dtype can stand for is an error; NumPy leaves it undefined.
pub fn cast(array: &Array, to: DType) -> Result<Array> {
    use DType::{BF16, Bool, F16, F32, F64, I32, I64, U32, U64};
    let inner: Loop = match (array.dtype(), to) {
        (from, _) if from == to => return Ok(array.clone()),
        (F16, F32) => |runs, out| {
            let out: &mut [f32] = cast_slice_mut(out);
            cast_slice::<_, f16>(runs[0])[..out.len()].convert_to_f32_slice(out);
            true
        },
        (F32, F16) => |runs, out| {
            let out: &mut [f16] = cast_slice_mut(out);
            out.convert_from_f32_slice(&cast_slice(runs[0])[..out.len()]);
            true
        },
        (BF16, F32) => |runs, out| map1(runs, out, |x: u16| u32::from(x) << 16),
        (F32, BF16) => |runs, out| map1(runs, out, bf16::from_f32),
        (F64, F16) => |runs, out| map1(runs, out, |x| f16::from_f32(round_to_odd(x))),
        (F64, BF16) => |runs, out| map1(runs, out, |x| bf16::from_f32(round_to_odd(x))),
        (I64, BF16) => |runs, out| map1(runs, out, |x: i64| integer_to_bf16(x.into())),
        (U64, BF16) => |runs, out| map1(runs, out, |x: u64| integer_to_bf16(x.into())),
        (I32 | U32, BF16) => return cast(&cast(array, F64)?, to),
        (F16 | BF16, _) | (_, F16 | BF16) => return cast(&cast(array, F32)?, to),
        (from, Bool) => with_number!(from, T => |r, o| map1(r, o, |x: T| u8::from(!x.is_zero()))),
        (from, F32) => with_number!(from, T => convert::<T, f32>),
        (from, F64) => with_number!(from, T => convert::<T, f64>),
        (from, _) => with_number!(from, T => with_word!(to.size(), U => convert::<T, U>), {
            with_number!(to, U => truncate::<T, U>, convert::<T, U>)
        }),
    };
    elementwise::map(std::slice::from_ref(array), to, inner, &|| {
        Error::data(format!("a value is NaN or out of range for {to}"))
            .remedy("Clip the values, or replace NaN, before the cast")
    })
}

fn convert<A: Pod + AsPrimitive<R>, R: Pod>(runs: &[&[u8]], out: &mut [u8]) -> bool {
    map1(runs, out, A::as_)
}

trait Truncate<R>: Pod {
    /// The integer towards zero, and whether `R` holds it.
    fn truncate(self) -> (R, bool);
}

macro_rules! truncations {
    ($float:ty: $($integer:ty),*) => {$(
        impl Truncate<$integer> for $float {
            #[inline(always)]
            fn truncate(self) -> ($integer, bool) {
                // Both bounds are zero or a power of two, and so exact.
                let (least, end) = (<$integer>::MIN as $float, (<$integer>::MAX / 2 + 1) as $float * 2.0);
                let fits = (self - least > -1.0) & (self < end);
                // SAFETY: the value is zero, or was just found to truncate into the range.
                (unsafe { if fits { self } else { 0.0 }.to_int_unchecked() }, fits)
            }
        }
    )*};
}

truncations!(f32: u8, u16, u32, u64, i8, i16, i32, i64);
truncations!(f64: u8, u16, u32, u64, i8, i16, i32, i64);

fn truncate<A: Truncate<R>, R: Pod>(runs: &[&[u8]], out: &mut [u8]) -> bool {
    try_map1(runs, out, A::truncate)
}

/// Sets the last bit if any was lost, so that rounding further gives what one rounding would.
#[inline]
fn round_to_odd(x: f64) -> f32 {
    let near = x as f32;
    if f64::from(near) == x || !near.is_finite() {
        return near;
    }
    f32::from_bits((near.to_bits() - u32::from(f64::from(near).abs() > x.abs())) | 1)
}

fn integer_to_bf16(x: i128) -> bf16 {
    /// The bits of a 64-bit integer that a double may have no room for.
    const LOST: i128 = (1 << 11) - 1;
    let is_inexact = x.abs() >> f64::MANTISSA_DIGITS != 0 && x & LOST != 0;
    bf16::from_f32(round_to_odd(if is_inexact { x & !LOST | (LOST + 1) } else { x } as f64))
}

/// What a cast to the float `dtype` makes of `x`.
#[inline]
pub fn round_to(dtype: DType, x: f64) -> f64 {
    match dtype {
        DType::F16 => f16::from_f32(round_to_odd(x)).into(),
        DType::BF16 => bf16::from_f32(round_to_odd(x)).into(),
        DType::F32 => (x as f32).into(),
        _ => x,
    }
}
