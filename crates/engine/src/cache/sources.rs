//! The files that are read while a cache fills, such as by `read_file` in a `map`. No plan names
//! them, so the cache remembers them, and is stale once one has changed.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::Result;
use crate::runtime::pool;
use crate::sync::Mutex;

type Stamper = fn(&str) -> Result<u64>;

static STAMPER: OnceLock<Stamper> = OnceLock::new();

/// Sets the function that gives a hash which changes whenever the file at a path does.
pub fn set_stamper(stamper: Stamper) {
    STAMPER.get_or_init(|| stamper);
}

/// A file that cannot be found has a stamp too, so that its return is noticed.
fn stamp(path: &str) -> u64 {
    STAMPER.get().and_then(|stamper| stamper(path).ok()).unwrap_or(0)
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

    pub fn note(&self, path: &str) {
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
