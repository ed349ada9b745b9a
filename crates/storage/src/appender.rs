//! A local file that is being written.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use headrace_engine::cache::disk::write_error;
use headrace_engine::cache::draft::Draft;
use headrace_engine::{Error, Result};

use crate::local::{not_a_file, os_path, stat_of, wait_for_disk};

/// An existing link is written through, not replaced.
fn destination_of(path: &str) -> Result<PathBuf> {
    Ok(fs::canonicalize(os_path(path)).or_else(|_| std::path::absolute(os_path(path)))?)
}

fn folder_of(destination: &Path) -> Result<&Path> {
    destination.parent().ok_or_else(not_a_file)
}

/// Fills a draft beside its destination. That is open only while it is being added to, so that any
/// number of shards can be written at once.
pub(crate) struct Appender {
    pub draft: Draft,
    destination: PathBuf,
    pending: Vec<u8>,
}

impl Appender {
    const PENDING_BYTES: usize = 128 << 10;

    pub fn create(path: &str) -> Result<Self> {
        let destination = destination_of(path)?;
        if let Ok(existing) = fs::metadata(&destination) {
            stat_of(&existing).map_err(|error| {
                Error::new(error.kind(), error.message()).remedy("Give the name of a file")
            })?;
        }
        let draft = Draft::create_closed(folder_of(&destination)?).map_err(write_error)?;
        Ok(Self { draft, destination, pending: Vec::new() })
    }

    /// What an earlier writer staged for `path` under `name`, if it is there.
    pub fn reopen(path: &str, name: &str) -> Result<Option<Self>> {
        let destination = destination_of(path)?;
        let draft = Draft::reopen(folder_of(&destination)?, name)?;
        Ok(draft.map(|draft| Self { draft, destination, pending: Vec::new() }))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.pending.len() + bytes.len() > Self::PENDING_BYTES {
            return self.append(bytes).map(drop);
        }
        self.pending.extend_from_slice(bytes);
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> Result<fs::File> {
        let mut file = fs::OpenOptions::new().append(true).open(self.draft.path())?;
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
        self.draft.publish_closed(&self.destination)?;
        if let Some(folder) = self.destination.parent().filter(|_| durable) {
            // Not every file system can sync a folder, and the file is whole either way.
            _ = fs::File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }
}
