//! Entering Python from the engine's threads, and keeping them out once it exits.

use std::cell::Cell;
use std::ffi::c_long;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use headrace_engine::runtime::{PerProcess, on_retirement};
use headrace_engine::sync::Mutex;
use headrace_engine::{Call, Error, Result, plan};
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyWeakrefReference};
use pyo3::{PyErr, ffi};

use crate::errors;

static EXITING: AtomicBool = AtomicBool::new(false);
/// The engine's threads that are in Python, or on their way in.
static INSIDE: PerProcess<Mutex<Vec<c_long>>> = PerProcess::new();
static ENTRIES: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// How many of [`ENTRIES`] and exits were this thread's.
    static OWN_ENTRIES: Cell<u64> = const { Cell::new(0) };
    /// Python's identifier for this thread, if the thread is the engine's.
    static ENGINE_THREAD: Cell<Option<Option<c_long>>> = const { Cell::new(None) };
}

/// Runs `work` with the GIL. Any thread may call it. What `work` raises comes back as the user's error.
pub fn attach<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    struct Inside(c_long);

    impl Drop for Inside {
        fn drop(&mut self) {
            count_entry();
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
    count_entry();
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

/// Calls `function` on one element, which is spread over its arguments if it `unpacks` tuples.
#[inline]
pub fn call_with<'py>(
    function: &Bound<'py, PyAny>,
    unpacks: bool,
    element: Bound<'py, PyAny>,
    call: &mut Call,
) -> PyResult<Bound<'py, PyAny>> {
    call.scope(|| match element.cast_exact::<PyTuple>() {
        Ok(arguments) if unpacks => function.call1(arguments),
        // SAFETY: both objects are alive, a null ends the arguments, and the result is a new
        // reference. On the stable ABI, `call1` would make a tuple for the one argument.
        _ => unsafe {
            let end = std::ptr::null_mut::<ffi::PyObject>();
            let result =
                ffi::PyObject_CallFunctionObjArgs(function.as_ptr(), element.as_ptr(), end);
            Bound::from_owned_ptr_or_err(function.py(), result)
        },
    })
}

fn count_entry() {
    ENTRIES.fetch_add(1, SeqCst);
    OWN_ENTRIES.set(OWN_ENTRIES.get() + 1);
}

/// A number that changes whenever another of the engine's threads runs Python code.
#[pyfunction]
pub fn activity_of_others() -> u64 {
    let (own, inside) = (ENGINE_THREAD.get().flatten(), INSIDE.get().lock());
    let others = inside.iter().filter(|thread| Some(**thread) != own);
    others
        .map(|thread| cpu_nanos(*thread))
        .fold(ENTRIES.load(SeqCst) - OWN_ENTRIES.get(), u64::wrapping_add)
}

/// The thread must be listed in [`INSIDE`], and that locked.
#[cfg(target_os = "linux")]
fn cpu_nanos(thread: c_long) -> u64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: Python's identifier is the `pthread_t`, and the thread cannot end before it has
    // taken itself off the locked list.
    unsafe {
        if libc::pthread_getcpuclockid(thread as libc::pthread_t, &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
    }
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[cfg(not(target_os = "linux"))]
fn cpu_nanos(_thread: c_long) -> u64 {
    0
}

/// Python's identifier for this thread.
pub fn thread_identifier() -> u64 {
    // SAFETY: it may be called without the GIL.
    unsafe { ffi::PyThread_get_thread_ident() as u64 }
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
