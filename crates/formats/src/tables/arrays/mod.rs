//! Files that hold arrays: NumPy's `.npy` and `.npz`, and IDX.

mod idx;
mod npy;
mod npz;

use bytes::Bytes;
use headrace_engine::{Call, Error, Kernel, Registry, Result, Value, input};
pub use idx::decode_idx;
pub use npy::decode_npy;
pub use npz::decode_npz;
use serde::Deserialize;

pub fn register(registry: &mut Registry) {
    registry.add_kernel::<DecodeNpy>("decode_npy");
    registry.add_kernel::<DecodeNpz>("decode_npz");
    registry.add_kernel::<DecodeIdx>("decode_idx");
}

fn contents(inputs: &[Value]) -> Result<&Bytes> {
    match input(inputs, 0)? {
        Value::Bytes(blob) => Ok(&blob.data),
        other => Err(other.is_not("bytes").remedy("Pass a file's contents, from io.read_file")),
    }
}

fn damaged(message: impl std::fmt::Display) -> Error {
    Error::data(message).remedy("The file is cut or damaged; copy or write it again")
}

/// Reverses the bytes of each item.
fn swap_bytes(items: &mut [u8], size: usize) {
    fn swap<const SIZE: usize>(items: &mut [u8]) {
        items.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|item| item.reverse());
    }
    match size {
        2 => swap::<2>(items),
        4 => swap::<4>(items),
        8 => swap::<8>(items),
        _ => {}
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DecodeNpy {}

impl Kernel for DecodeNpy {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        decode_npy(contents(inputs)?)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DecodeNpz {
    keys: Option<Vec<String>>,
}

impl Kernel for DecodeNpz {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        decode_npz(contents(inputs)?, self.keys.as_deref())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DecodeIdx {}

impl Kernel for DecodeIdx {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        decode_idx(contents(inputs)?).map(Value::from)
    }
}
