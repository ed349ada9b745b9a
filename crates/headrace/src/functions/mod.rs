//! The built-in functions. They work in closures, where their draws follow the pipeline's seed
//! and epoch, and on plain values.

pub mod image;
pub mod io;
pub mod random;

use headrace_engine::{Call, Json};

use crate::{DType, IntoValue, Result, Value, json, registry};

/// Calls any kernel in the [`registry`] with all of its parameters.
///
/// ```
/// # use headrace::{call, json};
/// let params = json!({"out_type": "uint16", "little_endian": false});
/// let numbers = call("decode_raw", &[headrace::Value::bytes(vec![1, 2])], params)?;
/// assert_eq!(numbers.to_i64()?, 0x0102);
/// # Ok::<(), headrace::Error>(())
/// ```
pub fn call(kernel: &str, inputs: &[Value], params: Json) -> Result<Value> {
    let kernel = registry().kernel(kernel, &params)?;
    Call::with_current(|call| kernel.call(inputs, call))
}

fn call_on(kernel: &str, input: impl IntoValue, params: Json) -> Result<Value> {
    call(kernel, &[input.into_value()?], params)
}

/// An array as another dtype.
pub fn cast(array: impl IntoValue, dtype: DType) -> Result<Value> {
    call_on("cast", array, json!({"dtype": dtype}))
}

/// Class numbers as float32 rows of `depth`, with a one at the class.
pub fn one_hot(indices: impl IntoValue, depth: usize) -> Result<Value> {
    call_on(
        "one_hot",
        indices,
        json!({"depth": depth, "on_value": 1, "off_value": 0, "axis": -1, "dtype": DType::F32}),
    )
}
