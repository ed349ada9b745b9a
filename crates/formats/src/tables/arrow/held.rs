//! Arrow arrays in memory, which may be another library's or a mapped file's.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::{
    Array, ArrayReader, ArrayRef, RecordBatch, RecordBatchIterator, new_empty_array,
};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, FieldRef, Schema};
use headrace_engine::operators::ForeignRows;
use headrace_engine::plan::hash_values;
use headrace_engine::random::mix;
use headrace_engine::sync::Mutex;
use headrace_engine::{Column, Error, Result, Spec, Tensor, Value, limits};

use super::{Converter, Type};

/// One column, or one table as a column of structs, in chunks.
pub struct Arrays {
    field: FieldRef,
    kind: Type,
    chunks: Vec<ArrayRef>,
    /// The position of each chunk's first row, and then their number.
    starts: Vec<usize>,
    /// Which of those rows it has, and in what order, unless it has just those.
    order: Option<Tensor>,
    converter: Mutex<Converter>,
}

impl Arrays {
    pub fn new(field: FieldRef, chunks: Vec<ArrayRef>) -> Self {
        let ends = chunks.iter().scan(0, |end, chunk| {
            *end += chunk.len();
            Some(*end)
        });
        let starts = std::iter::once(0).chain(ends).collect();
        Self {
            kind: Type::of(&field),
            field,
            chunks,
            starts,
            order: None,
            converter: Mutex::default(),
        }
    }

    /// Takes all that a stream of Arrow's C interface gives.
    pub fn import(stream: FFI_ArrowArrayStream) -> Result<Self> {
        let reader = ArrayStreamReader::try_new(stream).map_err(Error::wrong_type)?;
        let field = reader.field().clone();
        Ok(Self::new(field, reader.collect::<Result<_, _>>().map_err(Error::data)?))
    }

    /// A table as a stream of Arrow's C interface.
    pub fn export(&self) -> Result<FFI_ArrowArrayStream> {
        let (DataType::Struct(fields), None) = (self.field.data_type(), &self.order) else {
            return Err(Error::wrong_type("only a table can be exported"));
        };
        let batches = self.chunks.iter().map(|chunk| Ok(RecordBatch::from(chunk.as_struct())));
        let reader =
            RecordBatchIterator::new(Vec::from_iter(batches), Schema::new(fields.clone()).into());
        Ok(FFI_ArrowArrayStream::new(Box::new(reader)))
    }

    /// The columns, with their names, if it is a table.
    pub fn columns(&self) -> Option<Vec<(String, Self)>> {
        let (DataType::Struct(fields), Type::Struct(..)) = (self.field.data_type(), &self.kind)
        else {
            return None;
        };
        let column = |(at, field): (usize, &FieldRef)| {
            let chunks = self.chunks.iter().map(|chunk| chunk.as_struct().column(at).clone());
            let column =
                Self { order: self.order.clone(), ..Self::new(field.clone(), chunks.collect()) };
            (field.name().clone(), column)
        };
        let has_nulls = self.chunks.iter().any(|chunk| chunk.null_count() > 0);
        (!has_nulls).then(|| fields.iter().enumerate().map(column).collect())
    }

    /// The stored rows at `positions`, which are int64.
    pub fn picked(&self, positions: Tensor) -> Result<Self> {
        let count = self.starts[self.chunks.len()] as i64;
        if !positions.items::<i64>()?.iter().all(|position| (0..count).contains(position)) {
            return Err(Error::data(format!("a position lies outside the table of {count} rows")));
        }
        Ok(Self { order: Some(positions), ..Self::new(self.field.clone(), self.chunks.clone()) })
    }

    pub fn order(&self) -> Option<&Tensor> {
        self.order.as_ref()
    }

    /// Refuses a type that cannot be read.
    pub fn check(&self) -> Result<()> {
        fn depth(kind: &Type) -> u64 {
            match kind {
                Type::List(items) | Type::Tensor(items, _) => 1 + depth(items),
                Type::Struct(_, parts) => 1 + parts.iter().map(depth).max().unwrap_or(0),
                _ => 0,
            }
        }
        limits::NESTING.check(depth(&self.kind))?;
        self.kind.readable(self.field.name())
    }

