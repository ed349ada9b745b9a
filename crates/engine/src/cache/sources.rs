//! What is read while a cache fills, such as by `read_file` in a `map`. No plan names it, so the
//! cache remembers it, and is stale once any of it has changed.

use std::collections::HashMap;
use std::fs::{self, DirEntry};
use std::path::Path;
use std::sync::OnceLock;
use std::time::UNIX_EPOCH;

use crate::Result;
use crate::random::{hash_bytes, mix};
use crate::runtime::pool;
use crate::sync::Mutex;

/// How code has come to depend on something outside its pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It reads a file.
    File,
    /// It may read any file beneath a local folder.
    Tree,
    /// It lists a local folder.
    Listing,
    /// It lists the files that match a pattern.
    Pattern,
    /// It writes a file, which is therefore not among its inputs.
    Written,
    /// It does what no stamp can cover. The text says what, and follows "it".
    Unseen,
    /// As `Unseen`, unless the functions name files, which would explain it.
    Unnamed,
}

impl Access {
    pub const ALL: [Self; 7] = [
        Self::File,
        Self::Tree,
        Self::Listing,
        Self::Pattern,
        Self::Written,
        Self::Unseen,
        Self::Unnamed,
    ];

    /// What a stored name begins with. No path holds a null character.
    fn prefix(self) -> &'static str {
        match self {
            Self::Tree => "\0tree ",
            Self::Listing => "\0listing ",
            Self::Pattern => "\0pattern ",
            _ => "",
        }
    }
}

type Stamper = fn(&str) -> Result<u64>;
type Lister = fn(&str) -> Result<Vec<String>>;

static STAMPER: OnceLock<Stamper> = OnceLock::new();
static LISTER: OnceLock<Lister> = OnceLock::new();

/// Sets the function that gives a hash which changes whenever the file at a path does.
pub fn set_stamper(stamper: Stamper) {
    STAMPER.get_or_init(|| stamper);
}

/// Sets the function that gives the sorted paths which match a pattern.
pub fn set_lister(lister: Lister) {
    LISTER.get_or_init(|| lister);
}

/// The stamp of a file, or of a stored name. What cannot be found has one too, so that its
/// coming is noticed.
pub fn stamp(name: &str) -> u64 {
    let after = |access: Access| name.strip_prefix(access.prefix());
    if let Some(folder) = after(Access::Tree) {
        tree_stamp(Path::new(folder), 0)
    } else if let Some(folder) = after(Access::Listing) {
        entries(Path::new(folder)).map(|entry| name_hash(&entry)).fold(0, u64::wrapping_add)
    } else if let Some(pattern) = after(Access::Pattern) {
        let paths = LISTER.get().and_then(|lister| lister(pattern).ok()).unwrap_or_default();
        paths.iter().fold(0, |all, path| mix(all, hash_bytes(path.as_bytes())))
    } else {
        STAMPER.get().and_then(|stamper| stamper(name).ok()).unwrap_or(0)
    }
}

fn name_hash(entry: &DirEntry) -> u64 {
    hash_bytes(entry.file_name().as_encoded_bytes())
}

/// Those that are data: not hidden, and left by neither a cache nor Python.
fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        !(name.starts_with('.') || name.ends_with(".headrace") || name == "__pycache__")
    })
}

fn tree_stamp(folder: &Path, links: u32) -> u64 {
    /// Links to folders may go round in a circle.
    const MOST_LINKS: u32 = 2;
    let of = |entry: DirEntry| {
        let (path, is_link) = (entry.path(), entry.file_type().ok()?.is_symlink());
        let (about, links) = (fs::metadata(&path).ok()?, links + u32::from(is_link));
        let contents = if about.is_dir() {
            Some(links)
                .filter(|&links| links <= MOST_LINKS)
                .map(|links| tree_stamp(&path, links))?
        } else {
            let time = about.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
            mix(about.len(), time.as_nanos() as u64)
        };
        // A folder with no data in it, such as a cache's, makes no difference.
        (contents != 0).then(|| mix(name_hash(&entry), contents))
    };
    entries(folder).filter_map(of).fold(0, u64::wrapping_add)
}

pub(super) fn are_unchanged(files: &[(String, u64)]) -> Result<bool> {
    let same =
        |files: &[(String, u64)]| Ok(files.iter().all(|(name, known)| stamp(name) == *known));
    pool::map(files.chunks(64).collect(), same)
        .into_iter()
        .try_fold(true, |all, same| Ok(all && same?))
}

pub(super) struct Sources {
    /// A tree has no stamp until one is needed, since the pipeline may write beneath it.
    names: Mutex<HashMap<String, Option<u64>>>,
    /// A cache in memory does not look at files. It keeps the names for a file cache after it.
    stamps: bool,
}

impl Sources {
    pub fn new(stamps: bool) -> Self {
        Self { names: Mutex::default(), stamps }
    }

    pub fn note(&self, access: Access, text: &str) {
        match access {
            Access::Unseen | Access::Unnamed => {}
            Access::Written => _ = self.names.lock().remove(text),
            _ => self.add(&format!("{}{text}", access.prefix())),
        }
    }

    fn add(&self, name: &str) {
        // It is listed first, since stamping a pattern notes that pattern again.
        let is_new = {
            let mut names = self.names.lock();
            !names.contains_key(name) && names.insert(name.into(), None).is_none()
        };
        if is_new && self.stamps && !name.starts_with(Access::Tree.prefix()) {
            let found = stamp(name);
            self.names.lock().entry(name.into()).and_modify(|known| *known = Some(found));
        }
    }

    pub fn extend(&self, files: impl IntoIterator<Item = (String, u64)>) {
        let mut known = self.names.lock();
        for (name, stamp) in files {
            known.entry(name).or_default().get_or_insert(stamp);
        }
    }

    pub fn list(&self) -> Vec<(String, u64)> {
        let known = Vec::from_iter(self.names.lock().clone());
        let list: Vec<_> = known
            .into_iter()
            .map(|(name, known)| (known.unwrap_or_else(|| stamp(&name)), name))
            .map(|(stamp, name)| (name, stamp))
            .collect();
        self.extend(list.iter().filter(|(name, _)| name.starts_with('\0')).cloned());
        list
    }

    /// Passes the names on to `other`, which is made from the same elements.
    pub fn pass_on(&self, other: &Self) {
        if other.stamps {
            let names = Vec::from_iter(self.names.lock().keys().cloned());
            names.iter().for_each(|name| other.add(name));
        }
    }
}
