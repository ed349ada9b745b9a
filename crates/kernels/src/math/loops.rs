//! The inner loop of each universal function, for each dtype.

use bytemuck::{Pod, cast_slice};
use headrace_engine::{DType, with_word};
use num_traits::{AsPrimitive, Float, PrimInt, WrappingAdd, WrappingMul, WrappingNeg, WrappingSub};
use serde::Deserialize;

use super::elementwise::{Loop, map1, map2, map3, try_map2, with_number};
use super::series;

/// Functions under their NumPy names.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[rustfmt::skip]
pub enum Op {
    Negative, Absolute, Sign, Invert, Floor, Ceil, Trunc, Rint, Sqrt, Cbrt,
    Exp, Exp2, Expm1, Log, Log2, Log10, Log1p,
    Sin, Cos, Tan, Arcsin, Arccos, Arctan, Sinh, Cosh, Tanh,
    Isnan, Isinf, Isfinite, Signbit,
    Add, Subtract, Multiply, Divide, FloorDivide, Remainder, Fmod, Power,
    Maximum, Minimum, Copysign, Arctan2, Hypot,
    BitwiseAnd, BitwiseOr, BitwiseXor, LeftShift, RightShift,
    Equal, NotEqual, Less, LessEqual,
    Clip,
}

impl Op {
    pub fn arity(self) -> usize {
        match self {
            Self::Clip => 3,
            _ if self as u8 >= Self::Add as u8 => 2,
            _ => 1,
        }
    }

    pub fn gives_bool(self) -> bool {
        use Op::*;
        matches!(self, Isnan | Isinf | Isfinite | Signbit | Equal | NotEqual | Less | LessEqual)
    }

    pub fn inner_loop(self, dtype: DType) -> Option<Loop> {
        use Op::*;
        match (self, dtype) {
            (Add, DType::Bool) => BitwiseOr.inner_loop(dtype),
            (Invert, DType::Bool) => Some(|runs, out| map1(runs, out, |x: u8| x ^ 1)),
            (Negative | Subtract | LeftShift, DType::Bool) => None,
            (_, DType::F16 | DType::BF16 | DType::F32) if series::inner_loop(self).is_some() => {
                series::inner_loop(self)
            }
            (FloorDivide, DType::I64) => Some(|runs, out| wide_divmod(runs, out, |pair| pair.0)),
            (Remainder, DType::I64) => Some(|runs, out| wide_divmod(runs, out, |pair| pair.1)),
            (Less | LessEqual | Maximum | Minimum | Clip, _) => {
                with_number!(dtype, T => ordering::<T>(self))
            }
            _ => with_number!(dtype, T => {
                integer::<T>(self).or_else(|| with_word!(dtype.size(), U => any_sign::<U>(self)))
            }, float::<T>(self)),
        }
    }
}

macro_rules! each {
    (|$a:ident| $body:expr) => {
        |runs, out| map1(runs, out, |$a: T| $body)
    };
    (|$a:ident, $b:ident| $body:expr) => {
        |runs, out| map2(runs, out, |$a: T, $b: T| $body)
    };
}

#[inline(always)]
pub fn is_nan<T: PartialOrd>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

/// NaN if either is.
#[inline(always)]
pub fn maximum<T: PartialOrd + Copy>(a: T, b: T) -> T {
    if (a > b) | is_nan(a) { a } else { b }
}

/// NaN if either is.
#[inline(always)]
pub fn minimum<T: PartialOrd + Copy>(a: T, b: T) -> T {
    if (a < b) | is_nan(a) { a } else { b }
}

fn ordering<T: Pod + PartialOrd>(op: Op) -> Option<Loop> {
    Some(match op {
        Op::Less => each!(|a, b| u8::from(a < b)),
        Op::LessEqual => each!(|a, b| u8::from(a <= b)),
        Op::Maximum => each!(|a, b| maximum(a, b)),
        Op::Minimum => each!(|a, b| minimum(a, b)),
        Op::Clip => |runs, out| map3(runs, out, |x: T, low, high| minimum(high, maximum(low, x))),
        _ => return None,
    })
}

pub trait Integer:
    Pod + PrimInt + WrappingAdd + WrappingSub + WrappingMul + WrappingNeg + AsPrimitive<u64>
{
}

impl<T> Integer for T where
    T: Pod + PrimInt + WrappingAdd + WrappingSub + WrappingMul + WrappingNeg + AsPrimitive<u64>
{
}

