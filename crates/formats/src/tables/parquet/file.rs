//! One Parquet file, as its footer describes it.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{Field, Fields, Schema};
use base64::prelude::{BASE64_STANDARD, Engine};
use headrace_engine::{Column, Error, Result, limits};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{SortOrder, Type as Physical};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};

use super::claims::{self, damaged, decoding};
use super::field::{self, Chunks};
use crate::storage::File;
use crate::tables::arrow::{Converter, Type};
use crate::tables::folders;
use crate::tables::groups::{FieldReader, Stored, TableFile, TableFormat};

pub struct ParquetFile {
    file: File,
    metadata: Arc<ParquetMetaData>,
    /// The fields as they are stored, whatever the writer called them.
    stored: Fields,
    fields: Vec<(Arc<str>, Type)>,
    /// The first stored column beneath each field, and then their number.
    leaves: Vec<usize>,
}

fn footer(file: &File) -> Result<ParquetMetaData> {
    let size = file.size();
    // A request costs more than many bytes do.
    let tail_bytes = if file.is_remote() { 256 << 10 } else { 16 << 10 };
    let tail = file.read_range(size.saturating_sub(tail_bytes)..size)?;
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
    decoding(|| ParquetMetaDataReader::decode_metadata(footer))
}

/// The schema that an Arrow writer adds, which has what Parquet's own types cannot say.
fn written_schema(metadata: &ParquetMetaData) -> Result<Option<Schema>> {
    let mut entries = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let entry = entries.find(|entry| entry.key == ARROW_SCHEMA_META_KEY);
    let Some(text) = entry.and_then(|entry| entry.value.as_ref()) else { return Ok(None) };
    let message = BASE64_STANDARD.decode(text).map_err(damaged)?;
    // One that is too deep or too new to parse changes no stored value.
    Ok(decoding(|| arrow_ipc::convert::try_schema_from_ipc_buffer(&message)).ok())
}

impl TableFormat for ParquetFile {
    const NAME: &'static str = "parquet";

    fn find(patterns: &[&str]) -> Result<Vec<File>> {
        folders::files_or_folders(patterns, |folder, entries| {
            folders::data_files(folder, entries, &["parquet", "parq", "pq"], &[b"PAR1"])
        })
    }

    fn open(file: File) -> Result<Self> {
        let metadata = footer(&file)?;
        let schema = metadata.file_metadata().schema_descr();
        let stored = decoding(|| parquet_to_arrow_schema(schema, None))?.fields;
        let mut leaves = vec![0; schema.root_schema().get_fields().len() + 1];
        (0..schema.num_columns())
            .for_each(|at| leaves[schema.get_column_root_idx(at) + 1] = at + 1);
        let is_sound = |group: &RowGroupMetaData| {
            let has_rows = |chunk: &ColumnChunkMetaData| chunk.num_values() >= group.num_rows();
            group.num_rows() >= 0
                && group.num_columns() == schema.num_columns()
                && group.columns().iter().all(has_rows)
        };
        if leaves.len() != stored.len() + 1
            || !leaves.is_sorted_by(|a, b| a < b)
            || !metadata.row_groups().iter().all(is_sound)
        {
            return Err(damaged("the footer contradicts itself"));
        }
        let written = written_schema(&metadata)?.map(|schema| schema.fields).unwrap_or_default();
        let field = |(at, field): (usize, &Arc<Field>)| {
            let written = written.get(at).filter(|written| written.name() == field.name());
            (field.name().as_str().into(), Type::new(field.data_type(), written.map(|it| &**it)))
        };
        let fields = stored.iter().enumerate().map(field).collect();
        Ok(Self { file, metadata: metadata.into(), stored, fields, leaves })
    }
}

impl ParquetFile {
    fn chunks(&self, group: usize, field: usize) -> &[ColumnChunkMetaData] {
        &self.metadata.row_group(group).columns()[self.leaves[field]..self.leaves[field + 1]]
    }

    /// The one chunk of a field that is not nested.
    fn flat_chunk(&self, group: usize, field: usize) -> Option<&ColumnChunkMetaData> {
        self.chunks(group, field).first().filter(|_| !self.stored[field].data_type().is_nested())
    }
}

impl TableFile for ParquetFile {
    fn file(&self) -> &File {
        &self.file
    }

    fn fields(&self) -> &[(Arc<str>, Type)] {
        &self.fields
    }

    fn group_rows(&self) -> Vec<usize> {
        self.metadata.row_groups().iter().map(|group| group.num_rows() as usize).collect()
    }

    fn decoded_bytes(&self, group: usize, field: usize) -> u64 {
        let size = |chunk: &ColumnChunkMetaData| {
            let (width, contents) = match chunk.column_type() {
                Physical::BOOLEAN => (1, 0),
                Physical::INT32 | Physical::FLOAT => (4, 0),
                Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => (
                    4,
                    chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size()),
                ),
                _ => (8, 0),
            };
            chunk.num_values().saturating_mul(width).saturating_add(contents).max(0) as u64
        };
        self.chunks(group, field).iter().map(size).fold(0, u64::saturating_add)
    }

    fn add_ranges(&self, group: usize, field: usize, ranges: &mut Vec<Range<u64>>) {
        ranges.extend(
            self.chunks(group, field).iter().filter_map(|chunk| claims::range_of(chunk).ok()),
        );
    }

    fn null_count(&self, group: usize, field: usize) -> Option<usize> {
        self.flat_chunk(group, field)?.statistics()?.null_count_opt().map(|count| count as usize)
    }

    fn bounds(&self, group: usize, field: usize, kind: &Type) -> Option<Column> {
        let chunk = self.flat_chunk(group, field)?;
        // Old writers put bytes and unsigned numbers in the order of signed ones.
        let is_signed = chunk.column_descr().sort_order() == SortOrder::SIGNED
            && !matches!(
                chunk.column_type(),
                Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY
            );
        let statistics = chunk.statistics()?;
        if chunk.column_type() == Physical::INT96
            || (statistics.is_min_max_deprecated() && !is_signed)
        {
            return None;
        }
        let (schema, group) =
            (self.metadata.file_metadata().schema_descr(), self.metadata.row_group(group));
        let ends = decoding(|| {
            let all = StatisticsConverter::from_column_index(
                self.leaves[field],
                &self.stored[field],
                schema,
            )?;
            Ok::<_, parquet::errors::ParquetError>([
                all.row_group_mins([group])?,
                all.row_group_maxes([group])?,
            ])
        });
        let ends =
            ends.ok()?.map(|end| Converter::default().column(&end, &self.fields[field].1, kind));
        Column::concat(ends.into_iter().collect::<Result<_>>().ok()?).ok()
    }

    fn reader(
        self: Arc<Self>,
        group: usize,
        field: usize,
        batch: usize,
        stored: &Arc<Stored>,
    ) -> Result<Box<dyn FieldReader>> {
        let (chunks, rows) = (self.chunks(group, field), self.metadata.row_group(group).num_rows());
        let widest = chunks.iter().map(|chunk| chunk.column_descr().type_length()).max();
        let widest = widest.unwrap_or(0).max(0) as u64;
        limits::RECORD_BYTES
            .check(widest.max(self.decoded_bytes(group, field) / rows.max(1) as u64))?;
        let schema = self.metadata.file_metadata().schema_descr().root_schema();
        let chunks = Chunks::new(&self.metadata, chunks, rows as usize, stored);
        field::reader(
            &schema.get_fields()[field],
            &self.stored[field],
            &self.fields[field].1,
            chunks,
            batch,
        )
    }
}
