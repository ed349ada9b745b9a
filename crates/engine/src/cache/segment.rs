//! The file of a cache or a saved dataset.
//!
//! | Part | Contents |
//! |---|---|
//! | header | `HEADRACE`, the format as 4 bytes, `DATA` |
//! | records | each an id, a value, and a 4-byte checksum of these and the position |
//! | footer | see [`Footer`] |
//! | trailer | the footer's length and checksum, as 8 bytes each |
//!
//! Files are read with `pread`, never mapped, so that one which shrinks is only an error.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::codec::{Codec, Purpose};
use super::disk::{read_cached, write_error};
use super::draft::Draft;
use super::index::Place;
use super::wire::{Cursor, Put, damaged};
use crate::positioned::FileExt;
use crate::random::{hash_bytes, mix};
use crate::runtime::pool;
use crate::sync::Mutex;
use crate::{Buffer, Element, Error, Result, Value};

/// Format 2 adds kinds of value to those of format 1, so both are read alike.
const FORMAT: u32 = 2;
const MAGIC: &[u8; 8] = b"HEADRACE";
const KIND: &[u8; 4] = b"DATA";
const HEADER_BYTES: u64 = 16;
const TRAILER_BYTES: u64 = 16;
/// Blocks are written and read at multiples of this, so that their arrays need no copy.
const ALIGNMENT: u64 = 8;

fn checksum(record: &[u8], position: u64) -> [u8; 4] {
    (xxh3_64_with_seed(record, position) as u32).to_le_bytes()
}

/// Appends the checksum of the record that begins at `start`, and returns its share of the digest.
pub(super) fn end_record(block: &mut Vec<u8>, start: usize, position: u64) -> u64 {
    let sum = checksum(&block[start..], position);
    block.extend_from_slice(&sum);
    mix(position, u32::from_le_bytes(sum).into())
}

/// The element in `record`, which lies within `block`.
pub(super) fn read_record(
    codec: &Codec,
    block: &Bytes,
    record: &[u8],
    position: u64,
) -> Result<Element> {
    let mut input = Cursor::within(block, record);
    Ok(Element { id: codec.read_id(position, &mut input)?, value: codec.read(&mut input)? })
}

fn verify(record: &[u8], position: u64) -> Result<()> {
    match record.split_last_chunk() {
        Some((body, sum)) if checksum(body, position) == *sum => Ok(()),
        _ => Err(damaged("a checksum is wrong")),
    }
}

pub(super) struct Footer {
    /// The length of the dataset. A segment of a cache may hold only some of its positions.
    pub len: u64,
    /// A hash of the records' contents.
    pub digest: u64,
    /// The spec of a saved dataset.
    pub about: Value,
    /// The files that were read to make the elements, with their stamps.
    pub sources: Vec<(String, u64)>,
    /// In order of position.
    pub places: Vec<(u64, Place)>,
}

impl Footer {
    fn write(&self, codec: &Codec) -> Result<Vec<u8>> {
        let (mut out, mut about) = (Vec::new(), Vec::new());
        codec.write(&self.about, &mut about)?;
        codec.write_dictionary(&mut out);
        out.extend(about);
        out.put_number(self.len);
        out.put_number(self.digest);
        out.put_number(self.sources.len() as u64);
        for (path, stamp) in &self.sources {
            out.put_bytes(path.as_bytes());
            out.put_number(*stamp);
        }
        out.put_number(self.places.len() as u64);
        let (mut next, mut end) = (0, 0);
        for &(position, place) in &self.places {
            // Most records follow on from the one before, and then both numbers are zero.
            out.put_number(position - next);
            out.put_number(place.offset ^ end);
            out.put_number(place.len.into());
            (next, end) = (position + 1, place.end());
        }
        let trailer = [out.len() as u64, hash_bytes(&out)];
        out.extend(trailer.map(u64::to_le_bytes).as_flattened());
        Ok(out)
    }

