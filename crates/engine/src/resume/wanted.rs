//! Where a stream is to stand, and getting there by counting.

use crate::operators::reservoir;
use crate::runtime::{check_cancelled, default_threads, pool, take_tasks};
use crate::{Chunk, Error, ErrorKind, Result, Stream, Task};

/// Positions among the elements of one stream.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    /// Those that it has given and later steps still hold. They rise, and are below `next`.
    pub earlier: Vec<u64>,
    /// The one that it is to give next.
    pub next: u64,
}

impl Wanted {
    pub fn at(next: u64) -> Self {
        Self { earlier: Vec::new(), next }
    }

    /// `earlier` may be in any order, and may repeat.
    pub fn new(mut earlier: Vec<u64>, next: u64) -> Self {
        earlier.sort_unstable();
        earlier.dedup();
        Self { earlier, next }
    }

    /// Each position through `change`, which must keep their order.
    pub fn map(&self, change: impl Fn(u64) -> u64) -> Self {
        let earlier = self.earlier.iter().map(|&position| change(position)).collect();
        Self { earlier, next: change(self.next) }
    }

    /// Some of the earlier elements, out of `all` of them.
    pub fn select(&self, all: &Chunk, positions: impl IntoIterator<Item = u64>) -> Result<Chunk> {
        let row = |position| self.earlier.partition_point(|&earlier| earlier < position);
        let rows = Vec::from_iter(positions.into_iter().map(row));
        if rows.is_empty() { join(Vec::new()) } else { all.gather(&rows) }
    }
}

pub fn ends_early() -> Error {
    Error::new(ErrorKind::State, "the data ends before the place that the state was saved at")
        .remedy("Restore the data, or start a new pass")
}

/// [`Stream::seek`] for any stream, which stands at `position`: it skips what is not wanted.
pub fn count_to(
    stream: &mut (impl Stream + ?Sized),
    mut position: u64,
    wanted: &Wanted,
) -> Result<Chunk> {
    /// Tasks pin the blocks that they were cut from, so only so many wait to be run.
    const MOST_WAITING: usize = 64;
    const PIECE: usize = 64;
    let (mut chunks, mut tasks) = (Vec::new(), Vec::new());
    let mut run = |tasks: &mut Vec<Task>| {
        for chunk in pool::map(std::mem::take(tasks), Task::run) {
            chunks.push(reservoir::prepare(chunk?));
        }
        check_cancelled()
    };
    let runs = wanted.earlier.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(PIECE));
    for (start, len) in runs.map(|run| (run[0], run.len())).chain([(wanted.next, 0)]) {
        let (gap, waiting) = (start - position, tasks.len());
        if gap > 0 && stream.skip(gap)? < gap {
            return Err(ends_early());
        }
        take_tasks(stream, len, len, &mut tasks)?;
        if tasks[waiting..].iter().map(Task::rows).sum::<usize>() < len {
            return Err(ends_early());
        }
        position = start + len as u64;
        if tasks.len() >= MOST_WAITING {
            run(&mut tasks)?;
        }
    }
    run(&mut tasks)?;
    join(chunks)
}

/// The elements of all of `chunks`, of which any may be empty.
pub fn join(mut chunks: Vec<Chunk>) -> Result<Chunk> {
    chunks.retain(|chunk| !chunk.is_empty());
    if chunks.is_empty() { Ok(Chunk::from_iter([])) } else { Chunk::concat(chunks) }
}

/// What `work` makes of `chunk`, with the help of the threads that are free.
pub fn in_pieces(chunk: Chunk, work: impl Fn(Chunk) -> Result<Chunk> + Sync) -> Result<Chunk> {
    let size = chunk.len().div_ceil(4 * default_threads()).clamp(1, 256);
    let starts = (0..chunk.len()).step_by(size);
    let pieces = starts.map(|start| chunk.slice(start..chunk.len().min(start + size))).collect();
    let checked = |piece| check_cancelled().and_then(|()| work(piece));
    join(pool::map(pieces, checked).into_iter().collect::<Result<_>>()?)
}
