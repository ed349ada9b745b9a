//! ArrayRecord files: Riegeli chunks, then a footer that says where each one is.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Once, OnceLock};

use bytes::Bytes;
use headrace_engine::sync::Mutex;
use headrace_engine::{Column, Error, LeafType, Result, Spec, Value, limits};
use serde::Deserialize;

use super::riegeli::{self, BLOCK, DecodedChunk};
use crate::source::{Access, Format, Index, IndexStore, Records, by_index};
use crate::storage::File;
use headrace_engine::protobuf::{Field, next_field};

const MAGIC: u64 = 0x7193_0e70_4fda_e05e;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArrayRecord {
    #[serde(skip)]
    kept: Arc<KeptChunks>,
}

impl Format for ArrayRecord {
    const NAME: &'static str = "array_record";
    const READS_THROUGH: bool = false;

    fn spec(&self) -> Spec {
        Spec::scalar(LeafType::Bytes)
    }

    fn open(self: &Arc<Self>, file: &File) -> Result<Box<dyn Records>> {
        Ok(by_index(self.index(file, &IndexStore::default())?.into()))
    }

    fn access(&self, _file: &File) -> Result<Access> {
        Ok(Access::Direct)
    }

    fn index(self: &Arc<Self>, file: &File, _store: &IndexStore) -> Result<Box<dyn Index>> {
        let (footer_offset, postscript_offset) = read_postscript(file)?;
        let footer = file.read_range(footer_offset..postscript_offset)?;
        let footer = riegeli::decode_chunk(&footer, footer_offset)?;
        let (mut offsets, mut firsts) = (Vec::new(), vec![0u64]);
        // The first entry describes the file as a whole.
        for entry in 1..footer.count() {
            let [offset, _decoded_size, records] = integers(&footer.record(entry))?;
            limits::DECOMPRESSED_BYTES.check(records.saturating_mul(size_of::<usize>() as u64))?;
            offsets.push(offset);
            firsts.push(firsts[entry - 1].saturating_add(records));
        }
        offsets.push(footer_offset);
        if !offsets.is_sorted() {
            return Err(riegeli::damaged(footer_offset));
        }
        let (file, kept, key) = (file.clone(), self.kept.clone(), file.address() ^ file.stamp());
        Ok(Box::new(Footer { file, key, offsets, firsts, kept }))
    }
}

/// The first fields of a message that holds only integers.
fn integers<const N: usize>(mut message: &[u8]) -> Result<[u64; N]> {
    let mut values = [0; N];
    while let Some(field) = next_field(&mut message)? {
        if let (number, Field::Varint(value)) = field
            && let Some(slot) = values.get_mut(number as usize - 1)
        {
            *slot = value;
        }
    }
    Ok(values)
}

/// Where the footer starts and ends, as the last block says.
fn read_postscript(file: &File) -> Result<(u64, u64)> {
    const ENOUGH: u64 = 1024;
    let unfinished = || {
        Error::data("this is not an ArrayRecord file, or it is cut")
            .remedy("Copy it again, or check that its writer was closed")
    };
    let start = file.size().checked_sub(BLOCK).filter(|start| start.is_multiple_of(BLOCK));
    let start = start.ok_or_else(unfinished)?;
    let chunk = riegeli::decode_chunk(&file.read_range(start..start + ENOUGH)?, start).ok();
    let chunk = chunk.filter(|chunk| chunk.count() > 0).ok_or_else(unfinished)?;
    match integers(&chunk.record(0)) {
        Ok([footer, MAGIC]) => Ok((footer, start)),
        _ => Err(unfinished()),
    }
}

struct Footer {
    file: File,
    key: u64,
    /// Where each chunk starts, and the number of its first record. Both have an entry for the end.
    offsets: Vec<u64>,
    firsts: Vec<u64>,
    kept: Arc<KeptChunks>,
}

impl Footer {
    /// Chunks larger than this are kept, if a fetch uses only some of their records.
    const WORTH_KEEPING: u64 = 16 << 10;

    fn span(&self, chunk: usize) -> Range<u64> {
        self.offsets[chunk]..self.offsets[chunk + 1]
    }

