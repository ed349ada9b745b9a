//! Finding the messages of a file, without reading their bodies.

use std::fmt::Display;
use std::ops::Range;

use arrow_ipc::{Endianness, Message, MessageHeader};
use arrow_schema::Schema;
use bytes::Bytes;
use flatbuffers::VerifierOptions;
use headrace_engine::runtime::check_cancelled;
use headrace_engine::{Error, Result, catch_decoder_panic, limits};

use crate::storage::File;

pub const FILE_SIGNATURE: &[u8] = b"ARROW1";
/// Each message of a stream starts so.
pub const CONTINUATION: &[u8] = &[0xff; 4];

pub fn damaged(what: impl Display) -> Error {
    Error::data(format!("the Arrow data is cut or damaged ({what})"))
        .remedy("Copy or write the file again")
}

/// Runs the decoder, which may panic on bad data.
pub fn decoding<T, E: Display>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    catch_decoder_panic(work).map_err(damaged)?.map_err(damaged)
}

/// A message's header, and where its body is.
pub struct Framed {
    header: Vec<u8>,
    pub body: Range<u64>,
}

/// A header can refer to one part of itself many times, so what it unfolds to is held to its size.
fn verifier(header: &[u8]) -> VerifierOptions {
    VerifierOptions {
        max_depth: limits::NESTING.get() as usize + 8,
        max_tables: header.len(),
        max_apparent_size: header.len().saturating_mul(16).saturating_add(1 << 20),
        ..VerifierOptions::default()
    }
}

fn unverified(error: flatbuffers::InvalidFlatbuffer) -> Error {
    let too_deep = matches!(error, flatbuffers::InvalidFlatbuffer::DepthLimitReached);
    let refusal = too_deep.then(|| limits::NESTING.check(limits::NESTING.get() + 1).err());
    refusal.flatten().unwrap_or_else(|| damaged("a header is malformed"))
}

impl Framed {
    pub fn message(&self) -> Result<Message<'_>> {
        arrow_ipc::root_as_message_with_opts(&verifier(&self.header), &self.header)
            .map_err(unverified)
    }

    /// The message that `bytes` hold, which lie at `offset` and start with its length.
    fn new(bytes: &[u8], offset: u64, file: &File) -> Result<Self> {
        let header = bytes.get(if bytes.starts_with(CONTINUATION) { 8 } else { 4 }..);
        let header = header.ok_or_else(|| damaged("a header is too short"))?.to_vec();
        let (mut framed, start) = (Self { header, body: 0..0 }, offset + bytes.len() as u64);
        let length = u64::try_from(framed.message()?.bodyLength()).ok();
        let end = length.map(|length| start + length).filter(|&end| end <= file.size());
        framed.body = start..end.ok_or_else(|| damaged("a batch reaches past the end"))?;
        Ok(framed)
    }
}

pub struct Contents {
    pub schema: Schema,
    pub dictionaries: Vec<Framed>,
    /// Each with the number of dictionaries that apply to it.
    pub batches: Vec<(Framed, usize)>,
}

fn schema(stored: Option<arrow_ipc::Schema>) -> Result<Schema> {
    let stored = stored.ok_or_else(|| damaged("there is no schema"))?;
    if stored.endianness() != Endianness::Little {
        return Err(Error::data("the file is big-endian").remedy("Write it again with pyarrow"));
    }
    decoding(|| arrow_ipc::convert::try_fb_to_schema(stored))
}

impl Contents {
    pub fn read(file: &File) -> Result<Self> {
        let head = file.read_range(0..file.size().min(8))?;
        match &head[..] {
            head if head.starts_with(FILE_SIGNATURE) => Self::by_footer(file),
            head if head.starts_with(CONTINUATION) => Self::by_walking(file),
            _ => Err(Error::data("the file does not start as an Arrow file or stream does")
                .remedy(
                    "Check its format. Write a file from before Arrow 0.17 again with pyarrow",
                )),
        }
    }

    fn by_footer(file: &File) -> Result<Self> {
        let (size, cut) = (file.size(), || damaged("the footer is missing"));
        let end = size.checked_sub(10).ok_or_else(cut)?;
        let tail = file.read_range(end..size)?;
        let Some((length, FILE_SIGNATURE)) = tail.split_first_chunk() else { return Err(cut()) };
        let start = end.checked_sub(u32::from_le_bytes(*length).into()).ok_or_else(cut)?;
        let footer = file.read_range(start..end)?;
        let footer =
            arrow_ipc::root_as_footer_with_opts(&verifier(&footer), &footer).map_err(unverified)?;
        let read = |blocks: Option<flatbuffers::Vector<arrow_ipc::Block>>| -> Result<Vec<_>> {
            let header = |block: &arrow_ipc::Block| {
                let start = block.offset() as u64;
                start..start.saturating_add(block.metaDataLength() as u64)
            };
            let ranges = Vec::from_iter(blocks.into_iter().flatten().map(header));
            if ranges.iter().map(|it| it.end - it.start).fold(0, u64::saturating_add) > size {
                return Err(damaged("the footer contradicts itself"));
            }
            let headers = file.read_ranges(&ranges)?;
            ranges
                .iter()
                .zip(headers)
                .map(|(at, bytes)| Framed::new(&bytes, at.start, file))
                .collect()
        };
        let dictionaries = read(footer.dictionaries())?;
        let batches = read(footer.recordBatches())?.into_iter().map(|it| (it, dictionaries.len()));
        Ok(Self { schema: schema(footer.schema())?, batches: batches.collect(), dictionaries })
    }

    /// A stream says where each message is only in the one before.
    fn by_walking(file: &File) -> Result<Self> {
        let ahead = if file.is_remote() { 256 << 10 } else { 4 << 10 };
        let (mut at_hand, mut offset) = ((0, Bytes::new()), 0);
        let mut read = |start: u64, length: u64| {
            if start + length > at_hand.0 + at_hand.1.len() as u64 {
                let end = (start + length).max(file.size().min(start + ahead));
                at_hand = (start, file.read_range(start..end)?);
            }
            Ok::<_, Error>(at_hand.1.slice((start - at_hand.0) as usize..).slice(..length as usize))
        };
        let mut next = || {
            check_cancelled()?;
            if offset == file.size() {
                return Ok(None);
            }
            let length = match read(offset, 8)?.split_last_chunk() {
                Some((CONTINUATION, length)) => u64::from(u32::from_le_bytes(*length)),
                _ => return Err(damaged("a message does not start where the last one ends")),
            };
            if length == 0 && offset + 8 < file.size() {
                return Err(Error::data("more follows the end of the Arrow stream")
                    .remedy("Keep each stream in a file of its own"));
            }
            let framed =
                (length > 0).then(|| Framed::new(&read(offset, 8 + length)?, offset, file));
            let framed = framed.transpose()?;
            offset = framed.as_ref().map_or(offset, |framed| framed.body.end);
            Ok(framed)
        };
        let first = next()?.ok_or_else(|| damaged("there is no schema"))?;
        let schema = schema(first.message()?.header_as_schema())?;
        let (mut dictionaries, mut batches) = (Vec::new(), Vec::new());
        while let Some(framed) = next()? {
            match framed.message()?.header_type() {
                MessageHeader::DictionaryBatch => dictionaries.push(framed),
                _ => batches.push((framed, dictionaries.len())),
            }
        }
        Ok(Self { schema, dictionaries, batches })
    }
}
