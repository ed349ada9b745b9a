//! Running a stream's tasks on the pool, ahead of whoever reads it, and handing them on in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::resume::{Bookmark, History, Wanted, count_to};
use crate::sync::{Condvar, Mutex, MutexGuard};

use super::activity::Context;
use super::{Pace, Run, check_cancelled, pool, replay, spawn_feeder};
use crate::{Chunk, Pass, Result, Stream, Task, catch_panic};

/// A stream that costs less than this in all is not worth a thread.
const WORTH_A_THREAD: Duration = Duration::from_micros(300);
/// After a task that took less than this, waking the reader is a large part of the cost.
const QUICK_TASK: Duration = Duration::from_micros(500);
/// How long such a task's result may lie unread, if the next task turns out slow.
const PATIENCE: Duration = Duration::from_millis(5);

/// A stream whose tasks are always ready. Those of its input may change their number of rows.
pub struct ReadAhead {
    /// The input, until a feeder thread takes it.
    input: Option<Box<dyn Stream>>,
    time_inline: Duration,
    shared: Arc<Shared>,
    /// A chunk, and how much of it has been handed on.
    current: Option<(Chunk, usize)>,
}

struct Shared {
    run: Arc<Run>,
    pace: Arc<Pace>,
    /// Beyond these bytes, reading further ahead needs a reason.
    comfortable: usize,
    queue: Mutex<Queue>,
    arrived: Condvar,
    room: Condvar,
}

/// An outstanding task.
struct Slot {
    bytes: usize,
    /// Whether it is waiting for a thread.
    is_queued: bool,
    result: Option<Result<Chunk>>,
}

#[derive(Default)]
struct Queue {
    /// Oldest first.
    slots: VecDeque<Slot>,
    /// How many of them are waiting for a thread.
    queued: usize,
    taken: usize,
    finished: usize,
    bytes: usize,
    /// How many tasks it has taken to keep the threads busy.
    needed: usize,
    /// Rises when threads idle while the reader waits, and falls as tasks finish.
    idleness: usize,
    /// Whether the reader will soon wake by itself.
    is_patient: bool,
    ended: bool,
    closed: bool,
}

impl Queue {
    /// If that keeps happening, large tasks are too few to fill the threads.
    fn note_idle_threads(&mut self) {
        self.idleness += 4;
        if self.idleness >= 12 {
            (self.needed, self.idleness) = (self.slots.len().max(self.needed).max(2) + 1, 0);
        }
    }

    fn is_ready(&self) -> bool {
        self.slots.front().map_or(self.ended, |slot| slot.result.is_some())
    }

    /// Whether to wake the reader for the task that has just finished. After a quick one, that is
    /// left to the next if it is under way.
    fn wakes_reader(&self, index: usize, is_quick: bool) -> bool {
        let ready = self.slots.iter().take_while(|slot| slot.result.is_some()).count();
        let is_next_running = self.slots.get(ready).is_some_and(|next| !next.is_queued);
        index < ready && !(is_quick && self.is_patient && ready == 1 && is_next_running)
    }
}

impl ReadAhead {
    /// `pace` remembers what the input's elements cost.
    pub fn new(input: Box<dyn Stream>, pace: Arc<Pace>, pass: &Pass) -> Self {
        let shared = Shared {
            run: pass.run.clone(),
            pace,
            comfortable: if pass.is_nested() { 8 << 20 } else { 32 << 20 },
            queue: Mutex::default(),
            arrived: Condvar::new(),
            room: Condvar::new(),
        };
        Self {
            input: Some(input),
            time_inline: Duration::ZERO,
            shared: Arc::new(shared),
            current: None,
        }
    }

    /// Begins reading ahead now, rather than once the input has proved costly.
    pub fn start(&mut self) -> Result<()> {
        let Some(input) = self.input.take() else { return Ok(()) };
        let shared = self.shared.clone();
        spawn_feeder(move || shared.feed(input))
    }