    /// Whether its rows are times or decimals, or numbers in one piece that all have a value.
    /// NumPy holds those as well or better.
    pub fn suits_numpy(&self) -> bool {
        let is_whole = matches!(&self.chunks[..], [only] if only.null_count() == 0);
        let is_plain =
            self.field.data_type().is_numeric() && self.field.extension_type_name().is_none();
        matches!(self.kind, Type::Time(_) | Type::Decimal(_)) || (is_whole && is_plain)
    }

    /// The stored rows in the IPC format.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let schema = Arc::new(Schema::new(vec![Field::clone(&self.field).with_nullable(true)]));
        let write = || {
            let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
            for chunk in &self.chunks {
                writer.write(&RecordBatch::try_new(schema.clone(), vec![chunk.clone()])?)?;
            }
            writer.into_inner()
        };
        write().map_err(Error::data)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let reader = StreamReader::try_new(bytes, None).map_err(Error::data)?;
        let field = reader.schema().fields().first().cloned();
        let chunks = reader.map(|batch| batch.map(|batch| batch.column(0).clone()));
        let field = field.ok_or_else(|| Error::data("there is no column"))?;
        Ok(Self::new(field, chunks.collect::<Result<_, _>>().map_err(Error::data)?))
    }

    /// The rows as one array. A run of rows within a chunk is not copied.
    fn array(&self, rows: &[usize]) -> Result<ArrayRef> {
        let order = self.order.as_ref().map(Tensor::items::<i64>).transpose()?;
        let place = |&row: &usize| {
            let position = order.map_or(row, |order| order[row] as usize);
            let chunk = self.starts.partition_point(|&start| start <= position) - 1;
            (chunk, position - self.starts[chunk])
        };
        let mut places = Vec::from_iter(rows.iter().map(place));
        let Some(&(chunk, first)) = places.first() else {
            return Ok(new_empty_array(self.field.data_type()));
        };
        if places.iter().copied().eq((first..first + rows.len()).map(|row| (chunk, row))) {
            return Ok(self.chunks[chunk].slice(first, rows.len()));
        }
        let (mut used, mut slots) = (Vec::new(), vec![0u32; self.chunks.len()]);
        for (chunk, _) in &mut places {
            if slots[*chunk] == 0 {
                used.push(&*self.chunks[*chunk]);
                slots[*chunk] = used.len() as u32;
            }
            *chunk = slots[*chunk] as usize - 1;
        }
        let gathered = match used[..] {
            [only] => {
                let rows =
                    arrow_array::UInt64Array::from_iter_values(places.iter().map(|it| it.1 as u64));
                arrow_select::take::take(only, &rows, None)
            }
            _ => arrow_select::interleave::interleave(&used, &places),
        };
        gathered.map_err(Error::data)
    }
}

impl ForeignRows for Arrays {
    fn count(&self) -> usize {
        self.order.as_ref().map_or(self.starts[self.chunks.len()], Tensor::count)
    }

    fn gather(&self, rows: &[usize]) -> Result<Column> {
        let (array, kind) = (self.array(rows)?, &self.kind);
        match array.data_type() {
            DataType::Dictionary(..) => self.converter.lock().column(&array, kind, kind),
            _ => Converter::default().column(&array, kind, kind),
        }
    }

    fn spec(&self) -> Spec {
        self.kind.spec(self.chunks.iter().any(|chunk| chunk.logical_null_count() > 0))
    }

    fn bytes(&self) -> usize {
        let size = |chunk: &ArrayRef| chunk.to_data().get_slice_memory_size().unwrap_or(0);
        self.chunks.iter().map(size).sum()
    }

    /// It hashes values, so how they are laid out or cut into chunks makes no difference.
    fn content_key(&self) -> Result<String> {
        const ROWS: usize = 1024;
        let hash = |all: u64, start: usize| {
            let rows = self.gather(&Vec::from_iter(start..self.count().min(start + ROWS)))?;
            Ok::<_, Error>(mix(all, hash_values(&[Value::tuple(rows.into_rows())])))
        };
        Ok(format!("{:x}", (0..self.count()).step_by(ROWS).try_fold(0, hash)?))
    }
}
