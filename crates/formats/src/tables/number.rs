//! Numbers written as text. Reading one never changes its value.

use half::{bf16, f16};
use headrace_engine::DType;

/// Every integer up to this size is a float64.
pub const EXACT_FLOATS: u64 = 1 << 53;

/// Why text was not stored as a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    NotANumber,
    Fraction,
    OutOfRange,
    /// It has leading zeros, or more digits than the type keeps, so it may be a name.
    Code,
}

fn unsigned(text: &[u8]) -> &[u8] {
    if let [b'-' | b'+', rest @ ..] = text { rest } else { text }
}

fn is_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

pub fn has_leading_zero(text: &[u8]) -> bool {
    matches!(unsigned(text), [b'0', b'0'..=b'9', ..])
}

/// The integer that `text` starts with and its length, if it is short and has no leading zero.
#[inline]
pub fn short_integer(text: &[u8]) -> Option<(i64, usize)> {
    let start = usize::from(text.first() == Some(&b'-'));
    let (mut value, mut end) = (0i64, start);
    while let Some(digit @ 0..=9) = text.get(end).map(|byte| byte.wrapping_sub(b'0')) {
        (value, end) = (value.wrapping_mul(10).wrapping_add(digit.into()), end + 1);
    }
    let is_plain = end - start == 1 || ((2..=18).contains(&(end - start)) && text[start] != b'0');
    is_plain.then_some((if start == 1 { value.wrapping_neg() } else { value }, end))
}

/// A decimal of up to 15 digits. It and its power of ten are both exact, so their quotient is the
/// correctly rounded value.
#[inline(always)]
fn short_decimal(text: &[u8]) -> Option<(f64, usize)> {
    const POWERS: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let (start, mut digits) = (usize::from(*text.first()? == b'-'), 0i64);
    let mut read_digits = |mut at: usize| {
        while let Some(digit @ 0..=9) = text.get(at).map(|byte| byte.wrapping_sub(b'0')) {
            (digits, at) = (digits.wrapping_mul(10).wrapping_add(digit.into()), at + 1);
        }
        at
    };
    let point = read_digits(start);
    let end = if text.get(point) == Some(&b'.') { read_digits(point + 1) } else { point };
    let has_exponent = text.get(end).is_some_and(|byte| byte | 0x20 == b'e');
    if point == start
        || end - start > 15
        || has_exponent
        || (point > start + 1 && text[start] == b'0')
    {
        return None;
    }
    let size = digits as f64 / POWERS[(end - point).saturating_sub(1)];
    // Signs are too random to branch on.
    Some((f64::from_bits(size.to_bits() | (start as u64) << 63), end))
}

/// The float that `text` starts with and its length, if nothing about it needs a closer look.
#[inline]
pub fn plain_float(text: &[u8]) -> Option<(f64, usize)> {
    short_decimal(text).or_else(|| long_float(text))
}

#[inline(never)]
fn long_float(text: &[u8]) -> Option<(f64, usize)> {
    let (value, length) = fast_float2::parse_partial::<f64, _>(text).ok()?;
    (value.abs() < EXACT_FLOATS as f64 && !has_leading_zero(text)).then_some((value, length))
}

/// Also reads `3.0`, which is how tables write an integer once its column has had a gap.
fn integer(text: &[u8]) -> Result<i128, Fault> {
    let whole = match memchr::memchr(b'.', text) {
        Some(dot) if text[dot + 1..].iter().all(|&digit| digit == b'0') => &text[..dot],
        _ => text,
    };
    if is_digits(unsigned(whole)) {
        return str::from_utf8(whole).ok().and_then(|s| s.parse().ok()).ok_or(Fault::OutOfRange);
    }
    let is_float = fast_float2::parse::<f64, _>(text).is_ok();
    Err(if is_float { Fault::Fraction } else { Fault::NotANumber })
}

pub fn boolean(text: &[u8]) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case(b"true");
    (is_true || text.eq_ignore_ascii_case(b"false")).then_some(is_true)
}

