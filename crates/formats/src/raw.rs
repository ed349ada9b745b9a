//! Arrays that are stored as their bytes, and the `decode_raw` and `decode_compressed` kernels.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{
    Call, DType, Error, Kernel, Lazy, LeafType, Result, Shape, Spec, Tensor, Value, input, limits,
};
use serde::Deserialize;

use crate::storage::Compression;

const _: () = assert!(cfg!(target_endian = "little"), "stored numbers are used as they are");

/// The bytes of a `bytes` or `str` value, shared if they can be.
pub fn shared_bytes(value: &Value) -> Result<Bytes> {
    match value {
        Value::Bytes(blob) => Ok(blob.data.clone()),
        other => Ok(Bytes::copy_from_slice(other.as_bytes()?)),
    }
}

/// The array whose little-endian items are `data`. A large one is not copied until it is used, so
/// that `batch` copies it once, into its row.
pub fn stored_array(dtype: DType, shape: &[usize], data: Bytes) -> Result<Value> {
    const LARGE: usize = 4 << 10;
    if dtype == DType::Bool && data.iter().any(|&byte| byte > 1) {
        let truths: Vec<_> = data.iter().map(|&byte| byte.min(1)).collect();
        return Ok(Tensor::from_bytes(dtype, shape, &truths)?.into());
    }
    let is_aligned = data.as_ptr().align_offset(dtype.size()) == 0;
    if is_aligned || data.len() < LARGE || Tensor::size_for(dtype, shape)? != data.len() {
        return Ok(Tensor::from_shared(dtype, shape, data)?.into());
    }
    Ok(Value::Lazy(Arc::new(Unaligned { dtype, shape: shape.into(), data })))
}

struct Unaligned {
    dtype: DType,
    shape: Shape,
    data: Bytes,
}

impl Lazy for Unaligned {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn write(&self, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(&self.data);
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.data.len()
    }

    fn stages(&self) -> Vec<String> {
        vec!["copy from the record".into()]
    }
}

headrace_engine::parameters! {
    pub struct DecodeRaw as "decode_raw" {
        out_type: DType,
        little_endian: bool = true,
        /// Each input is cut to this many bytes, or padded with zeros.
        fixed_length: Option<usize> = None,
    }
}

impl Kernel for DecodeRaw {
    fn prepare(&mut self) -> Result<()> {
        limits::RECORD_BYTES.check(self.fixed_length.unwrap_or(0) as u64)
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let (value, dtype) = (input(inputs, 0)?, self.out_type);
        let rows = match value {
            Value::Objects(objects) => &objects.items[..],
            one => std::slice::from_ref(one),
        };
        let first = rows.first().map_or(Ok(&[][..]), Value::as_bytes)?.len();
        let length = self.fixed_length.unwrap_or(first);
        if !length.is_multiple_of(dtype.size()) {
            return Err(Error::data(format!("{length} bytes are not a whole number of {dtype}"))
                .remedy("Check out_type, and that the data has no header"));
        }
        let shape = [value.shape(), &[length / dtype.size()]].concat();
        if let [only] = rows
            && self.little_endian
            && length <= first
        {
            return stored_array(dtype, &shape, shared_bytes(only)?.slice(..length));
        }
        let decoded = Tensor::build_bytes(dtype, &shape, |mut out| {
            for row in rows {
                let (row, out) = (row.as_bytes()?, out.split_off_mut(..length).expect("one each"));
                if self.fixed_length.is_none() && row.len() != length {
                    return Err(Error::data(format!(
                        "inputs have {length} and {} bytes",
                        row.len()
                    ))
                    .remedy("Pass fixed_length, or decode before batch"));
                }
                let (kept, padding) = out.split_at_mut(length.min(row.len()));
                kept.copy_from_slice(&row[..kept.len()]);
                padding.fill(0);
                match dtype {
                    DType::Bool => out.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0)),
                    _ if self.little_endian => {}
                    _ => out.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse),
                }
            }
            Ok(())
        });
        Ok(decoded?.into())
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let count = self.fixed_length.map(|length| length / self.out_type.size());
        let dims = inputs.first().and_then(Spec::dims).map(|dims| [&dims[..], &[count]].concat());
        Spec::Leaf(Some(LeafType::Array(self.out_type)), dims)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecodeCompressed {
    /// Without one, the contents say.
    compression_type: Option<Compression>,
}

impl Kernel for DecodeCompressed {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let (stored, mut expanded) = (input(inputs, 0)?.as_bytes()?, Vec::new());
        let head = &stored[..stored.len().min(Compression::HEAD_BYTES)];
        let compression = self.compression_type.map_or_else(|| Compression::detect(head), Ok)?;
        let most = limits::DECOMPRESSED_BYTES.get().saturating_add(1);
        compression.decoder(stored)?.take(most).read_to_end(&mut expanded)?;
        limits::DECOMPRESSED_BYTES.check(expanded.len() as u64)?;
        Ok(Value::bytes(expanded))
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        Spec::scalar(LeafType::Bytes)
    }
}
