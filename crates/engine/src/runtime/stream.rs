//! Elements in order, as tasks that any thread can run.

use crate::resume::{Bookmark, History, Wanted, count_to};
use crate::{Chunk, Result};

/// A promise of an exact number of elements.
///
/// Steps that need no values to keep their place add their work to their input's tasks. So a
/// chain of them runs as one piece, on one thread, in its cache.
pub enum Task {
    Ready(Chunk),
    Pending(usize, Box<dyn FnOnce() -> Result<Chunk> + Send>),
}

impl Task {
    pub fn new(rows: usize, work: impl FnOnce() -> Result<Chunk> + Send + 'static) -> Self {
        Self::Pending(rows, Box::new(work))
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Ready(chunk) => chunk.len(),
            Self::Pending(rows, _) => *rows,
        }
    }

    pub fn run(self) -> Result<Chunk> {
        match self {
            Self::Ready(chunk) => Ok(chunk),
            Self::Pending(_, work) => work(),
        }
    }

    /// Adds work that keeps the number of elements. Only a task that goes straight into a
    /// [`ReadAhead`](super::ReadAhead) may change it.
    pub fn then(self, work: impl FnOnce(Chunk) -> Result<Chunk> + Send + 'static) -> Self {
        Self::new(self.rows(), move || work(self.run()?))
    }

    /// Adds work too slight to be worth another thread.
    pub fn then_quickly(
        self,
        work: impl FnOnce(Chunk) -> Result<Chunk> + Send + 'static,
    ) -> Result<Self> {
        match self {
            Self::Ready(chunk) => work(chunk).map(Self::Ready),
            pending => Ok(pending.then(work)),
        }
    }

    /// One task that gives the elements of all of `tasks`.
    pub fn join(mut tasks: Vec<Task>) -> Self {
        if tasks.len() == 1 {
            return tasks.remove(0);
        }
        let rows = tasks.iter().map(Self::rows).sum();
        Self::new(rows, || Chunk::concat(tasks.into_iter().map(Self::run).collect::<Result<_>>()?))
    }
}

/// One pass over a step. It is pulled by one thread at a time, so it should do little itself and
/// leave the rest to its tasks.
pub trait Stream: Send {
    /// A task for the next 1 to `want` elements, or `None` at the end, after which it is not called.
    fn next(&mut self, want: usize) -> Result<Option<Task>>;

    /// Passes over `count` elements, and returns how many there were. Afterwards the stream must be
    /// exactly as if they had been taken.
    fn skip(&mut self, count: u64) -> Result<u64> {
        replay(self, count)
    }

    /// Has the stream keep what it takes to say where it stood. It is called at most once, before
    /// anything else.
    fn history(&mut self) -> History {
        History::default()
    }

    /// Takes a stream that has not begun to `wanted.next`, and gives the earlier elements that are
    /// wanted. `bookmark` is empty, or what its history gave for `wanted` in another run.
    fn seek(&mut self, _bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        count_to(self, 0, wanted)
    }
}

/// Skips by taking tasks and dropping them unrun.
pub fn replay(stream: &mut (impl Stream + ?Sized), count: u64) -> Result<u64> {
    let mut skipped = 0;
    while skipped < count {
        let Some(task) = stream.next((count - skipped).min(256) as usize)? else { break };
        if let Task::Ready(chunk) = &task
            && let Some((_, gap)) = chunk.column.failures().find(|(_, error)| error.is_gap())
        {
            return Err(gap.clone());
        }
        skipped += task.rows() as u64;
    }
    Ok(skipped)
}

/// Adds tasks for the next `count` elements, or for as many as remain, with at most `piece` in
/// each. After an error, `tasks` holds the elements before it.
pub fn take_tasks(
    stream: &mut (impl Stream + ?Sized),
    count: usize,
    piece: usize,
    tasks: &mut Vec<Task>,
) -> Result<()> {
    let mut left = count;
    while left > 0 {
        let Some(task) = stream.next(left.min(piece))? else { break };
        left -= task.rows();
        tasks.push(task);
    }
    Ok(())
}

/// A stream that has already ended.
pub struct Empty;

impl Stream for Empty {
    fn next(&mut self, _want: usize) -> Result<Option<Task>> {
        Ok(None)
    }
}
