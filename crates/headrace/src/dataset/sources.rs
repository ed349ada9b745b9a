//! Datasets from memory, from files and from other datasets.

use std::ops::Range;

use headrace_engine::{Json, Parts};

use crate::{Dataset, IntoValue, Result, Value, json};

fn source(name: &str, params: Json, value: Value) -> Result<Dataset> {
    Dataset::build(name, Parts { params, values: vec![value], ..Parts::default() })
}

fn combined(name: &str, params: Json, datasets: &[Dataset]) -> Result<Dataset> {
    let inputs = datasets.iter().map(|dataset| dataset.0.clone()).collect();
    Dataset::build(name, Parts { params, inputs, ..Parts::default() })
}

impl Dataset {
    /// The numbers of a range.
    pub fn range(range: Range<i64>) -> Result<Self> {
        let params =
            json!({"start": range.start, "stop": range.end, "step": 1, "output_type": "int64"});
        combined("range", params, &[])
    }

    /// One element for each row of an array, or of a tuple or map of arrays.
    pub fn from_tensor_slices(arrays: impl IntoValue) -> Result<Self> {
        source("from_tensor_slices", Json::Null, arrays.into_value()?)
    }

    /// A dataset of one element.
    pub fn from_tensors(element: impl IntoValue) -> Result<Self> {
        source("from_tensors", Json::Null, element.into_value()?)
    }

    /// The paths that match a pattern, sorted. No match is an error.
    pub fn list_files(pattern: &str) -> Result<Self> {
        Self::read("list_files", &[pattern], Json::Null)
    }

    /// `(path, label)` for the images in a folder's subfolders, and the subfolders' names.
    pub fn image_folder(folder: &str) -> Result<(Self, Vec<String>)> {
        let names = headrace_formats::listing::class_names(folder)?;
        Ok((source("image_folder", json!({"class_names": names}), folder.into())?, names))
    }

    /// The records of files in any format of the [`registry`](crate::registry), with its reader's
    /// arguments. `files` are paths, URLs or patterns.
    pub fn read(format: &str, files: &[&str], params: Json) -> Result<Self> {
        source(format, params, Value::objects(files.iter().copied().map(Value::from).collect()))
    }

    /// The records of TFRecord files, as bytes.
    pub fn tfrecords(files: &str) -> Result<Self> {
        Self::read("tfrecord", &[files], Json::Null)
    }

    /// The lines of text files, as strings.
    pub fn text_lines(files: &str) -> Result<Self> {
        Self::read("text_lines", &[files], json!({"encoding": "utf-8"}))
    }

    /// The rows of CSV files, as dicts.
    pub fn csv(files: &str) -> Result<Self> {
        Self::read("csv", &[files], Json::Null)
    }

    /// The objects of JSON Lines files, as dicts.
    pub fn json_lines(files: &str) -> Result<Self> {
        Self::read("json_lines", &[files], Json::Null)
    }

    /// The rows of Parquet files, as dicts.
    pub fn parquet(files: &str) -> Result<Self> {
        Self::read("parquet", &[files], Json::Null)
    }

    /// The samples of WebDataset tar files, as dicts.
    pub fn web_dataset(files: &str) -> Result<Self> {
        Self::read("webdataset", &[files], Json::Null)
    }

    /// A dataset that [`Dataset::save`] wrote.
    pub fn load(path: &str) -> Result<Self> {
        combined("load", json!({"path": path}), &[])
    }

    /// Tuples of the datasets' elements. It refuses datasets that would mispair.
    pub fn zip(datasets: &[Self]) -> Result<Self> {
        combined("zip", json!({"strict": true}), datasets)
    }

    /// The elements of this dataset, then those of `other`.
    pub fn concatenate(&self, other: &Self) -> Result<Self> {
        combined("concatenate", Json::Null, &[self.clone(), other.clone()])
    }

    /// Elements drawn from the datasets at random, by weight, until all have ended.
    pub fn sample_from_datasets(
        datasets: &[Self],
        weights: &[f64],
        seed: impl Into<Option<u64>>,
    ) -> Result<Self> {
        let params = json!({"weights": weights, "seed": seed.into(), "stop_on_empty_dataset": false, "rerandomize_each_iteration": true});
        combined("sample_from_datasets", params, datasets)
    }
}
