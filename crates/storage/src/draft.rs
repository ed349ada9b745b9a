//! A local file that is being written.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use headrace_engine::cache::disk::write_error;
use headrace_engine::{Error, Result};
use tempfile::TempPath;

use crate::local::{not_a_file, os_path, stat_of, wait_for_disk};

const PREFIX: &str = ".headrace-";

/// An existing link is written through, not replaced.
fn destination_of(path: &str) -> Result<PathBuf> {
    Ok(fs::canonicalize(os_path(path)).or_else(|_| std::path::absolute(os_path(path)))?)
}

/// A hidden file beside its destination. It is open only while it is being added to, so that any
/// number of shards can be written at once.
pub(crate) struct Draft {
    temporary: TempPath,
    destination: PathBuf,
    pending: Vec<u8>,
}

impl Draft {
    const PENDING_BYTES: usize = 128 << 10;

    pub fn create(path: &str) -> Result<Self> {
        let destination = destination_of(path)?;
        if let Ok(existing) = fs::metadata(&destination) {
            stat_of(&existing).map_err(|error| {
                Error::new(error.kind(), error.message()).remedy("Give the name of a file")
            })?;
        }
        let folder = destination.parent().ok_or_else(not_a_file)?;
        fs::create_dir_all(folder).map_err(write_error)?;
        let temporary = tempfile::Builder::new()
            .prefix(PREFIX)
            .suffix(".tmp")
            .make_in(folder, |path| fs::File::create_new(path))
            .map_err(write_error)?
            .into_temp_path();
        Ok(Self { temporary, destination, pending: Vec::new() })
    }

    /// The draft for `path` that an earlier writer staged under `name`, if it is there.
    pub fn reopen(path: &str, name: &str) -> Result<Option<Self>> {
        if !name.starts_with(PREFIX) || name.contains(std::path::is_separator) {
            return Err(Error::data(format!("{name:?} is not the name of a draft")));
        }
        let destination = destination_of(path)?;
        let temporary = destination.with_file_name(name);
        if !temporary.try_exists()? {
            return Ok(None);
        }
        let mut draft = Self {
            temporary: TempPath::try_from_path(temporary)?,
            destination,
            pending: Vec::new(),
        };
        draft.keep_on_failure();
        Ok(Some(draft))
    }

    pub fn name(&self) -> Option<&str> {
        self.temporary.file_name()?.to_str()
    }

    pub fn keep_on_failure(&mut self) {
        self.temporary.disable_cleanup(true);
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.pending.len() + bytes.len() > Self::PENDING_BYTES {
            return self.append(bytes).map(drop);
        }
        self.pending.extend_from_slice(bytes);
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> Result<fs::File> {
        let mut file = fs::OpenOptions::new().append(true).open(&self.temporary)?;
        file.write_all(&self.pending).and_then(|()| file.write_all(bytes)).map_err(write_error)?;
        self.pending.clear();
        Ok(file)
    }

    /// Writes out what is pending and, if `durable`, waits until the disk has it.
    pub fn stage(&mut self, durable: bool) -> Result<()> {
        let file = self.append(&[])?;
        if durable {
            wait_for_disk(|| file.sync_all()).map_err(write_error)?;
        }
        Ok(())
    }

    pub fn publish(self, durable: bool) -> Result<()> {
        self.temporary.persist(&self.destination).map_err(|failure| failure.error)?;
        if let Some(folder) = self.destination.parent().filter(|_| durable) {
            // Not every file system can sync a folder, and the file is whole either way.
            _ = fs::File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }
}
