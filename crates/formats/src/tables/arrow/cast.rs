//! Numbers and times as another type. A value that would change is an error.

use arrow_array::FixedSizeBinaryArray;
use arrow_buffer::NullBuffer;
use headrace_engine::{DType, Error, Result, Tensor};

use super::types::{Time, Type};

fn integers(numbers: &Tensor) -> Result<Vec<i128>> {
    Ok(match numbers.dtype() {
        DType::U64 => numbers.items::<u64>()?.iter().copied().map(i128::from).collect(),
        _ => numbers.to_i64s()?.into_iter().map(i128::from).collect(),
    })
}

/// The integers as `dtype`. It fails with the first that is neither null nor held exactly.
fn store(
    integers: &[i128],
    nulls: Option<&NullBuffer>,
    dtype: DType,
    refuse: impl Fn(usize) -> Error,
) -> Result<Tensor> {
    macro_rules! store {
        ($type:ty) => {
            Tensor::build::<$type>(&[integers.len()], |out| {
                for (row, (out, &integer)) in out.iter_mut().zip(integers).enumerate() {
                    *out = integer as $type;
                    if *out as i128 != integer && nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                        return Err(refuse(row));
                    }
                }
                Ok(())
            })
        };
    }
    match dtype {
        DType::I16 => store!(i16),
        DType::I32 => store!(i32),
        DType::I64 => store!(i64),
        DType::U16 => store!(u16),
        DType::U32 => store!(u32),
        DType::U64 => store!(u64),
        DType::F32 => store!(f32),
        DType::F64 => store!(f64),
        _ => Err(Error::internal(format!("nothing widens to {dtype}"))),
    }
}

/// `numbers` as `dtype`, which is a union with their own.
pub fn widen(numbers: Tensor, nulls: Option<&NullBuffer>, dtype: DType) -> Result<Tensor> {
    let shape = numbers.shape();
    match (numbers.dtype(), dtype) {
        (from, to) if from == to => Ok(numbers),
        (_, DType::Bool) => {
            let truths = Vec::from_iter(numbers.bytes().iter().map(|&byte| u8::from(byte != 0)));
            Tensor::from_bytes(dtype, shape, &truths)
        }
        (from, DType::F64) if from.is_float() => Tensor::from_slice(shape, &numbers.to_f64s()),
        (from, _) if from.is_float() => {
            let floats = numbers.to_f64s().into_iter().map(|float| float as f32);
            Tensor::from_slice(shape, &Vec::from_iter(floats))
        }
        _ => {
            let integers = integers(&numbers)?;
            store(&integers, nulls, dtype, |row| {
                Error::plan(format!(
                    "{} would change as {dtype}, the type it is read as",
                    integers[row]
                ))
                .remedy("Write the files with one type, and give it a default of that type")
            })
        }
    }
}

/// `counts` of one unit in another. Only a unit that the user chose is coarser.
pub fn rescale(counts: Tensor, nulls: Option<&NullBuffer>, from: Time, to: Time) -> Result<Tensor> {
    if from.unit == to.unit {
        return Ok(counts);
    }
    let mut nanos = integers(&counts)?;
    nanos.iter_mut().for_each(|count| *count *= from.unit.nanos());
    in_unit(nanos, nulls, to)
}

/// Parquet's old timestamps, as Spark, Hive and Impala write them: nanoseconds into a Julian day.
pub fn from_int96(
    stored: &FixedSizeBinaryArray,
    nulls: Option<&NullBuffer>,
    to: Time,
) -> Result<Tensor> {
    const DAY_OF_1970: i128 = 2_440_588;
    let nanos = stored.value_data().as_chunks::<12>().0.iter().map(|&[nanos @ .., a, b, c, d]| {
        let days = i128::from(i32::from_le_bytes([a, b, c, d])) - DAY_OF_1970;
        days * super::Unit::Days.nanos() + i128::from(i64::from_le_bytes(nanos))
    });
    in_unit(nanos.collect(), nulls, to)
}

fn in_unit(mut nanos: Vec<i128>, nulls: Option<&NullBuffer>, to: Time) -> Result<Tensor> {
    let unit = to.unit.nanos();
    if unit > 1 {
        nanos.iter_mut().for_each(|count| *count = count.div_euclid(unit));
    }
    store(&nanos, nulls, to.dtype(), |row| {
        let years = nanos[row] * unit / 31_556_952_000_000_000;
        Error::plan(format!("a value {years} years from 1970 does not fit as a {}", Type::Time(to)))
            .remedy("Pass a coarser time_unit, such as time_unit='us'")
    })
}
