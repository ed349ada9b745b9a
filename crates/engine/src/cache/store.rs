//! Records by position, which any thread may add or read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;

use super::codec::{Codec, Purpose};
use super::draft::{self, Draft};
use super::index::{Index, Place};
use super::segment::{self, Footer, Segment};
use super::sources::{self, Sources};
use crate::progress::Progress;
use crate::random::mix;
use crate::runtime::{check_cancelled, generation, pool};
use crate::sync::{Condvar, Mutex, RwLock};
use crate::{Chunk, Column, Element, Error, ErrorKind, Pass, Result, Value, limits};

pub(super) const EXTENSION: &str = "headrace";

#[derive(Clone, PartialEq)]
pub(super) enum Home {
    Memory,
    /// The segments in a folder whose names begin with a key.
    Cache(PathBuf, String),
    /// One segment.
    Saved(PathBuf),
}

#[derive(Clone)]
enum Part {
    Block(Bytes),
    Segment(Arc<Segment>),
}

#[derive(Default)]
struct Shelves {
    index: Index,
    parts: Vec<Part>,
    /// The files that are among the parts.
    adopted: HashSet<PathBuf>,
}

impl Shelves {
    fn add(&mut self, part: Part) -> u32 {
        self.parts.push(part);
        (self.parts.len() - 1) as u32
    }
}

/// The segment that is being written.
struct Writing {
    segment: Arc<Segment>,
    draft: Draft,
    part: u32,
    /// The number of its records, and their digest.
    tally: Mutex<(u64, u64)>,
}

pub(super) struct Store {
    pub home: Home,
    /// The dataset's length, once it is known.
    pub len: OnceLock<u64>,
    pub sources: Sources,
    shelves: RwLock<Shelves>,
    /// Shared by those who append, and taken whole to publish.
    writing: RwLock<Option<Writing>>,
    /// For blocks in memory.
    codec: Codec,
    bytes: AtomicUsize,
    progress: Progress,
    released: (Mutex<()>, Condvar),
    generation: u32,
}

/// Positions that one thread has undertaken to make. Those that it does not store are free again
/// when this is dropped.
pub(super) struct Claim<'a> {
    store: &'a Store,
    pub positions: Vec<u64>,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.store
            .shelves
            .write()
            .index
            .update(&self.positions, |_, place| *place = Place::default());
        drop(self.store.released.0.lock());
        self.store.released.1.notify_all();
    }
}

impl Store {
    pub fn new(home: Home) -> Self {
        Self {
            len: OnceLock::new(),
            sources: Sources::new(matches!(home, Home::Cache(..))),
            shelves: RwLock::default(),
            writing: RwLock::default(),
            codec: Codec::new(Purpose::Memory),
            bytes: AtomicUsize::new(0),
            progress: Progress::new(if matches!(home, Home::Saved(_)) {
                "Saving"
            } else {
                "Caching"
            }),
            released: Default::default(),
            generation: generation(),
            home,
        }
    }

    pub fn stored(&self) -> u64 {
        self.shelves.read().index.stored()
    }

    pub fn is_complete(&self) -> bool {
        self.len.get() == Some(&self.stored())
    }

    /// False in the child of a fork, if threads of the parent may have been adding to it.
    pub fn is_usable(&self) -> bool {
        self.generation == generation()
            || self
                .shelves
                .try_read()
                .is_some_and(|shelves| self.len.get() == Some(&shelves.index.stored()))
    }

    /// Whether every file that it has read from or written is still there.
    pub fn has_its_files(&self) -> bool {
        self.shelves.read().adopted.iter().all(|path| path.exists())
    }

    /// Takes in the records of a published segment.
    pub fn adopt(&self, segment: Segment, footer: Footer) {
        let (mut shelves, path) = (self.shelves.write(), segment.path());
        shelves.adopted.insert(path);
        let part = shelves.add(Part::Segment(Arc::new(segment)));
        for places in footer.places.chunks(1 << 12) {
            let positions: Vec<_> = places.iter().map(|(position, _)| *position).collect();
            shelves.index.update(&positions, |row, place| *place = Place { part, ..places[row].1 });
        }
        self.len.get_or_init(|| footer.len);
        self.sources.extend(footer.sources);
    }

    /// Takes in what any process has published since the last time, and removes what is stale.
    /// Files of format 1, whose names begin with `older`, are taken in too, and never removed.
    pub fn adopt_published(&self, older: Option<&str>) -> Result<()> {
        let Home::Cache(folder, key) = &self.home else { return Ok(()) };
        draft::sweep(folder);
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let ours = entries
            .map(|entry| entry.path())
            .filter(|path| is_named(path, key) || older.is_some_and(|older| is_named(path, older)));
        // The largest may well make the others needless.
        let mut found: Vec<_> =
            ours.filter_map(|path| Some((path.metadata().ok()?.len(), path))).collect();
        found.sort();
        for (_, path) in found.iter().rev() {
            if self.is_complete() || self.shelves.read().adopted.contains(path) {
                continue;
            }
            match Segment::open(path) {
                Ok((segment, footer))
                    if self.len.get().is_none_or(|len| *len == footer.len)
                        && sources::are_unchanged(&footer.sources)? =>
                {
                    self.adopt(segment, footer)
                }
                _ if !is_named(path, key) => {}
                Ok(_) => _ = std::fs::remove_file(path),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(self.discard_damaged(error, path)),
            }
        }
        Ok(())
    }

