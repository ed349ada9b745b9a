//! Reading and writing files and records.

use headrace_formats::raw::DecodeRaw;
pub use headrace_formats::records::shards::{TfRecordWriter, finish_shards};
pub use headrace_formats::storage::Compression;

use super::{apply, call};
use crate::{DType, FromValue, IntoValue, Result, Value, json};

/// Calls a kernel that needs no parameters.
fn call_on(kernel: &str, input: impl IntoValue) -> Result<Value> {
    call(kernel, &[input.into_value()?], json!({}))
}

/// The bytes of a local file, or of one in a store or at a URL.
pub fn read_file(path: impl IntoValue) -> Result<Value> {
    call_on("read_file", path)
}

/// Little-endian bytes as a one-dimensional array.
pub fn decode_raw(bytes: impl IntoValue, dtype: DType) -> Result<Value> {
    apply(DecodeRaw::new(dtype), bytes)
}

/// Every feature of a serialized `Example`, as a dict.
pub fn parse_example(record: impl IntoValue) -> Result<Value> {
    call_on("parse_example", record)
}

/// A dict of arrays and strings as a serialized `Example`.
pub fn encode_example(features: impl IntoValue) -> Result<Value> {
    call_on("encode_example", features)
}

/// The context and the feature lists of a serialized `SequenceExample`, as two dicts.
pub fn parse_sequence_example(record: impl IntoValue) -> Result<(Value, Value)> {
    FromValue::from_value(call_on("parse_single_sequence_example", record)?)
}

/// An array with its dtype and shape, as bytes that TensorFlow reads too.
pub fn serialize_tensor(array: impl IntoValue) -> Result<Value> {
    call_on("serialize_tensor", array)
}

/// The array that [`serialize_tensor`] turned into `bytes`.
pub fn parse_tensor(bytes: impl IntoValue) -> Result<Value> {
    call_on("parse_tensor", bytes)
}

/// What gzip, zlib or zstd bytes expand to.
pub fn decode_compressed(bytes: impl IntoValue) -> Result<Value> {
    call_on("decode_compressed", bytes)
}

/// The array in the bytes of a `.npy` file.
pub fn decode_npy(contents: impl IntoValue) -> Result<Value> {
    call_on("decode_npy", contents)
}

/// The arrays in the bytes of a `.npz` file, as a dict.
pub fn decode_npz(contents: impl IntoValue) -> Result<Value> {
    call_on("decode_npz", contents)
}

/// The array in the bytes of an IDX file, the format of MNIST. It may be compressed.
pub fn decode_idx(contents: impl IntoValue) -> Result<Value> {
    call_on("decode_idx", contents)
}
