//! The pages of one column chunk, which are read as the decoder comes to them and checked first.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use headrace_engine::sync::Mutex;
use headrace_engine::{Error, Result};
use parquet::column::page::PageReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::claims::{self, Header, Sizes, damaged};
use crate::tables::groups::Stored;

/// Why reading failed. The decoder would turn the error into text, and lose its kind.
#[derive(Clone, Default)]
pub struct Failure(Arc<Mutex<Option<Error>>>);

impl Failure {
    fn note<T>(&self, result: Result<T>) -> Result<T, ParquetError> {
        result.map_err(|error| ParquetError::General(self.0.lock().insert(error).to_string()))
    }

    /// The decoder's `result`, with the error that lies beneath its own.
    pub fn explain<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.0.lock().take().unwrap_or(error))
    }
}

pub fn open(
    chunk: &ColumnChunkMetaData,
    rows: usize,
    stored: &Arc<Stored>,
    failure: &Failure,
) -> Result<Box<dyn PageReader>, ParquetError> {
    let range = failure.note(claims::range_of(chunk))?;
    let bytes = stored.fetched(&range).unwrap_or_default();
    let window = Mutex::new(Window { start: range.start, bytes, checked: range.start });
    let (sizes, stored, failure) = (Sizes::of(chunk), stored.clone(), failure.clone());
    let pages = Pages { range, sizes, stored, window, failure };
    Ok(Box::new(SerializedPageReader::new(pages.into(), chunk, rows, None)?))
}

struct Pages {
    range: Range<u64>,
    sizes: Sizes,
    stored: Arc<Stored>,
    window: Mutex<Window>,
    failure: Failure,
}

/// The bytes at hand.
struct Window {
    start: u64,
    bytes: Bytes,
    /// Where the first page starts that has not been checked.
    checked: u64,
}

impl Pages {
    /// Enough for most headers. A page is read together with the header after it.
    const HEADER_BYTES: u64 = 1 << 10;
    /// Small pages are read several at once.
    const FEWEST_BYTES: u64 = 64 << 10;

    /// What is at hand from `offset`: at least `length` bytes, if the chunk has them.
    fn read(&self, window: &mut Window, offset: u64, length: u64) -> Result<Bytes> {
        let end = offset.saturating_add(length).min(self.range.end);
        if offset < window.start || end > window.start + window.bytes.len() as u64 {
            let ahead = length.saturating_add(Self::HEADER_BYTES).max(Self::FEWEST_BYTES);
            window.bytes =
                self.stored.read(offset..offset.saturating_add(ahead).min(self.range.end))?;
            window.start = offset;
        }
        Ok(window.bytes.slice(((offset - window.start) as usize).min(window.bytes.len())..))
    }

    fn check_page(&self, window: &mut Window) -> Result<()> {
        let (start, mut length) = (window.checked, Self::HEADER_BYTES);
        let header = loop {
            let bytes = self.read(window, start, length)?;
            match Header::parse(&bytes) {
                Some(header) => break header,
                None if (bytes.len() as u64) < self.range.end - start => {
                    length = 16 * bytes.len() as u64
                }
                None => return Err(self.sizes.wrong_header()),
            }
        };
        let size = header.page_size().filter(|&size| size <= self.range.end - start);
        let size = size.ok_or_else(|| self.sizes.wrong_header())?;
        self.sizes.check(&header, &self.read(window, start, size)?[..size as usize])?;
        window.checked += size;
        Ok(())
    }

    /// The rest of the page that holds `offset`.
    fn rest_of_page(&self, offset: u64) -> Result<Bytes> {
        let mut window = self.window.lock();
        if offset == window.checked && offset < self.range.end {
            self.check_page(&mut window)?;
        }
        let length = window.checked.checked_sub(offset).ok_or_else(outside)?;
        Ok(self.read(&mut window, offset, length)?.slice(..length as usize))
    }
}

fn outside() -> Error {
    damaged("a page lies outside its column")
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.range.end
    }
}

impl ChunkReader for Pages {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.failure.note(self.rest_of_page(start)).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length == 0 {
            return Ok(Bytes::new());
        }
        let page =
            |rest: Bytes| (length <= rest.len()).then(|| rest.slice(..length)).ok_or_else(outside);
        self.failure.note(self.rest_of_page(start).and_then(page))
    }
}