    /// A cache can be made again, so its damaged file is not left to fail every run.
    fn discard_damaged(&self, error: Error, path: &Path) -> Error {
        match &self.home {
            _ if error.kind() != ErrorKind::Data => error,
            Home::Cache(_, key) if is_named(path, key) && std::fs::remove_file(path).is_ok() => {
                error.remedy("It has been removed, and the next pass will make it again")
            }
            Home::Cache(..) => error.remedy("Remove it, and the next pass will make it again"),
            _ => error.remedy("Copy or save the dataset again"),
        }
    }

    pub fn places(&self, positions: &[u64]) -> Vec<Place> {
        self.shelves.read().index.get(positions)
    }

    /// Claims those of `positions` that are neither stored nor claimed.
    pub fn claim(&self, positions: &[u64]) -> Claim<'_> {
        let mut claimed = Vec::new();
        self.shelves.write().index.update(positions, |row, place| {
            if std::mem::replace(place, Place::CLAIMED) != Place::CLAIMED {
                claimed.push(positions[row]);
            }
        });
        Claim { store: self, positions: claimed }
    }

    /// Waits until no other thread is making the element at `position`.
    pub fn wait_for(&self, position: u64) -> Result<()> {
        let is_claimed = |(): &mut ()| self.places(&[position]) == [Place::CLAIMED];
        while is_claimed(&mut ()) {
            check_cancelled()?;
            let (lock, released) = &self.released;
            pool::waiting(|| {
                released.wait_while_for(&mut lock.lock(), is_claimed, Duration::from_millis(50))
            });
        }
        Ok(())
    }

    /// The elements at `positions`, which are stored at `places`.
    pub fn read(&self, positions: &[u64], places: &[Place]) -> Result<Chunk> {
        let runs = || places.chunk_by(|a, b| a.part == b.part);
        let parts: Vec<_> = {
            let shelves = self.shelves.read();
            runs().map(|run| shelves.parts[run[0].part as usize].clone()).collect()
        };
        let mut elements = Vec::with_capacity(positions.len());
        for (run, part) in runs().zip(parts) {
            let positions = &positions[elements.len()..][..run.len()];
            match part {
                Part::Block(block) => {
                    read_block(&self.codec, &block, positions, run, &mut elements)?
                }
                Part::Segment(segment) => segment
                    .read(positions, run, &mut elements)
                    .map_err(|error| self.discard_damaged(error, &segment.path()))?,
            }
        }
        Ok(into_chunk(elements))
    }

    /// Stores the elements of `positions`, apart from failed ones, and gives them all back as they
    /// will be read. `expected` is how many there will be in all.
    pub fn put(
        &self,
        positions: &[u64],
        chunk: Chunk,
        expected: Option<u64>,
        pass: &Pass,
    ) -> Result<Chunk> {
        let writing = self.writing()?;
        let writing = writing.as_ref().and_then(|writing| writing.as_ref());
        let codec = writing.map_or(&self.codec, |writing| &writing.segment.codec);
        let (mut block, mut digest) = (Vec::new(), 0u64);
        let (mut stored, mut places, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for (row, (element, &position)) in chunk.into_elements().zip(positions).enumerate() {
            if element.value.failure().is_some() {
                failed.push((row, element));
                continue;
            }
            let start = block.len();
            codec.write_id(element.id, position, &mut block);
            codec.write(&element.value, &mut block).map_err(|error| element.id.locate(error))?;
            if writing.is_some() {
                digest = digest.wrapping_add(segment::end_record(&mut block, start, position));
            }
            let len = block.len() - start;
            limits::RECORD_BYTES.check(len as u64).map_err(|error| element.id.locate(error))?;
            let len = u32::try_from(len).map_err(|_| {
                element.id.locate(Error::new(
                    ErrorKind::Limit,
                    "an element of over 4 GiB cannot be stored",
                ))
            })?;
            stored.push(position);
            places.push(Place { part: 0, len, offset: start as u64 });
        }
        if writing.is_none() {
            self.check_fits(block.len(), stored.len(), expected, pass)?;
            block.shrink_to_fit();
        }
        let block = Bytes::from(block);
        let (part, offset) = match writing {
            Some(writing) => {
                let offset = writing.segment.append(&block)?;
                let tally = &mut *writing.tally.lock();
                *tally = (tally.0 + stored.len() as u64, tally.1.wrapping_add(digest));
                (writing.part, offset)
            }
            None if stored.is_empty() => (0, 0),
            None => (self.shelves.write().add(Part::Block(block.clone())), 0),
        };
        self.shelves.write().index.update(&stored, |row, place| {
            *place = Place { part, offset: offset + places[row].offset, ..places[row] };
        });
        self.progress.show(self.stored(), expected, self.bytes.fetch_add(block.len(), Relaxed));

        let mut elements = Vec::with_capacity(positions.len());
        read_block(codec, &block, &stored, &places, &mut elements)?;
        failed.into_iter().for_each(|(row, element)| elements.insert(row, element));
        Ok(into_chunk(elements))
    }

    /// Holds the segment that is being written open, after starting one if need be.
    fn writing(&self) -> Result<Option<std::sync::RwLockReadGuard<'_, Option<Writing>>>> {
        let folder = match &self.home {
            Home::Memory => return Ok(None),
            Home::Cache(folder, _) => folder,
            Home::Saved(file) => file.parent().unwrap_or(file),
        };
        let writing = self.writing.read();
        if writing.is_some() {
            return Ok(Some(writing));
        }
        drop(writing);
        let mut writing = self.writing.write();
        if writing.is_none() {
            let (segment, draft) = Segment::create(folder)?;
            let segment = Arc::new(segment);
            let part = self.shelves.write().add(Part::Segment(segment.clone()));
            *writing = Some(Writing { segment, draft, part, tally: Mutex::default() });
        }
        Ok(Some(std::sync::RwLockWriteGuard::downgrade(writing)))
    }

    /// Refuses `more` bytes for `count` elements if, at the rate so far, the whole will not fit.
    fn check_fits(
        &self,
        more: usize,
        count: usize,
        expected: Option<u64>,
        pass: &Pass,
    ) -> Result<()> {
        const FAIR_SAMPLE: u64 = 32;
        let count = self.stored() + count as u64;
        let held = self.bytes.load(Relaxed)
            + more
            + self.codec.opaque_bytes()
            + count as usize * size_of::<Place>();
        // The rest of the program needs some of the machine too.
        let with_room = |bytes: usize| match pass.run.options.memory {
            Some(_) => bytes,
            None => bytes.saturating_add(bytes / 4),
        };
        let is_fair = count >= FAIR_SAMPLE || pass.check_fits(held.saturating_mul(8), "").is_err();
        let total = expected.filter(|_| is_fair).unwrap_or(count);
        let needed = (held as f64 / count.max(1) as f64 * total as f64) as usize;
        pass.check_fits(with_room(needed), &format!("a cache of {total} elements")).map_err(|error| {
            Error::new(ErrorKind::Memory, error.message())
                .remedy("Keep it on disk with cache(path), or cache at a step where the elements are smaller")
        })
    }

    /// How many records are not published yet.
    pub fn unpublished(&self) -> u64 {
        self.writing.read().as_ref().map_or(0, |writing| writing.tally.lock().0)
    }

    pub fn end_progress(&self) {
        self.progress.end();
    }

    /// Makes what has been written so far visible to other processes. The length must be known.
    pub fn publish(&self, about: Value) -> Result<()> {
        if self.stored() == 0 {
            drop(self.writing()?);
        }
        let Some(Writing { segment, draft, part, tally }) = self.writing.write().take() else {
            return Ok(());
        };
        let places: Vec<_> =
            self.shelves.read().index.iter().filter(|(_, place)| place.part == part).collect();
        let (path, sources) = match &self.home {
            // Processes that made the same positions replace each other's files.
            Home::Cache(folder, key) => {
                let which = places.iter().fold(0, |hash, (position, _)| mix(hash, *position));
                (
                    folder.join(format!("{key}-{:08x}.{EXTENSION}", which as u32)),
                    self.sources.list(),
                )
            }
            Home::Saved(file) => (file.clone(), Vec::new()),
            Home::Memory => return Ok(()),
        };
        let len = *self.len.get().ok_or_else(|| Error::internal("the length is not known"))?;
        let footer = Footer { len, digest: tally.into_inner().1, about, sources, places };
        segment.publish(draft, &footer, &path, matches!(self.home, Home::Saved(_)))?;
        self.shelves.write().adopted.insert(path);
        Ok(())
    }
}

fn is_named(path: &Path, key: &str) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| name.starts_with(key) && name.ends_with(EXTENSION))
}

fn read_block(
    codec: &Codec,
    block: &Bytes,
    positions: &[u64],
    places: &[Place],
    out: &mut Vec<Element>,
) -> Result<()> {
    for (place, &position) in places.iter().zip(positions) {
        let record = &block[place.offset as usize..place.end() as usize];
        out.push(segment::read_record(codec, block, record, position)?);
    }
    Ok(())
}

pub(super) fn into_chunk(elements: Vec<Element>) -> Chunk {
    let (ids, rows) = elements.into_iter().map(|element| (element.id, element.value)).unzip();
    Chunk { ids, column: Column::from_rows(rows) }
}
