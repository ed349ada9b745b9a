//! Aligned memory that is reused, because fresh pages cost more than most kernels.

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::sync::Mutex;
use indicatif::HumanBytes;

use crate::runtime::PerProcess;
use crate::{Error, ErrorKind, Result};

/// What JAX and AVX-512 want.
pub const ALIGNMENT: usize = 64;
/// The most that the pool keeps, unless a pass has a smaller memory budget.
pub const POOL_BYTES: usize = 256 << 20;
/// Below this size the system allocator is as quick as the pool.
const SMALLEST_POOLED: usize = 16 << 10;
/// Up to this size, glibc's `malloc` takes from a cache of the thread's own, and `calloc` locks.
const LARGEST_TINY: usize = 1024 - ALIGNMENT;
/// A larger block does not stay in a core's cache.
const LARGEST_CACHED: usize = 1 << 20;
const MOST_BLOCKS: usize = 1024;

static POOL: PerProcess<Mutex<Pool>> = PerProcess::new();
static POOL_LIMIT: AtomicUsize = AtomicUsize::new(POOL_BYTES);
static POOL_STRETCH: AtomicUsize = AtomicUsize::new(0);

/// The pool keeps `bytes`, and up to `stretched` if that is what a few of its blocks take.
pub(crate) fn limit_pool(bytes: usize, stretched: usize) {
    POOL_LIMIT.store(bytes, Relaxed);
    POOL_STRETCH.store(stretched, Relaxed);
}

/// Frees what the pool has stretched to keep.
pub(crate) fn trim_pool() {
    let evicted = POOL.get().lock().evict(POOL_LIMIT.load(Relaxed));
    drop(evicted);
}

/// Frees the blocks that have lain unused since the last call, and says whether there were any.
pub(crate) fn free_unused() -> bool {
    let mut pool = POOL.get().lock();
    let count = pool.blocks.iter().take_while(|block| block.is_unused).count();
    let unused: Vec<_> = pool.blocks.drain(..count).collect();
    pool.bytes -= unused.iter().map(|block| block.capacity).sum::<usize>();
    pool.blocks.iter_mut().for_each(|block| block.is_unused = true);
    drop(pool);
    !unused.is_empty()
}

/// Free blocks, oldest first.
#[derive(Default)]
struct Pool {
    blocks: VecDeque<Block>,
    bytes: usize,
}

impl Pool {
    /// Prefers a block that this thread wrote last. Taking one over from another core's cache can
    /// cost as much as filling it, so small blocks are shared only when there are many to spare.
    fn take(&mut self, capacity: usize) -> Option<Block> {
        let (writer, fits) = (this_thread(), |block: &Block| block.capacity == capacity);
        let own = self.blocks.iter().rposition(|block| fits(block) && block.writer == writer);
        let index = own.or_else(|| {
            let spare = self.blocks.iter().filter(|block| fits(block)).count();
            self.blocks.iter().position(fits).filter(|_| capacity > LARGEST_CACHED || spare > 16)
        })?;
        self.bytes -= capacity;
        self.blocks.remove(index).map(|mut block| {
            (block.writer, block.is_unused) = (writer, false);
            block
        })
    }

    /// Returns what no longer fits, to be freed outside the lock.
    fn put(&mut self, block: Block) -> Vec<Block> {
        self.bytes += block.capacity;
        self.blocks.push_back(block);
        let mut limit = POOL_LIMIT.load(Relaxed);
        if self.bytes > limit {
            let largest = self.blocks.iter().map(|block| block.capacity).max().unwrap_or(0);
            limit = limit.max(largest.saturating_mul(8).min(POOL_STRETCH.load(Relaxed)));
        }
        self.evict(limit)
    }

    fn evict(&mut self, limit: usize) -> Vec<Block> {
        let mut evicted = Vec::new();
        while self.bytes > limit || self.blocks.len() > MOST_BLOCKS {
            // A crowd of small blocks must not push out a batch's, which costs the most to make.
            let small = self.blocks.iter().position(|block| block.capacity <= LARGEST_CACHED);
            let index = small.filter(|_| self.bytes <= limit).unwrap_or(0);
            let Some(oldest) = self.blocks.remove(index) else { break };
            self.bytes -= oldest.capacity;
            evicted.push(oldest);
        }
        evicted
    }
}

struct Block {
    base: NonNull<u8>,
    capacity: usize,
    writer: usize,
    is_unused: bool,
}

fn this_thread() -> usize {
    thread_local! {
        static MARK: u8 = const { 0 };
    }
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

// SAFETY: a block is plain memory with one owner.
unsafe impl Send for Block {}
// SAFETY: a shared block gives no access to its memory.
unsafe impl Sync for Block {}

impl Block {
    /// Aligned by hand, so that the allocator can hand out untouched zero pages.
    fn layout(capacity: usize) -> Option<Layout> {
        Layout::array::<u8>(capacity.checked_add(ALIGNMENT)?).ok()
    }

    fn allocate(capacity: usize) -> Option<Self> {
        let layout = Self::layout(capacity)?;
        // SAFETY: the layout is at least `ALIGNMENT` bytes, so never empty, and no more than those
        // it has are written.
        let base = unsafe {
            if capacity <= LARGEST_TINY {
                // The compiler would fuse the two calls into `calloc`.
                let base = NonNull::new(std::hint::black_box(alloc::alloc(layout)))?;
                base.write_bytes(0, layout.size());
                base
            } else {
                NonNull::new(alloc::alloc_zeroed(layout))?
            }
        };
        #[cfg(target_os = "linux")]
        if capacity >= 4 << 20 {
            let skip = base.as_ptr().align_offset(4096);
            // SAFETY: the range lies within the allocation, and the advice changes no contents.
            unsafe {
                libc::madvise(base.as_ptr().add(skip).cast(), capacity - skip, libc::MADV_HUGEPAGE)
            };
        }
        Some(Self { base, capacity, writer: this_thread(), is_unused: false })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let layout = Self::layout(self.capacity).expect("it was allocated with this layout");
        // SAFETY: `base` came from the global allocator with this layout.
        unsafe { alloc::dealloc(self.base.as_ptr(), layout) }
    }
}

/// Owned, 64-byte aligned bytes. A new buffer holds leftovers: write all of it.
pub struct Buffer {
    block: Option<Block>,
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: `start` points into `block`, which the buffer owns alone.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer can only be read.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn new(len: usize) -> Result<Self> {
        let block = if len < SMALLEST_POOLED {
            Block::allocate(len)
        } else {
            // Four sizes to each doubling, so that similar requests share blocks.
            len.checked_next_multiple_of(1 << (len.ilog2() - 2)).and_then(|capacity| {
                let reused = POOL.get().lock().take(capacity);
                reused.or_else(|| Block::allocate(capacity))
            })
        };
        let block = block.ok_or_else(|| {
            Error::new(ErrorKind::Memory, format!("cannot allocate {}", HumanBytes(len as u64)))
                .remedy("Use smaller arrays or batches")
        })?;
        // SAFETY: the block has `ALIGNMENT` spare bytes for this offset.
        let start = unsafe { block.base.add(block.base.align_offset(ALIGNMENT)) };
        Ok(Self { block: Some(block), start, len })
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Shares the buffer without a copy. It returns to the pool with its last slice.
    pub fn into_bytes(self) -> bytes::Bytes {
        bytes::Bytes::from_owner(self)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the block holds `len` bytes from `start`, initialized when it was allocated.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(block) = self.block.take().filter(|block| block.capacity >= SMALLEST_POOLED) {
            let evicted = POOL.get().lock().put(block);
            drop(evicted);
        }
    }
}
