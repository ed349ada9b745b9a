//! Sharing out the process's limit on open files, so that a good part is left for its other work.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[cfg(unix)]
fn limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 256, rlim_max: 256 };
    // SAFETY: the pointer is to a live `rlimit`, which a failed call leaves as it is.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

#[cfg(not(unix))]
fn limit() -> usize {
    8192
}

/// How many requests may be in flight, each on a socket.
pub(crate) fn most_requests() -> usize {
    (limit() / 8 * 3).clamp(1, 384)
}

static LEASED: AtomicUsize = AtomicUsize::new(0);

/// Leave to keep a file or a connection open between reads. A reader without one opens it anew
/// for each block.
pub(crate) struct Lease(());

impl Lease {
    pub fn take() -> Option<Self> {
        let (others, lease) = (LEASED.fetch_add(1, Relaxed), Self(()));
        (others < limit() / 4).then_some(lease)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        LEASED.fetch_sub(1, Relaxed);
    }
}
