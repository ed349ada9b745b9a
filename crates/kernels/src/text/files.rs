//! Tokenizers and vocabularies, loaded once for each version of a file.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headrace_engine::sync::Mutex;
use headrace_engine::{Error, LoadedFile, Result, limits};

pub struct Loaded<T>(Mutex<HashMap<PathBuf, (LoadedFile, Arc<T>)>>);

impl<T> Default for Loaded<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Loaded<T> {
    /// The file as it is now, and what `parse` makes of its text.
    pub fn get(&self, path: &Path, parse: fn(&str) -> Result<T>) -> Result<(LoadedFile, Arc<T>)> {
        self.load(path, parse).map_err(|error| error.in_file(path.display()))
    }

    fn load(&self, path: &Path, parse: fn(&str) -> Result<T>) -> Result<(LoadedFile, Arc<T>)> {
        /// Past this many files, those that no pipeline is using are forgotten.
        const KEPT: usize = 16;
        let key = std::path::absolute(path)?;
        let (version, mut loaded) = (LoadedFile::at(&key)?, self.0.lock());
        if let Some(known) = loaded.get(&key).filter(|(known, _)| *known == version) {
            return Ok(known.clone());
        }
        limits::RECORD_BYTES.check(version.bytes())?;
        let text = String::from_utf8(fs::read(path)?).map_err(|error| {
            Error::data(format!("not text: {error}")).remedy("Save it as UTF-8")
        })?;
        let parsed = Arc::new(parse(text.strip_prefix('\u{feff}').unwrap_or(&text))?);
        if loaded.len() >= KEPT {
            loaded.retain(|_, (_, known)| Arc::strong_count(known) > 1);
        }
        loaded.insert(key, (version.clone(), parsed.clone()));
        Ok((version, parsed))
    }
}
