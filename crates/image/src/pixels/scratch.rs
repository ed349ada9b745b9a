//! Working memory that stays with its thread, and so in that core's cache.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use headrace_engine::{Buffer, Result};

/// Larger blocks would not stay in the cache anyway, and go back to the engine's pool.
const LARGEST_KEPT: usize = 2 << 20;
const SMALLEST: usize = 64 << 10;
const MOST_KEPT: usize = 6;

thread_local! {
    static FREE: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

/// Aligned bytes that hold leftovers.
pub struct Scratch {
    buffer: Option<Buffer>,
    len: usize,
}

impl Scratch {
    pub fn new(len: usize) -> Result<Self> {
        let kept = FREE.with_borrow_mut(|free| {
            let newest = free.iter().rposition(|buffer| buffer.len() >= len)?;
            Some(free.remove(newest))
        });
        let capacity = if len > LARGEST_KEPT { len } else { len.next_power_of_two().max(SMALLEST) };
        Ok(Self { buffer: Some(kept.map_or_else(|| Buffer::new(capacity), Ok)?), len })
    }
}

impl Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.buffer.as_ref().map_or(&[], |buffer| &buffer[..self.len])
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.buffer.as_mut().map_or(&mut [], |buffer| &mut buffer[..self.len])
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Some(buffer) = self.buffer.take().filter(|buffer| buffer.len() <= LARGEST_KEPT) else {
            return;
        };
        FREE.with_borrow_mut(|free| {
            if free.len() == MOST_KEPT {
                free.remove(0);
            }
            free.push(buffer);
        });
    }
}
