//! Numbers and strings as bytes.

use bytes::Bytes;

use crate::{Error, Result};

const _: () = assert!(cfg!(target_endian = "little"), "arrays are stored as they lie in memory");

pub(super) fn damaged(what: impl std::fmt::Display) -> Error {
    Error::data(format!("the file is damaged: {what}"))
}

pub trait Put {
    /// Seven bits a byte, lowest first.
    fn put_number(&mut self, number: u64);

    /// The bytes, after their length.
    fn put_bytes(&mut self, bytes: &[u8]);
}

impl Put for Vec<u8> {
    fn put_number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_number(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}

/// Reads what [`Put`] wrote, and trusts none of it.
pub struct Cursor<'a> {
    block: &'a Bytes,
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    pub fn new(block: &'a Bytes) -> Self {
        Self { block, rest: block }
    }

    /// `part` must lie within `block`.
    pub(super) fn within(block: &'a Bytes, part: &'a [u8]) -> Self {
        Self { block, rest: part }
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| damaged("a value is cut short"))
    }

    /// Like `take`, as a view that keeps the block alive.
    pub fn share(&mut self, len: usize) -> Result<Bytes> {
        Ok(self.block.slice_ref(self.take(len)?))
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    pub fn number(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged("a number is too long"))
    }

    pub fn size(&mut self) -> Result<usize> {
        usize::try_from(self.number()?).map_err(|_| damaged("a size is too large"))
    }

    /// The number of some things that follow, each of which takes at least a byte.
    pub fn count(&mut self) -> Result<usize> {
        let count = self.size()?;
        if count <= self.rest.len() { Ok(count) } else { Err(damaged("a count is too large")) }
    }

    /// A count, and then that many things.
    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.count()?).map(|_| read(self)).collect()
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.size()?;
        self.take(len)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| damaged("a string is not UTF-8"))
    }
}
