//! A source's files, and what has been learnt about them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use headrace_engine::progress::Progress;
use headrace_engine::random::mix;
use headrace_engine::runtime::{activity, pool};
use headrace_engine::sync::Mutex;
use headrace_engine::{Chunk, Column, Error, ErrorKind, FileName, Id, Result, Value};

use super::witness::Witness;
use super::{Access, Format, Index, IndexStore};
use crate::storage::File;

/// The most that is read through, unasked, to make an index.
const MOST_SCANNED_BYTES: u64 = 32_000_000_000;

/// The paths in a string, or in any array or nest of strings.
pub fn paths_in(value: &Value) -> Result<Vec<&str>> {
    let items = match value {
        Value::Objects(objects) => &objects.items,
        Value::Nest(_, items) => items,
        Value::Str(_) | Value::Bytes(_) => return Ok(vec![value.as_str()?]),
        Value::Failed(error) => return Err(error.clone()),
        other => return Err(other.is_not("a path")),
    };
    Ok(items.iter().map(paths_in).collect::<Result<Vec<_>>>()?.concat())
}

pub(super) fn too_few() -> Error {
    Error::data("the file has fewer records than its metadata says")
        .remedy("Copy or prepare the data again")
}

/// Gives a file's records their ids, and their errors a place.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub step: &'static str,
    pub name: FileName,
    pub number: usize,
}

impl Origin {
    pub fn chunk(self, records: impl Iterator<Item = u64>, rows: Result<Column>) -> Result<Chunk> {
        let ids: Vec<_> =
            records.map(|record| Id::in_file(self.name, self.number, record)).collect();
        let column = match rows {
            Ok(column) => column,
            Err(error) if !error.is_of_element() => return Err(error.in_file(self.name.as_str())),
            Err(error) => Column::Rows(vec![Value::Failed(error); ids.len()]),
        };
        Ok(Chunk { ids, column }.locate_failures(self.step))
    }

    /// The row that stands for everything from `record` on.
    pub fn gap(self, record: u64, error: Error) -> Result<Chunk> {
        self.chunk([record].into_iter(), Err(error.gap()))
    }
}

pub(super) struct Shard {
    pub file: File,
    pub origin: Origin,
    /// The records to read, if metadata says that the file has them. Otherwise all that it has.
    pub part: Option<Range<u64>>,
    /// How many records it was found to have, by reading through it.
    pub count: OnceLock<u64>,
    index: OnceLock<Indexed>,
    /// The file's fingerprint, after the stamp that it was taken at.
    fingerprint: Mutex<Option<(u64, u64)>>,
}

#[derive(Clone)]
struct Indexed {
    /// The version of the file that `index` describes.
    file: File,
    index: Arc<dyn Index>,
}

/// The index of a file in which no record could be found.
struct Barren(Option<Error>);

impl Index for Barren {
    fn count(&self) -> u64 {
        0
    }

    fn damage(&self) -> Option<&Error> {
        self.0.as_ref()
    }

    fn fetch(&self, _records: &[u64]) -> Result<Column> {
        Ok(Column::Rows(Vec::new()))
    }
}

impl Shard {
    pub fn new(
        step: &'static str,
        file: File,
        number: usize,
        part: Option<Range<u64>>,
    ) -> Arc<Self> {
        let origin = Origin { step, name: FileName::new(&file.to_string()), number };
        Arc::new(Self {
            file,
            origin,
            part,
            count: OnceLock::new(),
            index: OnceLock::new(),
            fingerprint: Mutex::new(None),
        })
    }

    /// The file as it is now or, once its records have been counted, as it was then.
    pub fn current(&self, pass_start: SystemTime) -> Result<File> {
        let indexed = self.index.get().map(|known| Ok(known.file.clone()));
        indexed.unwrap_or_else(|| self.file.refreshed_since(pass_start))
    }

    /// A hash of the part.
    pub fn bounds(&self) -> u64 {
        self.part.as_ref().map_or(0, |part| mix(part.start, part.end))
    }

    /// The index, if it has been made.
    pub fn index(&self) -> Option<&Arc<dyn Index>> {
        self.index.get().map(|known| &known.index)
    }

    /// The same file with only these of the records that it reads.
    pub fn narrowed(&self, records: Range<u64>) -> Arc<Self> {
        let first = self.part.as_ref().map_or(0, |part| part.start);
        Arc::new(Self {
            file: self.file.clone(),
            origin: self.origin,
            part: Some(first + records.start..first + records.end),
            count: OnceLock::new(),
            index: self.index.clone(),
            fingerprint: Mutex::new(None),
        })
    }

    /// A hash of the contents that costs little, and that a copy of a local file shares.
    pub fn identity(&self) -> Result<u64> {
        let file = self.file.refreshed()?;
        if file.is_remote() {
            return Ok(file.stamp());
        }
        let known = *self.fingerprint.lock();
        if let Some((_, fingerprint)) = known.filter(|(stamp, _)| *stamp == file.stamp()) {
            return Ok(fingerprint);
        }
        let fingerprint = file.fingerprint()?;
        *self.fingerprint.lock() = Some((file.stamp(), fingerprint));
        Ok(fingerprint)
    }

