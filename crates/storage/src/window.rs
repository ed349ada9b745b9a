//! A buffer over a reader, from which records are cut without a copy.

use std::io::Read;

use bytes::{Buf, Bytes};
use headrace_engine::runtime::check_cancelled;
use headrace_engine::{Buffer, Error, Result, limits};

use crate::reader::Reader;

/// Small enough to stay in a core's cache until it is parsed.
const BLOCK_BYTES: usize = 256 << 10;
/// Reads start small, and again after each seek, so that little is read in vain.
const FIRST_BYTES: usize = 1 << 10;

pub struct Window {
    reader: Reader,
    data: Bytes,
    step: usize,
    /// How the reader ended. An error is kept until the bytes before it are used.
    end: Option<Result<()>>,
}

impl Window {
    pub fn new(reader: Reader) -> Self {
        Self { reader, data: Bytes::new(), step: FIRST_BYTES, end: None }
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// The bytes at hand.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// The reader's position of the first byte at hand.
    pub fn position(&self) -> u64 {
        self.reader.position() - self.data.len() as u64
    }

    /// Reads until `wanted` bytes are at hand, or returns false if the file ends first.
    ///
    /// Memory grows with what the file really holds, so `wanted` may come from the file itself.
    pub fn fill(&mut self, wanted: usize) -> Result<bool> {
        while self.data.len() < wanted {
            if let Some(end) = &self.end {
                return end.clone().map(|()| false);
            }
            check_cancelled()?;
            let held = self.data.len();
            let plausible = (self.reader.file().size() as usize).max(2 * held).max(BLOCK_BYTES);
            let mut buffer = Buffer::new(wanted.min(plausible).max(self.step))?;
            buffer[..held].copy_from_slice(&self.data);
            let mut filled = held;
            while filled < buffer.len() && self.end.is_none() {
                match self.reader.read(&mut buffer[filled..]) {
                    Ok(0) => self.end = Some(Ok(())),
                    Ok(count) => filled += count,
                    Err(error) => self.end = Some(Err(Error::from(error))),
                }
            }
            buffer.truncate(filled);
            self.data = buffer.into_bytes();
            self.step = (4 * self.step).min(BLOCK_BYTES);
        }
        Ok(true)
    }

    /// Reads some more, or returns false at the end. Calling it again and again takes linear time.
    pub fn grow(&mut self) -> Result<bool> {
        let held = self.data.len();
        // Callers look for a record's end, and give up once past the limit.
        let enough = limits::RECORD_BYTES.get().saturating_add(BLOCK_BYTES as u64) as usize;
        match self.fill(if held < enough { enough.min(2 * held + 1) } else { 2 * held }) {
            _ if self.data.len() > held => Ok(true),
            ended => ended,
        }
    }

    /// Cuts off the first `count` bytes, which must be at hand.
    pub fn take(&mut self, count: usize) -> Bytes {
        self.data.split_to(count)
    }

    /// Passes over `count` bytes, by seeking if it can, and returns how many there were.
    pub fn skip(&mut self, count: u64) -> Result<u64> {
        let held = count.min(self.data.len() as u64);
        self.data.advance(held as usize);
        if held == count {
            return Ok(count);
        }
        if let Some(end) = &self.end {
            return end.clone().map(|()| held);
        }
        if self.reader.can_seek() {
            self.step = FIRST_BYTES;
        }
        Ok(held + self.reader.skip(count - held)?)
    }
}
