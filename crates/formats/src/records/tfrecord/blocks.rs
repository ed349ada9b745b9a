//! Reading a file again without scanning it.
//!
//! Only one thread can follow a file's headers, and to do so it has to read all of the file. So the
//! first reading notes how many records each block holds. In later ones, a block is read by the
//! thread that parses it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use headrace_engine::random::mix;
use headrace_engine::runtime::PerProcess;
use headrace_engine::sync::Mutex;
use headrace_engine::{Error, ErrorKind, Result, limits};

use super::{payloads, whole_records};
use crate::source::{PendingRecords, Records};
use crate::storage::File;

/// Small enough to stay in a core's cache until it is parsed.
const BLOCK_BYTES: u64 = 256 << 10;
/// The most that the notes of a process take. That is enough for 250 GB of records.
const MOST_BYTES: usize = 16 << 20;

/// Whole records, which end where the next block starts.
#[derive(Clone, Copy)]
struct Block {
    start: u64,
    records: usize,
}

/// The blocks of every file that has been read to its end.
#[derive(Default)]
struct Known {
    files: HashMap<u64, Arc<[Block]>>,
    bytes: usize,
}

static KNOWN: PerProcess<Mutex<Known>> = PerProcess::new();

/// Covers all that decides which records a file has.
fn key(file: &File) -> u64 {
    mix(mix(file.address(), file.stamp()), limits::RECORD_BYTES.get())
}

/// The blocks of the records that have been scanned so far.
pub struct Notes(Vec<Block>);

impl Notes {
    /// None for a file that was written a moment ago, as another write could leave it the same stamp.
    pub fn begin(file: &File) -> Option<Self> {
        let age = (UNIX_EPOCH + Duration::from_nanos(file.version())).elapsed().ok()?;
        (age > Duration::from_secs(2)).then(|| Self(Vec::new()))
    }

    /// Adds the next records. `bounds` count from byte `offset`.
    pub fn add(&mut self, offset: u64, bounds: &[usize]) {
        for &[start, end] in bounds.array_windows() {
            match self.0.last_mut() {
                Some(last) if offset + end as u64 - last.start <= BLOCK_BYTES => last.records += 1,
                _ => self.0.push(Block { start: offset + start as u64, records: 1 }),
            }
        }
    }

    /// Keeps the notes, which must cover all of `file`.
    pub fn keep(self, file: &File) {
        const BYTES_A_FILE: usize = 64;
        let (key, bytes) = (key(file), size_of_val(&self.0[..]) + BYTES_A_FILE);
        let mut known = KNOWN.get().lock();
        if known.bytes + bytes > MOST_BYTES {
            *known = Known::default();
        }
        if bytes <= MOST_BYTES && known.files.insert(key, self.0.into()).is_none() {
            known.bytes += bytes;
        }
    }
}

/// A block that the first task to need it reads for all.
struct SharedBlock {
    file: File,
    block: Block,
    end: u64,
    /// The bytes, and the bounds of the records in them.
    contents: OnceLock<Result<(Bytes, Vec<usize>)>>,
}

impl SharedBlock {
    fn read(&self) -> Result<(Bytes, Vec<usize>)> {
        let data = self.file.read_range(self.block.start..self.end)?;
        let bounds = whole_records(&data, self.block.records);
        if bounds.get(self.block.records) != Some(&data.len()) {
            return Err(Error::new(ErrorKind::Io, "the file has changed since it was last read")
                .outage()
                .remedy("Check the disk, or copy the file again"));
        }
        Ok((data, bounds))
    }
}

/// The records of a file whose blocks are known.
pub struct Blocks {
    file: File,
    blocks: Arc<[Block]>,
    /// The number of the next record's block, and how many of its records have been taken.
    number: usize,
    taken: usize,
    current: Option<Arc<SharedBlock>>,
}

impl Blocks {
    /// None unless the file's blocks are known, and it is in memory. A disk is read best in order.
    pub fn of(file: &File) -> Option<Self> {
        let key = key(file);
        let blocks = KNOWN.get().lock().files.get(&key)?.clone();
        let is_quick = blocks.len() == 1 || !file.waits_for_disk();
        is_quick.then(|| Self { file: file.clone(), blocks, number: 0, taken: 0, current: None })
    }

    /// Moves on by at most `most` records within one block, and says by how many.
    fn advance(&mut self, most: usize) -> usize {
        let Some(block) = self.blocks.get(self.number) else { return 0 };
        let count = most.min(block.records - self.taken);
        self.taken += count;
        if self.taken == block.records {
            (self.number, self.taken, self.current) = (self.number + 1, 0, None);
        }
        count
    }
}

impl Records for Blocks {
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>> {
        let Some(&block) = self.blocks.get(self.number) else { return Ok(None) };
        let shared = self.current.get_or_insert_with(|| {
            let end = self.blocks.get(self.number + 1).map_or(self.file.size(), |next| next.start);
            Arc::new(SharedBlock { file: self.file.clone(), block, end, contents: OnceLock::new() })
        });
        let (shared, first) = (shared.clone(), self.taken);
        let count = self.advance(want);
        Ok(Some(PendingRecords::new(count, move || {
            let contents = shared.contents.get_or_init(|| shared.read());
            let (data, bounds) = contents.as_ref().map_err(Error::clone)?;
            Ok(payloads(data, block.start, &bounds[first..=first + count]))
        })))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        Ok(self.advance(count.try_into().unwrap_or(usize::MAX)) as u64)
    }
}
