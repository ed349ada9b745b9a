//! Running engine code that may wait, for Python's own threads.

use std::cell::Cell;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use headrace_engine::runtime::activity::Context;
use headrace_engine::runtime::{Run, spawn_feeder, with_interrupts};
use headrace_engine::{Error, Result, catch_panic, plan};
use pyo3::prelude::*;

use crate::errors::Raise;
use crate::interpreter;

/// How long to wait before looking for Ctrl-C, or whether a pass was abandoned.
pub const SLICE: Duration = Duration::from_millis(50);

/// Runs `work`, which does not take long, without the GIL.
pub fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(|| catch_panic(work)).raise()
}

thread_local! {
    static IS_HANDLING_SIGNALS: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, which takes long only if a server is slow, without the GIL. Python's signal
/// handlers run during such a wait, and one that raises ends it.
pub fn released_with_signals<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    let handle_signals = || {
        let outer = IS_HANDLING_SIGNALS.replace(true);
        let outcome = interpreter::attach(|py| py.check_signals());
        IS_HANDLING_SIGNALS.set(outer);
        outcome
    };
    py.detach(|| with_interrupts(handle_signals, || catch_panic(work))).raise()
}

/// Whether a signal handler runs within [`released_with_signals`], whose locks this thread holds.
pub fn is_handling_signals() -> bool {
    IS_HANDLING_SIGNALS.get()
}

/// Runs `work`, which may take any time, on another thread. Ctrl-C cancels it and returns at once.
pub fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    // A step's function is stopped by its own pass, and after exit no other thread enters Python.
    if plan::is_in_callback() || interpreter::is_exiting() {
        return released(py, work);
    }
    let (errand, (sender, mut receiver)) = (Run::errand(), mpsc::sync_channel(1));
    let context = Context::of(&errand);
    spawn_feeder(move || _ = sender.send(context.enter(|| catch_panic(work)))).raise()?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SLICE)) {
            Err(RecvTimeoutError::Timeout) => {
                py.check_signals().inspect_err(|_| errand.cancel())?
            }
            outcome => return outcome.map_err(Error::internal).flatten().raise(),
        }
    }
}
