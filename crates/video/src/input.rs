//! A video's bytes, in memory or in storage.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use headrace_engine::runtime::{check_cancelled, check_interrupted};
use headrace_engine::{Blob, Error, Result};
use headrace_storage::File;

#[derive(Clone)]
pub enum Input {
    Memory(Blob),
    Stored(File),
}

impl Input {
    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(blob) => blob.data.len() as u64,
            Self::Stored(file) => file.size(),
        }
    }

    /// The ranges must lie within the input.
    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        match self {
            Self::Memory(blob) => Ok(ranges
                .iter()
                .map(|it| blob.data.slice(it.start as usize..it.end as usize))
                .collect()),
            Self::Stored(file) => file.read_ranges(ranges),
        }
    }

    /// The error, with the name of the file if it has one.
    pub fn blame(&self, error: Error) -> Error {
        match self {
            Self::Memory(blob) => blob.file.iter().fold(error, Error::in_file),
            Self::Stored(file) => error.in_file(file),
        }
    }
}

/// Lets a long job be abandoned, or stopped with Ctrl-C.
pub fn check_wanted() -> Result<()> {
    thread_local! {
        static ASKED: Cell<Instant> = Cell::new(Instant::now());
    }
    // Asking about Ctrl-C may wait for Python's lock.
    if ASKED.get().elapsed() > Duration::from_millis(100) {
        check_interrupted()?;
        ASKED.set(Instant::now());
    }
    check_cancelled()
}

/// Reads an input in blocks, which grow for as long as it is read in order.
pub struct Cursor {
    input: Input,
    pub position: u64,
    /// The latest blocks with their starts, the newest first.
    blocks: VecDeque<(u64, Bytes)>,
    /// Sorted ranges whose bytes do not matter.
    passed_over: Vec<Range<u64>>,
}

impl Cursor {
    const FIRST_BYTES: u64 = 64 << 10;
    const BLOCKS: usize = 3;

    pub fn new(input: Input) -> Self {
        Self { input, position: 0, blocks: VecDeque::new(), passed_over: Vec::new() }
    }

    pub fn size(&self) -> u64 {
        self.input.size()
    }

    pub fn pass_over(&mut self, mut ranges: Vec<Range<u64>>) {
        ranges.sort_unstable_by_key(|range| range.start);
        self.passed_over = ranges;
    }

    /// Some of the bytes from `start` on, and none only at the end.
    pub fn bytes_at(&mut self, start: u64) -> Result<&[u8]> {
        if start >= self.size() {
            return Ok(&[]);
        }
        let end_of = |(first, bytes): &(u64, Bytes)| first + bytes.len() as u64;
        let held = self.blocks.iter().position(|block| (block.0..end_of(block)).contains(&start));
        if held.is_none() {
            check_wanted()?;
            let is_remote = matches!(&self.input, Input::Stored(file) if file.is_remote());
            let most = if is_remote { 8 << 20 } else { 256 << 10 };
            let len = match self.blocks.front() {
                Some(latest) if end_of(latest) == start => most.min(4 * latest.1.len() as u64),
                _ => Self::FIRST_BYTES,
            };
            let range = start..self.size().min(start + len);
            self.blocks.truncate(Self::BLOCKS - 1);
            self.blocks.push_front((start, self.input.read_ranges(&[range])?.remove(0)));
        }
        let (first, bytes) = &self.blocks[held.unwrap_or(0)];
        Ok(&bytes[(start - first) as usize..])
    }

    /// Whether the input has exactly `data` at `start`.
    pub fn has_at(&mut self, mut start: u64, mut data: &[u8]) -> Result<bool> {
        while !data.is_empty() {
            let found = self.bytes_at(start)?;
            let count = found.len().min(data.len());
            if count == 0 || found[..count] != data[..count] {
                return Ok(false);
            }
            (start, data) = (start + count as u64, &data[count..]);
        }
        Ok(true)
    }

    /// Fills the start of `out`, and returns how much that is.
    pub fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        let start = self.position;
        let begun = &self.passed_over[..self.passed_over.partition_point(|it| it.start <= start)];
        let count = match begun.last() {
            Some(range) if start < range.end => out.len().min((range.end - start) as usize),
            _ => {
                let bytes = self.bytes_at(start)?;
                let count = bytes.len().min(out.len());
                out[..count].copy_from_slice(&bytes[..count]);
                count
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}
