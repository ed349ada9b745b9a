//! The history of a step whose elements are made of runs of its input, as batches and windows are.

use std::ops::Range;

use super::{Bookmark, History, Journal, Kind, Log, Numbers, Wanted};
use crate::runtime::pool;
use crate::{Chunk, Element, Result, Stream};

/// Element `n` is made of the `len` elements from `n * shift` on, or of as many as there are.
#[derive(Clone, Copy)]
pub struct Spans {
    pub shift: u64,
    pub len: u64,
    /// How many elements the input has, once it has ended.
    pub total: u64,
}

impl Spans {
    pub fn new(shift: u64, len: u64) -> Self {
        Self { shift, len, total: u64::MAX }
    }

    pub fn rows(self, number: u64) -> Range<u64> {
        let start = number.saturating_mul(self.shift);
        start.min(self.total)..start.saturating_add(self.len).min(self.total)
    }

    /// It includes what the next element shares with the one before.
    pub fn of_input(self, wanted: &Wanted) -> Wanted {
        let next = wanted.next.checked_sub(1).map_or(0, |last| self.rows(last).end);
        let earlier = wanted.earlier.iter().flat_map(|&number| self.rows(number));
        Wanted::new(earlier.chain(self.rows(wanted.next).start..next).collect(), next)
    }

    pub fn save(self, wanted: &Wanted, input: Bookmark) -> Bookmark {
        // An end that only read-ahead has come to is left out, so that timing does not show.
        let whole = Self::new(self.shift, self.len).rows(wanted.next.saturating_sub(1)).end;
        let total = if self.total < whole { self.total + 1 } else { 0 };
        Bookmark::of(Kind::SPANS, [self.shift, self.len, total]).with_input(0, input)
    }

    pub fn load(mut numbers: Numbers) -> Self {
        Self { shift: numbers.one(), len: numbers.one(), total: numbers.one().wrapping_sub(1) }
    }
}

struct SpanLog(Spans, History);

impl Log for SpanLog {
    fn bookmark(&mut self, wanted: &Wanted) -> Bookmark {
        self.0.save(wanted, self.1.bookmark(&self.0.of_input(wanted)))
    }

    fn keep(&mut self, wanted: &Wanted) {
        self.1.keep(&self.0.of_input(wanted));
    }
}

/// The input's elements that a seek has brought back.
pub struct Spanned {
    pub spans: Spans,
    pub wanted: Wanted,
    all: Chunk,
}

impl Spanned {
    pub fn get(&self, rows: Range<u64>) -> Result<Chunk> {
        self.wanted.select(&self.all, rows)
    }

    /// What `make` makes of the rows of each element with these `numbers`.
    pub fn each(
        &self,
        numbers: &[u64],
        make: impl Fn(Chunk) -> Result<Element> + Sync,
    ) -> Result<Chunk> {
        let make = |number| make(self.get(self.spans.rows(number))?);
        pool::map(numbers.to_vec(), make).into_iter().collect()
    }
}

#[derive(Default)]
pub struct Spanner(Journal<SpanLog>);

impl Spanner {
    pub fn history(&self, spans: Spans, input: History) -> History {
        if input.is_kept() { self.0.begin(SpanLog(spans, input)) } else { input }
    }

    /// The input has ended after `total` elements. It must be told before a short span is handed on.
    pub fn ended(&self, total: u64) {
        self.0.write(|log| log.0.total = total);
    }

    /// Adds to `read` that the input had `found` of the elements that it was `asked` for.
    pub fn count(&self, read: &mut u64, found: u64, asked: u64) {
        *read += found;
        if found < asked {
            self.ended(*read);
        }
    }

    /// Seeks `input`, unless the bookmark is empty.
    pub fn seek(
        &self,
        input: &mut dyn Stream,
        bookmark: &Bookmark,
        wanted: &Wanted,
    ) -> Result<Option<Spanned>> {
        let Some(spans) = bookmark.read(Kind::SPANS)?.map(Spans::load) else { return Ok(None) };
        self.ended(spans.total);
        let wanted = spans.of_input(wanted);
        Ok(Some(Spanned { spans, all: input.seek(bookmark.input(0), &wanted)?, wanted }))
    }
}