    /// Checks a file of `size` bytes, apart from its records.
    fn read(
        size: u64,
        checks_sums: bool,
        read: impl Fn(Range<u64>) -> Result<Bytes>,
    ) -> Result<(Codec, Self)> {
        if size < HEADER_BYTES + TRAILER_BYTES {
            return Err(damaged("it is cut short"));
        }
        let header = read(0..HEADER_BYTES)?;
        if !header.starts_with(MAGIC) || !header.ends_with(KIND) {
            return Err(Error::data("this is not a dataset that headrace wrote"));
        }
        let format = u32::from_le_bytes(header[MAGIC.len()..].as_chunks().0[0]);
        if !(1..=FORMAT).contains(&format) {
            let found = format!(
                "the file has format {format}, and this release reads formats up to {FORMAT}"
            );
            return Err(Error::data(found).remedy("Upgrade headrace"));
        }
        let trailer = read(size - TRAILER_BYTES..size)?;
        let [footer_len, sum] = [0, 1].map(|word| u64::from_le_bytes(trailer.as_chunks().0[word]));
        let start = (size - TRAILER_BYTES).checked_sub(footer_len);
        let start = start
            .filter(|&start| start >= HEADER_BYTES)
            .ok_or_else(|| damaged("it is cut short"))?;
        let footer = read(start..size - TRAILER_BYTES)?;
        if checks_sums && hash_bytes(&footer) != sum {
            return Err(damaged("it is cut short, or the checksum of its index is wrong"));
        }

        let input = &mut Cursor::new(&footer);
        let codec = Codec::read_dictionary(input, Vec::new())?;
        let (about, len, digest) = (codec.read(input)?, input.number()?, input.number()?);
        let sources = input.list(|input| Ok((input.text()?.to_owned(), input.number()?)))?;
        let (mut next, mut end, mut unused) = (0u64, 0, start);
        let places = input.list(|input| {
            let position = next.saturating_add(input.number()?);
            let (offset, bytes) = (input.number()? ^ end, input.number()?);
            let fits = position < len && offset <= start && bytes <= (start - offset).min(unused);
            let bytes = u32::try_from(bytes).ok().filter(|&bytes| fits && bytes > 0);
            let place =
                Place { part: 0, offset, len: bytes.ok_or_else(|| damaged("its index is wrong"))? };
            (next, end, unused) = (position + 1, place.end(), unused - u64::from(place.len));
            Ok((position, place))
        })?;
        Ok((codec, Self { len, digest, about, sources, places }))
    }
}

/// The elements in the bytes of a cache's file or a saved dataset's, in order and fully computed.
///
/// A fuzzer passes `checks_sums: false`, to get past the checksums.
pub fn decode(file: &[u8], checks_sums: bool) -> Result<Vec<Value>> {
    let file = Bytes::copy_from_slice(file);
    let part = |range: Range<u64>| file.slice(range.start as usize..range.end as usize);
    let (codec, footer) = Footer::read(file.len() as u64, checks_sums, |range| Ok(part(range)))?;
    super::spec::spec_from(&footer.about);
    let element = |(position, place): (u64, Place)| {
        let record = part(place.offset..place.end());
        if checks_sums {
            verify(&record, position)?;
        }
        read_record(&codec, &record, &record, position)?.value.force()
    };
    footer.places.into_iter().map(element).collect()
}

/// An open file, which may still be a draft.
pub(super) struct Segment {
    pub codec: Codec,
    file: File,
    /// Its folder, until it is published.
    path: Mutex<PathBuf>,
    end: AtomicU64,
}

impl Segment {
    pub fn open(path: &Path) -> Result<(Self, Footer)> {
        let open = || {
            let file = File::open(path)?;
            let size = file.metadata()?.len();
            let (codec, footer) = Footer::read(size, true, |range| read_range(&file, range))?;
            Ok((Self { codec, file, path: Mutex::new(path.into()), end: size.into() }, footer))
        };
        open().map_err(|error: Error| error.in_file(path.display()))
    }

    pub fn create(folder: &Path) -> Result<(Self, Draft)> {
        let (draft, file) =
            Draft::create(folder).map_err(|error| write_error(error).in_file(folder.display()))?;
        let (codec, path) = (Codec::new(Purpose::File), Mutex::new(folder.into()));
        let segment = Self { codec, file, path, end: 0.into() };
        segment.append(&[&MAGIC[..], &FORMAT.to_le_bytes(), KIND].concat())?;
        Ok((segment, draft))
    }

