//! IDX, the format of MNIST: a type, a rank, the sizes and the items, all big-endian.

use std::io::Read;

use bytes::Bytes;
use headrace_engine::{DType, Error, Result, Tensor, limits, shape_text};

use super::{damaged, swap_bytes};
use crate::storage::Compression;

/// The array in an IDX file, which may be compressed.
pub fn decode_idx(contents: &Bytes) -> Result<Tensor> {
    let head = &contents[..contents.len().min(Compression::HEAD_BYTES)];
    let compression = Compression::detect(head)?;
    let mut reader = compression.decoder(&contents[..])?;
    let mut word = || -> Result<[u8; 4]> {
        let mut word = [0; 4];
        reader.read_exact(&mut word).map_err(|_| damaged("the IDX header is cut"))?;
        Ok(word)
    };
    let (dtype, rank) = match word()? {
        [0, 0, 0x08, rank] => (DType::U8, rank),
        [0, 0, 0x09, rank] => (DType::I8, rank),
        [0, 0, 0x0b, rank] => (DType::I16, rank),
        [0, 0, 0x0c, rank] => (DType::I32, rank),
        [0, 0, 0x0d, rank] => (DType::F32, rank),
        [0, 0, 0x0e, rank] => (DType::F64, rank),
        _ => return Err(Error::data("not an IDX file").remedy("Check the path and the format")),
    };
    limits::NESTING.check(rank.into())?;
    let shape = (0..rank).map(|_| Ok(u32::from_be_bytes(word()?) as usize));
    let shape: Vec<_> = shape.collect::<Result<_>>()?;
    let size = Tensor::size_for(dtype, &shape)?;
    let items = if compression == Compression::None {
        contents.slice(4 + 4 * shape.len()..)
    } else {
        limits::DECOMPRESSED_BYTES.check(size as u64)?;
        let mut items = Vec::new();
        reader.take(size as u64 + 1).read_to_end(&mut items)?;
        items.into()
    };
    if items.len() != size {
        let (shape, found) = (shape_text(shape), items.len());
        return Err(damaged(format!("{dtype} of shape {shape} takes {size} bytes, not {found}")));
    }
    if dtype.size() == 1 || cfg!(target_endian = "big") {
        return Tensor::from_shared(dtype, &shape, items);
    }
    Tensor::build_bytes(dtype, &shape, |out| {
        out.copy_from_slice(&items);
        swap_bytes(out, dtype.size());
        Ok(())
    })
}
