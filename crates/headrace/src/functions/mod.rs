//! The built-in functions. They work in closures, where their draws follow the pipeline's seed
//! and epoch, and on plain values.

pub mod audio;
pub mod image;
pub mod io;
pub mod random;
pub mod text;
pub mod video;

use headrace_engine::{BoundKernel, Call, Json, Kernel, Parameters};
use headrace_kernels::{Cast, OnArrays, OneHot, Transpose};

use crate::{DType, IntoValue, Result, Value, registry};

/// Calls any kernel in the [`registry`] by name. Parameters that are left out have their defaults.
///
/// ```
/// # use headrace::{call, json};
/// let params = json!({"out_type": "uint16", "little_endian": false});
/// let numbers = call("decode_raw", &[headrace::Value::bytes(vec![1, 2])], params)?;
/// assert_eq!(numbers.to_i64()?, 0x0102);
/// # Ok::<(), headrace::Error>(())
/// ```
pub fn call(kernel: &str, inputs: &[Value], params: Json) -> Result<Value> {
    run(&registry().kernel(kernel, &params)?, inputs)
}

fn run(kernel: &BoundKernel, inputs: &[Value]) -> Result<Value> {
    Call::with_current(|call| kernel.call(inputs, call))
}

fn apply(kernel: impl Kernel + Parameters, input: impl IntoValue) -> Result<Value> {
    run(&BoundKernel::of(kernel)?, &[input.into_value()?])
}

/// An array as another dtype.
pub fn cast(array: impl IntoValue, dtype: DType) -> Result<Value> {
    apply(OnArrays(Cast::new(dtype)), array)
}

/// The items of an array in another shape.
pub fn reshape(array: impl IntoValue, shape: &[usize]) -> Result<Value> {
    Ok(array.into_value()?.to_tensor()?.reshape(shape)?.into())
}

/// An array with its axes in this order, such as `[2, 0, 1]` for channels first.
pub fn transpose(array: impl IntoValue, axes: &[usize]) -> Result<Value> {
    let kernel = BoundKernel::new("transpose", OnArrays(Transpose { axes: axes.into() }))?;
    run(&kernel, &[array.into_value()?])
}

/// Class numbers as float32 rows of `depth`, with a one at the class.
pub fn one_hot(indices: impl IntoValue, depth: usize) -> Result<Value> {
    apply(OnArrays(OneHot::new(depth)), indices)
}
