//! Files, wherever they are: on disk, in a bucket or behind HTTP.
//!
//! A path is text. It may hold credentials, so messages and plans show only its [`redact`]ed form.

mod compression;
mod draft;
mod file;
mod glob;
mod local;
mod path;
mod reader;
mod remote;
mod text;
mod window;
mod writer;

use bytes::Bytes;
use headrace_engine::Result;

pub use compression::Compression;
pub use file::File;
pub use glob::{children, files, glob, walk};
pub use path::{is_remote, join, redact};
pub use reader::Reader;
pub use text::TextEncoding;
pub use window::Window;
pub use writer::{Staged, Writer};

/// Something that a listing found.
#[derive(Clone, Debug)]
pub struct Entry {
    pub path: String,
    pub is_folder: bool,
    /// A bucket's listing gives this for free.
    stat: Option<file::Stat>,
}

impl Entry {
    /// The last part of the path.
    pub fn name(&self) -> &str {
        path::base_name(&self.path)
    }

    pub fn is_hidden(&self) -> bool {
        self.name().starts_with('.')
    }
}

/// Makes a cache that is being filled depend on a file. A path with credentials is never stored.
fn note_read(path: &str) {
    if !is_remote(path) || redact(path) == path {
        headrace_engine::cache::note_file(path);
    }
}

/// A whole file, as it is stored.
pub fn read(path: &str) -> Result<Bytes> {
    note_read(path);
    read_unnoted(path)
}

/// Like [`read`], for a file that no element depends on, such as an index.
pub(crate) fn read_unnoted(path: &str) -> Result<Bytes> {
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

/// Replaces a file with `contents`, whole or not at all.
pub fn write(path: &str, contents: &[u8]) -> Result<()> {
    let mut writer = Writer::create(path, Compression::None)?;
    writer.write(contents)?;
    writer.finish()
}
