//! What the command was pointed at, and the plan that reads it.

use std::collections::{BTreeMap, BTreeSet};

use headrace_engine::{Error, ErrorKind, Json, Parts, Plan, Result};
use headrace_formats::listing::class_names;
use headrace_formats::storage::{self, Compression, File};
use headrace_formats::{source, tables};
use serde_json::{Map, json};

use super::detect::Format;
use super::output::{Output, counted};

#[derive(clap::Args)]
pub struct Source {
    /// Files, patterns or one folder: local, gs://, s3://, az://, hf:// or http(s)://
    #[arg(required = true)]
    files: Vec<String>,
    /// The format, if it cannot be told from the contents
    #[arg(long)]
    format: Option<Format>,
    /// An argument of the reader, as in skip_rows=2, decimal=, or columns=["a","b"]
    #[arg(short, long = "arg", value_name = "NAME=VALUE", value_parser = pair)]
    arguments: Vec<(String, String)>,
    /// A column's type, as in zip=str or price=float32; * is every column
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = pair)]
    types: Vec<(String, String)>,
    /// What a column's missing values become, as in price=nan or label=None; * is every column
    #[arg(long = "default", value_name = "COLUMN=VALUE", value_parser = pair)]
    defaults: Vec<(String, String)>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("it has no '='")
}

/// What is known of a column: its `dtype` and its `default`. No name stands for every column.
pub type Hints = BTreeMap<Option<String>, Map<String, Json>>;

pub struct Input {
    pub format: Format,
    pub compression: Compression,
    /// Paths and patterns, or the folder of class folders.
    pub patterns: Vec<String>,
    /// None are listed for class folders.
    pub files: Vec<File>,
    /// The reader's arguments, other than the files and the hints.
    pub arguments: Map<String, Json>,
    pub hints: Hints,
}

/// A value as Python or JSON would spell it, or else as bare text.
fn argument(name: &str, text: &str) -> Json {
    let unquoted = text.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')).unwrap_or(text);
    let value = match unquoted {
        "True" | "False" => (unquoted == "True").into(),
        "\\t" => "\t".into(),
        _ => serde_json::from_str(unquoted).unwrap_or_else(|_| unquoted.into()),
    };
    match (name, value) {
        (_, list @ Json::Array(_)) => list,
        ("na_value", value) => json!([value.as_str().unwrap_or(unquoted)]),
        ("columns" | "exclude_cols" | "column_names", _) => unquoted.split(',').collect(),
        (_, value) => value,
    }
}

/// Patterns for the data files in a folder: those of the format that has the most files. With
/// them comes how many files they leave out.
fn patterns_in(folder: &str) -> Result<(Vec<String>, u64)> {
    let entries = storage::walk(folder)?;
    let names = entries.iter().filter(|entry| !entry.is_folder).map(|entry| entry.name());
    let (mut kinds, mut total) = (BTreeMap::<_, (u64, BTreeSet<_>)>::new(), 0);
    for name in names {
        let (format, extension) = (Format::by_name(name), name.rfind('.').map(|dot| &name[dot..]));
        // Shards differ in the numbers of `-00003-of-00008`.
        let stem =
            extension.map(|extension| extension.split_once('-').map_or(extension, |(s, _)| s));
        let pattern =
            format!("**/*{}{}", stem.unwrap_or(""), if stem == extension { "" } else { "-*" });
        let kind = format.map_or_else(|| (false, pattern.clone()), |format| (true, format.name()));
        let (count, patterns) = kinds.entry(kind).or_default();
        patterns.insert(pattern);
        (*count, total) = (*count + 1, total + 1);
    }
    let best = kinds.into_iter().max_by_key(|((is_known, _), (count, _))| (*is_known, *count));
    let Some((_, (count, patterns))) = best else {
        return Err(Error::new(ErrorKind::NotFound, "the folder holds no files")
            .in_file(storage::redact(folder)));
    };
    let left_out = if patterns.contains("**/*") { 0 } else { total - count };
    Ok((patterns.iter().map(|pattern| storage::join(folder, pattern)).collect(), left_out))
}

/// The folder, with its last separator, and the name in it.
pub fn split_folder(path: &str) -> (&str, &str) {
    path.split_at(path.rfind(std::path::is_separator).map_or(0, |slash| slash + 1))
}

fn is_folder(path: &str) -> bool {
    match storage::is_remote(path) {
        true => {
            !path.starts_with("http")
                && !path.contains(['*', '?', '[', '{'])
                && storage::children(path).is_ok_and(|entries| !entries.is_empty())
        }
        false => std::path::Path::new(path).is_dir(),
    }
}

