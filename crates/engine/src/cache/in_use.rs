//! The caches of one run, and telling them what the run reads.

use std::cell::RefCell;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::filling::Filling;
use crate::runtime::activity::Context;
use crate::sync::Mutex;
use crate::{Column, Result, Value};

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

thread_local! {
    static LISTENER: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Runs `work`, and lists the files that it reads on this thread, for a pass in another process.
pub fn files_read_by<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    let outer = LISTENER.replace(Some(Vec::new()));
    (work(), LISTENER.replace(outer).unwrap_or_default())
}

/// Tells the caches that this thread's pass is filling about a file, before it is read.
pub fn note_file(path: &str) {
    LISTENER
        .with_borrow_mut(|listener| listener.iter_mut().for_each(|files| files.push(path.into())));
    for filling in Context::with_run(|run| run.caches.filling()).into_iter().flatten() {
        filling.store.sources.note(path);
    }
}

/// Notes the local files that these elements name, since code that the engine cannot see into may
/// read them, as `cv2.imread` does.
pub fn note_files_named_in(column: &Column) {
    const LONGEST_PATH: usize = 4096;
    if Context::with_run(|run| run.caches.filling().is_empty()).unwrap_or(true) {
        return;
    }
    for row in 0..column.len() {
        column.get(row).for_each_leaf(&mut |leaf| {
            if matches!(leaf, Value::Str(_) | Value::Bytes(_))
                && leaf.as_bytes().is_ok_and(|text| text.len() <= LONGEST_PATH)
                && let Ok(path) = leaf.as_str()
                && Path::new(path).is_file()
            {
                note_file(path);
            }
        });
    }
}
