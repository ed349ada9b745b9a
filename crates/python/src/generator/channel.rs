//! The elements on their way from a generator's thread to its stream.

use std::sync::Arc;
use std::time::{Duration, Instant};

use headrace_engine::resume::{Bookmark, History, Journal, Wanted, count_to};
use headrace_engine::runtime::{check_cancelled, pool};
use headrace_engine::sync::{Condvar, Mutex};
use headrace_engine::{Chunk, Result, Stream, Task, Value};

use super::backlog::Backlog;
use super::snapshots::{Snapshot, Snapshots, snapshot_in};
use crate::interpreter;
use crate::waiting::SLICE;

const MOST_AHEAD: u64 = 2048;
const MOST_BYTES_AHEAD: usize = 16 << 20;
/// A generator may be waiting for its consumer, so elements are not held back for longer.
const LONGEST_HOLD: Duration = Duration::from_millis(500);
/// How long the reader of a quick generator waits for more than one element. Waking it costs the
/// generator as much as dozens of small elements do.
const LONGEST_GATHERING: Duration = Duration::from_micros(200);
/// A generator is quick if its reader finds so many elements at once.
const QUICK: usize = 8;

#[derive(Default)]
pub struct Channel {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    values: Backlog,
    taken: u64,
    end: Option<Result<()>>,
    closed: bool,
    /// While the reader sleeps, how many elements to wake it for.
    awaited: Option<usize>,
    is_quick: bool,
    /// Since when the pass has been in doubt, the first time.
    doubted: Option<Instant>,
    in_doubt: bool,
}

impl Queue {
    /// Whether its elements are kept from the reader, until the next ones show if they are right.
    fn is_held(&self) -> bool {
        let is_recent = self.doubted.is_some_and(|since| since.elapsed() < LONGEST_HOLD);
        self.in_doubt && is_recent && self.end.is_none() && !self.has_its_fill()
    }

    fn has_its_fill(&self) -> bool {
        self.values.len() as u64 > MOST_AHEAD || self.values.bytes() > MOST_BYTES_AHEAD
    }

    /// Reading ahead starts small, so that a short look runs little of the generator.
    fn is_full(&self) -> bool {
        self.has_its_fill() || (self.values.len() as u64 > self.taken && !self.is_held())
    }
}

impl Channel {
    /// Tells whether to go on. It wakes now and then, to leave Python if that is exiting.
    pub fn wait_for_room(&self) -> bool {
        let mut queue = self.queue.lock();
        while queue.is_full() && !queue.closed && !interpreter::should_stop() {
            pool::waiting(|| self.changed.wait_for(&mut queue, SLICE));
        }
        !queue.closed && !interpreter::should_stop()
    }

    /// Tells whether the next is wanted at once.
    pub fn push(&self, value: Value) -> bool {
        let mut queue = self.queue.lock();
        queue.values.push(value);
        let (len, is_full) = (queue.values.len(), queue.is_full());
        let wakes = queue.awaited.take_if(|awaited| is_full || len >= *awaited).is_some();
        let goes_on = !is_full && !queue.closed;
        // A thread that is woken under the lock only goes to sleep on that.
        drop(queue);
        if wakes {
            self.changed.notify_all();
        }
        goes_on
    }

    pub fn hold(&self, in_doubt: bool) {
        let mut queue = self.queue.lock();
        queue.in_doubt = in_doubt;
        queue.doubted = queue.doubted.or(in_doubt.then(Instant::now));
    }

    pub fn clear(&self) {
        let _dropped = std::mem::take(&mut self.queue.lock().values);
    }

    pub fn end(&self, end: Result<()>) {
        self.queue.lock().end = Some(end);
        self.changed.notify_all();
    }

    pub fn close(&self) {
        self.queue.lock().closed = true;
        self.changed.notify_all();
    }
}

type Begin = dyn FnOnce(Option<Snapshot>) -> Result<()> + Send;

pub struct Receiver {
    pub channel: Arc<Channel>,
    pub journal: Journal<Snapshots>,
    /// Starts the generator's thread, if that has yet to be done.
    pub begin: Option<Box<Begin>>,
}

impl Receiver {
    pub fn begin(&mut self, from: Option<Snapshot>) -> Result<()> {
        self.begin.take().map_or(Ok(()), |begin| begin(from))
    }
}

impl Stream for Receiver {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        self.begin(None)?;
        let mut queue = self.channel.queue.lock();
        if queue.is_quick && queue.values.len() < want && !queue.is_full() && queue.end.is_none() {
            queue.awaited = Some(want.max(MOST_AHEAD as usize / 2));
            pool::waiting(|| self.channel.changed.wait_for(&mut queue, LONGEST_GATHERING));
        }
        while queue.values.is_empty() || queue.is_held() {
            if let Some(end) = &queue.end {
                return end.clone().map(|()| None);
            }
            check_cancelled()?;
            queue.awaited = Some(1);
            pool::waiting(|| self.channel.changed.wait_for(&mut queue, SLICE));
        }
        (queue.awaited, queue.is_quick) = (None, queue.values.len() >= QUICK);
        let (first, parts) = (queue.taken, queue.values.take(want));
        let end = first + parts.len() as u64;
        queue.taken = end;
        drop(queue);
        self.channel.changed.notify_all();
        Ok(Some(Task::Ready(Chunk::at(&Vec::from_iter(first..end), parts.into_column()?))))
    }

    fn history(&mut self) -> History {
        self.journal.begin(Snapshots::default())
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let from = snapshot_in(bookmark).filter(|_| self.begin.is_some());
        let position = from.as_ref().map_or(0, |(position, _)| *position);
        if from.is_some() {
            self.channel.queue.lock().taken = position;
            self.journal.write(|log| log.0.extend(from.clone()));
            self.begin(from)?;
        }
        count_to(self, position, wanted)
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.channel.close();
    }
}
