//! What real calls are seen to do, where the function's code could not be proved.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use headrace_engine::Value;
use headrace_engine::cache::{self, Access};
use headrace_engine::sync::Mutex;
use pyo3::prelude::*;

use crate::interpreter::{self, Callback, activity_of_others};
use crate::processes::thread_io;
use crate::storing::OPENINGS;
use crate::values::PyObject;

/// This many calls are watched in any case, and all that fill a cache.
const FIRST_CALLS: usize = 16;

#[derive(Default)]
pub struct Watch {
    /// Such a function has few calls, and is watched only for a cache.
    pub is_nested: bool,
    calls: AtomicUsize,
    /// Whether other threads have kept it from telling who drew.
    was_unsure: AtomicBool,
    /// The consumer's thread, from the start of a pass until it gets its first element.
    waiting: AtomicU64,
    drawn: Mutex<Option<String>>,
    /// The randomness that its code shows, once that has been asked in this pass.
    shown: Mutex<Option<Option<String>>>,
    unexplained_reads: AtomicUsize,
}

impl Watch {
    pub fn new(is_nested: bool) -> Self {
        Self { is_nested, ..Self::default() }
    }

    pub fn begin_pass(&self) {
        self.waiting.store(interpreter::thread_identifier(), Relaxed);
        *self.shown.lock() = None;
    }

    pub fn note_delivery(&self) {
        self.waiting.store(0, Relaxed);
    }

    pub fn is_early(&self) -> bool {
        self.calls.load(Relaxed) < FIRST_CALLS && (!self.is_nested || cache::is_filling())
    }

    pub fn note_drawn(&self, generator: Option<String>) {
        let mut drawn = self.drawn.lock();
        *drawn = drawn.take().or(generator);
    }

    pub fn randomness(&self, function: &Callback) -> Option<String> {
        let known = self.shown.lock().clone();
        let shown = known.unwrap_or_else(|| {
            let ask =
                |py: Python<'_>| function.get(py)?.call_method0("outside_randomness")?.extract();
            let found: Option<String> = interpreter::attach(ask).ok().flatten();
            *self.shown.lock() = Some(found.clone());
            found
        });
        shown.or_else(|| self.drawn.lock().clone())
    }

    /// Runs `calls`, and also gives the generators that they were seen to draw from.
    pub fn around<T>(
        &self,
        function: &Callback,
        calls: impl FnOnce() -> T,
    ) -> (T, HashSet<String>) {
        let is_wanted = (self.is_early() || cache::is_filling()) && self.drawn.lock().is_none();
        let is_first = self.calls.fetch_add(1, Relaxed) == 0;
        if !is_wanted {
            return (calls(), HashSet::new());
        }
        let waiting = Some(self.waiting.load(Relaxed)).filter(|thread| *thread != 0);
        // That is slow, and only a cache must know.
        let closely = self.was_unsure.load(Relaxed) && cache::is_filling();
        let observation = interpreter::attach(|py| {
            let how = (wrap_pyfunction!(activity_of_others, py)?, waiting, closely, is_first);
            Ok(function.get(py)?.call_method1("observe", how)?.unbind())
        });
        let result = calls();
        let seen = observation.and_then(|observation| {
            interpreter::attach(move |py| observation.into_bound(py).call_method0("end")?.extract())
        });
        let (drawn, is_unsure): (HashSet<String>, bool) = seen.unwrap_or_default();
        self.was_unsure.fetch_or(is_unsure, Relaxed);
        self.note_drawn(drawn.iter().min().cloned());
        (result, drawn)
    }

    /// Runs `calls`, and notes if they keep reading from the system though nothing that they were
    /// given `names_files`, and Python opens none.
    pub fn reading<T>(&self, names_files: bool, calls: impl FnOnce() -> T) -> T {
        /// A library may read about the machine when it is first used.
        const TOLERATED: usize = 1;
        let before = (!names_files && cache::is_filling()).then(thread_io).flatten();
        let Some(before) = before else { return calls() };
        let openings = OPENINGS.get();
        let (result, notes) = cache::notes_of(calls);
        // Asking is one read itself.
        let has_read = thread_io().is_some_and(|after| after.reads > before.reads + 1);
        if has_read
            && notes.is_empty()
            && OPENINGS.get() == openings
            && self.unexplained_reads.fetch_add(1, Relaxed) >= TOLERATED
        {
            cache::note(Access::Unnamed, "reads files that neither it nor its elements name");
        }
        result
    }
}

/// Has the caches that are filling depend on the files that these elements name, if there are any.
pub fn note_paths_in(rows: &[Value]) -> bool {
    let mut has_any = false;
    for row in rows.iter().filter(|_| cache::is_filling()) {
        row.for_each_leaf(&mut |leaf| has_any |= note_paths(leaf));
    }
    has_any
}

fn note_paths(leaf: &Value) -> bool {
    const LONGEST_PATH: usize = 4096;
    match leaf {
        Value::Str(_) | Value::Bytes(_)
            if leaf.as_bytes().is_ok_and(|it| it.len() <= LONGEST_PATH) =>
        {
            leaf.as_str().is_ok_and(cache::note_path)
        }
        Value::Objects(objects) => note_paths_in(&objects.items),
        Value::Opaque(opaque) if opaque.type_name().ends_with("Path") => {
            let object = leaf.opaque::<PyObject>().map(|it| &it.object);
            let text = object.map(|it| interpreter::attach(|py| Ok(it.bind(py).to_string())));
            text.is_some_and(|text| text.is_ok_and(|text| cache::note_path(&text)))
        }
        _ => false,
    }
}
