//! One field of one record batch: where it lies, and decoding it alone.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_ipc::{
    BodyCompression, BodyCompressionArgs, Buffer, CompressionType, FieldNode, MetadataVersion,
    RecordBatch, RecordBatchArgs,
};
use arrow_schema::{DataType, FieldRef, Fields, Schema};
use flatbuffers::FlatBufferBuilder;
use headrace_engine::{Result, limits};

use super::messages::{Framed, damaged, decoding};
use crate::tables::fields::quoted;

/// How many nodes, buffers and counts of further buffers come before a field.
type Before = [usize; 3];

pub struct Batch {
    pub rows: usize,
    body: Range<u64>,
    version: MetadataVersion,
    codec: Option<CompressionType>,
    nodes: Vec<FieldNode>,
    buffers: Vec<Buffer>,
    further: Vec<i64>,
    /// For each field, and then for the end.
    starts: Vec<Before>,
}

/// Moves `at` past what an array of `data_type` takes.
fn pass(
    data_type: &DataType,
    at: &mut Before,
    further: &[i64],
    version: MetadataVersion,
) -> Option<()> {
    use DataType::*;
    let (buffers, children): (usize, Vec<&FieldRef>) = match data_type {
        Null => (0, vec![]),
        Utf8 | LargeUtf8 | Binary | LargeBinary => (3, vec![]),
        Utf8View | BinaryView => {
            at[2] += 1;
            (2 + u32::try_from(*further.get(at[2] - 1)?).ok()? as usize, vec![])
        }
        List(item) | LargeList(item) | Map(item, _) => (2, vec![item]),
        ListView(item) | LargeListView(item) => (3, vec![item]),
        FixedSizeList(item, _) => (1, vec![item]),
        Struct(fields) => (1, fields.iter().collect()),
        RunEndEncoded(ends, values) => (0, vec![ends, values]),
        Union(fields, mode) => {
            let extras = [*mode == arrow_schema::UnionMode::Dense, version < MetadataVersion::V5];
            (
                1 + extras.map(usize::from).iter().sum::<usize>(),
                fields.iter().map(|it| it.1).collect(),
            )
        }
        _ => (2, vec![]),
    };
    (at[0], at[1]) = (at[0] + 1, at[1] + buffers);
    children.into_iter().try_for_each(|child| pass(child.data_type(), at, further, version))
}

impl Batch {
    /// The batch that `stored` describes, which is part of the message `framed`.
    pub fn new(framed: &Framed, stored: Option<RecordBatch>, fields: &Fields) -> Result<Self> {
        let wrong = || damaged("a batch contradicts the schema or itself");
        let (stored, version) = (stored.ok_or_else(wrong)?, framed.message()?.version());
        let nodes = Vec::from_iter(stored.nodes().into_iter().flatten().copied());
        let buffers = Vec::from_iter(stored.buffers().into_iter().flatten().copied());
        let further = Vec::from_iter(stored.variadicBufferCounts().into_iter().flatten());
        let (mut starts, mut at) = (vec![[0; 3]], [0; 3]);
        for field in fields {
            let has_rows = nodes.get(at[0]).is_some_and(|node| node.length() == stored.length());
            pass(field.data_type(), &mut at, &further, version)
                .filter(|()| has_rows)
                .ok_or_else(wrong)?;
            starts.push(at);
        }
        let size = (framed.body.end - framed.body.start) as i64;
        let is_within =
            |it: &Buffer| it.offset() >= 0 && (0..=size - it.offset()).contains(&it.length());
        if at != [nodes.len(), buffers.len(), further.len()]
            || !buffers.iter().all(is_within)
            || !nodes.iter().all(|node| (0..=node.length()).contains(&node.null_count()))
        {
            return Err(wrong());
        }
        let (rows, body) =
            (usize::try_from(stored.length()).map_err(|_| wrong())?, framed.body.clone());
        let codec = stored.compression().map(|compression| compression.codec());
        Ok(Self { rows, body, version, codec, nodes, buffers, further, starts })
    }

    fn part<'a, T>(&self, all: &'a [T], kind: usize, field: usize) -> &'a [T] {
        &all[self.starts[field][kind]..self.starts[field + 1][kind]]
    }

    /// Where the field's buffers lie in the file.
    pub fn range(&self, field: usize) -> Range<u64> {
        let used = || self.part(&self.buffers, 1, field).iter().filter(|it| it.length() > 0);
        let start = used().map(Buffer::offset).min().unwrap_or(0);
        let end = used().map(|it| it.offset() + it.length()).max().unwrap_or(0);
        self.body.start + start as u64..self.body.start + end as u64
    }

    pub fn null_count(&self, field: usize) -> usize {
        self.nodes[self.starts[field][0]].null_count() as usize
    }

    /// A batch does not say what it expands to, so that is a guess.
    pub fn decoded_bytes(&self, field: usize) -> u64 {
        const USUAL_RATIO: u64 = 3;
        let (range, nodes) = (self.range(field), self.part(&self.nodes, 0, field));
        let stored = (range.end - range.start) * if self.codec.is_some() { USUAL_RATIO } else { 1 };
        // Nulls and runs can be many and take no room.
        stored.max(nodes.iter().map(|node| node.length() as u64).fold(0, u64::saturating_add))
    }

    /// Decodes a field, given the bytes of its [range](Self::range).
    pub fn decode(
        &self,
        (at, field): (usize, &FieldRef),
        bytes: bytes::Bytes,
        dictionaries: &HashMap<i64, ArrayRef>,
    ) -> Result<ArrayRef> {
        limits::RECORD_BYTES.check(self.decoded_bytes(at) / self.rows.max(1) as u64)?;
        let start = (self.range(at).start - self.body.start) as i64;
        let moved = |it: &Buffer| {
            Buffer::new(if it.length() > 0 { it.offset() - start } else { 0 }, it.length())
        };
        let buffers = Vec::from_iter(self.part(&self.buffers, 1, at).iter().map(moved));
        if self.codec.is_some() {
            // Each buffer starts with the size that it expands to.
            let stated = |it: &Buffer| {
                bytes[it.offset() as usize..][..it.length() as usize].first_chunk().copied()
            };
            let sizes = buffers
                .iter()
                .filter_map(stated)
                .map(|size| i64::from_le_bytes(size).max(0) as u64);
            limits::DECOMPRESSED_BYTES.check(sizes.fold(0, u64::saturating_add))?;
        }
        let mut builder = FlatBufferBuilder::new();
        let compression = |codec| BodyCompressionArgs { codec, ..BodyCompressionArgs::default() };
        let arguments = RecordBatchArgs {
            length: self.rows as i64,
            nodes: Some(builder.create_vector(self.part(&self.nodes, 0, at))),
            buffers: Some(builder.create_vector(&buffers)),
            compression: self
                .codec
                .map(|it| BodyCompression::create(&mut builder, &compression(it))),
            variadicBufferCounts: Some(builder.create_vector(self.part(&self.further, 2, at))),
        };
        let root = RecordBatch::create(&mut builder, &arguments);
        builder.finish_minimal(root);
        let alone = flatbuffers::root::<RecordBatch>(builder.finished_data()).map_err(damaged)?;
        let (schema, bytes) = (Arc::new(Schema::new([field.clone()])), bytes.into());
        let batch = decoding(|| {
            arrow_ipc::reader::read_record_batch(
                &bytes,
                alone,
                schema,
                dictionaries,
                None,
                &self.version,
            )
            .map_err(|error| format!("column {}: {error}", quoted(field.name())))
        })?;
        Ok(batch.column(0).clone())
    }
}
