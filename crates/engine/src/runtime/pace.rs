//! Sizing work by what it has cost so far, so that there is nothing to tune. Output never depends on it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

#[derive(Default, Debug)]
pub struct Pace {
    nanos_per_row: AtomicU64,
    bytes_per_row: AtomicU64,
    most_rows: AtomicU64,
    waits: AtomicBool,
}

impl Pace {
    /// Long enough to hide a hand-over between threads, short enough to share out evenly.
    const PIECE_NANOS: u64 = 500_000;
    /// Small enough to stay in a core's cache.
    const PIECE_BYTES: u64 = 1 << 20;
    const MOST_ROWS: u64 = 4096;

    pub fn record(&self, rows: usize, busy: Duration, bytes: usize) {
        let rows = rows.max(1) as u64;
        let (old, new) = (self.nanos_per_row.load(Relaxed), (busy.as_nanos() as u64 / rows).max(1));
        // Slow samples are mostly start-up costs and preemption, so they count for less.
        let nanos = match old {
            0 => new,
            _ if new < old => (old + 3 * new) / 4,
            _ => (3 * old + new.min(8 * old)).div_ceil(4),
        };
        self.nanos_per_row.store(nanos, Relaxed);
        self.bytes_per_row.store(bytes as u64 / rows, Relaxed);
        self.most_rows.fetch_max(rows, Relaxed);
    }

    /// Notes how long a piece spent waiting, as it does for a store across a network.
    pub fn record_wait(&self, waited: Duration) {
        self.waits.store(waited >= Duration::from_millis(5), Relaxed);
    }

    pub fn bytes_per_row(&self) -> usize {
        self.bytes_per_row.load(Relaxed) as usize
    }

    /// How many rows make a good piece of work. It starts at one.
    pub fn rows(&self) -> usize {
        self.rows_in(1)
    }

    /// How many rows are worth handing from one thread to another, which takes a few pieces.
    pub fn task_rows(&self) -> usize {
        self.rows_in(3)
    }

    fn rows_in(&self, pieces: u64) -> usize {
        let by_time = pieces * Self::PIECE_NANOS / self.nanos_per_row.load(Relaxed).max(1);
        let by_size = pieces * Self::PIECE_BYTES / self.bytes_per_row.load(Relaxed).max(1);
        by_time.min(by_size).min(8 * self.most_rows.load(Relaxed)).clamp(1, Self::MOST_ROWS)
            as usize
    }

    /// Whether a batch of `total` rows is best left to one thread. Threads then work on batches of
    /// their own, and neither wait for each other nor copy pieces together.
    pub fn is_one_task(&self, total: usize) -> bool {
        total <= self.task_rows() && !self.waits.load(Relaxed)
    }

    pub fn piece_of_batch(&self, total: usize) -> usize {
        if self.is_one_task(total) { total.max(1) } else { self.piece_of(total) }
    }

    /// The size of equal pieces that together make `total` rows.
    pub fn piece_of(&self, total: usize) -> usize {
        let most_pieces = 8 * super::default_threads();
        let rows = if self.most_rows.load(Relaxed) == 0 {
            total.div_ceil(most_pieces)
        } else {
            self.rows()
        };
        // Each waiting piece takes a thread, and a piece's requests go out together.
        let fewest = if self.waits.load(Relaxed) { total / most_pieces } else { 0 };
        let rows = rows.max(fewest);
        total.div_ceil(((total + rows / 2) / rows.max(1)).max(1)).max(1)
    }
}
