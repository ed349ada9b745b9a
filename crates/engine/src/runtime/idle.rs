//! Giving back the threads and the memory that have gone unused, so that a process does not stay
//! as large as it was at its busiest.

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::PerProcess;
use crate::data::buffer;

/// How long a spare thread or buffer is kept: far longer than it takes to make again.
pub(super) const KEPT_FOR: Duration = Duration::from_secs(5);
/// Room for the longest chain of steps, and for users' code on top of it.
const STACK_BYTES: usize = 16 << 20;

/// Whether much may have been freed since the allocator's heaps were last trimmed.
static IS_TRIM_DUE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static FAREWELL: Cell<Option<fn()>> = const { Cell::new(None) };
}

/// Has this thread, which is the engine's, call `farewell` if it retires. A host language frees
/// its state for the thread there.
pub fn on_retirement(farewell: fn()) {
    FAREWELL.set(Some(farewell));
}

/// Starts a thread that may run users' code. It retires when `work` returns.
pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    let life = || {
        work();
        FAREWELL.take().inspect(|farewell| farewell());
        note_freed();
    };
    thread.spawn(life).map(drop)
}

/// Has what was just freed go back to the system before long, unless it is used again.
pub(crate) fn note_freed() {
    IS_TRIM_DUE.store(true, Relaxed);
}

/// Starts the thread that frees unused memory, unless it is running.
pub(crate) fn start_sweeper() {
    static STARTED: PerProcess<AtomicBool> = PerProcess::new();
    if !STARTED.get().swap(true, Relaxed) {
        // Without the thread, memory is only kept for longer.
        _ = std::thread::Builder::new().name("headrace-sweep".into()).spawn(sweep);
    }
}

fn sweep() {
    let mut pause = KEPT_FOR;
    loop {
        std::thread::sleep(pause);
        let start = Instant::now();
        if buffer::free_unused() | IS_TRIM_DUE.swap(false, Relaxed) {
            trim_heaps();
        }
        // Trimming locks each heap in turn, so it is held to a small share of the time. But the long
        // sweep after a burst must not put off the next, which frees the rest, for minutes.
        pause = (200 * start.elapsed()).clamp(KEPT_FOR, 3 * KEPT_FOR);
    }
}

/// glibc keeps the free pages between live allocations, in up to eight heaps for each core.
fn trim_heaps() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it may be called from any thread, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