/// Writes `text` into `out` as one item of `dtype`. If the type was `guessed` rather than asked
/// for, codes are refused.
pub fn store(text: &[u8], dtype: DType, guessed: bool, out: &mut [u8]) -> Result<(), Fault> {
    macro_rules! put {
        ($value:expr) => {
            out.copy_from_slice(&$value.to_ne_bytes())
        };
    }
    macro_rules! put_integer {
        ($type:ty) => {
            put!(<$type>::try_from(integer(text)?).map_err(|_| Fault::OutOfRange)?)
        };
    }
    let float = || fast_float2::parse::<f64, _>(text).map_err(|_| Fault::NotANumber);
    let unless_overflow = |is_infinite: bool| match is_infinite {
        true if text.iter().any(u8::is_ascii_digit) => Err(Fault::OutOfRange),
        _ => Ok(()),
    };
    match dtype {
        DType::Bool => {
            let digit = (!guessed && matches!(text, b"0" | b"1")).then(|| text == b"1");
            out[0] = boolean(text).or(digit).ok_or(Fault::NotANumber)?.into();
        }
        DType::U8 => put_integer!(u8),
        DType::U16 => put_integer!(u16),
        DType::U32 => put_integer!(u32),
        DType::U64 => put_integer!(u64),
        DType::I8 => put_integer!(i8),
        DType::I16 => put_integer!(i16),
        DType::I32 => put_integer!(i32),
        DType::I64 => put_integer!(i64),
        DType::F16 => {
            let value = f16::from_f64(float()?);
            unless_overflow(value.is_infinite())?;
            put!(value)
        }
        DType::BF16 => {
            let value = bf16::from_f64(float()?);
            unless_overflow(value.is_infinite())?;
            put!(value)
        }
        DType::F32 => {
            let value = fast_float2::parse::<f32, _>(text).map_err(|_| Fault::NotANumber)?;
            unless_overflow(value.is_infinite())?;
            put!(value)
        }
        DType::F64 => {
            let value = float()?;
            unless_overflow(value.is_infinite())?;
            let is_long = value.abs() >= EXACT_FLOATS as f64 && is_digits(unsigned(text));
            if guessed && is_long && format!("{:.0}", value.abs()).as_bytes() != unsigned(text) {
                return Err(Fault::Code);
            }
            put!(value)
        }
    }
    if guessed && has_leading_zero(text) { Err(Fault::Code) } else { Ok(()) }
}

/// A number that any dtype of its kind holds, and that is no code.
#[derive(Clone, Copy)]
pub struct Ordinary {
    is_negative: bool,
    has_fraction: bool,
}

/// The ordinary number that `text` starts with and its length, found without working it out.
#[inline]
pub fn ordinary(text: &[u8]) -> Option<(Ordinary, usize)> {
    let end_of_digits =
        |at: usize| at + text[at..].iter().take_while(|it| it.is_ascii_digit()).count();
    let start = usize::from(*text.first()? == b'-');
    let point = end_of_digits(start);
    let has_fraction = text.get(point) == Some(&b'.');
    let end = if has_fraction { end_of_digits(point + 1) } else { point };
    let is_plain = point == start + 1 || ((start + 2..=15).contains(&point) && text[start] != b'0');
    is_plain.then_some((Ordinary { is_negative: start == 1, has_fraction }, end))
}

/// The numbers seen in one column, from which its dtype follows.
#[derive(Clone, Debug, Default)]
pub struct Numbers {
    pub count: usize,
    /// How many were `nan` or `inf`, which are words too.
    pub words: usize,
    fractions: bool,
    negative: bool,
    past_i64: bool,
    past_f64: bool,
    codes: bool,
}

impl Numbers {
    #[inline]
    pub fn add_ordinary(&mut self, number: Ordinary) {
        self.negative |= number.is_negative & !number.has_fraction;
        self.fractions |= number.has_fraction;
        self.count += 1;
    }

    /// Counts `text`, if it is a number.
    pub fn add(&mut self, text: &[u8]) -> bool {
        let bare = unsigned(text);
        let whole = bare.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if whole > 0 && whole == bare.len() {
            self.negative |= text[0] == b'-';
            if text.len() > 15 {
                let fits = |dtype| store(text, dtype, true, &mut [0; 8]).is_ok();
                self.past_f64 |= !fits(DType::F64);
                self.past_i64 |= !fits(DType::I64);
                self.codes |= !fits(DType::I64) && !fits(DType::U64);
            }
        } else if bare[whole..].strip_prefix(b".").is_some_and(is_digits) {
            self.fractions = true;
        } else if fast_float2::parse::<f64, _>(text).is_ok() {
            self.fractions = true;
            self.words += usize::from(bare[0].is_ascii_alphabetic());
        } else {
            return false;
        }
        self.codes |= has_leading_zero(text);
        self.count += 1;
        true
    }

    /// The dtype that holds them all exactly, if there is one.
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Self { codes: true, .. }
            | Self { fractions: true, past_f64: true, .. }
            | Self { fractions: false, past_i64: true, negative: true, .. } => None,
            Self { fractions: true, .. } => Some(DType::F64),
            Self { past_i64: true, .. } => Some(DType::U64),
            _ => Some(DType::I64),
        }
    }
}
