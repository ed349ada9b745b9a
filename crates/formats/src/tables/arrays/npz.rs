//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::io::{Cursor, Read};
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{Buffer, Error, Result, Value, limits};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::{damaged, decode_npy};
use crate::tables::fields::{ColumnRef, first_repeat, quoted, select};

/// The most that deflate can expand its input by.
const MOST_EXPANSION: u64 = 1032;

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// The arrays named by `keys`, or all of them, as a dict.
pub fn decode_npz(contents: &Bytes, keys: Option<&[String]>) -> Result<Value> {
    let mut archive = ZipArchive::new(Cursor::new(&contents[..])).map_err(|_| {
        Error::data("not a .npz file, or one that is cut").remedy("Check the path and the format")
    })?;
    let names = archive.file_names().map(|name| {
        let name = name.map_err(damaged)?;
        Ok(Arc::from(name.strip_suffix(".npy").unwrap_or(&name)))
    });
    let names = names.collect::<Result<Vec<Arc<str>>>>()?;
    if archive.has_duplicate_names() || first_repeat(&names).is_some() {
        return Err(damaged("two arrays have the same name"));
    }
    let keys = keys.map(|keys| Vec::from_iter(keys.iter().cloned().map(ColumnRef::Name)));
    let (wanted, mut total) = (select(&names, keys.as_deref())?, 0u64);
    for &member in &wanted {
        total = total.saturating_add(archive.by_index_data(member).map_err(damaged)?.size());
    }
    limits::DECOMPRESSED_BYTES.check(total.saturating_sub(contents.len() as u64))?;
    let decode = |&member: &usize| {
        let array = read(&mut archive, member, contents).and_then(|bytes| decode_npy(&bytes));
        let name = names[member].clone();
        let array = array.map_err(|error| error.at(format!("array {}", quoted(&*name))))?;
        Ok((name, array))
    };
    Ok(Value::dict(wanted.iter().map(decode).collect::<Result<Vec<_>>>()?))
}

/// A member that is stored as it is stays a view of `contents`.
fn read(archive: &mut Archive, member: usize, contents: &Bytes) -> Result<Bytes> {
    let mut file = archive.by_index(member).map_err(|error| match error {
        ZipError::Io(_) | ZipError::InvalidArchive(_) => damaged(error),
        _ => Error::data(error).remedy("Save it with np.savez or np.savez_compressed"),
    })?;
    let stored = file.data_start().and_then(|start| contents.get(start as usize..));
    let stored = stored.and_then(|rest| rest.get(..file.compressed_size() as usize));
    let stored = stored.filter(|stored| file.size() / MOST_EXPANSION <= stored.len() as u64);
    let stored = stored.ok_or_else(|| damaged("the archive's directory is wrong"))?;
    let bytes = if file.compression() == CompressionMethod::Stored {
        contents.slice_ref(stored)
    } else {
        let mut buffer = Buffer::new(file.size() as usize)?;
        file.read_exact(&mut buffer).map_err(damaged)?;
        buffer.into_bytes()
    };
    let mut crc = flate2::Crc::new();
    crc.update(&bytes);
    if crc.sum() == file.crc32() { Ok(bytes) } else { Err(damaged("its checksum is wrong")) }
}
