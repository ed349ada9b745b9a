//! The record index: where each record of one file starts, and the file that keeps it.

use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use headrace_engine::random::{hash_bytes, mix};
use headrace_engine::{Column, Error, ErrorKind, Result};

use super::Index;
use crate::storage::{self, Compression, File, Writer};

/// An index file is this, then as little-endian u64s the version, the key and the two lengths of
/// [`Offsets`], then its two lists, then an XXH3 of all that.
const MAGIC: &[u8; 8] = b"HRINDEX\n";
const VERSION: u64 = 1;

/// Ascending byte offsets, at four bytes each: the start of every record, then the end of the last.
#[derive(Debug, Default)]
pub struct Offsets {
    low_halves: Vec<u32>,
    /// For each 4 GiB of the file, how many offsets lie before its end.
    carries: Vec<u64>,
    damage: Option<Error>,
    /// They were made for a file that only looks the same.
    is_borrowed: bool,
}

impl Offsets {
    pub fn push(&mut self, offset: u64) {
        while (self.carries.len() as u64) < offset >> 32 {
            self.carries.push(self.low_halves.len() as u64);
        }
        self.low_halves.push(offset as u32);
    }

    /// The number of records.
    pub fn count(&self) -> u64 {
        self.low_halves.len().saturating_sub(1) as u64
    }

    /// The error that stopped the scan early.
    pub fn damage(&self) -> Option<&Error> {
        self.damage.as_ref()
    }

    /// The bytes from the start of `record` to the start of the next.
    pub fn span(&self, record: u64) -> Range<u64> {
        let offset = |entry: u64| {
            let high = self.carries.partition_point(|&carry| carry <= entry) as u64;
            high << 32 | u64::from(self.low_halves[entry as usize])
        };
        offset(record)..offset(record + 1)
    }

    pub fn spans(&self, records: &[u64]) -> Vec<Range<u64>> {
        records.iter().map(|&record| self.span(record)).collect()
    }

    /// The spans of a text file's lines. An index from the user's folder may have been made before
    /// the middle of the file changed, so there each span is checked to be one whole line.
    pub fn read_lines(&self, file: &File, records: &[u64]) -> Result<Vec<Bytes>> {
        if !self.is_borrowed {
            return file.read_ranges(&self.spans(records));
        }
        let widened = |&record: &u64| {
            let Range { start, end } = self.span(record);
            start.saturating_sub(u64::from(record > 0))..end
        };
        let mut spans = file.read_ranges(&Vec::from_iter(records.iter().map(widened)))?;
        let is_end = |byte: Option<&u8>| matches!(byte, Some(b'\n' | b'\r'));
        for (span, &record) in spans.iter_mut().zip(records) {
            let starts_line = record == 0 || is_end(span.split_to(span.len().min(1)).first());
            let ends_line = record + 1 == self.count() || is_end(span.last());
            let is_one = memchr::memchr(b'\n', span).is_none_or(|at| at + 1 == span.len());
            if !(starts_line && ends_line && is_one) {
                return Err(Error::plan("the stored index is of an earlier version of the file")
                    .remedy("Delete the file's index from the index folder"));
            }
        }
        Ok(spans)
    }

    /// The index whose records `fetch` reads, as in [`Index::fetch`].
    pub fn into_index(
        self,
        fetch: impl Fn(&Self, &[u64]) -> Result<Column> + Send + Sync + 'static,
    ) -> Box<dyn Index> {
        Box::new(ByOffsets { offsets: self, fetch })
    }

    fn encode(&self, key: u64) -> Vec<u8> {
        let header = [VERSION, key, self.carries.len() as u64, self.low_halves.len() as u64];
        let mut bytes = MAGIC.to_vec();
        bytes.extend(header.iter().chain(&self.carries).flat_map(|word| word.to_le_bytes()));
        bytes.extend(self.low_halves.iter().flat_map(|half| half.to_le_bytes()));
        bytes.extend(hash_bytes(&bytes).to_le_bytes());
        bytes
    }