/// Functions that give the same bits for signed and unsigned integers.
fn any_sign<T: Integer>(op: Op) -> Option<Loop> {
    Some(match op {
        Op::Negative => each!(|x| x.wrapping_neg()),
        Op::Invert => each!(|x| !x),
        Op::Add => each!(|a, b| a.wrapping_add(&b)),
        Op::Subtract => each!(|a, b| a.wrapping_sub(&b)),
        Op::Multiply => each!(|a, b| a.wrapping_mul(&b)),
        Op::BitwiseAnd => each!(|a, b| a & b),
        Op::BitwiseOr => each!(|a, b| a | b),
        Op::BitwiseXor => each!(|a, b| a ^ b),
        Op::LeftShift => each!(|a, b| shift(b).map_or(T::zero(), |bits| a << bits)),
        Op::Equal => each!(|a, b| u8::from(a == b)),
        Op::NotEqual => each!(|a, b| u8::from(a != b)),
        _ => return None,
    })
}

fn integer<T>(op: Op) -> Option<Loop>
where
    T: Integer + AsPrimitive<f32> + AsPrimitive<f64>,
    u32: AsPrimitive<T>,
{
    Some(match op {
        Op::Absolute => each!(|x| if x < T::zero() { x.wrapping_neg() } else { x }),
        Op::Sign => each!(|x| if x < T::zero() { !T::zero() } else { x.min(T::one()) }),
        Op::FloorDivide => each!(|a, b| vector_divmod(a, b).0),
        Op::Remainder => each!(|a, b| vector_divmod(a, b).1),
        Op::Fmod => each!(|a, b| a.checked_div(&b).map_or(T::zero(), |q| a - q * b)),
        Op::RightShift => each!(|a, b| match shift(b) {
            Some(bits) => a >> bits,
            None if a < T::zero() => !T::zero(),
            None => T::zero(),
        }),
        Op::Power => |runs, out| {
            let exponents: &[T] = cast_slice(&runs[1][..out.len()]);
            exponents.iter().all(|exponent| *exponent >= T::zero())
                && map2(runs, out, wrapping_power::<T>)
        },
        _ => return None,
    })
}

/// The number of bits to shift by, unless all of them would be shifted out.
#[inline(always)]
fn shift<T: Integer>(bits: T) -> Option<usize> {
    let bits: u64 = bits.as_();
    (bits < 8 * size_of::<T>() as u64).then_some(bits as usize)
}

/// Floor division and its remainder. Division by zero gives zeros, and overflow wraps.
#[inline(always)]
pub fn integer_divmod<T: Integer>(a: T, b: T) -> (T, T) {
    let Some(quotient) = a.checked_div(&b) else {
        return (if b.is_zero() { b } else { a }, T::zero());
    };
    let rest = a - quotient * b;
    if !rest.is_zero() && (rest < T::zero()) != (b < T::zero()) {
        return (quotient - T::one(), rest + b);
    }
    (quotient, rest)
}

/// Like [`integer_divmod`], but by way of floats where those are exact, as they vectorize.
#[inline(always)]
fn vector_divmod<T>(a: T, b: T) -> (T, T)
where
    T: Integer + AsPrimitive<f32> + AsPrimitive<f64>,
    u32: AsPrimitive<T>,
{
    // Adding one and a half times the float's precision leaves a whole number in the low bits.
    let low_bits = match size_of::<T>() {
        ..=2 => {
            let (a, b): (f32, f32) = (a.as_(), b.as_());
            ((a / b).floor() + (3 << 22) as f32).to_bits()
        }
        4 => {
            let (a, b): (f64, f64) = (a.as_(), b.as_());
            ((a / b).floor() + (3u64 << 51) as f64).to_bits() as u32
        }
        _ => return integer_divmod(a, b),
    };
    let quotient: T = low_bits.as_();
    if b.is_zero() { (b, b) } else { (quotient, a.wrapping_sub(&quotient.wrapping_mul(&b))) }
}

/// A `part` of [`integer_divmod`] on `int64`, by way of floats if all the items are small enough.
fn wide_divmod(runs: &[&[u8]], out: &mut [u8], part: impl Fn((i64, i64)) -> i64 + Copy) -> bool {
    /// Adding this to a small whole number leaves that in the low bits.
    const SHIFT: f64 = (3u64 << 51) as f64;
    const BITS: i64 = SHIFT.to_bits() as i64;
    let is_small = |x: i64| (x.wrapping_add(1 << 50) as u64) >> 51 == 0;
    let float = |x: i64| f64::from_bits(x.wrapping_add(BITS) as u64) - SHIFT;
    let integer = |x: f64| ((x + SHIFT).to_bits() as i64).wrapping_sub(BITS);
    let by_floats = try_map2(runs, out, |a: i64, b| {
        let quotient = (float(a) / float(b)).floor();
        let pair = (integer(quotient), integer(float(a) - quotient * float(b)));
        (part(pair), is_small(a) & is_small(b) & (b != 0))
    });
    by_floats || map2(runs, out, |a: i64, b| part(integer_divmod(a, b)))
}

