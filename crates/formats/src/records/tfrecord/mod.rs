//! TFRecord files. A record is a length, its checksum, the payload and its checksum.

mod blocks;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{Column, Error, LeafType, Result, Spec, Value, limits};
use serde::Deserialize;

use self::blocks::{Blocks, Notes};
use crate::source::{Access, Format, Index, IndexStore, Offsets, PendingRecords, Records};
use crate::storage::{Compression, File, Reader, Window, Writer};

const HEADER: usize = 12;
const FOOTER: usize = 4;
/// From this size, a record on disk is read by the thread that will parse it.
const LARGE: usize = 16 << 10;
/// How the first of several shards starts, while they are being put in place.
pub(super) const UNFINISHED: &[u8] = b"headrace has not finished writing these shards\n";

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

fn damaged(message: String) -> Error {
    Error::data(message)
        .remedy("Copy or write the file again, or read past it with ignore_errors()")
}

/// The size of the whole record that `data` starts with, if it starts with a sound header.
pub fn record_size(data: &[u8]) -> Option<u64> {
    let (length, rest) = data.split_first_chunk()?;
    (*rest.first_chunk()? == checksum(length))
        .then(|| u64::from_le_bytes(*length).saturating_add((HEADER + FOOTER) as u64))
}

/// Checks a whole record that was found at byte `offset`, and returns where its payload lies.
pub fn payload(record: &[u8], offset: u64) -> Result<Range<usize>> {
    match record.split_last_chunk() {
        Some((rest, sum)) if rest.len() >= HEADER && *sum == checksum(&rest[HEADER..]) => {
            Ok(HEADER..rest.len())
        }
        _ => Err(damaged(format!("the checksum of the record at byte {offset} is wrong"))),
    }
}

pub fn write_record(writer: &mut Writer, payload: &[u8]) -> Result<()> {
    let mut header = [0; HEADER];
    let length = (payload.len() as u64).to_le_bytes();
    header[..8].copy_from_slice(&length);
    header[8..].copy_from_slice(&checksum(&length));
    [&header[..], payload, &checksum(payload)].into_iter().try_for_each(|part| writer.write(part))
}

/// The bounds of up to `most` records that lie wholly in `data`: zero, and then where each ends.
fn whole_records(data: &[u8], most: usize) -> Vec<usize> {
    let (mut bounds, mut end) = (Vec::with_capacity(1 + most.min(1024)), 0);
    let largest = limits::RECORD_BYTES.get().saturating_add((HEADER + FOOTER) as u64);
    bounds.push(0);
    while bounds.len() <= most
        && let Some(size) = record_size(&data[end..])
        && size <= largest.min((data.len() - end) as u64)
    {
        end += size as usize;
        bounds.push(end);
    }
    bounds
}

/// One row for the record between each two `bounds` of a block that was found at byte `offset`.
fn payloads(block: &Bytes, offset: u64, bounds: &[usize]) -> Column {
    let row = |&[start, end]: &[usize; 2]| match payload(&block[start..end], offset + start as u64)
    {
        Ok(within) => Value::bytes(block.slice(start + within.start..start + within.end)),
        Err(error) => Value::Failed(error),
    };
    Column::Rows(bounds.array_windows().map(row).collect())
}

