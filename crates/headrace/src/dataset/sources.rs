//! Datasets from memory, from files and from other datasets.

use std::ops::Range;
use std::path::Path;

use headrace_engine::{Json, Parts};

use crate::convert::path_text;
use crate::steps::{self, Choose, Random, Sample, Zip};
use crate::{Dataset, IntoValue, Result, Value, json};

fn source(name: &str, params: Json, value: Value) -> Result<Dataset> {
    Dataset::build(name, Parts { params, values: vec![value], ..Parts::default() })
}

fn read_one(format: &str, files: &Path, params: Json) -> Result<Dataset> {
    Dataset::read(format, &[path_text(files)?], params)
}

fn inputs(datasets: &[Dataset]) -> Parts {
    let inputs = datasets.iter().map(|dataset| dataset.0.clone()).collect();
    Parts { inputs, ..Parts::default() }
}

impl Dataset {
    /// The numbers of a range.
    pub fn range(range: Range<i64>) -> Result<Self> {
        Self::of(
            &steps::Range::new().with_start(range.start).with_stop(Some(range.end)),
            inputs(&[]),
        )
    }

    /// The numbers from `start`, without end.
    pub fn counter(start: i64) -> Result<Self> {
        Self::of(&steps::Range::new().with_start(start), inputs(&[]))
    }

    /// Endless random int64 below 2³², anew in each epoch.
    pub fn random(seed: impl Into<Option<u64>>) -> Result<Self> {
        Self::of(&Random::new().with_seed(seed.into()), inputs(&[]))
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
    pub fn list_files(pattern: impl AsRef<Path>) -> Result<Self> {
        read_one("list_files", pattern.as_ref(), Json::Null)
    }

    /// `(path, label)` for the images in a folder's subfolders, and the subfolders' names.
    pub fn image_folder(folder: impl AsRef<Path>) -> Result<(Self, Vec<String>)> {
        let folder = path_text(folder.as_ref())?;
        let names = headrace_formats::listing::class_names(folder)?;
        Ok((source("image_folder", json!({"class_names": names}), folder.into())?, names))
    }

    /// Like [`Dataset::image_folder`], for sound files.
    pub fn audio_folder(folder: impl AsRef<Path>) -> Result<(Self, Vec<String>)> {
        let folder = path_text(folder.as_ref())?;
        let names = headrace_formats::listing::class_names(folder)?;
        let params = json!({"class_names": names, "extensions": headrace_audio::EXTENSIONS});
        Ok((source("class_folders", params, folder.into())?, names))
    }

    /// A dict for each image of a COCO annotation file, with its path in `images` and its objects.
    pub fn coco(annotations: impl AsRef<Path>, images: impl AsRef<Path>) -> Result<Self> {
        let values =
            vec![path_text(annotations.as_ref())?.into(), path_text(images.as_ref())?.into()];
        Self::build("coco", Parts { params: json!({}), values, ..Parts::default() })
    }

    /// The records of files in any format of the [`registry`](crate::registry), with its reader's
    /// arguments. `files` are paths, URLs or patterns.
    pub fn read(format: &str, files: &[&str], params: Json) -> Result<Self> {
        source(format, params, Value::objects(files.iter().copied().map(Value::from).collect()))
    }

    /// The records of TFRecord files, as bytes.
    pub fn tfrecords(files: impl AsRef<Path>) -> Result<Self> {
        read_one("tfrecord", files.as_ref(), Json::Null)
    }

    /// The records of ArrayRecord files, as bytes.
    pub fn array_records(files: impl AsRef<Path>) -> Result<Self> {
        read_one("array_record", files.as_ref(), Json::Null)
    }

    /// Records of `record_bytes` each, as bytes, after each file's header.
    pub fn fixed_length_records(
        files: impl AsRef<Path>,
        record_bytes: u64,
        header_bytes: u64,
    ) -> Result<Self> {
        // Saved states know the source by all three.
        let params = json!({
            "record_bytes": record_bytes, "header_bytes": header_bytes, "footer_bytes": 0,
        });
        read_one("fixed_length_records", files.as_ref(), params)
    }

    /// The documents of Megatron's `.bin` and `.idx` or, with a `length`, rows of so many tokens.
    pub fn tokens(prefix: impl AsRef<Path>, length: impl Into<Option<u32>>) -> Result<Self> {
        read_one("tokens", prefix.as_ref(), json!({"length": length.into()}))
    }

    /// The lines of text files, as strings.
    pub fn text_lines(files: impl AsRef<Path>) -> Result<Self> {
        read_one("text_lines", files.as_ref(), json!({"encoding": "utf-8"}))
    }

    /// The rows of CSV files, as dicts.
    pub fn csv(files: impl AsRef<Path>) -> Result<Self> {
        read_one("csv", files.as_ref(), Json::Null)
    }

    /// The objects of JSON Lines files, as dicts.
    pub fn json_lines(files: impl AsRef<Path>) -> Result<Self> {
        read_one("json_lines", files.as_ref(), Json::Null)
    }

    /// The rows of Parquet files, as dicts.
    pub fn parquet(files: impl AsRef<Path>) -> Result<Self> {
        read_one("parquet", files.as_ref(), Json::Null)
    }

    /// The rows of Arrow files, or of a folder that `datasets` saved, as dicts.
    pub fn arrow(files: impl AsRef<Path>) -> Result<Self> {
        read_one("arrow", files.as_ref(), Json::Null)
    }

    /// The samples of WebDataset tar files, as dicts.
    pub fn web_dataset(files: impl AsRef<Path>) -> Result<Self> {
        read_one("webdataset", files.as_ref(), Json::Null)
    }

    /// A dataset that [`Dataset::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::build(
            "load",
            Parts { params: json!({"path": path_text(path.as_ref())?}), ..inputs(&[]) },
        )
    }

    /// Tuples of the datasets' elements. It refuses datasets that would mispair.
    pub fn zip(datasets: &[Self]) -> Result<Self> {
        Self::of(&Zip::new(), inputs(datasets))
    }

    /// The elements of this dataset, then those of `other`.
    pub fn concatenate(&self, other: &Self) -> Result<Self> {
        Self::build("concatenate", inputs(&[self.clone(), other.clone()]))
    }

    /// Elements drawn from the datasets at random, by weight, until all have ended.
    pub fn sample_from_datasets(
        datasets: &[Self],
        weights: &[f64],
        seed: impl Into<Option<u64>>,
    ) -> Result<Self> {
        Self::of(&Sample::new(weights.into()).with_seed(seed.into()), inputs(datasets))
    }

    /// For each index in `choices`, the next element of that one of `datasets`, until one has ended.
    pub fn choose_from_datasets(datasets: &[Self], choices: &Self) -> Result<Self> {
        Self::of(&Choose::new(), inputs(&[std::slice::from_ref(choices), datasets].concat()))
    }
}
