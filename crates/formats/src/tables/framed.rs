//! Text formats in which a record's end is found by scanning, and its parsing can wait.
//!
//! A record's span runs from the end of the one before, so it starts with any blank lines.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::runtime::pool;
use headrace_engine::sync::Mutex;
use headrace_engine::{Column, Error, Result, Spec, Value, limits};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::folders;
use crate::source::{Access, Format, Index, IndexStore, Offsets, PendingRecords, Records};
use crate::storage::{File, Reader, Window};

/// How much text the types of columns are taken from.
pub const SAMPLE_BYTES: usize = 1 << 20;
/// How many files that sample may come from.
const SAMPLE_FILES: usize = 8;

pub trait Framing: DeserializeOwned + Send + Sync + 'static {
    const NAME: &'static str;
    /// What a file says ahead of its records.
    type Header: Send + Sync;

    fn prepare(&mut self, files: &[&File]) -> Result<()>;

    fn spec(&self) -> Spec;

    fn explain(&self) -> Vec<String> {
        Vec::new()
    }

    fn reader(&self, file: &File) -> Result<Reader>;

    /// The parameters that move the bounds of records.
    fn index_kind(&self) -> String;

    /// Reads the header, and says how many of the bytes at hand it takes up.
    fn begin(&self, window: &mut Window) -> Result<(Self::Header, usize)>;

    /// The record in a span of text.
    fn content<'a>(&self, span: &'a [u8]) -> &'a [u8] {
        after_blank_lines(span)
    }

    /// Where the first record in `data` ends, if that is certain. `is_last` says that nothing
    /// follows `data`.
    fn record_end(&self, data: &[u8], is_last: bool) -> Result<Option<usize>>;

    /// One row for each of the spans. Rows may fail.
    fn parse(&self, header: &Self::Header, spans: &Spans) -> Result<Column>;
}

/// The bytes of some records.
pub enum Spans {
    /// A block, and where in it each ends.
    Joined(Bytes, Vec<usize>),
    Apart(Vec<Bytes>),
}

impl Spans {
    pub fn count(&self) -> usize {
        match self {
            Self::Joined(_, ends) => ends.len(),
            Self::Apart(spans) => spans.len(),
        }
    }

    fn locate(&self, row: usize) -> (&Bytes, Range<usize>) {
        match self {
            Self::Joined(block, ends) => {
                (block, row.checked_sub(1).map_or(0, |r| ends[r])..ends[row])
            }
            Self::Apart(spans) => (&spans[row], 0..spans[row].len()),
        }
    }

    pub fn shared(&self, row: usize) -> Bytes {
        let (block, range) = self.locate(row);
        block.slice(range)
    }

    /// The records of a text format.
    pub fn lines(&self, format: &impl Framing) -> Vec<&[u8]> {
        let spans = (0..self.count()).map(|row| self.locate(row));
        spans.map(|(block, range)| format.content(&block[range])).collect()
    }
}

/// `text` from its first line that holds more than spaces.
#[inline]
pub fn after_blank_lines(text: &[u8]) -> &[u8] {
    let mut start = 0;
    for (at, byte) in text.iter().enumerate() {
        match byte {
            b'\n' | b'\r' => start = at + 1,
            b' ' => {}
            _ => return &text[start..],
        }
    }
    &[]
}

/// Counts LF, CRLF and CR.
pub fn line_ends(text: &[u8]) -> u64 {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text);
    ends.filter(|&at| !text[at..].starts_with(b"\r\n")).count() as u64
}

/// The start of a file: at least `size` bytes if it has them, and whether that is all of it.
/// Damage is left for the records after it to report.
pub fn head(window: &mut Window, size: usize) -> Result<(&[u8], bool)> {
    let has_more = match window.fill(size) {
        Err(error) if window.data().is_empty() || !error.is_of_element() => return Err(error),
        filled => filled.unwrap_or(true),
    };
    Ok((&window.data()[..window.data().len().min(size)], !has_more))
}

/// How much of a file holds a few lines: `size`, unless they are very long.
pub fn head_size(window: &mut Window, mut size: usize) -> Result<usize> {
    const FEWEST_LINES: usize = 8;
    let most = limits::RECORD_BYTES.get().min(256 << 20) as usize;
    loop {
        let (head, _) = head(window, size)?;
        let has_lines = memchr::memchr2_iter(b'\n', b'\r', head).nth(FEWEST_LINES).is_some();
        if has_lines || head.len() < size || size >= most {
            return Ok(size);
        }
        size *= 4;
    }
}

