//! TFRecord files. A record is a length, its checksum, the payload and its checksum.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{Column, Error, LeafType, Result, Spec, Value, limits};
use serde::Deserialize;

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
        Ok(Box::new(Scanner(Window::new(self.reader(file)?))))
    }

    fn access(&self, file: &File) -> Result<Access> {
        Ok(Access::Scanned.if_raw(&self.reader(file)?))
    }

    fn index(self: &Arc<Self>, file: &File, store: &IndexStore) -> Result<Box<dyn Index>> {
        let offsets = store.offsets(file, Self::NAME, |offsets| {
            let mut scanner = Scanner(Window::new(Reader::raw(file)?));
            offsets.push(0);
            while let Some(size) = scanner.next_size()? {
                scanner.0.skip(size as u64)?;
                offsets.push(scanner.0.position());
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
struct Scanner(Window);

impl Scanner {
    fn cut(&self) -> Error {
        damaged(format!("the file is cut inside the record at byte {}", self.0.position()))
    }

    /// The size of the next record, without moving on. In a raw file, all of it is known to be there.
    fn next_size(&mut self) -> Result<Option<usize>> {
        if !self.0.fill(HEADER)? {
            return if self.0.data().is_empty() { Ok(None) } else { Err(self.cut()) };
        }
        let (reader, position) = (self.0.reader(), self.0.position());
        let Some(size) = record_size(self.0.data()) else {
            return Err(match Compression::detect(self.0.data()) {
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
            let start = self.0.position();
            self.0.skip(size as u64)?;
            spans.push(start..self.0.position());
            // An error is met again by the next call.
            next = if spans.len() < want { self.next_size().ok().flatten() } else { None };
        }
        let file = self.0.reader().file().clone();
        Ok(PendingRecords::new(spans.len(), move || read_spans(&file, &spans)))
    }

    /// The records that lie wholly in the window.
    fn block(&mut self, first: usize, want: usize) -> PendingRecords {
        let (data, mut ends, mut end) = (self.0.data(), vec![first], first);
        let most = limits::RECORD_BYTES.get().saturating_add((HEADER + FOOTER) as u64);
        while ends.len() < want
            && let Some(size) = record_size(&data[end..])
            && size <= most.min((data.len() - end) as u64)
        {
            end += size as usize;
            ends.push(end);
        }
        let (offset, block) = (self.0.position(), self.0.take(end));
        PendingRecords::new(ends.len(), move || {
            let mut next = 0;
            let row = |end| {
                let start = std::mem::replace(&mut next, end);
                let within = payload(&block[start..end], offset + start as u64)?;
                Ok(Value::bytes(block.slice(start + within.start..start + within.end)))
            };
            Ok(Column::Rows(ends.into_iter().map(row).map(Value::from).collect()))
        })
    }
}

impl Records for Scanner {
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>> {
        let Some(size) = self.next_size()? else { return Ok(None) };
        if size >= LARGE && size > self.0.data().len() && self.0.reader().can_seek() {
            return self.spans(size, want).map(Some);
        }
        if !self.0.fill(size)? {
            return Err(self.cut());
        }
        Ok(Some(self.block(size, want)))
    }
}
