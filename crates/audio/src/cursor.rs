//! Reading the fields of a header, where running out of bytes is an error.

use headrace_engine::Result;

use crate::errors::cut;

#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(cut)
    }

    pub fn skip(&mut self, count: usize) -> Result<&mut Self> {
        self.take(count)?;
        Ok(self)
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.take(1).map(|bytes| bytes[0])
    }

    /// A big-endian number of `size` bytes.
    pub fn be(&mut self, size: usize) -> Result<u64> {
        Ok(self.take(size)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// A little-endian number of `size` bytes.
    pub fn le(&mut self, size: usize) -> Result<u64> {
        Ok(self.take(size)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn number(&mut self, size: usize, is_big_endian: bool) -> Result<u64> {
        if is_big_endian { self.be(size) } else { self.le(size) }
    }
}
