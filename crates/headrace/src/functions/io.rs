//! Reading files and parsing records.

use super::call_on;
use crate::{DType, IntoValue, Result, Value, json};

/// The bytes of a local file, or of one at a `gs://`, `s3://` or `http(s)://` URL.
pub fn read_file(path: impl IntoValue) -> Result<Value> {
    call_on("read_file", path, json!({}))
}

/// Little-endian bytes as a one-dimensional array.
pub fn decode_raw(bytes: impl IntoValue, dtype: DType) -> Result<Value> {
    call_on("decode_raw", bytes, json!({"out_type": dtype, "little_endian": true}))
}

/// Every feature of a serialized `Example`, as a dict.
pub fn parse_example(record: impl IntoValue) -> Result<Value> {
    call_on("parse_example", record, json!({}))
}

/// A dict of arrays and strings as a serialized `Example`.
pub fn encode_example(features: impl IntoValue) -> Result<Value> {
    call_on("encode_example", features, json!({}))
}
