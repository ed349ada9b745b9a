//! Entering Python from the engine's threads, and keeping them out once it exits.

use std::cell::Cell;
use std::ffi::c_long;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use headrace_engine::runtime::{PerProcess, on_retirement};
use headrace_engine::sync::Mutex;
use headrace_engine::{Error, Result, plan};
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use pyo3::{PyErr, ffi};

use crate::errors;

static EXITING: AtomicBool = AtomicBool::new(false);
/// The engine's threads that are in Python, or on their way in.
static INSIDE: PerProcess<Mutex<Vec<c_long>>> = PerProcess::new();

thread_local! {
    /// Python's identifier for this thread, if the thread is the engine's.
    static ENGINE_THREAD: Cell<Option<Option<c_long>>> = const { Cell::new(None) };
}

/// Runs `work` with the GIL. Any thread may call it. What `work` raises comes back as the user's error.
pub fn attach<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    struct Inside(c_long);

    impl Drop for Inside {
        fn drop(&mut self) {
            let mut inside = INSIDE.get().lock();
            inside
                .iter()
                .position(|thread| *thread == self.0)
                .map(|index| inside.swap_remove(index));
        }
    }

    let is_first = ENGINE_THREAD.get().is_none();
    let thread = ENGINE_THREAD.get().unwrap_or_else(|| {
        // SAFETY: both may be called without the GIL.
        let (state, thread) =
            unsafe { (ffi::PyGILState_GetThisThreadState(), ffi::PyThread_get_thread_ident()) };
        state.is_null().then_some(thread as c_long)
    });
    let _inside = thread.map(|thread| Inside(*INSIDE.get().lock().push_mut(thread)));
    if thread.is_some() && is_exiting() {
        // Nothing is left to do, and an error might be reported from a later exit hook as real.
        return Err(
            Error::cancelled().remedy("Python is exiting; finish with datasets before then")
        );
    }
    ENGINE_THREAD.set(Some(thread));
    if is_first && thread.is_some() {
        // The thread keeps one Python state for life, or `threading.local` would forget it.
        // SAFETY: Python is not finalizing, and the GIL is released straight after it is taken.
        unsafe {
            ffi::PyGILState_Ensure();
            ffi::PyEval_SaveThread();
        }
        on_retirement(free_thread_state);
    }
    Python::attach(|py| {
        plan::in_callback(|| work(py)).map_err(|error| errors::from_python(py, error))
    })
}

/// Gives up the thread's lasting hold on its Python state, which then goes with the GIL.
fn free_thread_state() {
    _ = attach(|_| {
        // SAFETY: it matches the `PyGILState_Ensure` of the first `attach`. The GIL stays held,
        // and so does the state, until this `attach` ends.
        unsafe { ffi::PyGILState_Release(ffi::PyGILState_STATE::PyGILState_LOCKED) };
        Ok(())
    });
}

/// Gets the engine's threads out of Python before it finalizes, which would kill them mid-call.
#[pyfunction]
pub fn shut_down(py: Python<'_>) {
    const GRACE: Duration = Duration::from_millis(100);
    const PATIENCE: Duration = Duration::from_millis(1000);
    EXITING.store(true, SeqCst);
    let start = Instant::now();
    loop {
        let inside = INSIDE.get().lock().clone();
        if inside.is_empty() || start.elapsed() > PATIENCE {
            return;
        }
        for thread in inside.into_iter().filter(|_| start.elapsed() > GRACE) {
            // SAFETY: the GIL is held, and an unknown thread is ignored.
            unsafe { ffi::PyThreadState_SetAsyncExc(thread as _, ffi::PyExc_SystemExit) };
        }
        py.detach(|| std::thread::sleep(Duration::from_millis(2)));
    }
}

pub fn is_exiting() -> bool {
    EXITING.load(SeqCst)
}

/// Whether a loop that calls Python again and again should stop.
pub fn should_stop() -> bool {
    headrace_engine::runtime::check_cancelled().is_err()
        || (is_exiting() && ENGINE_THREAD.get().flatten().is_some())
}

/// A Python object that a plan calls. The `Dataset` holds it strongly and the plan only weakly,
/// so the garbage collector sees every cycle through it.
pub struct Callback(Py<PyWeakrefReference>);

impl Callback {
    pub fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(PyWeakrefReference::new(object)?.unbind()))
    }

    pub fn get<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>, PyErr> {
        self.0.bind(py).upgrade().ok_or_else(|| errors::to_python(Error::cancelled()))
    }
}
