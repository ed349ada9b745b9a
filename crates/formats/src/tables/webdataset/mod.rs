//! WebDataset: tar archives in which the files with one stem are one sample.

mod apart;
mod members;
mod sample;

use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{Error, Result};
pub use members::is_tar;
pub use sample::WebDataset;

use self::apart::{Met, Scattered};
use self::sample::column_name;
use super::fields::{first_repeat, quoted};
use crate::source::{Access, Format, Index, IndexStore, PendingRecords, Records, by_index};
use crate::storage::{File, Reader, Window};

impl WebDataset {
    fn reader(&self, file: &File) -> Result<Reader> {
        // The first member's name could look like any compressed format.
        let mut reader = Reader::raw(file)?;
        if self.compression_type.is_none() && is_tar(reader.peek(512)?) {
            return Ok(reader);
        }
        reader.decompressed(self.compression_type)
    }

    fn reading(self: &Arc<Self>, file: &File) -> Result<Reading> {
        let (window, name) = (Window::new(self.reader(file)?), file.to_string().into());
        Ok(Reading { format: self.clone(), name, window, met: Met::default() })
    }

    fn scattered(self: &Arc<Self>, file: &File) -> Result<Option<Scattered>> {
        if file.is_remote() { Ok(None) } else { Scattered::find(self, self.reader(file)?) }
    }
}

impl Format for WebDataset {
    const NAME: &'static str = "webdataset";

    fn prepare(&mut self, _first: Option<&File>) -> Result<()> {
        let names: Vec<_> = self.columns.iter().flatten().map(|name| column_name(name)).collect();
        match first_repeat(&names) {
            Some(name) => Err(Error::plan(format!("column {} is named twice", quoted(name)))),
            None => Ok(()),
        }
    }

    fn open(self: &Arc<Self>, file: &File) -> Result<Box<dyn Records>> {
        Ok(match self.scattered(file)? {
            Some(index) => by_index(Arc::new(index)),
            None => Box::new(self.reading(file)?),
        })
    }

    fn access(&self, file: &File) -> Result<Access> {
        Ok(Access::Scanned.if_raw(&self.reader(file)?))
    }

    fn index(self: &Arc<Self>, file: &File, store: &IndexStore) -> Result<Box<dyn Index>> {
        if let Some(index) = self.scattered(file)? {
            return Ok(Box::new(index));
        }
        let offsets =
            store.offsets(file, &format!("webdataset {:?}", self.split_at), |offsets| {
                let mut reading = self.reading(file)?;
                offsets.push(0);
                while reading.cut(true)?.is_some() {
                    offsets.push(reading.window.position());
                }
                Ok(())
            })?;
        let (format, file, name) = (self.clone(), file.clone(), file.to_string().into());
        Ok(offsets.into_index(move |offsets, records| {
            Ok(format.samples(&name, &file.read_ranges(&offsets.spans(records))?))
        }))
    }
}

struct Reading {
    format: Arc<WebDataset>,
    name: Arc<str>,
    window: Window,
    met: Met,
}

impl Reading {
    /// The members of the next sample. Unless it `may_read`, only of one that is at hand.
    fn cut(&mut self, may_read: bool) -> Result<Option<Bytes>> {
        let mut is_last = false;
        loop {
            if let Some(end) = self.met.sample_end(&self.format, self.window.data(), is_last)? {
                return Ok(Some(self.window.take(end)));
            }
            if is_last || !may_read {
                return Ok(None);
            }
            is_last = !self.window.grow()?;
        }
    }
}

impl Records for Reading {
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>> {
        let Some(first) = self.cut(true)? else { return Ok(None) };
        // An error is met again by the next call.
        let others = std::iter::from_fn(|| self.cut(false).ok()?).take(want - 1);
        let spans: Vec<_> = [first].into_iter().chain(others).collect();
        let (format, name) = (self.format.clone(), self.name.clone());
        Ok(Some(PendingRecords::new(spans.len(), move || Ok(format.samples(&name, &spans)))))
    }
}