/// The first files, each with how much of it belongs to the sample. One that is damaged is left to
/// say so when its turn comes.
pub fn samples(format: &impl Framing, files: &[&File]) -> Result<Vec<(Window, usize)>> {
    let (mut samples, mut left) = (Vec::new(), SAMPLE_BYTES);
    for file in files.iter().take(SAMPLE_FILES) {
        if left == 0 {
            break;
        }
        let sample = format
            .reader(file)
            .map(Window::new)
            .and_then(|mut window| head_size(&mut window, left).map(|size| (window, size)));
        match sample {
            Ok(sample) => left = left.saturating_sub(samples.push_mut(sample).0.data().len()),
            Err(error) if error.is_of_element() => {}
            Err(error) => return Err(error.in_file(file)),
        }
    }
    Ok(samples)
}

/// The whole records at the start of `data`.
pub fn records_in(
    mut data: &[u8],
    end: impl Fn(&[u8]) -> Result<Option<usize>>,
) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || data.split_off(..end(data).ok()??).map(after_blank_lines))
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Framed<F>(pub F);

impl<F: Framing> Framed<F> {
    fn cutter(&self, file: &File) -> Result<(Cutter, F::Header)> {
        let mut window = Window::new(self.0.reader(file)?);
        let (header, size) = self.0.begin(&mut window)?;
        let line = 1 + line_ends(&window.take(size));
        Ok((Cutter { window, line }, header))
    }

    fn opened(self: &Arc<Self>, file: &File) -> Result<(Cutter, Opened<F>)> {
        let (cutter, header) = self.cutter(file)?;
        let (format, lines) = (self.clone(), Mutex::default());
        Ok((cutter, Opened { format, file: file.clone(), header, lines }))
    }
}

impl<F: Framing> Format for Framed<F> {
    const NAME: &'static str = F::NAME;

    fn find(patterns: &[&str]) -> Result<Vec<File>> {
        folders::files(patterns)
    }

    fn prepare_from_all(&mut self, files: &[&File]) -> Result<()> {
        self.0.prepare(files)
    }

    fn spec(&self) -> Spec {
        self.0.spec()
    }

    fn open(self: &Arc<Self>, file: &File) -> Result<Box<dyn Records>> {
        let (cutter, opened) = self.opened(file)?;
        Ok(Box::new(Reading { cutter, opened: Arc::new(opened), record: 0 }))
    }

    fn access(&self, file: &File) -> Result<Access> {
        Ok(Access::Scanned.if_raw(&self.0.reader(file)?))
    }

    fn index(self: &Arc<Self>, file: &File, store: &IndexStore) -> Result<Box<dyn Index>> {
        let (mut cutter, opened) = self.opened(file)?;
        let kind = format!("{} {}", F::NAME, self.0.index_kind());
        let offsets = store.offsets(file, &kind, |offsets| {
            let mut start = cutter.window.position();
            offsets.push(start);
            loop {
                let found = cutter.next(&self.0, usize::MAX);
                let found = found.map_err(|error| opened.locate(error, offsets.count(), true))?;
                let Some((block, ends)) = found else { return Ok(()) };
                ends.into_iter().for_each(|end| offsets.push(start + end as u64));
                start += block.len() as u64;
            }
        })?;
        Ok(Box::new(Indexed { opened, offsets }))
    }

    fn explain(&self) -> Vec<String> {
        self.0.explain()
    }
}

struct Cutter {
    window: Window,
    /// The line that the header ends on.
    line: u64,
}

impl Cutter {
    /// The next 1 to `want` records, and where each ends.
    fn next(&mut self, format: &impl Framing, want: usize) -> Result<Option<(Bytes, Vec<usize>)>> {
        let (mut ends, mut end, mut is_last) = (Vec::with_capacity(want.min(4096)), 0, false);
        loop {
            let data = self.window.data();
            while ends.len() < want {
                match format.record_end(&data[end..], is_last) {
                    Ok(Some(size)) if size as u64 <= limits::RECORD_BYTES.get() => end += size,
                    Ok(Some(size)) if end == 0 => limits::RECORD_BYTES.check(size as u64)?,
                    Err(error) if end == 0 => return Err(error),
                    _ => break,
                }
                ends.push(end);
            }
            if end > 0 || is_last {
                return Ok((end > 0).then(|| (self.window.take(end), ends)));
            }
            limits::RECORD_BYTES.check(data.len() as u64)?;
            is_last = !self.window.grow()?;
        }
    }
}

/// The line that each record starts on. It is worked out only for errors, by reading again.
#[derive(Default)]
struct LineNumbers {
    cutter: Option<Cutter>,
    counted: u64,
    is_finished: bool,
    /// Each record that is not on the line after the one before it, with its line.
    jumps: Vec<(u64, u64)>,
}

