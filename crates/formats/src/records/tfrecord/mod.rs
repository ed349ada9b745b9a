//! TFRecord files. A record is a length, its checksum, the payload and its checksum.

mod blocks;
mod runs;
mod scanner;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{Column, Error, LeafType, Result, Spec, Value};
use serde::Deserialize;

use self::blocks::{Blocks, Notes};
use self::scanner::Scanner;
use crate::source::{Access, Format, Index, IndexStore, Records};
use crate::storage::{Compression, File, Reader, Writer};

const HEADER: usize = 12;
const FOOTER: usize = 4;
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
        let is_cached = file.is_cached();
        if is_cached == Some(true)
            && matches!(self.compression_type, None | Some(Compression::None))
            && let Some(blocks) = Blocks::of(file)
        {
            return Ok(Box::new(blocks));
        }
        let reader = self.reader(file)?;
        let notes = Notes::begin(file).filter(|_| reader.can_seek());
        Ok(Box::new(Scanner::new(reader, notes, is_cached == Some(false))))
    }

    fn access(&self, file: &File) -> Result<Access> {
        Ok(Access::Scanned.if_raw(&self.reader(file)?))
    }

    fn index(self: &Arc<Self>, file: &File, store: &IndexStore) -> Result<Box<dyn Index>> {
        let offsets = store.offsets(file, Self::NAME, |offsets| {
            let mut scanner = Scanner::new(Reader::raw(file)?, None, false);
            offsets.push(0);
            while let Some(size) = scanner.next_size()? {
                offsets.push(scanner.pass_over(size)?.end);
            }
            Ok(())
        })?;
        let file = file.clone();
        Ok(offsets.into_index(move |offsets, records| read_spans(&file, &offsets.spans(records))))
    }
}
