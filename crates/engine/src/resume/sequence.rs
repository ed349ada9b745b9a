//! Streams one after another, as the rounds of `repeat` and the parts of `concatenate` are.

use std::sync::Arc;

use super::{Bookmark, History, Order, Turn, Visit, Wanted, Weaver, Woven, ends_early};
use crate::{Chunk, Result, Stream, Task};

pub trait Numbered: Send + Sync + 'static {
    /// The stream with this number, or `None` after the last. `empty` are how many in a row
    /// before it had no elements.
    fn open(&self, number: u64, empty: u64) -> Result<Option<Box<dyn Stream>>>;

    /// Gives a stream's elements ids of their own.
    fn branch(&self, number: u64, chunk: Chunk) -> Chunk {
        chunk.branch(number)
    }

    /// How many streams from `number` on are known to have at most `most` elements in all, and
    /// how many they have.
    fn leap(&self, _number: u64, _most: u64) -> Result<(u64, u64)> {
        Ok((0, 0))
    }
}

/// The elements of `streams`, from number `first` on.
pub fn sequence(streams: impl Numbered, first: u64) -> Box<dyn Stream> {
    let weaver = Weaver::new(Order::Sequence).starting_at(first);
    Box::new(Sequence { streams: Arc::new(streams), weaver, current: None, fruitful: first })
}

struct Sequence<N> {
    streams: Arc<N>,
    weaver: Weaver,
    current: Option<Box<dyn Stream>>,
    /// One more than the number of the last stream that had an element.
    fruitful: u64,
}

impl<N: Numbered> Sequence<N> {
    fn open(&self, number: u64, empty: u64) -> Result<Option<Box<dyn Stream>>> {
        let mut stream = self.streams.open(number, empty)?;
        stream.iter_mut().for_each(|stream| self.weaver.watch(number, || stream.history()));
        Ok(stream)
    }

    fn current(&mut self) -> Result<Option<&mut Box<dyn Stream>>> {
        if let Turn::Open(number) = self.weaver.turn() {
            self.current = self.open(number, number - self.fruitful)?;
            self.weaver.opened(self.current.is_some());
        }
        Ok(self.current.as_mut())
    }

    fn took(&mut self, count: u64) {
        if count > 0 {
            self.weaver.took(count);
            self.fruitful = self.weaver.count_opened();
        }
    }

    fn move_on(&mut self) {
        self.current = None;
        self.weaver.ended();
    }
}

impl<N: Numbered> Stream for Sequence<N> {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        while let Some(stream) = self.current()? {
            if let Some(task) = stream.next(want)? {
                self.took(task.rows() as u64);
                let (streams, number) = (self.streams.clone(), self.fruitful - 1);
                return task.then_quickly(move |chunk| Ok(streams.branch(number, chunk))).map(Some);
            }
            self.move_on();
        }
        Ok(None)
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let mut left = count;
        while left > 0 {
            if let Turn::Open(number) = self.weaver.turn()
                && let (streams @ 1.., elements) = self.streams.leap(number, left)?
            {
                self.weaver.leapt(streams, elements);
                (self.fruitful, left) = (number + streams, left - elements);
                continue;
            }
            let Some(stream) = self.current()? else { break };
            let skipped = stream.skip(left)?;
            self.took(skipped);
            left -= skipped;
            if left > 0 {
                self.move_on();
            }
        }
        Ok(count - left)
    }

    fn history(&mut self) -> History {
        self.weaver.history(History::default())
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        self.seek_woven(bookmark, wanted)
    }
}

impl<N: Numbered> Woven for Sequence<N> {
    fn weaver(&mut self) -> &mut Weaver {
        &mut self.weaver
    }

    fn seek_inputs(&mut self, visits: &[Visit]) -> Result<Vec<Chunk>> {
        let mut chunks = Vec::new();
        for visit in visits {
            let mut stream = self.open(visit.input, 0)?.ok_or_else(ends_early)?;
            let earlier = stream.seek(visit.bookmark, &visit.wanted)?;
            chunks.push(self.streams.branch(visit.input, earlier));
            self.current = self.weaver.is_open(visit.input).then_some(stream);
        }
        self.fruitful = self.weaver.count_opened();
        Ok(chunks)
    }
}
