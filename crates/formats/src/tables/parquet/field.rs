//! Decoding one field of one row group.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};
use headrace_engine::{Column, Result};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};

use super::claims::decoding;
use super::pages::{self, Failure};
use crate::tables::arrow::{Converter, Type};
use crate::tables::fields::quoted;
use crate::tables::groups::{FieldReader, Stored};

/// The stored columns of a field. The decoder is shown these alone, so that starting it costs the
/// same however many columns the file has.
pub struct Chunks<'a> {
    metadata: &'a ParquetMetaData,
    chunks: &'a [ColumnChunkMetaData],
    rows: usize,
    stored: &'a Arc<Stored>,
    failure: Failure,
}

impl<'a> Chunks<'a> {
    pub fn new(
        metadata: &'a ParquetMetaData,
        chunks: &'a [ColumnChunkMetaData],
        rows: usize,
        stored: &'a Arc<Stored>,
    ) -> Self {
        Self { metadata, chunks, rows, stored, failure: Failure::default() }
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let pages = pages::open(&self.chunks[leaf], self.rows, self.stored, &self.failure)?;
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::empty())
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

/// The node with its INT96 timestamps as their 12 bytes, since the decoder would let them wrap.
fn without_int96(node: &TypePtr) -> TypePtr {
    let mut changed = Node::clone(node);
    match &mut changed {
        Node::PrimitiveType { physical_type: physical @ Physical::INT96, type_length, .. } => {
            (*physical, *type_length) = (Physical::FIXED_LEN_BYTE_ARRAY, 12);
        }
        Node::PrimitiveType { .. } => {}
        Node::GroupType { fields, .. } => fields.iter_mut().for_each(|it| *it = without_int96(it)),
    }
    changed.into()
}

/// Whether every page of the chunk holds keys of its dictionary, as far as the footer tells.
fn has_only_keys(chunk: &ColumnChunkMetaData) -> bool {
    const KEYS: [Encoding; 2] = [Encoding::RLE_DICTIONARY, Encoding::PLAIN_DICTIONARY];
    match chunk.page_encoding_stats_mask() {
        Some(pages) => KEYS.into_iter().any(|keys| pages.is_only(keys)),
        None => chunk.encodings().any(|encoding| KEYS.contains(&encoding)),
    }
}

/// The field as it should be decoded: with offsets that cannot overflow, and with its strings'
/// dictionaries kept. `chunks` are those of its leaves.
fn as_decoded<'a>(
    field: &Field,
    chunks: &mut impl Iterator<Item = &'a ColumnChunkMetaData>,
) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::LargeList(as_decoded(item, chunks)),
        DataType::Map(entries, sorted) => DataType::Map(as_decoded(entries, chunks), *sorted),
        DataType::Struct(parts) => {
            DataType::Struct(parts.iter().map(|it| as_decoded(it, chunks)).collect())
        }
        leaf => match (leaf, chunks.next().is_some_and(has_only_keys)) {
            (DataType::Utf8 | DataType::Binary, has_keys) => {
                let strings = if *leaf == DataType::Utf8 {
                    DataType::LargeUtf8
                } else {
                    DataType::LargeBinary
                };
                if has_keys {
                    DataType::Dictionary(DataType::Int32.into(), strings.into())
                } else {
                    strings
                }
            }
            (other, _) => other.clone(),
        },
    };
    Field::new(field.name(), data_type, field.is_nullable()).into()
}

/// A reader for the field that the file's schema calls `node`, and that Arrow calls `field`.
pub fn reader(
    node: &TypePtr,
    field: &Field,
    kind: &Type,
    chunks: Chunks,
    batch: usize,
) -> Result<Box<dyn FieldReader>> {
    let reader = decoding(|| {
        let root = Node::group_type_builder("").with_fields(vec![without_int96(node)]).build()?;
        let hint = Fields::from([as_decoded(field, &mut chunks.chunks.iter())]);
        let schema = SchemaDescriptor::new(root.into());
        let levels = parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), Some(&hint))?;
        ParquetRecordBatchReader::try_new_with_row_groups(&levels, &chunks, batch, None)
    });
    let (failure, converter) = (chunks.failure, Converter::default());
    let reader = failure.explain(reader)?;
    Ok(Box::new(Reader { reader, node: node.clone(), kind: kind.clone(), failure, converter }))
}

struct Reader {
    reader: ParquetRecordBatchReader,
    node: TypePtr,
    kind: Type,
    failure: Failure,
    converter: Converter,
}

impl FieldReader for Reader {
    fn next(&mut self, rows: usize, kind: &Type) -> Result<Column> {
        let array = decoding(|| {
            let why = match self.reader.next() {
                Some(Ok(batch)) if batch.num_rows() == rows => return Ok(batch.column(0).clone()),
                Some(Err(error)) => error.to_string(),
                _ => "another number of rows than the footer says".into(),
            };
            Err(format!("column {}: {why}", quoted(self.node.name())))
        });
        self.converter.column(&self.failure.explain(array)?, &self.kind, kind)
    }
}