    /// Waits for up to `timeout`, and says whether the next chunk or the end is at hand.
    pub fn wait(&self, timeout: Duration) -> bool {
        if self.current.is_some() || self.input.is_some() {
            return true;
        }
        let mut queue = self.shared.queue.lock();
        let first = timeout.min(PATIENCE);
        for (is_patient, time) in [(true, first), (false, timeout - first)] {
            queue.is_patient = is_patient;
            if !time.is_zero() {
                self.shared.arrived.wait_while_for(&mut queue, |queue| !queue.is_ready(), time);
            }
        }
        queue.is_ready()
    }

    /// The next 1 to `want` elements.
    pub fn chunk(&mut self, want: usize) -> Result<Option<Chunk>> {
        let (chunk, start) = loop {
            if let Some(current) = self.current.take() {
                break current;
            }
            let Some(chunk) = self.next_result()? else { return Ok(None) };
            self.current = (!chunk.is_empty()).then_some((chunk, 0));
        };
        if start == 0 && chunk.len() <= want {
            return Ok(Some(chunk));
        }
        let end = chunk.len().min(start.saturating_add(want));
        let part = chunk.slice(start..end);
        self.current = (end < chunk.len()).then_some((chunk, end));
        Ok(Some(part))
    }

    /// The result of the next task, which may be empty.
    pub(crate) fn next_result(&mut self) -> Result<Option<Chunk>> {
        check_cancelled()?;
        if self.time_inline > WORTH_A_THREAD {
            self.start()?;
        }
        if let Some(input) = &mut self.input {
            let start = Instant::now();
            let Some(task) = input.next(self.shared.pace.task_rows())? else {
                self.input = None;
                self.shared.queue.lock().ended = true;
                return Ok(None);
            };
            let result = self.shared.run_task(task, start.elapsed());
            self.time_inline += start.elapsed();
            return result.map(Some);
        }
        while !self.wait(Duration::ZERO) {
            pool::waiting(|| self.wait(Duration::from_millis(50)));
            check_cancelled()?;
            self.shared.run.pool.check_staffed()?;
        }
        let mut queue = self.shared.queue.lock();
        let Some(Slot { bytes, result, .. }) = queue.slots.pop_front() else { return Ok(None) };
        queue.taken += 1;
        self.shared.account(&mut queue, bytes, 0);
        self.shared.offer_room(queue);
        result.transpose()
    }
}

impl Stream for ReadAhead {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        Ok(self.chunk(want)?.map(Task::Ready))
    }

    /// Goes to the input while that is possible, so the input's tasks must keep their rows.
    fn skip(&mut self, count: u64) -> Result<u64> {
        match &mut self.input {
            Some(input) if self.current.is_none() => input.skip(count),
            _ => replay(self, count),
        }
    }

    fn history(&mut self) -> History {
        self.input.as_mut().map(|input| input.history()).unwrap_or_default()
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        match &mut self.input {
            Some(input) => input.seek(bookmark, wanted),
            None => count_to(self, 0, wanted),
        }
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        let mut queue = self.shared.queue.lock();
        let (abandoned, bytes) = (std::mem::take(&mut queue.slots), queue.bytes);
        queue.closed = true;
        self.shared.account(&mut queue, bytes, 0);
        self.shared.room.notify_one();
        drop(queue);
        drop(abandoned);
    }
}

impl Shared {
    fn account(&self, queue: &mut Queue, less: usize, more: usize) {
        queue.bytes = queue.bytes + more - less;
        self.run.buffered.fetch_add(more.wrapping_sub(less), Relaxed);
    }

    /// Wakes the feeder, unless every thread has a further task waiting. So it adds several at once.
    fn offer_room(&self, queue: MutexGuard<'_, Queue>) {
        let is_due = queue.slots.len() < self.run.window && queue.queued < self.run.pool.slots();
        // A thread that is woken under the lock only goes to sleep on that.
        drop(queue);
        if is_due {
            self.room.notify_one();
        }
    }

    fn run_task(&self, task: Task, time_to_pull: Duration) -> Result<Chunk> {
        let rows = task.rows();
        let (result, busy) = pool::busy(|| catch_panic(|| task.run()));
        self.pace.record(rows, time_to_pull + busy, result.as_ref().map_or(0, Chunk::held_bytes));
        result
    }

