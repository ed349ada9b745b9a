//! The folders that `datasets` writes with `save_to_disk`.

use headrace_engine::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::storage::{self, Entry, File};
use crate::tables::fields::listed;
use crate::tables::folders::beneath;

#[derive(Deserialize)]
struct State {
    _data_files: Vec<DataFile>,
}

#[derive(Deserialize)]
struct DataFile {
    filename: String,
}

#[derive(Deserialize)]
struct Splits {
    splits: Vec<String>,
}

fn parse<T: DeserializeOwned>(entry: &Entry) -> Result<T> {
    serde_json::from_slice(&storage::read(&entry.path)?).map_err(|error| {
        Error::data(format!("this is not what save_to_disk writes: {error}"))
            .in_file(storage::redact(&entry.path))
            .remedy("Name the Arrow files with a pattern, such as folder/*.arrow")
    })
}

/// The dataset's files, if `folder` is such a one. Others beside them are caches of its `map`s.
pub fn files(folder: &str, entries: &[Entry]) -> Result<Option<Vec<File>>> {
    let within = entries.iter().filter_map(|entry| Some((beneath(folder, &entry.path)?, entry)));
    let within: std::collections::HashMap<_, _> = within.collect();
    if let Some(entry) = within.get("dataset_dict.json") {
        let splits = listed(parse::<Splits>(entry)?.splits);
        return Err(Error::plan("the folder holds several splits")
            .in_file(storage::redact(folder))
            .remedy(format!("Name the folder of one: {splits}")));
    }
    let Some(state) = within.get("state.json") else { return Ok(None) };
    let file = |DataFile { filename }| match within.get(&*filename) {
        Some(entry) => File::listed(entry),
        None => {
            Err(Error::data(format!("it names {}, which the folder lacks", listed([filename])))
                .in_file(storage::redact(&state.path))
                .remedy("Copy or save the dataset again"))
        }
    };
    parse::<State>(state)?._data_files.into_iter().map(file).collect::<Result<_>>().map(Some)
}
