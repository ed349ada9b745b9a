//! The caches of one run, and telling them what the run reads.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::filling::Filling;
use super::sources::Access;
use crate::runtime::activity::Context;
use crate::sync::Mutex;
use crate::{Pass, Plan, Result};

/// The caches that one run reads or fills.
#[derive(Default)]
pub struct InUse {
    fillings: Mutex<Vec<Weak<Filling>>>,
    any: AtomicBool,
}

impl InUse {
    pub(super) fn add(&self, filling: &Arc<Filling>) {
        // Those that were opened earlier come later in the pipeline.
        self.filling().iter().for_each(|later| filling.store.sources.pass_on(&later.store.sources));
        if !filling.store.is_complete() {
            filling.note_named_files();
            let mut fillings = self.fillings.lock();
            fillings.retain(|filling| filling.strong_count() > 0);
            fillings.push(Arc::downgrade(filling));
            self.any.store(true, Relaxed);
        }
    }

    /// Those that were not complete when the run came to them.
    fn filling(&self) -> Vec<Arc<Filling>> {
        if !self.any.load(Relaxed) {
            return Vec::new();
        }
        self.fillings.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Publishes what the run has stored, once all its elements are made.
    pub(crate) fn settle(&self) -> Result<()> {
        self.filling()
            .iter()
            .try_for_each(|filling| filling.settle())
            .map_err(|error| error.in_step("cache"))
    }

    /// Clears their progress bars, when the run is abandoned.
    pub(crate) fn abandon(&self) {
        self.filling().iter().for_each(|filling| filling.store.end_progress());
    }
}

type Notes = Vec<(Access, String)>;

thread_local! {
    static LISTENER: RefCell<Option<Notes>> = const { RefCell::new(None) };
}

/// Runs `work`, and lists what it notes on this thread.
pub fn notes_of<T>(work: impl FnOnce() -> T) -> (T, Notes) {
    let outer = LISTENER.replace(Some(Vec::new()));
    let (result, notes) = (work(), LISTENER.replace(outer).unwrap_or_default());
    LISTENER
        .with_borrow_mut(|outer| outer.iter_mut().for_each(|all| all.extend_from_slice(&notes)));
    (result, notes)
}

/// Whether a note would reach anyone.
pub fn is_listening() -> bool {
    LISTENER.with_borrow(Option::is_some) || is_filling()
}

/// Whether this thread's pass is filling a cache.
pub fn is_filling() -> bool {
    Context::with_run(|run| run.caches.filling().iter().any(|it| !it.store.is_complete()))
        == Some(true)
}

/// Tells the caches that this thread's pass is filling about something, before it is read.
pub fn note(access: Access, text: &str) {
    LISTENER
        .with_borrow_mut(|notes| notes.iter_mut().for_each(|it| it.push((access, text.into()))));
    for filling in Context::with_run(|run| run.caches.filling()).into_iter().flatten() {
        filling.store.sources.note(access, text);
    }
}

pub fn note_file(path: &str) {
    note(Access::File, path);
}

/// Notes the local file or folder that `text` names, if any, since code that the engine cannot see
/// into may read it, as `cv2.imread` does. Tells whether there is one.
pub fn note_path(text: &str) -> bool {
    const LONGEST_PATH: usize = 4096;
    let is_name = text.len() <= LONGEST_PATH && text.contains(char::is_alphanumeric);
    let found = is_name.then(|| std::fs::metadata(text).ok()).flatten();
    let access = found.map(|about| if about.is_dir() { Access::Tree } else { Access::File });
    access.inspect(|access| note(*access, text)).is_some()
}

/// Runs `calls` of the function of `step`, and tells the caches after that step of what they must
/// refuse.
pub(crate) fn on_behalf_of<T>(step: &Plan, pass: &Pass, calls: impl FnOnce() -> T) -> T {
    let fillings = pass.run.caches.filling();
    if fillings.is_empty() {
        return calls();
    }
    let (result, notes) = notes_of(calls);
    let outermost = pass.parents.first().unwrap_or(step);
    for filling in fillings {
        notes.iter().for_each(|(access, what)| filling.note_unseen(outermost, *access, what));
        filling.note_draws(outermost, step);
    }
    result
}