    /// Reads an index file, if it is sound, of this version and made under `key`.
    pub fn decode(bytes: &[u8], key: u64) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let (header, lists) = body.strip_prefix(MAGIC)?.split_at_checked(32)?;
        let words = |bytes: &[u8]| -> Vec<u64> {
            bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
        };
        let [VERSION, made_under, carries, halves] = words(header)[..] else { return None };
        let (carries, rest) =
            lists.split_at_checked(usize::try_from(carries.checked_mul(8)?).ok()?)?;
        let is_sound = hash_bytes(body) == u64::from_le_bytes(*checksum)
            && halves.checked_mul(4) == Some(rest.len() as u64);
        (is_sound && made_under == key).then(|| Self {
            low_halves: rest.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect(),
            carries: words(carries),
            ..Self::default()
        })
    }
}

struct ByOffsets<F> {
    offsets: Offsets,
    fetch: F,
}

impl<F: Fn(&Offsets, &[u64]) -> Result<Column> + Send + Sync> Index for ByOffsets<F> {
    fn count(&self) -> u64 {
        self.offsets.count()
    }

    fn damage(&self) -> Option<&Error> {
        self.offsets.damage()
    }

    fn fetch(&self, records: &[u64]) -> Result<Column> {
        (self.fetch)(&self.offsets, records)
    }
}

/// Where indexes are kept.
#[derive(Clone, Default)]
pub enum IndexStore {
    /// Under `HEADRACE_CACHE` or the user's cache folder, by each file's path and time of change.
    /// If that cannot be written, nowhere.
    #[default]
    Cache,
    /// In a folder or bucket of the user's, by each file's name and fingerprint, so that copies of
    /// the files can share it.
    Folder(String),
}

impl IndexStore {
    /// The file's stored offsets, or else those that `scan` pushes, which are then stored.
    ///
    /// `kind` names the format and every parameter that moves a record's bounds. An error in the
    /// data ends the scan, and becomes the offsets' damage.
    pub fn offsets(
        &self,
        file: &File,
        kind: &str,
        scan: impl FnOnce(&mut Offsets) -> Result<()>,
    ) -> Result<Offsets> {
        let kind = hash_bytes(kind.as_bytes());
        let (path, key) = match self {
            Self::Cache => {
                let name = format!("{:016x}.index", mix(file.address(), kind));
                let path = cache_folder().map(|folder| folder.join("indexes").join(name));
                (path.and_then(|path| path.into_os_string().into_string().ok()), file.stamp())
            }
            Self::Folder(folder) => {
                let key = mix(file.fingerprint()?, kind);
                let name = format!("{}.{key:016x}.index", file.base_name());
                (Some(storage::join(folder, &name)), key)
            }
        };
        let stored = path.as_deref().and_then(|path| storage::read_unnoted(path).ok());
        if let Some(offsets) = stored.and_then(|bytes| Offsets::decode(&bytes, key)) {
            return Ok(Offsets { is_borrowed: matches!(self, Self::Folder(_)), ..offsets });
        }
        let mut offsets = Offsets::default();
        match scan(&mut offsets) {
            Ok(()) => {}
            Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::Limit) => {
                return Ok(Offsets { damage: Some(error), ..offsets });
            }
            Err(error) => return Err(error),
        }
        offsets.low_halves.shrink_to_fit();
        match (self, path.map_or(Ok(()), |path| save(&path, &offsets.encode(key)))) {
            (Self::Cache, Err(error)) => log::info!("an index is kept only in memory: {error}"),
            (_, saved) => saved?,
        }
        Ok(offsets)
    }
}

fn save(path: &str, bytes: &[u8]) -> Result<()> {
    let mut writer = Writer::create(path, Compression::None)?.without_sync();
    writer.write(bytes)?;
    writer.finish()
}

/// `HEADRACE_CACHE`, or else a folder in the user's cache folder.
pub fn cache_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("HEADRACE_CACHE").filter(|folder| !folder.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("headrace")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_past_four_gibibytes_survive_storing() {
        let starts = [0, 7, (1 << 32) - 1, 1 << 32, (1 << 32) + 5, 5 << 32, (5 << 32) + 1];
        let mut offsets = Offsets::default();
        starts.into_iter().for_each(|start| offsets.push(start));
        let bytes = offsets.encode(9);
        let spans = Offsets::decode(&bytes, 9).unwrap().spans(&[0, 1, 2, 3, 4, 5]);
        assert!(spans.into_iter().eq(starts.windows(2).map(|pair| pair[0]..pair[1])));
        assert!(Offsets::decode(&bytes, 8).is_none());
        assert!((0..bytes.len()).all(|cut| Offsets::decode(&bytes[..cut], 9).is_none()));
    }
}
