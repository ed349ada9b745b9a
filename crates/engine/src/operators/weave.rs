//! Drawing elements from several streams in turn, each of which reads ahead by itself.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::staged::unpair;
use crate::resume::{Bookmark, History, Wanted, count_to};
use crate::runtime::{Pace, ReadAhead, check_cancelled};
use crate::{Chunk, Column, Pass, Result, Stream, Task};

/// The outcome of trying to add one element.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Draw {
    Added,
    /// Nothing was added, because that would hold back the elements at hand. Try again later.
    Later,
    Ended,
}

/// Says which lane each element comes from.
pub(super) trait Pattern: Send + 'static {
    fn draw(&mut self, weave: &mut Weave) -> Result<Draw>;

    /// Called after a run of draws, before their elements are handed on.
    fn flush(&mut self) {}

    /// See [`Stream::history`].
    fn history(&mut self) -> History;

    /// See [`Stream::seek`]. It does nothing if the bookmark is empty.
    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Option<Chunk>>;
}

/// The elements drawn for one chunk.
#[derive(Default)]
pub(super) struct Weave {
    /// Counts the chunks, so that a lane can tell whether its run is in this one.
    serial: u64,
    /// Whether elements are passed over rather than kept.
    pub skipping: bool,
    runs: Vec<(Arc<Chunk>, Range<usize>)>,
    /// For each element, the run whose next row it is.
    order: Vec<usize>,
}

impl Weave {
    /// Whether waiting would hold no elements back.
    pub fn may_wait(&self) -> bool {
        self.order.is_empty()
    }

    pub fn add_whole(&mut self, chunk: Chunk) -> Result<()> {
        if self.skipping {
            return super::refuse_gap(&chunk);
        }
        self.order.extend(std::iter::repeat_n(self.runs.len(), chunk.len()));
        let rows = 0..chunk.len();
        self.runs.push((Arc::new(chunk), rows));
        Ok(())
    }

    fn finish(&mut self) -> Result<Chunk> {
        self.serial += 1;
        let (mut starts, mut total) = (Vec::new(), 0);
        let parts = self.runs.drain(..).map(|(chunk, rows)| {
            starts.push(total);
            total += rows.len();
            chunk.slice(rows)
        });
        let all = Chunk::concat(parts.collect())?;
        let rows = self.order.drain(..).map(|run| {
            starts[run] += 1;
            starts[run] - 1
        });
        all.gather(&Vec::from_iter(rows))
    }
}

/// One of the streams.
pub(super) struct Lane {
    pub source: ReadAhead,
    branch: u64,
    /// A chunk, and its next row.
    current: Option<(Arc<Chunk>, usize)>,
    /// The weave's serial number, and the run in it that `current` is adding to.
    run: Option<(u64, usize)>,
    /// If the stream gives pairs of a size and an element, the sizes of `current`.
    sizes: Option<Column>,
    /// Keeps a nested dataset alive.
    _pass: Pass,
}

impl Lane {
    /// `branch` tells its elements' ids from those of the other lanes.
    pub fn new(stream: Box<dyn Stream>, branch: u64, pace: Arc<Pace>, pass: Pass) -> Self {
        Self {
            source: ReadAhead::new(stream, pace, &pass),
            branch,
            current: None,
            run: None,
            sizes: None,
            _pass: pass,
        }
    }

    /// For a stream of pairs of a size and an element.
    pub fn measured(self) -> Self {
        Self { sizes: Some(Column::Rows(Vec::new())), ..self }
    }

    /// The size of the element that was drawn last. It is at least 1, so that every input moves on.
    #[inline]
    pub fn last_size(&self) -> u32 {
        let (Some(sizes), Some((_, next))) = (&self.sizes, &self.current) else { return 1 };
        sizes.get(next - 1).to_i64().map_or(1, |size| size.clamp(1, u32::MAX.into()) as u32)
    }

    /// See [`Stream::seek`].
    pub fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let earlier = self.source.seek(bookmark, wanted)?.branch(self.branch);
        Ok(if self.sizes.is_some() { unpair(earlier).1 } else { earlier })
    }

    pub fn draw(&mut self, weave: &mut Weave) -> Result<Draw> {
        let (chunk, row) = match &mut self.current {
            Some(current) if current.1 < current.0.len() => current,
            _ if weave.skipping && self.sizes.is_none() => {
                return Ok(if self.source.skip(1)? == 1 { Draw::Added } else { Draw::Ended });
            }
            _ if !weave.may_wait() && !self.source.wait(Duration::ZERO) => return Ok(Draw::Later),
            spent => {
                (*spent, self.run) = (None, None);
                let Some(mut chunk) = self.source.chunk(usize::MAX)? else {
                    return Ok(Draw::Ended);
                };
                if let Some(sizes) = &mut self.sizes {
                    (*sizes, chunk) = unpair(chunk);
                }
                spent.insert((Arc::new(chunk.branch(self.branch)), 0))
            }
        };
        *row += 1;
        if weave.skipping {
            self.run = None;
            return super::refuse_gap(&chunk.slice(*row - 1..*row)).map(|()| Draw::Added);
        }
        let run = match self.run {
            Some((serial, run)) if serial == weave.serial => run,
            _ => {
                weave.runs.push((chunk.clone(), *row - 1..*row));
                self.run.insert((weave.serial, weave.runs.len() - 1)).1
            }
        };
        weave.runs[run].1.end = *row;
        weave.order.push(run);
        Ok(Draw::Added)
    }
}

pub(super) fn woven(pattern: impl Pattern) -> Box<dyn Stream> {
    Box::new(Woven { pattern, weave: Weave::default(), end: None })
}

struct Woven<P> {
    pattern: P,
    weave: Weave,
    /// How the pattern ended, kept until the elements before that are handed on.
    end: Option<Result<()>>,
}

impl<P: Pattern> Woven<P> {
    fn draw(&mut self, count: u64, skipping: bool) -> u64 {
        self.weave.skipping = skipping;
        let mut drawn = 0;
        while drawn < count && self.end.is_none() {
            let alive = if drawn % 4096 == 0 { check_cancelled() } else { Ok(()) };
            match alive.and_then(|()| self.pattern.draw(&mut self.weave)) {
                Ok(Draw::Added) => drawn += 1,
                Ok(Draw::Later) => break,
                end => self.end = Some(end.map(drop)),
            }
        }
        self.pattern.flush();
        drawn
    }
}

impl<P: Pattern> Stream for Woven<P> {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if self.draw(want as u64, false) == 0 {
            return self.end.clone().unwrap_or(Ok(())).map(|()| None);
        }
        self.weave.finish().map(|chunk| Some(Task::Ready(chunk)))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let skipped = self.draw(count, true);
        self.end.clone().unwrap_or(Ok(())).map(|()| skipped)
    }

    fn history(&mut self) -> History {
        self.pattern.history()
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        self.pattern.seek(bookmark, wanted)?.map_or_else(|| count_to(self, 0, wanted), Ok)
    }
}
