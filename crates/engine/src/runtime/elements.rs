//! Streams that go one element at a time, for steps that keep state between elements.

use std::sync::Arc;
use std::time::Duration;

use super::{Pace, ReadAhead, check_cancelled};
use crate::resume::{Bookmark, History, Wanted};
use crate::{Chunk, Element, Error, Pass, Plan, Result, Stream, Task};

/// An input's elements one by one, computed in parallel ahead of their use. They may be lazy or failed.
pub struct Elements {
    source: ReadAhead,
    current: std::vec::IntoIter<Element>,
}

impl Elements {
    /// `reader` is the step that will read `input`.
    pub fn new(input: Box<dyn Stream>, reader: &Plan, pass: &Pass) -> Self {
        Self::paced(input, reader.step.input_pace.clone(), pass)
    }

    /// `pace` remembers what the elements of `input` cost.
    pub fn paced(input: Box<dyn Stream>, pace: Arc<Pace>, pass: &Pass) -> Self {
        Self { source: ReadAhead::new(input, pace, pass), current: Vec::new().into_iter() }
    }

    /// The elements of the first input of `reader`.
    pub fn open(reader: &Plan, pass: &Pass) -> Result<Self> {
        Ok(Self::new(reader.inputs[0].open(pass)?, reader, pass))
    }

    /// The same with every lazy array computed, for a step that reads the values.
    pub fn open_forced(reader: &Plan, pass: &Pass) -> Result<Self> {
        let forced =
            crate::operators::each_chunk(reader.inputs[0].open(pass)?, |chunk| Ok(chunk.force()));
        Ok(Self::new(forced, reader, pass))
    }

    /// See [`ReadAhead::start`].
    pub fn start(&mut self) -> Result<()> {
        self.source.start()
    }

    /// Whether [`Elements::pull`] would return without waiting for another thread.
    pub fn is_ready(&self) -> bool {
        self.current.len() > 0 || self.source.wait(Duration::ZERO)
    }

    /// The next element. It may be called again after the end.
    pub fn pull(&mut self) -> Result<Option<Element>> {
        if self.current.len() == 0
            && let Some(chunk) = self.source.chunk(usize::MAX)?
        {
            self.current = chunk.into_elements().collect::<Vec<_>>().into_iter();
        }
        Ok(self.current.next())
    }

    /// See [`Stream::history`].
    pub fn history(&mut self) -> History {
        self.source.history()
    }

    /// See [`Stream::seek`].
    pub fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        self.source.seek(bookmark, wanted)
    }

    /// See [`Stream::skip`].
    pub fn skip(&mut self, count: u64) -> Result<u64> {
        let held = count.min(self.current.len() as u64);
        for element in self.current.by_ref().take(held as usize) {
            element
                .value
                .failure()
                .filter(|error| error.is_gap())
                .map_or(Ok(()), |gap| Err(gap.clone()))?;
        }
        Ok(held + if held < count { self.source.skip(count - held)? } else { 0 })
    }
}

/// A step that makes one element at a time.
pub trait ElementStream: Send {
    /// The next element, or `None` at the end, after which it is not called.
    fn pull(&mut self) -> Result<Option<Element>>;

    /// Whether `pull` is likely to return without waiting, so that elements are not held back.
    fn is_ready(&self) -> bool;
}

pub fn by_element(step: impl ElementStream + 'static) -> Box<dyn Stream> {
    Box::new(ByElement { step, end: None })
}

struct ByElement<S> {
    step: S,
    /// How the step ended, kept until the elements before that are handed on.
    end: Option<Result<(), Error>>,
}

impl<S: ElementStream> Stream for ByElement<S> {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        check_cancelled()?;
        let mut elements = Vec::new();
        while self.end.is_none()
            && elements.len() < want
            && (elements.is_empty() || self.step.is_ready())
        {
            match self.step.pull() {
                Ok(Some(element)) => elements.push(element),
                end => self.end = Some(end.map(drop)),
            }
        }
        match &self.end {
            Some(end) if elements.is_empty() => end.clone().map(|()| None),
            _ => Ok(Some(Task::Ready(Chunk::from_iter(elements)))),
        }
    }
}
