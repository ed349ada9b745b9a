//! One Parquet file: its footer, and readers for the columns of its row groups.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Fields;
use bytes::{Buf, Bytes};
use headrace_engine::{Error, Result, catch_decoder_panic, limits};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};

use super::claims;
use crate::storage::File;
use crate::tables::fields::quoted;

pub fn damaged(what: impl std::fmt::Display) -> Error {
    Error::data(format!("the Parquet data is cut or damaged ({what})"))
        .remedy("Copy or write the file again")
}

/// Runs the decoder, which may panic on bad data.
fn decoding<T, E: std::fmt::Display>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    catch_decoder_panic(work).map_err(damaged)?.map_err(damaged)
}

pub struct ParquetFile {
    file: File,
    metadata: ArrowReaderMetadata,
    /// The stored columns beneath each field.
    leaves: Vec<Vec<usize>>,
}

impl ParquetFile {
    pub fn open(file: File) -> Result<Self> {
        const TAIL_BYTES: u64 = 64 << 10;
        let size = file.size();
        let tail = file.read_range(size.saturating_sub(TAIL_BYTES)..size)?;
        let Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) = tail.last_chunk() else {
            return Err(Error::data("the file does not end as Parquet does")
                .remedy("Check that it is Parquet, is not encrypted, and was written to its end"));
        };
        let length = u64::from(u32::from_le_bytes([a, b, c, d])) + 8;
        let start = size.checked_sub(length).ok_or_else(|| damaged("the footer is too long"))?;
        let footer = match tail.len().checked_sub(length as usize) {
            Some(start) => tail.slice(start..),
            None => file.read_range(start..size)?,
        };
        let footer = &footer[..footer.len() - 8];
        claims::check_schema(footer)?;
        // The writer's Arrow types only say how it held the values in memory.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = decoding(|| {
            let metadata = ParquetMetaDataReader::decode_metadata(footer)?;
            ArrowReaderMetadata::try_new(Arc::new(metadata), options)
        })?;
        let schema = metadata.parquet_schema();
        let mut leaves = vec![Vec::new(); schema.root_schema().get_fields().len()];
        (0..schema.num_columns()).for_each(|at| leaves[schema.get_column_root_idx(at)].push(at));
        let groups = metadata.metadata().row_groups();
        let is_sound = |group: &RowGroupMetaData| {
            let has_rows = |chunk: &ColumnChunkMetaData| chunk.num_values() >= group.num_rows();
            group.num_rows() >= 0
                && group.num_columns() == schema.num_columns()
                && group.columns().iter().all(has_rows)
        };
        if leaves.len() != metadata.schema().fields().len() || !groups.iter().all(is_sound) {
            return Err(damaged("the footer contradicts itself"));
        }
        Ok(Self { file, metadata, leaves })
    }

    pub fn fields(&self) -> &Fields {
        self.metadata.schema().fields()
    }

    /// How many rows each row group has.
    pub fn group_rows(&self) -> impl Iterator<Item = usize> {
        self.metadata.metadata().row_groups().iter().map(|group| group.num_rows() as usize)
    }

    fn chunks(&self, group: usize, field: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        self.leaves[field]
            .iter()
            .map(move |&at| self.metadata.metadata().row_group(group).column(at))
    }

    /// Roughly the memory that a field of a row group takes once it is decoded.
    pub fn decoded_bytes(&self, group: usize, field: usize) -> u64 {
        let size = |chunk: &ColumnChunkMetaData| {
            let (width, contents) = match chunk.column_type() {
                Type::BOOLEAN => (1, 0),
                Type::INT32 | Type::FLOAT => (4, 0),
                Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY => (
                    4,
                    chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size()),
                ),
                _ => (8, 0),
            };
            chunk.num_values().saturating_mul(width).saturating_add(contents).max(0) as u64
        };
        self.chunks(group, field).map(size).fold(0, u64::saturating_add)
    }

    /// Fetches a field of a row group, to be decoded `batch` rows at a time.
    pub fn reader(&self, group: usize, field: usize, batch: usize) -> Result<FieldReader> {
        let rows = self.metadata.metadata().row_group(group).num_rows().max(1) as u64;
        let widest = self.chunks(group, field).map(|chunk| chunk.column_descr().type_length());
        let widest = widest.max().unwrap_or(0).max(0) as u64;
        limits::RECORD_BYTES.check(widest.max(self.decoded_bytes(group, field) / rows))?;
        let fetch = |chunk: &ColumnChunkMetaData| {
            let (start, length) = decoding(|| Ok::<_, Error>(chunk.byte_range()))?;
            let pages = self.file.read_range(start..start.saturating_add(length))?;
            claims::check_pages(&pages, chunk).map(|()| (start, pages))
        };
        let fetched = Fetched(self.chunks(group, field).map(fetch).collect::<Result<_>>()?);
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), [field]);
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, self.metadata.clone());
        let builder = builder.with_row_groups(vec![group]).with_projection(mask);
        let reader = decoding(|| builder.with_batch_size(batch).build())?;
        Ok(FieldReader { reader, name: self.fields()[field].name().clone() })
    }
}

pub struct FieldReader {
    reader: ParquetRecordBatchReader,
    name: String,
}

impl FieldReader {
    /// The next batch, which must have this many `rows`.
    pub fn next(&mut self, rows: usize) -> Result<ArrayRef> {
        decoding(|| {
            let why = match self.reader.next() {
                Some(Ok(batch)) if batch.num_rows() == rows => return Ok(batch.column(0).clone()),
                Some(Err(error)) => error.to_string(),
                _ => "another number of rows than the footer says".into(),
            };
            Err(format!("column {}: {why}", quoted(&self.name)))
        })
    }
}

/// Parts of a file, each with its offset.
struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    fn from(&self, offset: u64) -> Result<Bytes, ParquetError> {
        let within = |(start, part): &(u64, Bytes)| {
            let skip = offset.checked_sub(*start).filter(|&skip| skip < part.len() as u64)?;
            Some(part.slice(skip as usize..))
        };
        self.0.iter().find_map(within).ok_or_else(outside)
    }
}

fn outside() -> ParquetError {
    ParquetError::EOF("a page lies outside its column".into())
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.iter().map(|(start, part)| start + part.len() as u64).max().unwrap_or(0)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.from(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length == 0 {
            return Ok(Bytes::new());
        }
        let rest = self.from(start)?;
        (length <= rest.len()).then(|| rest.slice(..length)).ok_or_else(outside)
    }
}
