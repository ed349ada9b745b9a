//! Broadcasting. Inner loops see only runs of equal length, so each is compiled just once.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use headrace_engine::simd::multiversion;
use headrace_engine::{DType, Error, Result, Tensor, Value};
use smallvec::SmallVec;

use crate::array::{Array, ArrayKernel, dims, repeat_into, rows_of};

/// Computes a run of items from a run of each operand. It is false if it refused an item.
pub type Loop = fn(&[&[u8]], &mut [u8]) -> bool;

/// Applies `inner` to the broadcast operands. `refusal` explains a refused item.
pub fn map(
    inputs: &[Array],
    dtype: DType,
    inner: Loop,
    refusal: &dyn Fn() -> Error,
) -> Result<Array> {
    let shape = dims::broadcast(inputs.iter().map(Array::shape))?;
    Array::build(rows_of(inputs), dtype, &shape, &mut |out| {
        let total = out.len() / dtype.size();
        let cycles: SmallVec<[_; 3]> =
            inputs.iter().map(|input| cycle(input, &shape, total)).collect::<Result<_>>()?;
        let mut done = 0;
        while done < total {
            let mut len = total - done;
            let mut runs = SmallVec::<[&[u8]; 3]>::new();
            for cycle in &cycles {
                let start = done % cycle.count();
                len = len.min(cycle.count() - start);
                runs.push(&cycle.bytes()[start * cycle.dtype().size()..]);
            }
            if !inner(&runs, &mut out[done * dtype.size()..][..len * dtype.size()]) {
                return Err(refusal());
            }
            done += len;
        }
        Ok(())
    })
}

/// Items that, repeated, give the operand's part in each of the `total` results.
fn cycle(input: &Array, shape: &[usize], total: usize) -> Result<Tensor> {
    /// A shorter cycle is lengthened to about this, to keep the inner loop busy.
    const ITEMS: usize = 1024;
    const WIDEST_VECTOR: usize = 32;
    if input.tensor().count() == total {
        return Ok(input.tensor().clone());
    }
    let ones = input.shape().iter().take_while(|size| **size == 1).count();
    let repeats = input.rows().is_none() && shape.ends_with(&input.shape()[ones..]);
    let cycle = if repeats { input.clone() } else { input.broadcast_to(shape)? }.tensor().clone();
    let period = cycle.count();
    if period == total || period >= ITEMS / 4 {
        return Ok(cycle);
    }
    let len = total.min((ITEMS / period).next_multiple_of(WIDEST_VECTOR) * period);
    Tensor::build_bytes(cycle.dtype(), &[len], |out| {
        repeat_into(cycle.bytes(), out);
        Ok(())
    })
}

/// Hands an item-by-item kernel to the one lazy array among `inputs`, if the others are small.
pub fn defer(kernel: &dyn ArrayKernel, inputs: &[Value]) -> Option<Value> {
    const SMALL: usize = 64;
    let lazy = inputs.iter().find_map(|input| match input {
        Value::Lazy(lazy) => Some(lazy),
        _ => None,
    })?;
    let mut operands = Vec::new();
    for input in inputs {
        match input {
            Value::Lazy(other) if Arc::ptr_eq(lazy, other) => {}
            Value::Tensor(tensor) if tensor.count() <= SMALL => operands.push(tensor.shape()),
            _ => return None,
        }
    }
    if *dims::broadcast(inputs.iter().map(Value::shape)).ok()? != *lazy.shape() {
        return None;
    }
    lazy.map_items(&operands, &|items| {
        let operand = |input: &Value| match input {
            Value::Tensor(tensor) => Array::from(tensor.clone()),
            _ => Array::from(items.clone()),
        };
        Ok(kernel.apply(&inputs.iter().map(operand).collect::<Vec<_>>())?.tensor().clone())
    })
}

/// The loop of a function of one item that also says whether its result is sound.
#[multiversion(Avx2)]
pub fn try_map1<A: Pod, R: Pod>(
    runs: &[&[u8]],
    out: &mut [u8],
    f: impl Fn(A) -> (R, bool),
) -> bool {
    let mut all_sound = true;
    for (out, &a) in cast_slice_mut(out).iter_mut().zip(cast_slice(runs[0])) {
        let sound;
        (*out, sound) = f(a);
        all_sound &= sound;
    }
    all_sound
}

/// Like [`try_map1`], for a function of two items.
#[multiversion(Avx2)]
pub fn try_map2<A: Pod, R: Pod>(
    runs: &[&[u8]],
    out: &mut [u8],
    f: impl Fn(A, A) -> (R, bool),
) -> bool {
    let (pairs, mut unsound) = (cast_slice(runs[0]).iter().zip(cast_slice(runs[1])), 0u64);
    for (out, (&a, &b)) in cast_slice_mut(out).iter_mut().zip(pairs) {
        let sound;
        (*out, sound) = f(a, b);
        unsound |= u64::from(!sound);
    }
    unsound == 0
}

#[multiversion(Avx2)]
pub fn map1<A: Pod, R: Pod>(runs: &[&[u8]], out: &mut [u8], f: impl Fn(A) -> R) -> bool {
    for (out, &a) in cast_slice_mut(out).iter_mut().zip(cast_slice(runs[0])) {
        *out = f(a);
    }
    true
}

#[multiversion(Avx2)]
pub fn map2<A: Pod, R: Pod>(runs: &[&[u8]], out: &mut [u8], f: impl Fn(A, A) -> R) -> bool {
    let pairs = cast_slice(runs[0]).iter().zip(cast_slice(runs[1]));
    for (out, (&a, &b)) in cast_slice_mut(out).iter_mut().zip(pairs) {
        *out = f(a, b);
    }
    true
}

#[multiversion(Avx2)]
pub fn map3<A: Pod, R: Pod>(runs: &[&[u8]], out: &mut [u8], f: impl Fn(A, R, R) -> R) -> bool {
    let triples = cast_slice(runs[0]).iter().zip(cast_slice(runs[1])).zip(cast_slice(runs[2]));
    for (out, ((&a, &b), &c)) in cast_slice_mut(out).iter_mut().zip(triples) {
        *out = f(a, b, c);
    }
    true
}

/// Evaluates `$integer` or `$float` with `$T` as the type that stores `$dtype`. The 16-bit floats
/// count as `f32`, in which they are computed.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => { with_number!($dtype, $T => $body, $body) };
    ($dtype:expr, $T:ident => $integer:expr, $float:expr) => {
        match $dtype {
            DType::Bool | DType::U8 => { type $T = u8; $integer }
            DType::U16 => { type $T = u16; $integer }
            DType::U32 => { type $T = u32; $integer }
            DType::U64 => { type $T = u64; $integer }
            DType::I8 => { type $T = i8; $integer }
            DType::I16 => { type $T = i16; $integer }
            DType::I32 => { type $T = i32; $integer }
            DType::I64 => { type $T = i64; $integer }
            DType::F16 | DType::BF16 | DType::F32 => { type $T = f32; $float }
            DType::F64 => { type $T = f64; $float }
        }
    };
}

pub(crate) use with_number;