    pub fn content_key(&self) -> Result<u64> {
        Ok(mix(self.file.address(), self.file.refreshed()?.stamp()))
    }
}

/// Files that are the same in every pass.
pub(super) struct Files<F> {
    format: Arc<F>,
    pub shards: Vec<Arc<Shard>>,
    wanted: Option<bool>,
    /// Whether they are a share of a source, which may well have no records.
    is_part: bool,
    store: IndexStore,
    why_not_indexed: OnceLock<Option<String>>,
    /// The position after each file's last.
    ends: OnceLock<Vec<u64>>,
    witness: Mutex<Option<Witness>>,
}

impl<F: Format> Files<F> {
    pub fn new(
        format: Arc<F>,
        shards: Vec<Arc<Shard>>,
        wanted: Option<bool>,
        store: IndexStore,
    ) -> Self {
        Self {
            format,
            shards,
            wanted,
            is_part: false,
            store,
            why_not_indexed: OnceLock::new(),
            ends: OnceLock::new(),
            witness: Mutex::new(None),
        }
    }

    /// The files with these numbers. They are a stream if the whole is.
    pub fn part(&self, numbers: &[usize]) -> Result<Self> {
        self.with_shards(numbers.iter().map(|&number| self.shards[number].clone()).collect())
    }

    /// Some of its files or parts of them. They are a stream if the whole is.
    pub fn with_shards(&self, shards: Vec<Arc<Shard>>) -> Result<Self> {
        let wanted = self.why_not_indexed()?.map_or(self.wanted, |_| Some(false));
        Ok(Self {
            is_part: true,
            ..Self::new(self.format.clone(), shards, wanted, self.store.clone())
        })
    }

    /// The local files as they are now. A remote one is known by its ETag.
    fn local(&self) -> Result<Vec<File>> {
        let files = self.shards.iter().map(|shard| &shard.file);
        files.filter(|file| !file.is_remote()).map(File::refreshed).collect()
    }

    pub fn witness(&self) -> Result<Option<Witness>> {
        let (files, known) = (self.local()?, self.witness.lock().clone());
        if files.is_empty() || known.as_ref().is_some_and(|known| known.is_current(&files)) {
            return Ok(known);
        }
        let witness = Some(Witness::of(&files)?);
        self.witness.lock().clone_from(&witness);
        Ok(witness)
    }

    pub fn check(&self, saved: &Witness) -> Result<()> {
        saved.check(&self.local()?).map_err(|error| error.in_file(self.names()))
    }

    /// Why the files are a stream, if they are. No index on disk has a say in it.
    pub fn why_not_indexed(&self) -> Result<Option<&str>> {
        if self.why_not_indexed.get().is_none() {
            _ = self.why_not_indexed.set(self.find_obstacle()?);
        }
        Ok(self.why_not_indexed.get().and_then(Option::as_deref))
    }

    fn find_obstacle(&self) -> Result<Option<String>> {
        if self.wanted == Some(false) {
            return Ok(Some("index=False".into()));
        }
        let (is_large, start) = (self.bytes() > MOST_SCANNED_BYTES, SystemTime::now());
        let obstacle = |shard: &Arc<Shard>| {
            let file = shard.current(start)?;
            let access = match file.size() {
                0 => Access::Direct,
                _ => self.format.access(&file).or_else(|error| match error.kind() {
                    ErrorKind::Data => Ok(Access::InOrder(error.message().into())),
                    _ => Err(error.in_file(&file)),
                })?,
            };
            Ok(match (access, self.wanted) {
                (Access::InOrder(why), Some(true)) => {
                    return Err(Error::plan(format!("cannot be indexed: {why}"))
                        .in_file(file)
                        .remedy("Leave index out, and give shuffle a buffer_size"));
                }
                (Access::InOrder(why), _) => Some(format!("{file}: {why}")),
                (Access::Scanned, None) if file.is_remote() => {
                    Some("remote files are indexed only with index=True".into())
                }
                (Access::Scanned, None) if is_large => {
                    Some("more than 32 GB is indexed only with index=True".into())
                }
                _ => None,
            })
        };
        // The first file usually settles it, and then the others need not be opened.
        let (first, others) = self.shards.split_at(self.shards.len().min(1));
        for shards in [first, others] {
            let found = pool::map(shards.iter().collect(), obstacle);
            if let Some(found) = found.into_iter().find_map(Result::transpose) {
                return found.map(Some);
            }
        }
        Ok(None)
    }

    pub fn bytes(&self) -> u64 {
        self.shards.iter().map(|shard| shard.file.size()).sum()
    }

