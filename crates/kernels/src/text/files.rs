//! Tokenizers and vocabularies, loaded once for each version of a file.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use headrace_engine::sync::Mutex;
use headrace_engine::{Error, Result, limits};

/// A file's length and time of change.
type Version = (u64, SystemTime);

pub struct Loaded<T>(Mutex<HashMap<PathBuf, (Version, Arc<T>)>>);

impl<T> Default for Loaded<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Loaded<T> {
    /// What `parse` makes of the file's text.
    pub fn get(&self, path: &Path, parse: fn(&str) -> Result<T>) -> Result<Arc<T>> {
        self.get_bytes(path, |bytes| {
            let text = String::from_utf8(bytes).map_err(|error| {
                Error::data(format!("not text: {error}")).remedy("Save it as UTF-8")
            })?;
            parse(text.strip_prefix('\u{feff}').unwrap_or(&text))
        })
    }

    /// What `parse` makes of the file's contents.
    pub fn get_bytes(
        &self,
        path: &Path,
        parse: impl FnOnce(Vec<u8>) -> Result<T>,
    ) -> Result<Arc<T>> {
        self.load(path, parse).map_err(|error| error.in_file(path.display()))
    }

    fn load(&self, path: &Path, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<Arc<T>> {
        /// Past this many files, those that no pipeline is using are forgotten.
        const KEPT: usize = 16;
        let (key, metadata) = (std::path::absolute(path)?, fs::metadata(path)?);
        let version = (metadata.len(), metadata.modified()?);
        let mut loaded = self.0.lock();
        if let Some((_, known)) = loaded.get(&key).filter(|(known, _)| *known == version) {
            return Ok(known.clone());
        }
        if !metadata.is_file() {
            return Err(
                Error::plan("this is not a file").remedy("Give the path of the file itself")
            );
        }
        limits::RECORD_BYTES.check(metadata.len())?;
        let parsed = Arc::new(parse(fs::read(path)?)?);
        if loaded.len() >= KEPT {
            loaded.retain(|_, (_, known)| Arc::strong_count(known) > 1);
        }
        loaded.insert(key, (version, parsed.clone()));
        Ok(parsed)
    }
}
