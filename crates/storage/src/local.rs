//! The local file system. Nothing is mapped into memory, so a file that shrinks is only an error.

use std::fs;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use headrace_engine::cache::disk::read_cached;
use headrace_engine::positioned::FileExt;
use headrace_engine::random::mix;
use headrace_engine::runtime::{PerProcess, pool};
use headrace_engine::{Buffer, Error, ErrorKind, Result};

use crate::entry::Entry;
use crate::path::join;
use crate::stat::{Stat, changed};

pub(crate) fn os_path(path: &str) -> &Path {
    Path::new(if path.is_empty() { "." } else { path.strip_prefix("file://").unwrap_or(path) })
}

/// Lets other threads compute meanwhile, but only so many wait at once: each holds a descriptor.
pub(crate) fn wait_for_disk<T>(wait: impl FnOnce() -> T) -> T {
    const MOST_WAITING: usize = 32;
    static WAITING: PerProcess<AtomicUsize> = PerProcess::new();
    let has_room = WAITING.get().fetch_add(1, Relaxed) < MOST_WAITING;
    let result = if has_room { pool::blocking(wait) } else { wait() };
    WAITING.get().fetch_sub(1, Relaxed);
    result
}

pub(crate) fn not_a_file() -> Error {
    Error::new(ErrorKind::Io, "this is a folder, not a file")
        .remedy("Name the files in it, with a pattern such as folder/*")
}

pub(crate) fn stat_of(metadata: &fs::Metadata) -> Result<Stat> {
    if metadata.is_dir() {
        return Err(not_a_file());
    }
    if !metadata.is_file() {
        return Err(Error::new(ErrorKind::Io, "this is a pipe or a device, not a file")
            .remedy("Save its contents to a file, or read it with from_generator"));
    }
    let modified = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    #[cfg(unix)]
    let touched = {
        use std::os::unix::fs::MetadataExt;
        (metadata.ctime() as u64).wrapping_mul(1_000_000_000) ^ metadata.ctime_nsec() as u64
    };
    #[cfg(not(unix))]
    let touched = 0;
    Ok(Stat { size: metadata.len(), version: modified.as_nanos() as u64, touched })
}

pub(crate) fn stat(path: &str) -> Result<Stat> {
    stat_of(&fs::metadata(os_path(path))?)
}

pub(crate) fn inode(path: &str) -> Result<u64> {
    let metadata = fs::metadata(os_path(path))?;
    // Numbers are used again, but not at the same instant.
    let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    #[cfg(unix)]
    let number = std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let number = 0;
    Ok(mix(number, born.unwrap_or_default().as_nanos() as u64))
}

/// An open file.
pub(crate) struct Handle {
    file: fs::File,
    pub stat: Stat,
}

impl Handle {
    pub fn open(path: &str) -> Result<Self> {
        let mut options = fs::OpenOptions::new();
        // Opening a pipe would otherwise wait for a writer.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
        let file = options.read(true).open(os_path(path))?;
        Ok(Self { stat: stat_of(&file.metadata()?)?, file })
    }

    /// Fails if the file is no longer as it was in `stat`.
    pub fn check_unchanged(&self) -> Result<()> {
        stat_of(&self.file.metadata()?)?.check_same_as(self.stat)
    }

    /// Fills `out` from `offset`.
    pub fn read_at(&self, out: &mut [u8], offset: u64) -> Result<()> {
        let mut filled = read_cached(&self.file, out, offset).unwrap_or(0);
        while filled < out.len() {
            let (rest, offset) = (&mut out[filled..], offset + filled as u64);
            let mut read = || self.file.read_at(rest, offset);
            let would_wait = self.is_cached(offset) == Some(false);
            match if would_wait { wait_for_disk(read) } else { read() } {
                Ok(0) => return Err(changed()),
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Whether the byte at `offset` is in the page cache, if the system can tell.
    pub fn is_cached(&self, offset: u64) -> Option<bool> {
        match read_cached(&self.file, &mut [0], offset) {
            Ok(_) => Some(true),
            Err(error) => (error.kind() == io::ErrorKind::WouldBlock).then_some(false),
        }
    }

    pub fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        let mut buffer = Buffer::new((range.end - range.start) as usize)?;
        self.read_at(&mut buffer, range.start)?;
        Ok(buffer.into_bytes())
    }
}

pub(crate) fn read(path: &str) -> Result<Bytes> {
    let mut handle = Handle::open(path)?;
    if handle.stat.size > 0 {
        return handle.read_range(0..handle.stat.size);
    }
    // The system's own files have contents but no size.
    let mut contents = Vec::new();
    handle.file.read_to_end(&mut contents)?;
    Ok(contents.into())
}

pub(crate) fn children(folder: &str) -> Result<Vec<Entry>> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let name = entry.file_name().into_string().map_err(|name| {
            Error::data(format!("the name {name:?} is not UTF-8")).remedy("Rename the file")
        })?;
        let kind = entry.file_type()?;
        let is_folder = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
        Ok(Entry { path: join(folder, &name), is_folder, stat: None })
    };
    match fs::read_dir(os_path(folder)) {
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
            Err(Error::new(ErrorKind::NotFound, "this is not a folder").remedy("Check the path"))
        }
        entries => entries?.map(describe).collect(),
    }
}
