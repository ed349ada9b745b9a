//! Transcendental functions of `float32` as branch-free Taylor series, which vectorize.
//!
//! They are summed in doubles, so each result is within one unit in the last place. They use no
//! fused multiply-add, so the bits are the same with any vector instructions.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_E, PI};

use bytemuck::{cast_slice, cast_slice_mut};
use headrace_engine::simd::multiversion;

use super::elementwise::Loop;
use super::loops::Op;

/// Adding this rounds a small double to an integer, and leaves that in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

pub fn inner_loop(op: Op) -> Option<Loop> {
    macro_rules! everywhere {
        (|$x:ident| $body:expr) => {
            |runs, out| {
                map(
                    runs,
                    out,
                    #[inline(always)]
                    |$x, _| $body,
                    |_, _| true,
                    |x, _| x,
                )
            }
        };
    }
    Some(match op {
        Op::Exp => everywhere!(|x| exp(x)),
        Op::Exp2 => everywhere!(|x| exp(x * LN_2)),
        Op::Expm1 => everywhere!(|x| exp_m1(x)),
        Op::Tanh => everywhere!(|x| tanh(x)),
        Op::Log => everywhere!(|x| log(x)),
        Op::Log2 => everywhere!(|x| log(x) * LOG2_E),
        Op::Log10 => everywhere!(|x| log(x) * LOG10_E),
        Op::Log1p => everywhere!(|x| if x.abs() < 1e-8 { x } else { log(1.0 + x) }),
        Op::Sin => |runs, out| {
            map(
                runs,
                out,
                #[inline(always)]
                |x, _| sine(x, 0.0),
                |x, _| x.abs() < 1e6,
                |x, _| x.sin(),
            )
        },
        Op::Cos => |runs, out| {
            map(
                runs,
                out,
                #[inline(always)]
                |x, _| sine(x, 0.5),
                |x, _| x.abs() < 1e6,
                |x, _| x.cos(),
            )
        },
        Op::Power => |runs, out| {
            let is_ordinary = |x: f32, y: f32| x.is_sign_positive() & y.is_finite() & (y != 0.0);
            map(
                runs,
                out,
                #[inline(always)]
                |x, y| exp(y * log(x)),
                is_ordinary,
                f32::powf,
            )
        },
        _ => return None,
    })
}

/// Applies `series` to one operand or two, and `otherwise` wherever it does not hold.
#[multiversion(Avx512Vbmi, Avx2)]
fn map(
    runs: &[&[u8]],
    out: &mut [u8],
    series: impl Fn(f64, f64) -> f64,
    holds: impl Fn(f32, f32) -> bool,
    otherwise: impl Fn(f32, f32) -> f32,
) -> bool {
    let (out, mut always_holds): (&mut [f32], _) = (cast_slice_mut(out), true);
    let pairs =
        cast_slice::<_, f32>(runs[0]).iter().zip(cast_slice::<_, f32>(runs[runs.len() - 1]));
    for (out, (&x, &y)) in out.iter_mut().zip(pairs.clone()) {
        *out = series(x.into(), y.into()) as f32;
        always_holds &= holds(x, y);
    }
    if !always_holds {
        for (out, (&x, &y)) in out.iter_mut().zip(pairs).filter(|(_, (x, y))| !holds(**x, **y)) {
            *out = otherwise(x, y);
        }
    }
    true
}

/// The polynomial whose coefficients, from the constant on, are one over each of `divisors`.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, divisors: [f64; N]) -> f64 {
    divisors[..N - 1].iter().rfold(1.0 / divisors[N - 1], |sum, divisor| sum * x + 1.0 / divisor)
}

/// A power of two and a small `rest`, such that e to the `x` is `power * (1 + rest)`.
#[inline(always)]
fn exp_parts(x: f64) -> (f64, f64) {
    // Beyond this, every `float32` result is at its limit.
    let x = x.clamp(-150.0, 150.0);
    let twos = x * LOG2_E + ROUNDER;
    let r = x - (twos - ROUNDER) * LN_2;
    let power = f64::from_bits(twos.to_bits().wrapping_add(1023) << 52);
    (power, r * polynomial(r, [1.0, 2.0, 6.0, 24.0, 120.0, 720.0, 5040.0]))
}

#[inline(always)]
fn exp(x: f64) -> f64 {
    let (power, rest) = exp_parts(x);
    power * (1.0 + rest)
}

#[inline(always)]
fn exp_m1(x: f64) -> f64 {
    let (power, rest) = exp_parts(x);
    (power * rest + (power - 1.0)).copysign(x)
}

#[inline(always)]
fn tanh(x: f64) -> f64 {
    let grown = exp_m1(2.0 * x);
    grown / (grown + 2.0)
}

/// `x` is no subnormal double, as no `float32` is.
#[inline(always)]
fn log(x: f64) -> f64 {
    // Split off the power of two that leaves a number within a factor of √2 of one.
    let biased = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let near_one = f64::from_bits(x.to_bits().wrapping_sub(biased.wrapping_sub(1023) << 52));
    let twos = f64::from_bits(ROUNDER.to_bits() | biased) - (ROUNDER + 1023.0);
    let s = (near_one - 1.0) / (near_one + 1.0);
    let result = twos * LN_2 + 2.0 * s * polynomial(s * s, [1.0, 3.0, 5.0, 7.0, 9.0, 11.0]);
    let limit = if x == 0.0 { f64::NEG_INFINITY } else { x };
    let result = if (x > 0.0) & (x < f64::INFINITY) { result } else { limit };
    if x < 0.0 { f64::NAN } else { result }
}

/// The sine of `x + phase * π`, for `x` of moderate size.
#[inline(always)]
fn sine(x: f64, phase: f64) -> f64 {
    /// π in two parts, of which the first can be multiplied without rounding.
    const PI_HEAD: f64 = PI as f32 as f64;
    const PI_TAIL: f64 = (PI - PI_HEAD) + 1.224_646_799_147_353_2e-16;
    let half_turns = (x * FRAC_1_PI + phase) + ROUNDER;
    let back = (half_turns - ROUNDER) - phase;
    let r = (x - back * PI_HEAD) - back * PI_TAIL;
    let divisors = [1.0, -6.0, 120.0, -5040.0, 362_880.0, -39_916_800.0, 6_227_020_800.0];
    f64::from_bits((r * polynomial(r * r, divisors)).to_bits() ^ (half_turns.to_bits() << 63))
}
