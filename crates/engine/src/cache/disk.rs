//! What caches share with the other readers and writers of local files.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, Result};

/// The folder at `path`, whatever the working folder later becomes.
pub(super) fn local_folder(path: &Path) -> Result<PathBuf> {
    // `pathlib` drops one of a URL's slashes.
    let text = path.to_string_lossy();
    if ["://", "http:/", "https:/"].into_iter().any(|mark| text.contains(mark)) {
        return Err(Error::plan("the path must be a folder on a local or mounted disk")
            .remedy("Copy the folder to or from the bucket with the bucket's own tools"));
    }
    Ok(std::path::absolute(path)?)
}

/// Reads what the page cache holds, and fails with `WouldBlock` rather than wait for the disk.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn read_cached(file: &File, out: &mut [u8], offset: u64) -> io::Result<usize> {
    use std::os::fd::AsRawFd;
    let vector = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
    // SAFETY: the descriptor is open, and the one vector describes `out`.
    let count =
        unsafe { libc::preadv2(file.as_raw_fd(), &vector, 1, offset as _, libc::RWF_NOWAIT) };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn read_cached(_file: &File, _out: &mut [u8], _offset: u64) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The error of a write, with a remedy where there is one.
pub fn write_error(error: io::Error) -> Error {
    use io::ErrorKind::{AlreadyExists, FileTooLarge, NotADirectory, QuotaExceeded, StorageFull};
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => {
            Error::new(ErrorKind::Io, format!("no room on the disk: {error}"))
                .remedy("Free some space, or give a folder on a larger disk")
        }
        AlreadyExists | NotADirectory => {
            Error::new(ErrorKind::Io, "a file is in the way of this folder")
                .remedy("Give another path")
        }
        _ => error.into(),
    }
}
