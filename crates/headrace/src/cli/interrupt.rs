//! Ctrl-C, and the request to terminate.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use headrace_engine::{Error, ErrorKind, Result, catch_panic};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

extern "C" fn note_signal(_signal: libc::c_int) {
    INTERRUPTED.store(true, Relaxed);
}

pub fn check() -> Result<()> {
    match INTERRUPTED.load(Relaxed) {
        true => Err(Error::new(ErrorKind::Cancelled, "interrupted")),
        false => Ok(()),
    }
}

/// Runs `work` on another thread, so that a signal ends the wait even if it is stuck in a read.
/// Work that `has_drafts` is given a while to remove them.
pub fn guard<T: Send + 'static>(
    has_drafts: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    const SIGNALS: [libc::c_int; 2] = [libc::SIGINT, libc::SIGTERM];
    let handler = note_signal as extern "C" fn(libc::c_int) as libc::sighandler_t;
    INTERRUPTED.store(false, Relaxed);
    // SAFETY: the handler only stores to an atomic, which is safe at any moment.
    let earlier = SIGNALS.map(|signal| unsafe { libc::signal(signal, handler) });
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(catch_panic(work)));
    let patience = Duration::from_millis(if has_drafts { 5000 } else { 100 });
    let result = loop {
        match (receiver.recv_timeout(Duration::from_millis(20)), check()) {
            (Ok(result), _) => break result,
            (_, Err(error)) => break receiver.recv_timeout(patience).unwrap_or(Err(error)),
            (Err(RecvTimeoutError::Timeout), _) => {}
            (Err(error), _) => break Err(Error::internal(error)),
        }
    };
    for (signal, handler) in SIGNALS.into_iter().zip(earlier) {
        // SAFETY: this is the handler that the signal had before.
        unsafe { libc::signal(signal, handler) };
    }
    result
}
