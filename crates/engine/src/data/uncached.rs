//! Tells loops which of their output will have left the processor's caches before it is read.
//!
//! Writing that past the caches saves loading it first, and keeps the working memory in them.

use std::cell::Cell;

/// A batch of this size is more than the caches keep for one consumer.
const SMALLEST_BATCH: usize = 16 << 20;

thread_local! {
    /// The first address of the row that is being written, and the one after it.
    static ROW: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Lets `write` fill one of the so many `rows` of a batch.
pub fn write_row<R>(row: &mut [u8], rows: usize, write: impl FnOnce(&mut [u8]) -> R) -> R {
    if row.len().saturating_mul(rows) < SMALLEST_BATCH {
        return write(row);
    }
    let outer = ROW.replace((row.as_ptr().addr(), row.as_ptr().addr() + row.len()));
    let result = write(row);
    ROW.set(outer);
    result
}

/// Only a hint: it changes no result.
#[cfg(target_arch = "x86_64")]
pub fn is_uncached(out: &[u8]) -> bool {
    let (start, end) = ROW.get();
    (start..end).contains(&out.as_ptr().addr())
}
