//! Files of records that all have one size, such as CIFAR's.

use std::num::NonZeroUsize;
use std::sync::Arc;

use headrace_engine::{Column, Error, LeafType, Result, Spec, Value, limits};
use serde::Deserialize;

use crate::source::{Access, Format, Index, IndexStore, PendingRecords, Records};
use crate::storage::{Compression, File, Reader, Window};

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FixedLength {
    record_bytes: NonZeroUsize,
    #[serde(default)]
    header_bytes: u32,
    #[serde(default)]
    footer_bytes: u32,
    compression_type: Option<Compression>,
}

impl FixedLength {
    /// The error, if any, of a file of `size` bytes.
    fn misfit(&self, size: u64) -> Option<Error> {
        let margins = u64::from(self.header_bytes) + u64::from(self.footer_bytes);
        let message = match size.checked_sub(margins).map(|body| body % self.size()) {
            Some(0) => return None,
            Some(extra) => {
                format!("{extra} bytes are left after the last record of {}", self.size())
            }
            None => format!("its {size} bytes are too few for the header and footer"),
        };
        let remedy =
            "Check record_bytes, header_bytes and footer_bytes, and that the file is whole";
        Some(Error::data(message).remedy(remedy))
    }

    fn size(&self) -> u64 {
        self.record_bytes.get() as u64
    }
}

impl Format for FixedLength {
    const NAME: &'static str = "fixed_length_records";

    fn prepare(&mut self, _first: Option<&File>) -> Result<()> {
        limits::RECORD_BYTES.check(self.size())
    }

    fn spec(&self) -> Spec {
        Spec::scalar(LeafType::Bytes)
    }

    fn open(self: &Arc<Self>, file: &File) -> Result<Box<dyn Records>> {
        let mut window = Window::new(Reader::open(file, self.compression_type)?);
        window.skip(self.header_bytes.into())?;
        Ok(Box::new(Reading { format: **self, window }))
    }

    fn access(&self, file: &File) -> Result<Access> {
        Ok(Access::Direct.if_raw(&Reader::open(file, self.compression_type)?))
    }

    fn index(self: &Arc<Self>, file: &File, _store: &IndexStore) -> Result<Box<dyn Index>> {
        Ok(Box::new(Indexed {
            format: **self,
            file: file.clone(),
            damage: self.misfit(file.size()),
        }))
    }
}

struct Reading {
    format: FixedLength,
    window: Window,
}

impl Records for Reading {
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>> {
        let (size, footer) = (self.format.record_bytes.get(), self.format.footer_bytes as usize);
        if !self.window.fill(size + footer)? {
            return self.format.misfit(self.window.reader().position()).map_or(Ok(None), Err);
        }
        let count = want.min((self.window.data().len() - footer) / size);
        let block = self.window.take(count * size);
        Ok(Some(PendingRecords::new(count, move || {
            let rows = block.chunks(size).map(|record| Value::bytes(block.slice_ref(record)));
            Ok(Column::Rows(rows.collect()))
        })))
    }
}

struct Indexed {
    format: FixedLength,
    file: File,
    damage: Option<Error>,
}

impl Index for Indexed {
    fn count(&self) -> u64 {
        let margins = u64::from(self.format.header_bytes) + u64::from(self.format.footer_bytes);
        self.file.size().saturating_sub(margins) / self.format.size()
    }

    fn damage(&self) -> Option<&Error> {
        self.damage.as_ref()
    }

    fn fetch(&self, records: &[u64]) -> Result<Column> {
        let start = |record| u64::from(self.format.header_bytes) + record * self.format.size();
        let spans: Vec<_> =
            records.iter().map(|&record| start(record)..start(record + 1)).collect();
        Ok(Column::Rows(self.file.read_ranges(&spans)?.into_iter().map(Value::bytes).collect()))
    }
}