/// The format of the first file that shows one, so that one damaged shard does not hide it.
fn detect(files: &[File]) -> Result<(Format, Compression)> {
    let mut found = files.iter().filter(|file| file.size() > 0).take(4).map(Format::detect);
    let named = files.first().and_then(|file| Format::by_name(&file.base_name()));
    match found.next() {
        Some(first) => first.or_else(|error| found.find_map(Result::ok).ok_or(error)),
        None => named.map(|format| (format, Compression::None)).ok_or_else(|| {
            files
                .iter()
                .take(1)
                .fold(Error::data("it is empty, so it has no format"), Error::in_file)
        }),
    }
}

impl Source {
    pub fn open(self, output: Output) -> Result<Input> {
        let (mut patterns, mut format) = (self.files.clone(), self.format);
        if let [folder] = &self.files[..]
            && !format.is_some_and(Format::has_classes)
            && is_folder(folder)
        {
            let left_out;
            (patterns, left_out) = patterns_in(folder)?;
            let named = format.or(Format::by_name(&patterns[0]));
            if named.is_some_and(Format::reads_folders) {
                (patterns, format) = (self.files.clone(), named);
            } else if left_out > 0 {
                output.note(format!("leaving out {} of another kind", counted(left_out, "file")));
            }
            // Files beside the class folders would belong to no class.
            let is_stray = |entry: &storage::Entry| Format::by_name(entry.name()) == named;
            if let (None, Some(medium)) = (format, named.and_then(Format::medium))
                && !storage::children(folder)?.iter().any(is_stray)
                && class_names(folder).is_ok()
            {
                (patterns, format) = (self.files.clone(), Some(medium.folder));
            }
        }
        let paths = Vec::from_iter(patterns.iter().map(String::as_str));
        let files = match format {
            Some(format) if format.has_classes() && patterns.len() == 1 => Vec::new(),
            Some(format) if format.has_classes() => {
                return Err(Error::plan(format!("the format {} is one folder", format.name())));
            }
            Some(Format::Parquet) => tables::parquet_files(&paths)?,
            Some(Format::Arrow) => tables::arrow_files(&paths)?,
            _ => tables::files(&paths)?,
        };
        let (format, compression) = match format {
            Some(format) => (format, detect(&files).map_or(Compression::None, |found| found.1)),
            None => detect(&files)?,
        };
        let arguments =
            self.arguments.iter().map(|(name, text)| (name.clone(), argument(name, text)));
        Ok(Input {
            format,
            compression,
            patterns,
            files,
            arguments: arguments.collect(),
            hints: self.hints(),
        })
    }

    fn hints(&self) -> Hints {
        let (mut hints, column) =
            (Hints::new(), |name: &String| (name != "*").then(|| name.clone()));
        for (name, dtype) in &self.types {
            let dtype = if ["int", "float"].contains(&&**dtype) {
                format!("{dtype}64")
            } else {
                dtype.clone()
            };
            hints.entry(column(name)).or_default().insert("dtype".into(), dtype.into());
        }
        for (name, text) in &self.defaults {
            let hint = hints.entry(column(name)).or_default();
            let is_text = hint.get("dtype").is_some_and(|dtype| dtype == "str" || dtype == "bytes");
            let default = match &**text {
                "None" => json!("none"),
                "True" | "False" if !is_text => json!({"number": text}),
                _ if !is_text && text.parse::<f64>().is_ok() => json!({"number": text}),
                _ => json!({"text": text}),
            };
            hint.insert("default".into(), default);
        }
        hints
    }
}

impl Input {
    /// The reader's arguments, with the hints as `record_defaults`.
    pub fn params(&self) -> Map<String, Json> {
        let mut params = self.arguments.clone();
        if !self.hints.is_empty() {
            let named = self.hints.iter().map(|(column, hint)| {
                Json::from_iter([("column".into(), json!(column))].into_iter().chain(hint.clone()))
            });
            params.insert("record_defaults".into(), named.collect());
        }
        params
    }

    /// The parts of the source over `patterns`.
    pub fn parts(&self, patterns: &[&str]) -> Parts {
        let mut params = self.params();
        match self.format.medium() {
            Some(medium) if self.format.has_classes() => {
                if self.format != Format::ImageFolder {
                    params.entry("extensions").or_insert(json!(medium.extensions));
                }
                let values = vec![patterns[0].into()];
                Parts { params: params.into(), values, ..Parts::default() }
            }
            _ => source::parts(patterns, params.into()),
        }
    }

    /// The records as the format's reader gives them.
    pub fn plan(&self) -> Result<Plan> {
        let patterns: Vec<_> = self.patterns.iter().map(String::as_str).collect();
        crate::registry().plan(self.format.reader().0, self.parts(&patterns))
    }

    /// The number of records, where knowing it takes no reading through.
    pub fn known_count(&self, plan: &Plan) -> Result<Option<u64>> {
        let is_stated =
            matches!(self.format, Format::Parquet | Format::Arrow | Format::ArrayRecord);
        match is_stated || self.format.decoder().is_some() {
            true => Ok(plan.cardinality()?.known()),
            false => Ok(None),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(File::size).sum()
    }
}
