//! Reading a file again without scanning it.
//!
//! Only one thread can follow a file's headers, and to do so it has to read all of the file. So the
//! first reading notes how many records each block holds. In later ones, a block is read by the
//! thread that parses it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

use headrace_engine::random::mix;
use headrace_engine::runtime::PerProcess;
use headrace_engine::sync::Mutex;
use headrace_engine::{Error, ErrorKind, Result, limits};

use super::runs::{Run, TASK_BYTES, payloads, whole_records};
use crate::source::{PendingRecords, Records};
use crate::storage::File;

/// Small enough to stay in a core's cache until it is parsed.
const BLOCK_BYTES: u64 = 256 << 10;
/// The most that the notes of a process take. That is enough for over 100 GB of records.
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

/// A block that is read once for all the tasks that need a part of it.
struct SharedBlock {
    file: File,
    block: Block,
    end: u64,
    contents: OnceLock<Run>,
}

impl SharedBlock {
    fn read(&self) -> Result<Run> {
        let block = self.file.read_range(self.block.start..self.end)?;
        let bounds = whole_records(&block, self.block.records);
        if bounds.get(self.block.records) != Some(&block.len()) {
            return Err(Error::new(ErrorKind::Io, "the file has changed since it was last read")
                .outage()
                .remedy("Check the disk, or copy the file again"));
        }
        Ok(Run { block, offset: self.block.start, bounds })
    }

    fn part(&self, records: Range<usize>) -> Result<Run> {
        // Two tasks may both read it. If one waited for the other, it would keep its compute slot.
        if self.contents.get().is_none() {
            _ = self.contents.set(self.read()?);
        }
        let Run { block, offset, bounds } = self.contents.wait();
        let bounds = bounds[records.start..=records.end].to_vec();
        Ok(Run { block: block.clone(), offset: *offset, bounds })
    }
}

/// The records of a file whose blocks are known. It suits a file in the page cache, since threads
/// read the blocks in no order.
pub struct Blocks {
    file: File,
    blocks: Arc<[Block]>,
    /// The number of the next record's block, and how many of its records have been taken.
    number: usize,
    taken: usize,
    current: Option<Arc<SharedBlock>>,
}

impl Blocks {
    pub fn of(file: &File) -> Option<Self> {
        let key = key(file);
        let blocks = KNOWN.get().lock().files.get(&key)?.clone();
        Some(Self { file: file.clone(), blocks, number: 0, taken: 0, current: None })
    }

    /// The block of the next record.
    fn current(&mut self) -> Option<Arc<SharedBlock>> {
        let block = *self.blocks.get(self.number)?;
        let shared = self.current.get_or_insert_with(|| {
            let end = self.blocks.get(self.number + 1).map_or(self.file.size(), |next| next.start);
            Arc::new(SharedBlock { file: self.file.clone(), block, end, contents: OnceLock::new() })
        });
        Some(shared.clone())
    }

    /// Moves past at most `most` records of one block, and says which of its records they are.
    fn advance(&mut self, most: usize) -> Range<usize> {
        let Some(block) = self.blocks.get(self.number) else { return 0..0 };
        let records = self.taken..block.records.min(self.taken.saturating_add(most));
        self.taken = records.end;
        if self.taken == block.records {
            (self.number, self.taken, self.current) = (self.number + 1, 0, None);
        }
        records
    }
}

impl Records for Blocks {
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>> {
        let (mut parts, mut count, mut bytes) = (Vec::new(), 0, 0);
        while count < want
            && bytes < TASK_BYTES as u64
            && let Some(shared) = self.current()
        {
            let records = self.advance(want - count);
            let each = (shared.end - shared.block.start) / shared.block.records as u64;
            (count, bytes) = (count + records.len(), bytes + each * records.len() as u64);
            parts.push((shared, records));
        }
        Ok((count > 0).then(|| {
            PendingRecords::new(count, move || {
                let runs = parts.into_iter().map(|(shared, records)| shared.part(records));
                payloads(&runs.collect::<Result<Vec<_>>>()?)
            })
        }))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        Ok(self.advance(count.try_into().unwrap_or(usize::MAX)).len() as u64)
    }
}