    fn feed(self: Arc<Self>, mut input: Box<dyn Stream>) {
        let context = Context::of(&self.run);
        while self.wait_for_room() {
            let start = Instant::now();
            let task = match context.enter(|| catch_panic(|| input.next(self.pace.task_rows()))) {
                Ok(Some(task)) => task,
                Ok(None) => break,
                Err(error) => {
                    self.finish(self.reserve(0, false), Err(error), false);
                    break;
                }
            };
            let is_queued = !matches!(task, Task::Ready(_));
            let (number, time_to_pull) = (self.reserve(task.rows(), is_queued), start.elapsed());
            if !is_queued {
                self.finish(number, self.run_task(task, time_to_pull), false);
                continue;
            }
            let (shared, context) = (self.clone(), context.clone());
            self.run.pool.spawn(move || {
                if shared.begin(number) {
                    let start = Instant::now();
                    let result = context.enter(|| shared.run_task(task, time_to_pull));
                    shared.finish(number, result, start.elapsed() < QUICK_TASK);
                }
            });
        }
        self.queue.lock().ended = true;
        self.arrived.notify_one();
    }

    /// Blocks until another task is wanted, or returns false if none ever will be.
    fn wait_for_room(&self) -> bool {
        let (mut queue, mut has_waited) = (self.queue.lock(), false);
        while !queue.closed {
            let (outstanding, more) =
                (queue.slots.len(), self.pace.task_rows() * self.pace.bytes_per_row());
            if has_waited && !queue.is_ready() && self.run.pool.is_underused() {
                queue.note_idle_threads();
            }
            // One task is always allowed, so that nothing else's read-ahead can starve this one.
            if outstanding == 0 {
                return true;
            }
            let is_allowed = outstanding < self.run.window.min(1 + 2 * queue.finished)
                && self.run.buffered.load(Relaxed).saturating_add(more) <= self.run.budget;
            let is_wanted = outstanding < 2
                || queue.bytes + more <= self.comfortable
                || (outstanding < queue.needed && !queue.is_ready());
            if is_allowed && is_wanted {
                return true;
            } else if is_allowed && !queue.is_ready() {
                self.room.wait_for(&mut queue, Duration::from_millis(3));
                has_waited = true;
            } else {
                let reader_is_behind = queue.is_ready();
                self.room.wait(&mut queue);
                // A moment later it has let go of its last result, whose memory is then reused.
                if reader_is_behind && 4 * more > self.comfortable {
                    self.room.wait_for(&mut queue, Duration::from_micros(300));
                }
            }
        }
        false
    }

    /// Adds a slot for a task of `rows`, and returns its number.
    fn reserve(&self, rows: usize, is_queued: bool) -> usize {
        let (mut queue, bytes) = (self.queue.lock(), rows * self.pace.bytes_per_row());
        if !queue.closed {
            queue.slots.push_back(Slot { bytes, is_queued, result: None });
            queue.queued += usize::from(is_queued);
            self.account(&mut queue, 0, bytes);
        }
        (queue.taken + queue.slots.len()).wrapping_sub(1)
    }

    /// Notes that a thread has taken up the task, and tells whether it is still wanted.
    fn begin(&self, number: usize) -> bool {
        let mut queue = self.queue.lock();
        if queue.closed {
            return false;
        }
        let index = number - queue.taken;
        (queue.slots[index].is_queued, queue.queued) = (false, queue.queued - 1);
        if queue.queued + 1 == self.run.pool.slots() {
            self.offer_room(queue);
        }
        true
    }

    fn finish(&self, number: usize, result: Result<Chunk>, is_quick: bool) {
        let bytes = result.as_ref().map_or(0, Chunk::held_bytes);
        let mut queue = self.queue.lock();
        if queue.closed {
            return;
        }
        let index = number - queue.taken;
        let finished = Slot { bytes, is_queued: false, result: Some(result) };
        let reserved = std::mem::replace(&mut queue.slots[index], finished).bytes;
        self.account(&mut queue, reserved, bytes);
        (queue.finished, queue.idleness) = (queue.finished + 1, queue.idleness.saturating_sub(1));
        let wakes_reader = queue.wakes_reader(index, is_quick);
        self.offer_room(queue);
        if wakes_reader {
            self.arrived.notify_one();
        }
    }
}
