//! A file that nobody sees until it is whole.
//!
//! One that stays open has no name where the system allows, so it goes with its process however
//! that ends. Elsewhere it is hidden and locked, and the next writer removes those whose lock is
//! free. One that is closed between writes holds no lock, so it has another suffix, and stays.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

use crate::runtime::generation;

const PREFIX: &str = ".headrace-";
const SUFFIX: &str = ".partial";
const CLOSED_SUFFIX: &str = ".tmp";

pub struct Draft {
    folder: PathBuf,
    name: Option<TempPath>,
    generation: u32,
}

fn hidden() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(PREFIX).suffix(SUFFIX).rand_bytes(12);
    builder
}

impl Draft {
    /// The draft, and its file, which must stay open while the draft lives.
    pub fn create(folder: &Path) -> io::Result<(Self, File)> {
        fs::create_dir_all(folder)?;
        sweep(folder);
        let (file, name) = match nameless::create(folder) {
            Some(file) => (file, None),
            None => named(folder).map(|(file, name)| (file, Some(name)))?,
        };
        // Without locks, nothing is swept either.
        _ = file.try_lock();
        Ok((Self { folder: folder.into(), name, generation: generation() }, file))
    }

    /// A draft that takes no descriptor: its writer opens [`Draft::path`] for each write.
    pub fn create_closed(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let file = hidden().suffix(CLOSED_SUFFIX).make_in(folder, |path| File::create_new(path))?;
        let name = Some(file.into_temp_path());
        Ok(Self { folder: folder.into(), name, generation: generation() })
    }

    /// The closed draft that an earlier writer kept under `name`, if it is there. It stays kept.
    pub fn reopen(folder: &Path, name: &str) -> io::Result<Option<Self>> {
        if !name.starts_with(PREFIX) || name.contains(std::path::is_separator) {
            let message = format!("{name:?} is not the name of a draft");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        if !folder.join(name).try_exists()? {
            return Ok(None);
        }
        let name = Some(TempPath::try_from_path(folder.join(name))?);
        let mut draft = Self { folder: folder.into(), name, generation: generation() };
        draft.keep_on_failure();
        Ok(Some(draft))
    }

    /// Where a closed draft is.
    pub fn path(&self) -> &Path {
        self.name.as_deref().expect("a closed draft has a name")
    }

    /// Leaves a closed draft where it is if it is never published, for [`Draft::reopen`].
    pub fn keep_on_failure(&mut self) {
        self.name.iter_mut().for_each(|name| name.disable_cleanup(true));
    }

    /// Gives the open file its name, in place of any other of that name.
    pub fn publish(mut self, file: &File, destination: &Path) -> io::Result<()> {
        if self.name.is_none() {
            let link = hidden().make_in(&self.folder, |path| nameless::link(file, path))?;
            self.name = Some(link.into_temp_path());
        }
        self.publish_closed(destination)?;
        _ = file.unlock();
        Ok(())
    }

    pub fn publish_closed(mut self, destination: &Path) -> io::Result<()> {
        Ok(self.name.take().expect("a closed draft has a name").persist(destination)?)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.generation != generation() {
            // The parent of this fork is still writing it.
            std::mem::forget(self.name.take());
        }
    }
}

fn named(folder: &Path) -> io::Result<(File, TempPath)> {
    loop {
        let (file, name) = hidden().make_in(folder, |path| File::create_new(path))?.into_parts();
        // Another writer may have swept it before it was locked.
        if file.lock().is_err() || name.exists() {
            return Ok((file, name));
        }
    }
}

/// Removes the drafts of dead writers.
pub(super) fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name.to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
            && let Ok(file) = File::options().write(true).open(entry.path())
            && file.try_lock().is_ok()
        {
            _ = fs::remove_file(entry.path());
        }
    }
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::OpenOptionsExt;

    use super::*;

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn create(folder: &Path) -> Option<File> {
        let file =
            File::options().read(true).write(true).custom_flags(libc::O_TMPFILE).open(folder);
        file.ok().filter(|file| fs::symlink_metadata(handle(file)).is_ok())
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        let (from, to) = (CString::new(handle(file))?, CString::new(path.as_os_str().as_bytes())?);
        let (here, follow) = (libc::AT_FDCWD, libc::AT_SYMLINK_FOLLOW);
        // SAFETY: both paths are C strings that outlive the call.
        let status = unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), follow) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::*;

    pub fn create(_folder: &Path) -> Option<File> {
        None
    }

    pub fn link(_file: &File, _path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_draft_is_swept_only_once_its_writer_is_gone() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let (file, name) = named(folder.path())?;
        let name = name.keep()?;
        sweep(folder.path());
        assert!(name.exists());
        drop(file);
        sweep(folder.path());
        assert!(!name.exists());
        Ok(())
    }
}