    fn decode(&self, chunk: usize, stored: &Bytes) -> Result<Arc<DecodedChunk>> {
        let decoded = riegeli::decode_chunk(stored, self.offsets[chunk])?;
        if decoded.count() as u64 != self.firsts[chunk + 1] - self.firsts[chunk] {
            return Err(riegeli::damaged(self.offsets[chunk]));
        }
        Ok(Arc::new(decoded))
    }
}

impl Index for Footer {
    fn count(&self) -> u64 {
        self.firsts[self.firsts.len() - 1]
    }

    fn fetch(&self, records: &[u64]) -> Result<Column> {
        let (mut groups, mut rest) = (Vec::new(), records);
        while let [first, ..] = rest {
            let chunk = self.firsts.partition_point(|start| start <= first) - 1;
            let (start, end) = (self.firsts[chunk], self.firsts[chunk + 1]);
            let (wanted, later) = rest.split_at(rest.partition_point(|&record| record < end));
            let size = self.offsets[chunk + 1] - self.offsets[chunk];
            groups.push((
                chunk,
                wanted,
                (wanted.len() as u64) < end - start && size > Self::WORTH_KEEPING,
            ));
            rest = later;
        }
        let spans = groups.iter().filter(|(_, _, keep)| !keep).map(|(chunk, ..)| self.span(*chunk));
        let mut stored = self.file.read_ranges(&spans.collect::<Vec<_>>())?.into_iter();
        let mut rows = Vec::with_capacity(records.len());
        for (chunk, wanted, keep) in groups {
            let decoded = match (!keep).then(|| stored.next()).flatten() {
                Some(stored) => self.decode(chunk, &stored),
                None => self.kept.get((self.key, chunk), wanted.len(), || {
                    self.decode(chunk, &self.file.read_range(self.span(chunk))?)
                }),
            };
            rows.extend(wanted.iter().map(|record| match &decoded {
                Ok(decoded) => {
                    let bytes = decoded.record((record - self.firsts[chunk]) as usize);
                    limits::RECORD_BYTES
                        .check(bytes.len() as u64)
                        .map(|()| Value::bytes(bytes))
                        .into()
                }
                Err(error) => Value::Failed(error.clone()),
            }));
        }
        Ok(Column::Rows(rows))
    }
}

type Slot = Arc<OnceLock<Result<Arc<DecodedChunk>>>>;

/// The chunks that were decoded last, so that a group is not decoded again for each of its records.
#[derive(Default)]
struct KeptChunks(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    slots: HashMap<(u64, usize), Slot>,
    /// Each decoded chunk and its size, oldest first.
    order: VecDeque<((u64, usize), usize)>,
    bytes: usize,
    records_decoded: usize,
    records_used: usize,
}

impl KeptChunks {
    const MOST_BYTES: usize = 128 << 20;
    /// So many are kept however large, or files that are read side by side would evict each other.
    const FEWEST: usize = ArrayRecord::FILES_AT_ONCE;

    fn get(
        &self,
        key: (u64, usize),
        used: usize,
        decode: impl FnOnce() -> Result<Arc<DecodedChunk>>,
    ) -> Result<Arc<DecodedChunk>> {
        let mut kept = self.0.lock();
        kept.records_used += used;
        let slot = kept.slots.entry(key).or_default().clone();
        drop(kept);
        slot.get_or_init(|| self.admit(key, decode())).clone()
    }

    fn admit(
        &self,
        key: (u64, usize),
        decoded: Result<Arc<DecodedChunk>>,
    ) -> Result<Arc<DecodedChunk>> {
        let mut kept = self.0.lock();
        let decoded = decoded.inspect_err(|_| _ = kept.slots.remove(&key))?;
        kept.order.push_back((key, decoded.held_bytes()));
        kept.bytes += decoded.held_bytes();
        while kept.bytes > Self::MOST_BYTES
            && kept.order.len() > Self::FEWEST
            && let Some((oldest, size)) = kept.order.pop_front()
        {
            kept.slots.remove(&oldest);
            kept.bytes -= size;
            kept.records_decoded += decoded.count();
        }
        let is_wasteful = kept.records_decoded > 100 * kept.records_used.max(1000);
        drop(kept);
        if is_wasteful {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                log::warn!(
                    "array_record: each record that is fetched costs a group of {}. Write the files \
                     with group_size:1, or pass index=False to shuffle through a buffer",
                    decoded.count()
                );
            });
        }
        Ok(decoded)
    }
}
