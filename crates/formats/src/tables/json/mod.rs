//! JSON Lines: one object on each line.

mod infer;
mod scanner;
mod table;

use std::sync::OnceLock;

use headrace_engine::{Column, Error, Result, Spec};
use serde::Deserialize;

use self::table::Table;
use super::fields::{ColumnRef, Hint};
use super::framed::{self, Framing, SAMPLE_BYTES, Spans, after_blank_lines};
use crate::storage::{Compression, File, Reader, TextEncoding, Window};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JsonLines {
    columns: Option<Vec<ColumnRef>>,
    record_defaults: Vec<Hint>,
    compression_type: Option<Compression>,
    encoding: Option<TextEncoding>,
    #[serde(skip)]
    table: OnceLock<Table>,
}

fn line_end(data: &[u8], is_last: bool) -> Option<usize> {
    let line = after_blank_lines(data);
    let length = memchr::memchr2(b'\n', b'\r', line).or(is_last.then_some(line.len()))?;
    (length > 0).then_some(data.len() - line.len() + length)
}

fn lines_in(data: &[u8], is_last: bool) -> impl Iterator<Item = &[u8]> {
    framed::records_in(data, move |data| Ok(line_end(data, is_last)))
}

fn sample(window: &mut Window, size: usize) -> Result<Vec<&[u8]>> {
    framed::head(window, size).map(|(head, is_last)| lines_in(head, is_last).collect())
}

impl JsonLines {
    fn infer(&self, lines: &[&[u8]]) -> Result<Table> {
        match lines.first().map(|line| line.trim_ascii()) {
            Some(b"{" | b"[" | [b'[', b'{', ..]) => {
                Err(Error::data("this is one JSON document, not JSON Lines")
                    .remedy("Write one object on each line, with no list around them"))
            }
            _ => {
                Table::infer(lines.iter().copied(), self.columns.as_deref(), &self.record_defaults)
            }
        }
    }
}

impl Framing for JsonLines {
    const NAME: &'static str = "json_lines";
    type Header = ();

    fn prepare(&mut self, files: &[&File]) -> Result<()> {
        let mut windows = framed::samples(self, files)?;
        let samples = windows.iter_mut().map(|(window, size)| sample(window, *size));
        let lines = samples.collect::<Result<Vec<_>>>()?.concat();
        if !lines.is_empty() {
            self.table = self.infer(&lines).map_err(|error| error.in_file(files[0]))?.into();
        }
        Ok(())
    }

    fn spec(&self) -> Spec {
        self.table.get().map_or(Spec::Unknown, Table::spec)
    }

    fn reader(&self, file: &File) -> Result<Reader> {
        Reader::open(file, self.compression_type)?.into_utf8(self.encoding)
    }

    fn index_kind(&self) -> String {
        String::new()
    }

    fn begin(&self, window: &mut Window) -> Result<((), usize)> {
        if self.table.get().is_none() {
            let size = framed::head_size(window, SAMPLE_BYTES)?;
            let lines = sample(window, size)?;
            if !lines.is_empty() {
                _ = self.table.set(self.infer(&lines)?);
            }
        }
        Ok(((), 0))
    }

    fn record_end(&self, data: &[u8], is_last: bool) -> Result<Option<usize>> {
        Ok(line_end(data, is_last))
    }

    fn parse(&self, _header: &(), spans: &Spans) -> Result<Column> {
        let table = self.table.get().ok_or_else(|| Error::data("the first line is too long"))?;
        table.parse(&spans.lines(self))
    }
}
