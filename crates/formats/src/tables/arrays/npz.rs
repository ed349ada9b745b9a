//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use flate2::bufread::DeflateDecoder;
use headrace_engine::{Buffer, Error, Result, Value, limits};

use super::{damaged, decode_npy};
use crate::tables::fields::{ColumnRef, first_repeat, quoted, select};

/// The most that deflate can expand its input by.
const MOST_EXPANSION: usize = 1032;
/// A size or offset with this value is in the entry's zip64 field.
const SEE_ZIP64: usize = 0xffff_ffff;

struct Member {
    name: Arc<str>,
    method: usize,
    checksum: u32,
    size: usize,
    stored_size: usize,
    offset: usize,
}

/// The arrays named by `keys`, or all of them, as a dict.
pub fn decode_npz(contents: &Bytes, keys: Option<&[String]>) -> Result<Value> {
    let members = directory(contents).ok_or_else(|| {
        Error::data("not a .npz file, or one that is cut").remedy("Check the path and the format")
    })?;
    let names: Vec<_> = members.iter().map(|member| member.name.clone()).collect();
    if let Some(name) = first_repeat(&names) {
        return Err(damaged(format!("two arrays are named {}", quoted(name))));
    }
    let keys = keys.map(|keys| Vec::from_iter(keys.iter().cloned().map(ColumnRef::Name)));
    let wanted = Vec::from_iter(select(&names, keys.as_deref())?.into_iter().map(|i| &members[i]));
    let total = wanted.iter().fold(0u64, |sum, member| sum.saturating_add(member.size as u64));
    limits::DECOMPRESSED_BYTES.check(total.saturating_sub(contents.len() as u64))?;
    let decode = |member: &&Member| {
        let array = member.read(contents).and_then(|contents| decode_npy(&contents));
        let array = array.map_err(|error| error.at(format!("array {}", quoted(&*member.name))))?;
        Ok((member.name.clone(), array))
    };
    Ok(Value::dict(wanted.iter().map(decode).collect::<Result<Vec<_>>>()?))
}

/// The little-endian number of `size` bytes at `offset`.
fn number(bytes: &[u8], offset: usize, size: usize) -> Option<usize> {
    let bytes = bytes.get(offset..)?.get(..size)?;
    bytes.iter().rev().fold(0u64, |value, &byte| value << 8 | u64::from(byte)).try_into().ok()
}

fn directory(zip: &[u8]) -> Option<Vec<Member>> {
    let end = memchr::memmem::rfind(zip, b"PK\x05\x06")?;
    let (mut count, mut start) = (number(zip, end + 10, 2)?, number(zip, end + 16, 4)?);
    if end >= 20 && zip[end - 20..].starts_with(b"PK\x06\x07") {
        let record = zip.get(number(zip, end - 12, 8)?..)?;
        (count, start) = (number(record, 32, 8)?, number(record, 48, 8)?);
    }
    let (mut rest, mut members) = (zip.get(start..)?, Vec::new());
    for _ in 0..count {
        let entry = Some(rest).filter(|entry| entry.starts_with(b"PK\x01\x02"))?;
        let (name, after) = entry.get(46..)?.split_at_checked(number(entry, 28, 2)?)?;
        let (mut extra, after) = after.split_at_checked(number(entry, 30, 2)?)?;
        rest = after.get(number(entry, 32, 2)?..)?;
        while number(extra, 0, 2).is_some_and(|tag| tag != 1) {
            extra = extra.get(4 + number(extra, 2, 2)?..)?;
        }
        let mut wide = (4..).step_by(8);
        let mut field = |offset| match number(entry, offset, 4)? {
            SEE_ZIP64 => number(extra, wide.next()?, 8),
            value => Some(value),
        };
        let name = str::from_utf8(name).ok()?;
        members.push(Member {
            name: name.strip_suffix(".npy").unwrap_or(name).into(),
            method: number(entry, 10, 2)?,
            checksum: number(entry, 16, 4)? as u32,
            size: field(24)?,
            stored_size: field(20)?,
            offset: field(42)?,
        });
    }
    Some(members)
}

impl Member {
    fn stored<'a>(&self, zip: &'a [u8]) -> Option<&'a [u8]> {
        let entry = zip.get(self.offset..).filter(|entry| entry.starts_with(b"PK\x03\x04"))?;
        entry.get(30 + number(entry, 26, 2)? + number(entry, 28, 2)?..)?.get(..self.stored_size)
    }

    fn read(&self, zip: &Bytes) -> Result<Bytes> {
        let stored = self.stored(zip).filter(|stored| self.size / MOST_EXPANSION <= stored.len());
        let stored = stored.ok_or_else(|| damaged("the archive's directory is wrong"))?;
        let contents = match self.method {
            0 => zip.slice_ref(stored),
            8 => {
                let mut buffer = Buffer::new(self.size)?;
                DeflateDecoder::new(stored).read_exact(&mut buffer).map_err(damaged)?;
                buffer.into_bytes()
            }
            method => {
                return Err(Error::data(format!("zip compression method {method} cannot be read"))
                    .remedy("Save it with np.savez or np.savez_compressed"));
            }
        };
        let mut crc = flate2::Crc::new();
        crc.update(&contents);
        if crc.sum() == self.checksum {
            Ok(contents)
        } else {
            Err(damaged("its checksum is wrong"))
        }
    }
}