    pub fn index_of<'a>(&self, shard: &'a Shard) -> Result<&'a Arc<dyn Index>> {
        if let Some(known) = shard.index.get() {
            return Ok(&known.index);
        }
        let (file, _span) = (shard.file.refreshed()?, activity::span("index"));
        let index: Arc<dyn Index> = match file.size() {
            0 => Arc::new(Barren(None)),
            _ => match self.format.index(&file, &self.store) {
                Ok(index) => index.into(),
                Err(error) if error.kind() == ErrorKind::Data => Arc::new(Barren(Some(error))),
                Err(error) => return Err(error.in_file(file)),
            },
        };
        Ok(&shard.index.get_or_init(|| Indexed { file, index }).index)
    }

    /// Damage takes up one position, so that every pass meets it, in whatever order.
    fn ends(&self) -> Result<&[u64]> {
        if let Some(ends) = self.ends.get() {
            return Ok(ends);
        }
        let count = |shard: &Arc<Shard>| {
            if let Some(part) = &shard.part {
                return Ok(part.end - part.start);
            }
            let index = self.index_of(shard)?;
            if let Some(damage) = index.damage() {
                log::warn!(
                    "{} is damaged after {} records, and its length counts the rest as one: {}",
                    shard.file,
                    index.count(),
                    damage.message()
                );
            }
            Ok(index.count().saturating_add(index.damage().is_some().into()))
        };
        let (mut ends, mut end) = (Vec::new(), 0u64);
        let (progress, done) = (Progress::new("Indexing files"), Mutex::new((0, 0)));
        let count_and_show = |shard: &Arc<Shard>| {
            let show = |more_files, more_bytes| {
                let (files, bytes) = &mut *done.lock();
                (*files, *bytes) = (*files + more_files, *bytes + more_bytes);
                progress.show(*files, Some(self.shards.len() as u64), *bytes as usize);
            };
            show(0, 0);
            count(shard).inspect(|_| show(1, shard.file.size()))
        };
        for count in pool::map(self.shards.iter().collect(), count_and_show) {
            end = end.saturating_add(count?);
            ends.push(end);
        }
        if end == 0 {
            self.warn_empty();
        }
        Ok(self.ends.get_or_init(|| ends))
    }

    /// Whether metadata gives the length, so that no index is needed for it.
    pub fn are_counted(&self) -> bool {
        self.shards.iter().all(|shard| shard.part.is_some())
    }

    pub fn len(&self) -> Result<u64> {
        Ok(self.ends()?.last().copied().unwrap_or(0))
    }

    pub fn warn_empty(&self) {
        if let Some(shard) = self.shards.first().filter(|_| !self.is_part) {
            log::warn!("{}: there are no records in {}", shard.origin.step, self.names());
        }
    }

    /// The first few names.
    pub fn names(&self) -> String {
        const SHOWN: usize = 3;
        let names = self.shards.iter().take(SHOWN).map(|shard| shard.origin.name.as_str());
        let names = names.collect::<Vec<_>>().join(", ");
        match self.shards.len().saturating_sub(SHOWN) {
            0 => names,
            more => format!("{names} and {more} more"),
        }
    }

    pub fn fetch(&self, positions: &[u64]) -> Result<Chunk> {
        let ends = self.ends()?;
        let mut order: Vec<_> = (0..positions.len()).collect();
        order.sort_by_key(|&row| positions[row]);
        let (mut groups, mut rest) = (Vec::new(), &order[..]);
        while let [row, ..] = rest {
            let number = ends.partition_point(|&end| end <= positions[*row]);
            let start = number.checked_sub(1).map_or(0, |before| ends[before]);
            let (rows, later) =
                rest.split_at(rest.partition_point(|&r| positions[r] < ends[number]));
            let first = self.shards[number].part.as_ref().map_or(0, |part| part.start);
            let records: Vec<_> = rows.iter().map(|&row| positions[row] - start + first).collect();
            groups.push((&self.shards[number], records));
            rest = later;
        }
        let is_remote = groups.iter().any(|(shard, _)| shard.file.is_remote());
        let fetch = |(shard, records): (&Arc<Shard>, Vec<u64>)| self.fetch_from(shard, &records);
        let chunks = if is_remote {
            pool::map(groups, fetch)
        } else {
            groups.into_iter().map(fetch).collect()
        };
        let sorted = Chunk::concat(chunks.into_iter().collect::<Result<_>>()?)?;
        if positions.is_sorted() {
            return Ok(sorted);
        }
        let mut places = vec![0; order.len()];
        order.into_iter().enumerate().for_each(|(place, row)| places[row] = place);
        sorted.gather(&places)
    }

    fn fetch_from(&self, shard: &Shard, records: &[u64]) -> Result<Chunk> {
        let index = self.index_of(shard)?;
        let (sound, lost) = records.split_at(records.partition_point(|&r| r < index.count()));
        let mut chunks = Vec::new();
        if !sound.is_empty() {
            chunks.push(shard.origin.chunk(sound.iter().copied(), index.fetch(sound))?);
        }
        for &record in lost {
            chunks.push(shard.origin.gap(record, index.damage().cloned().unwrap_or_else(too_few))?);
        }
        Chunk::concat(chunks)
    }
}