    pub fn path(&self) -> PathBuf {
        self.path.lock().clone()
    }

    /// Writes a block, and returns where. Any number of threads may at once.
    pub fn append(&self, block: &[u8]) -> Result<u64> {
        let offset = self.end.fetch_add((block.len() as u64).next_multiple_of(ALIGNMENT), Relaxed);
        let written = self.file.write_all_at(block, offset).map_err(write_error);
        written.map(|()| offset).map_err(|error| error.in_file(self.path().display()))
    }

    /// Ends the file and gives it its name. If `durable`, it waits until the disk has all of it.
    pub fn publish(&self, draft: Draft, footer: &Footer, path: &Path, durable: bool) -> Result<()> {
        self.append(&footer.write(&self.codec)?)?;
        let publish = || {
            if durable {
                self.file.sync_all()?;
            }
            draft.publish(&self.file, path)?;
            if let Some(folder) = path.parent().filter(|_| durable) {
                // Not every file system can sync a folder, and the file is whole either way.
                _ = File::open(folder).and_then(|folder| folder.sync_all());
            }
            Ok(())
        };
        pool::blocking(publish).map_err(|error| write_error(error).in_file(path.display()))?;
        *self.path.lock() = path.into();
        Ok(())
    }

    /// Reads the records of `positions`, which are at `places`. Neighbours are read as one.
    pub fn read(&self, positions: &[u64], places: &[Place], out: &mut Vec<Element>) -> Result<()> {
        /// A view pins its whole block, so blocks stay small.
        const BLOCK_BYTES: u64 = 256 << 10;
        let mut positions = positions.iter();
        let are_neighbours = |a: &Place, b: &Place| {
            (a.end()..a.end() + ALIGNMENT).contains(&b.offset)
                && a.offset / BLOCK_BYTES == b.end() / BLOCK_BYTES
        };
        for run in places.chunk_by(are_neighbours) {
            let start = run[0].offset / ALIGNMENT * ALIGNMENT;
            let block = read_range(&self.file, start..run[run.len() - 1].end());
            for (place, &position) in run.iter().zip(positions.by_ref()) {
                let element = block.as_ref().map_err(Error::clone).and_then(|block| {
                    let record = &block[(place.offset - start) as usize..][..place.len as usize];
                    verify(record, position)?;
                    read_record(&self.codec, block, record, position)
                });
                out.push(element.map_err(|error| {
                    let place = format!("element {position} at byte {}", place.offset);
                    error.in_file(self.path().display()).at(place)
                })?);
            }
        }
        Ok(())
    }
}

fn read_range(file: &File, range: Range<u64>) -> Result<Bytes> {
    let mut buffer = Buffer::new((range.end - range.start) as usize)?;
    match read_at(file, &mut buffer, range.start) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(damaged("it has shrunk")),
        outcome => Ok(outcome.map(|()| buffer.into_bytes())?),
    }
}

/// Takes what the page cache holds at once, and lends its slot while it waits for the rest.
fn read_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    let filled = match read_cached(file, out, offset) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
        Err(_) => return file.read_exact_at(out, offset),
        Ok(filled) => filled,
    };
    if filled == out.len() {
        return Ok(());
    }
    let (rest, offset) = (&mut out[filled..], offset + filled as u64);
    pool::blocking(|| file.read_exact_at(rest, offset))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::decode;

    const SAMPLE: &[u8] = include_bytes!("../../../../tests/data/saved-format-1/dataset.headrace");

    #[test]
    fn the_stored_sample_decodes() {
        assert_eq!(decode(SAMPLE, true).unwrap().len(), 3);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn damage_behind_the_checksums_never_panics(
            changes in prop::collection::vec((0..SAMPLE.len(), any::<u8>()), 1..6),
        ) {
            let mut file = SAMPLE.to_vec();
            changes.into_iter().for_each(|(place, byte)| file[place] = byte);
            _ = decode(&file, false);
        }
    }
}
