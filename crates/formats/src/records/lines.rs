//! Text files, one record a line.

use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{Column, Error, LeafType, Result, Spec, Value, limits};
use serde::Deserialize;

use crate::source::{Access, Format, Index, IndexStore, PendingRecords, Records};
use crate::storage::{Compression, File, Reader, TextEncoding, Window};

/// Lines end in LF or CRLF. If there is no LF within this many bytes of the start, they end in CR.
const FIRST_LINE_BYTES: usize = 64 << 10;

/// A line without its ending.
pub fn trim(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// Cuts text into lines. The last needs no ending.
struct Lines {
    window: Window,
    terminator: u8,
}

/// Consecutive lines, with their endings.
struct LineBlock {
    /// The reader's position of the first.
    offset: u64,
    text: Bytes,
    /// Where in `text` each ends.
    ends: Vec<usize>,
}

impl LineBlock {
    /// The lines without their endings.
    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| trim(&self.text[start..end]))
    }
}

impl Lines {
    /// `reader` gives UTF-8, as after [`Reader::into_utf8`].
    fn new(reader: Reader) -> Self {
        let mut window = Window::new(reader);
        let has = |window: &Window, byte| {
            memchr::memchr(byte, &window.data()[..window.data().len().min(FIRST_LINE_BYTES)])
                .is_some()
        };
        // An error is met again by `next`.
        while !has(&window, b'\n') && window.data().len() < FIRST_LINE_BYTES {
            let Ok(true) = window.grow() else { break };
        }
        let terminator = if has(&window, b'\r') && !has(&window, b'\n') { b'\r' } else { b'\n' };
        Self { window, terminator }
    }

    /// The next 1 to `want` lines.
    fn next_block(&mut self, want: usize) -> Result<Option<LineBlock>> {
        let ends = loop {
            let data = self.window.data();
            let found = memchr::memchr_iter(self.terminator, data).take(want);
            let (mut ends, held): (Vec<_>, _) = (found.map(|at| at + 1).collect(), data.len());
            let most = limits::RECORD_BYTES.get();
            if held as u64 > most {
                let is_long = |pair: &[usize]| (pair[1] - pair[0] - 1) as u64 > most;
                ends.truncate(ends.windows(2).position(is_long).map_or(want, |before| before + 1));
            }
            limits::RECORD_BYTES.check(ends.first().map_or(held, |end| end - 1) as u64)?;
            if self.terminator == b'\r'
                && let Some(feed) = memchr::memchr(b'\n', &data[..*ends.last().unwrap_or(&held)])
            {
                ends.retain(|&end| end <= feed);
                if ends.is_empty() {
                    return Err(Error::plan("the first lines end in CR, but a later one in LF")
                        .remedy("Give all its lines the same ending"));
                }
            }
            if !ends.is_empty() {
                break ends;
            }
            match (self.window.grow()?, held) {
                (true, _) => {}
                (false, 0) => return Ok(None),
                (false, _) => break vec![held],
            }
        };
        let offset = self.window.position();
        Ok(Some(LineBlock { offset, text: self.window.take(ends[ends.len() - 1]), ends }))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextLines {
    compression_type: Option<Compression>,
    /// With one, lines are `str`. Without, they are bytes.
    encoding: Option<TextEncoding>,
}

impl TextLines {
    fn reader(&self, file: &File) -> Result<Reader> {
        Reader::open(file, self.compression_type)?.into_utf8(self.encoding)
    }

    /// `line` is a part of `text`.
    fn value(&self, text: &Bytes, line: &[u8]) -> Value {
        if self.encoding.is_none() {
            return Value::bytes(text.slice_ref(line));
        }
        str::from_utf8(line).map(Value::from).unwrap_or_else(|error| {
            let error = Error::data(format!("the line is not UTF-8: {error}"));
            Value::Failed(error.remedy("Pass the file's encoding=, or leave it out to get bytes"))
        })
    }
}

impl Format for TextLines {
    const NAME: &'static str = "text_lines";

    fn spec(&self) -> Spec {
        Spec::scalar(if self.encoding.is_some() { LeafType::Str } else { LeafType::Bytes })
    }

    fn open(self: &Arc<Self>, file: &File) -> Result<Box<dyn Records>> {
        Ok(Box::new(Reading { format: self.clone(), lines: Lines::new(self.reader(file)?) }))
    }

    fn access(&self, file: &File) -> Result<Access> {
        Ok(Access::Scanned.if_raw(&self.reader(file)?))
    }

    fn index(self: &Arc<Self>, file: &File, store: &IndexStore) -> Result<Box<dyn Index>> {
        let offsets = store.offsets(file, Self::NAME, |offsets| {
            let reader = self.reader(file)?;
            offsets.push(reader.position());
            let mut lines = Lines::new(reader);
            while let Some(LineBlock { offset, ends, .. }) = lines.next_block(usize::MAX)? {
                ends.into_iter().for_each(|end| offsets.push(offset + end as u64));
            }
            Ok(())
        })?;
        let (format, file) = (self.clone(), file.clone());
        Ok(offsets.into_index(move |offsets, records| {
            let lines = offsets.read_lines(&file, records)?;
            Ok(Column::Rows(lines.iter().map(|line| format.value(line, trim(line))).collect()))
        }))
    }
}

struct Reading {
    format: Arc<TextLines>,
    lines: Lines,
}

impl Records for Reading {
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>> {
        let format = self.format.clone();
        Ok(self.lines.next_block(want)?.map(|block| {
            PendingRecords::new(block.ends.len(), move || {
                Ok(Column::Rows(
                    block.lines().map(|line| format.value(&block.text, line)).collect(),
                ))
            })
        }))
    }
}