fn read_spans(file: &File, spans: &[Range<u64>]) -> Result<Column> {
    let row = |(mut record, span): (Bytes, &Range<u64>)| {
        let payload = payload(&record, span.start)?;
        record.truncate(payload.end);
        bytes::Buf::advance(&mut record, payload.start);
        Ok(Value::bytes(record))
    };
    let records = file.read_ranges(spans)?.into_iter().zip(spans);
    Ok(Column::Rows(records.map(|record| row(record).into()).collect()))
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TfRecord {
    pub compression_type: Option<Compression>,
}

impl TfRecord {
    fn reader(&self, file: &File) -> Result<Reader> {
        let mut reader = Reader::raw(file)?;
        if reader.peek(UNFINISHED.len())?.starts_with(UNFINISHED) {
            return Err(Error::data(
                "these shards are unfinished, and some may be missing or older",
            )
            .remedy(
                "Wait for the writer or, if it has stopped, pass this file to hr.io.finish_shards",
            ));
        }
        // A length can look like the start of a compressed file.
        if self.compression_type.is_none() && record_size(reader.peek(HEADER)?).is_some() {
            return Ok(reader);
        }
        reader.decompressed(self.compression_type)
    }
}

impl Format for TfRecord {
    const NAME: &'static str = "tfrecord";

    fn spec(&self) -> Spec {
        Spec::scalar(LeafType::Bytes)
    }

    fn open(self: &Arc<Self>, file: &File) -> Result<Box<dyn Records>> {
        if matches!(self.compression_type, None | Some(Compression::None))
            && let Some(blocks) = Blocks::of(file)
        {
            return Ok(Box::new(blocks));
        }
        let reader = self.reader(file)?;
        let notes = Notes::begin(file).filter(|_| reader.can_seek());
        Ok(Box::new(Scanner { window: Window::new(reader), notes }))
    }

    fn access(&self, file: &File) -> Result<Access> {
        Ok(Access::Scanned.if_raw(&self.reader(file)?))
    }

    fn index(self: &Arc<Self>, file: &File, store: &IndexStore) -> Result<Box<dyn Index>> {
        let offsets = store.offsets(file, Self::NAME, |offsets| {
            let mut scanner = Scanner { window: Window::new(Reader::raw(file)?), notes: None };
            offsets.push(0);
            while let Some(size) = scanner.next_size()? {
                scanner.window.skip(size as u64)?;
                offsets.push(scanner.window.position());
            }
            Ok(())
        })?;
        Ok(Box::new(Indexed { file: file.clone(), offsets }))
    }
}

struct Indexed {
    file: File,
    offsets: Offsets,
}

impl Index for Indexed {
    fn count(&self) -> u64 {
        self.offsets.count()
    }

    fn damage(&self) -> Option<&Error> {
        self.offsets.damage()
    }

    fn fetch(&self, records: &[u64]) -> Result<Column> {
        read_spans(&self.file, &self.offsets.spans(records))
    }
}

/// Finds records by their headers. Payloads are checked by whoever makes the rows.
struct Scanner {
    window: Window,
    /// Absent if the file is not to be read by [`Blocks`] the next time.
    notes: Option<Notes>,
}

impl Scanner {
    fn cut(&self) -> Error {
        damaged(format!("the file is cut inside the record at byte {}", self.window.position()))
    }

    /// The size of the next record, without moving on. In a raw file, all of it is known to be there.
    fn next_size(&mut self) -> Result<Option<usize>> {
        if !self.window.fill(HEADER)? {
            return if self.window.data().is_empty() { Ok(None) } else { Err(self.cut()) };
        }
        let (reader, position) = (self.window.reader(), self.window.position());
        let Some(size) = record_size(self.window.data()) else {
            return Err(match Compression::detect(self.window.data()) {
                _ if position > 0 => {
                    damaged(format!("the length of the record at byte {position} is damaged"))
                }
                Ok(found) if found != Compression::None && reader.is_raw() => {
                    Error::data(format!("the file is compressed with {found}"))
                        .remedy("Leave compression_type out, and it is detected")
                }
                _ => Error::data("this is not a TFRecord file, or its header at byte 0 is damaged")
                    .remedy("Check that the pattern matches only TFRecord files"),
            });
        };
        if reader.is_raw() && size > reader.file().size() - position {
            return Err(self.cut());
        }
        limits::RECORD_BYTES.check(size - (HEADER + FOOTER) as u64)?;
        Ok(Some(size as usize))
    }

    /// Large records, which are passed over here and read later.
    fn spans(&mut self, first: usize, want: usize) -> Result<PendingRecords> {
        let (mut spans, mut next) = (Vec::new(), Some(first));
        while let Some(size) = next {
            let start = self.window.position();
            self.window.skip(size as u64)?;
            spans.push(start..self.window.position());
            // An error is met again by the next call.
            next = if spans.len() < want { self.next_size().ok().flatten() } else { None };
        }
        let file = self.window.reader().file().clone();
        Ok(PendingRecords::new(spans.len(), move || read_spans(&file, &spans)))
    }

    /// The records that lie wholly in the window.
    fn block(&mut self, want: usize) -> PendingRecords {
        let (bounds, offset) = (whole_records(self.window.data(), want), self.window.position());
        let (count, block) = (bounds.len() - 1, self.window.take(bounds[bounds.len() - 1]));
        self.notes.iter_mut().for_each(|notes| notes.add(offset, &bounds));
        PendingRecords::new(count, move || Ok(payloads(&block, offset, &bounds)))
    }
}

impl Records for Scanner {
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>> {
        let Some(size) = self.next_size()? else {
            self.notes.take().into_iter().for_each(|notes| notes.keep(self.window.reader().file()));
            return Ok(None);
        };
        if size >= LARGE && size > self.window.data().len() && self.window.reader().can_seek() {
            self.notes = None;
            return self.spans(size, want).map(Some);
        }
        if !self.window.fill(size)? {
            return Err(self.cut());
        }
        Ok(Some(self.block(want)))
    }
}
