//! One Arrow file or stream.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Fields};
use headrace_engine::runtime::pool;
use headrace_engine::sync::Mutex;
use headrace_engine::{Column, Result};

use super::batch::Batch;
use super::dictionaries::{Decoded, Dictionaries};
use super::messages::{CONTINUATION, Contents, FILE_SIGNATURE};
use super::saved;
use crate::storage::File;
use crate::tables::arrow::{Converter, Type};
use crate::tables::folders;
use crate::tables::groups::{FieldReader, Stored, TableFile, TableFormat};

pub struct IpcFile {
    file: File,
    stored: Fields,
    fields: Vec<(Arc<str>, Type)>,
    /// Each with the number of dictionary messages that apply to it.
    batches: Vec<(Batch, usize)>,
    dictionaries: Dictionaries,
    /// For each field, its dictionaries and what has been made of them, which its batches share.
    known: Vec<(Mutex<Decoded>, Mutex<Converter>)>,
}

impl TableFormat for IpcFile {
    const NAME: &'static str = "arrow";

    fn find(patterns: &[&str]) -> Result<Vec<File>> {
        folders::files_or_folders(patterns, |folder, entries| {
            match saved::files(folder, entries)? {
                Some(files) => Ok(files),
                None => {
                    let extensions = ["arrow", "arrows", "feather", "ipc"];
                    folders::data_files(
                        folder,
                        entries,
                        &extensions,
                        &[FILE_SIGNATURE, CONTINUATION],
                    )
                }
            }
        })
    }

    fn open(file: File) -> Result<Self> {
        let contents = Contents::read(&file)?;
        let stored = contents.schema.fields;
        let batches = contents.batches.iter().map(|(framed, dictionaries)| {
            let batch = Batch::new(framed, framed.message()?.header_as_record_batch(), &stored);
            batch.map(|batch| (batch, *dictionaries))
        });
        Ok(Self {
            file,
            fields: stored.iter().map(|it| (it.name().as_str().into(), Type::of(it))).collect(),
            batches: batches.collect::<Result<_>>()?,
            dictionaries: Dictionaries::new(&contents.dictionaries, &stored)?,
            known: stored.iter().map(|_| Default::default()).collect(),
            stored,
        })
    }
}

impl TableFile for IpcFile {
    fn file(&self) -> &File {
        &self.file
    }

    fn fields(&self) -> &[(Arc<str>, Type)] {
        &self.fields
    }

    fn group_rows(&self) -> Vec<usize> {
        self.batches.iter().map(|(batch, _)| batch.rows).collect()
    }

    fn decoded_bytes(&self, group: usize, field: usize) -> u64 {
        self.batches[group].0.decoded_bytes(field)
    }

    fn add_ranges(&self, group: usize, field: usize, ranges: &mut Vec<Range<u64>>) {
        ranges.push(self.batches[group].0.range(field));
    }

    fn null_count(&self, group: usize, field: usize) -> Option<usize> {
        match self.stored[field].data_type() {
            DataType::Null => Some(self.batches[group].0.rows),
            // Their nulls may lie among their values.
            DataType::Dictionary(..) | DataType::RunEndEncoded(..) => None,
            _ => Some(self.batches[group].0.null_count(field)),
        }
    }

    fn reader(
        self: Arc<Self>,
        group: usize,
        field: usize,
        _batch: usize,
        stored: &Arc<Stored>,
    ) -> Result<Box<dyn FieldReader>> {
        let ((batch, count), own) = (&self.batches[group], &self.stored[field]);
        let dictionaries = {
            let known = &self.known[field].0;
            let mut known = known.try_lock().unwrap_or_else(|| pool::waiting(|| known.lock()));
            self.dictionaries.of(own, *count, &self.file, &mut known)?
        };
        let array = batch.decode((field, own), stored.read(batch.range(field))?, &dictionaries)?;
        Ok(Box::new(Reader { file: self, field, array, row: 0 }))
    }
}

struct Reader {
    file: Arc<IpcFile>,
    field: usize,
    array: ArrayRef,
    row: usize,
}

impl FieldReader for Reader {
    fn next(&mut self, rows: usize, kind: &Type) -> Result<Column> {
        let (array, own) = (self.array.slice(self.row, rows), &self.file.fields[self.field].1);
        self.row += rows;
        self.file.known[self.field].1.lock().column(&array, own, kind)
    }
}
