//! Reading whole files.

use bytes::Bytes;
use headrace_engine::Result;
use headrace_engine::cache::{self, Access};

use crate::path::{is_remote, redact};
use crate::{local, remote};

/// Makes a cache that is being filled depend on a file or a pattern. A path with credentials is
/// never stored.
pub(crate) fn note(access: Access, path: &str) {
    if !is_remote(path) || redact(path) == path {
        cache::note(access, path);
    } else {
        cache::note(Access::Unseen, "reads a URL with credentials");
    }
}

pub(crate) fn note_read(path: &str) {
    note(Access::File, path);
}

/// A whole file. Only a store's own content encoding is undone.
pub fn read(path: &str) -> Result<Bytes> {
    note_read(path);
    read_unnoted(path)
}

/// Like [`read`], for a file that no element depends on, such as an index.
pub fn read_unnoted(path: &str) -> Result<Bytes> {
    let contents = if is_remote(path) { remote::read(path) } else { local::read(path) };
    contents.map_err(|error| error.in_file(redact(path)))
}

/// Whole files. Remote ones are all in flight together.
pub fn read_all(paths: &[&str]) -> Vec<Result<Bytes>> {
    let remote: Vec<_> = paths.iter().copied().filter(|path| is_remote(path)).collect();
    remote.iter().for_each(|path| note_read(path));
    let mut downloads = remote::read_all(&remote).into_iter();
    let next = |path: &&str| match is_remote(path).then(|| downloads.next()).flatten() {
        Some(contents) => contents.map_err(|error| error.in_file(redact(path))),
        None => read(path),
    };
    paths.iter().map(next).collect()
}