fn wrapping_power<T: Integer>(mut base: T, exponent: T) -> T {
    let (mut result, mut bits): (_, u64) = (T::one(), exponent.as_());
    while bits != 0 {
        if bits & 1 == 1 {
            result = result.wrapping_mul(&base);
        }
        (base, bits) = (base.wrapping_mul(&base), bits >> 1);
    }
    result
}

trait Real: Pod + Float {
    fn rint(self) -> Self;
}

impl Real for f32 {
    #[inline(always)]
    fn rint(self) -> Self {
        self.round_ties_even()
    }
}

impl Real for f64 {
    #[inline(always)]
    fn rint(self) -> Self {
        self.round_ties_even()
    }
}

fn float<T: Real>(op: Op) -> Option<Loop> {
    Some(match op {
        Op::Negative => each!(|x| -x),
        Op::Absolute => each!(|x| x.abs()),
        Op::Sign => each!(|x| if x.is_zero() { T::zero() } else { x.signum() }),
        Op::Floor => each!(|x| x.floor()),
        Op::Ceil => each!(|x| x.ceil()),
        Op::Trunc => each!(|x| x.trunc()),
        Op::Rint => each!(|x| x.rint()),
        Op::Sqrt => each!(|x| x.sqrt()),
        Op::Cbrt => each!(|x| x.cbrt()),
        Op::Exp => each!(|x| x.exp()),
        Op::Exp2 => each!(|x| x.exp2()),
        Op::Expm1 => each!(|x| x.exp_m1()),
        Op::Log => each!(|x| x.ln()),
        Op::Log2 => each!(|x| x.log2()),
        Op::Log10 => each!(|x| x.log10()),
        Op::Log1p => each!(|x| x.ln_1p()),
        Op::Sin => each!(|x| x.sin()),
        Op::Cos => each!(|x| x.cos()),
        Op::Tan => each!(|x| x.tan()),
        Op::Arcsin => each!(|x| x.asin()),
        Op::Arccos => each!(|x| x.acos()),
        Op::Arctan => each!(|x| x.atan()),
        Op::Sinh => each!(|x| x.sinh()),
        Op::Cosh => each!(|x| x.cosh()),
        Op::Tanh => each!(|x| x.tanh()),
        Op::Isnan => each!(|x| u8::from(x.is_nan())),
        Op::Isinf => each!(|x| u8::from(x.is_infinite())),
        Op::Isfinite => each!(|x| u8::from(x.is_finite())),
        Op::Signbit => each!(|x| u8::from(x.is_sign_negative())),
        Op::Add => each!(|a, b| a + b),
        Op::Subtract => each!(|a, b| a - b),
        Op::Multiply => each!(|a, b| a * b),
        Op::Divide => each!(|a, b| a / b),
        Op::FloorDivide => each!(|a, b| float_divmod(a, b).0),
        Op::Remainder => each!(|a, b| float_divmod(a, b).1),
        Op::Fmod => each!(|a, b| a % b),
        Op::Power => each!(|a, b| a.powf(b)),
        Op::Copysign => each!(|a, b| a.copysign(b)),
        Op::Arctan2 => each!(|a, b| a.atan2(b)),
        Op::Hypot => each!(|a, b| a.hypot(b)),
        Op::Equal => each!(|a, b| u8::from(a == b)),
        Op::NotEqual => each!(|a, b| u8::from(a != b)),
        _ => return None,
    })
}

/// Floor division and its remainder, as Python defines them for floats.
fn float_divmod<T: Float>(a: T, b: T) -> (T, T) {
    let mut rest = a % b;
    if b.is_zero() {
        return (a / b, rest);
    }
    let mut quotient = (a - rest) / b;
    if rest.is_zero() {
        rest = T::zero().copysign(b);
    } else if (rest < T::zero()) != (b < T::zero()) {
        (quotient, rest) = (quotient - T::one(), rest + b);
    }
    if quotient.is_zero() {
        return (T::zero().copysign(a / b), rest);
    }
    // The quotient is a whole number but for rounding.
    let (floor, half) = (quotient.floor(), (T::one() + T::one()).recip());
    (if quotient - floor > half { floor + T::one() } else { floor }, rest)
}