impl LineNumbers {
    fn count_to<F: Framing>(&mut self, record: u64, opened: &Opened<F>) -> Option<()> {
        let format = &opened.format.0;
        while self.counted <= record && !self.is_finished {
            let mut cutter = match self.cutter.take() {
                Some(cutter) => cutter,
                None => opened.format.cutter(&opened.file).ok()?.0,
            };
            match cutter.next(format, usize::MAX) {
                Ok(Some((block, ends))) => {
                    let spans = Spans::Joined(block, ends);
                    for row in 0..spans.count() {
                        self.add(format, &spans.shared(row), &mut cutter.line);
                    }
                    self.cutter = Some(cutter);
                }
                _ => {
                    self.add(format, cutter.window.data(), &mut cutter.line);
                    self.is_finished = true;
                }
            }
        }
        Some(())
    }

    fn add(&mut self, format: &impl Framing, span: &[u8], line: &mut u64) {
        let (blank, text) = span.split_at(span.len() - format.content(span).len());
        *line += line_ends(blank);
        if self.jumps.last().is_none_or(|(record, at)| at + self.counted - record != *line) {
            self.jumps.push((self.counted, *line));
        }
        (*line, self.counted) = (*line + line_ends(text), self.counted + 1);
    }

    fn line_of(&self, record: u64) -> Option<u64> {
        let (from, line) =
            self.jumps[..self.jumps.partition_point(|jump| jump.0 <= record)].last()?;
        (record < self.counted).then_some(line + record - from)
    }
}

struct Opened<F: Framing> {
    format: Arc<Framed<F>>,
    file: File,
    header: F::Header,
    lines: Mutex<LineNumbers>,
}

impl<F: Framing> Opened<F> {
    /// Adds the record's line to `error`. Counting `all_lines` leaves no file open.
    fn locate(&self, error: Error, record: u64, all_lines: bool) -> Error {
        let mut lines =
            self.lines.try_lock().unwrap_or_else(|| pool::waiting(|| self.lines.lock()));
        lines.count_to(if all_lines { u64::MAX } else { record }, self);
        lines
            .line_of(record)
            .into_iter()
            .fold(error, |error, line| error.at(format!("line {line}")))
    }

    fn parse(
        &self,
        spans: &Spans,
        records: impl Iterator<Item = u64>,
        all_lines: bool,
    ) -> Result<Column> {
        let mut column = self.format.0.parse(&self.header, spans)?;
        if let Column::Rows(rows) = &mut column {
            for (row, record) in rows.iter_mut().zip(records) {
                if let Value::Failed(error) = row {
                    *error = self.locate(error.clone(), record, all_lines);
                }
            }
        }
        Ok(column)
    }
}

struct Reading<F: Framing> {
    cutter: Cutter,
    opened: Arc<Opened<F>>,
    record: u64,
}

impl<F: Framing> Records for Reading<F> {
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>> {
        let (opened, first) = (self.opened.clone(), self.record);
        let found = self.cutter.next(&opened.format.0, want);
        let found = found.map_err(|error| opened.locate(error, first, false))?;
        Ok(found.map(|(block, ends)| {
            self.record += ends.len() as u64;
            PendingRecords::new(ends.len(), move || {
                opened.parse(&Spans::Joined(block, ends), first.., false)
            })
        }))
    }
}

struct Indexed<F: Framing> {
    opened: Opened<F>,
    offsets: Offsets,
}

impl<F: Framing> Index for Indexed<F> {
    fn count(&self) -> u64 {
        self.offsets.count()
    }

    fn damage(&self) -> Option<&Error> {
        self.offsets.damage()
    }

    fn fetch(&self, records: &[u64]) -> Result<Column> {
        let (file, ranges) = (&self.opened.file, self.offsets.spans(records));
        let widened = ranges.iter().map(|range| range.start..file.size().min(range.end + 1));
        let mut spans = file.read_ranges(&Vec::from_iter(widened))?;
        // An index from the user's folder may be from before the middle of the file changed. So
        // each span must lie between two line ends, and hold one record.
        for ((span, range), &record) in spans.iter_mut().zip(ranges).zip(records) {
            let length = (range.end - range.start) as usize;
            let end = self.opened.format.0.record_end(span, range.end == file.size());
            let starts_line = record == 0 || matches!(span.first(), Some(b'\n' | b'\r'));
            if !starts_line || end.ok().flatten() != Some(length) {
                return Err(Error::plan("the stored index is of an earlier version of the file")
                    .remedy("Delete the file's index from the index folder"));
            }
            span.truncate(length);
        }
        self.opened.parse(&Spans::Apart(spans), records.iter().copied(), true)
    }
}
