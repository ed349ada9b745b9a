//! The files that are read while a cache fills, such as by `read_file` in a `map`. No plan names
//! them, so the cache remembers them, and is stale once one has changed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::OnceLock;

use crate::runtime::activity::Context;
use crate::runtime::pool;
use crate::sync::Mutex;
use crate::{Column, Result, Value};

type Stamper = fn(&str) -> Result<u64>;

static STAMPER: OnceLock<Stamper> = OnceLock::new();

thread_local! {
    static LISTENER: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Runs `work`, and lists the files that it reads on this thread, for a pass in another process.
pub fn files_read_by<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    let outer = LISTENER.replace(Some(Vec::new()));
    (work(), LISTENER.replace(outer).unwrap_or_default())
}

/// Sets the function that gives a hash which changes whenever the file at a path does.
pub fn set_stamper(stamper: Stamper) {
    STAMPER.get_or_init(|| stamper);
}

/// A file that cannot be found has a stamp too, so that its return is noticed.
fn stamp(path: &str) -> u64 {
    STAMPER.get().and_then(|stamper| stamper(path).ok()).unwrap_or(0)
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

pub(super) fn are_unchanged(files: &[(String, u64)]) -> Result<bool> {
    let same =
        |files: &[(String, u64)]| Ok(files.iter().all(|(path, known)| stamp(path) == *known));
    pool::map(files.chunks(64).collect(), same)
        .into_iter()
        .try_fold(true, |all, same| Ok(all && same?))
}

pub(super) struct Sources {
    files: Mutex<HashMap<String, u64>>,
    /// A cache in memory is never stale. It keeps the names for a file cache after it.
    stamps: bool,
}

impl Sources {
    pub fn new(stamps: bool) -> Self {
        Self { files: Mutex::default(), stamps }
    }

    fn note(&self, path: &str) {
        if !self.files.lock().contains_key(path) {
            self.extend([(path.to_owned(), if self.stamps { stamp(path) } else { 0 })]);
        }
    }

    pub fn extend(&self, files: impl IntoIterator<Item = (String, u64)>) {
        let mut known = self.files.lock();
        files.into_iter().for_each(|(path, stamp)| _ = known.entry(path).or_insert(stamp));
    }

    pub fn list(&self) -> Vec<(String, u64)> {
        self.files.lock().iter().map(|(path, stamp)| (path.clone(), *stamp)).collect()
    }

    /// Passes the files on to `other`, which is made from the same elements.
    pub fn pass_on(&self, other: &Self) {
        if other.stamps {
            self.list().iter().for_each(|(path, _)| other.note(path));
        }
    }
}
