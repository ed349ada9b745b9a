//! Finding records by their headers. Payloads are checked by whoever makes the rows.

use std::ops::Range;

use headrace_engine::{Error, Result, limits};

use super::blocks::Notes;
use super::runs::{Run, TASK_BYTES, payloads, whole_records};
use super::{FOOTER, HEADER, damaged, read_spans, record_size};
use crate::source::{PendingRecords, Records};
use crate::storage::{Compression, Reader, Window};

/// From this size, a record of a local file is worth a read of its own.
const LARGE: usize = 16 << 10;

pub struct Scanner {
    window: Window,
    /// Absent if the file is not to be read by its blocks the next time.
    notes: Option<Notes>,
    /// Whether large records are read here too, and not by the threads that parse them. From a
    /// disk that is quicker, since the system then reads ahead. It also caches the file in larger
    /// pages, which later epochs copy in half the time.
    reads_through: bool,
}

impl Scanner {
    pub fn new(reader: Reader, notes: Option<Notes>, reads_through: bool) -> Self {
        Self { window: Window::new(reader), notes, reads_through }
    }

    fn cut(&self) -> Error {
        damaged(format!("the file is cut inside the record at byte {}", self.window.position()))
    }

    /// The size of the next record, without moving on. In a raw file, all of it is known to be there.
    pub fn next_size(&mut self) -> Result<Option<usize>> {
        if !self.window.fill(HEADER)? {
            return if self.window.data().is_empty() { Ok(None) } else { Err(self.cut()) };
        }
        let (reader, position) = (self.window.reader(), self.window.position());
        let Some(size) = record_size(self.window.data()) else {
            return Err(match Compression::detect(self.window.data()) {
                _ if position > 0 => {
                    damaged(format!("the length of the record at byte {position} is damaged"))
                }
                Ok(found) if found != Compression::None && reader.is_raw() => {
                    Error::data(format!("the file is compressed with {found}"))
                        .remedy("Leave compression_type out, and it is detected")
                }
                _ => Error::data("this is not a TFRecord file, or its header at byte 0 is damaged")
                    .remedy("Check that the pattern matches only TFRecord files"),
            });
        };
        if reader.is_raw() && size > reader.file().size() - position {
            return Err(self.cut());
        }
        limits::RECORD_BYTES.check(size - (HEADER + FOOTER) as u64)?;
        Ok(Some(size as usize))
    }

    /// Moves past the next record, which has this `size`, and returns where it lies.
    pub fn pass_over(&mut self, size: usize) -> Result<Range<u64>> {
        let start = self.window.position();
        self.window.skip(size as u64)?;
        self.notes.iter_mut().for_each(|notes| notes.add(start, &[0, size]));
        Ok(start..self.window.position())
    }

    fn is_worth_a_seek(&self, size: usize) -> bool {
        size >= LARGE && size > self.window.data().len() && self.window.reader().can_seek()
    }

    /// Large records, which are passed over here and read later.
    fn spans(&mut self, first: usize, want: usize) -> Result<PendingRecords> {
        let (mut spans, mut next) = (Vec::new(), Some(first));
        while let Some(size) = next {
            spans.push(self.pass_over(size)?);
            // An error is met again by the next call.
            next = if spans.len() < want { self.next_size().ok().flatten() } else { None };
        }
        let file = self.window.reader().file().clone();
        Ok(PendingRecords::new(spans.len(), move || read_spans(&file, &spans)))
    }

    /// The next record, which has this `size`, and those after it that are then at hand.
    fn run(&mut self, size: usize, want: usize) -> Result<Run> {
        if !self.window.fill(size)? {
            return Err(self.cut());
        }
        let (bounds, offset) = (whole_records(self.window.data(), want), self.window.position());
        self.notes.iter_mut().for_each(|notes| notes.add(offset, &bounds));
        Ok(Run { block: self.window.take(bounds[bounds.len() - 1]), offset, bounds })
    }
}

impl Records for Scanner {
    fn next(&mut self, want: usize) -> Result<Option<PendingRecords>> {
        let Some(size) = self.next_size()? else {
            self.notes.take().into_iter().for_each(|notes| notes.keep(self.window.reader().file()));
            return Ok(None);
        };
        if self.is_worth_a_seek(size) && !self.reads_through {
            return self.spans(size, want).map(Some);
        }
        let mut runs = vec![self.run(size, want)?];
        let (mut count, mut bytes) = (runs[0].count(), runs[0].bytes());
        // An error is met again by the next call.
        while count < want
            && bytes < TASK_BYTES
            && let Ok(Some(size @ ..LARGE)) = self.next_size()
            && let Ok(run) = self.run(size, want - count)
        {
            (count, bytes) = (count + run.count(), bytes + run.bytes());
            runs.push(run);
        }
        Ok(Some(PendingRecords::new(count, move || payloads(&runs))))
    }

    fn skip(&mut self, _count: u64) -> Result<u64> {
        // An error is left to `next`.
        let size = self.next_size().ok().flatten().filter(|&size| self.is_worth_a_seek(size));
        let Some(size) = size else { return Ok(0) };
        self.reads_through = false;
        self.pass_over(size).map(|_| 1)
    }
}
