//! Turning what a reader gives into dicts.

use std::borrow::Cow;
use std::collections::BTreeSet;

use headrace_engine::{Blob, BoundKernel, Call, Column, Error, Layout, Plan, Result, Value};
use headrace_formats::listing::class_names;
use headrace_formats::{example, storage};
use serde_json::json;

use super::detect::Format;
use super::input::{Input, split_folder};
use super::reading::first_records;

/// The key under which a line is given.
const TEXT: &str = "text";

/// What the records of a TFRecord or ArrayRecord file are.
#[derive(Clone, Copy, PartialEq)]
pub enum Message {
    Bytes,
    Example,
    SequenceExample,
}

impl Message {
    /// What most of the first records parse as.
    fn of(plan: &Plan) -> Result<Self> {
        let is_filled = |value: &Value| matches!(value, Value::Nest(_, items) if !items.is_empty());
        let kind = |record: &Value| match Self::SequenceExample.parse(record) {
            Ok(Value::Nest(_, parts)) if is_filled(&parts[1]) => Self::SequenceExample,
            Ok(Value::Nest(_, parts)) if is_filled(&parts[0]) => Self::Example,
            _ => Self::Bytes,
        };
        let kinds: Vec<_> = first_records(plan, 16)?.iter().flatten().map(kind).collect();
        let count = |wanted| kinds.iter().filter(|&&kind| kind == wanted).count();
        Ok(match () {
            () if 2 * count(Self::Bytes) > kinds.len() || kinds.is_empty() => Self::Bytes,
            () if count(Self::SequenceExample) > 0 => Self::SequenceExample,
            () => Self::Example,
        })
    }

    fn parse(self, record: &Value) -> Result<Value> {
        let Value::Bytes(Blob { data, .. }) = record else { return Ok(record.clone()) };
        match self {
            Self::Bytes => Ok(record.clone()),
            Self::Example => example::parse_example(data),
            Self::SequenceExample => example::parse_sequence_example(data),
        }
    }
}

#[derive(clap::Args, Default)]
pub struct Manifest {
    /// A column of paths, whose files are read into each record as COLUMN_bytes
    #[arg(long, value_name = "COLUMN")]
    pub embed: Vec<String>,
    /// The folder that those paths start from [default: the manifest's]
    #[arg(long, value_name = "FOLDER", requires = "embed")]
    root: Option<String>,
}

/// Opens up what a reader gives: parses messages, and reads the files that records name.
pub struct Unpacker {
    format: Format,
    pub message: Message,
    pub classes: Vec<String>,
    decoder: Option<BoundKernel>,
    embed: Vec<String>,
    root: String,
    keeps_paths: bool,
}

fn read(path: &str) -> Result<Value> {
    Ok(Value::Bytes(Blob { data: storage::read(path)?, file: Some(storage::redact(path).into()) }))
}

impl Unpacker {
    pub fn new(input: &Input, plan: &Plan, manifest: Manifest) -> Result<Self> {
        let format = input.format;
        let folder = |path: &str| split_folder(path).0.to_owned();
        let mut roots: BTreeSet<_> = match (manifest.root, format) {
            (Some(root), _) => [root].into(),
            (None, _) if format.has_classes() => [storage::join(&input.patterns[0], "")].into(),
            _ => input.files.iter().map(|file| folder(&storage::redact(file.path()))).collect(),
        };
        if !manifest.embed.is_empty() && roots.len() > 1 {
            return Err(Error::plan("the manifests are in several folders").remedy("Pass --root"));
        }
        let decoder = format.decoder().filter(|(module, _)| *module == "io");
        let classes = match (format, input.arguments.get("class_names")) {
            (_, Some(names)) => serde_json::from_value(names.clone()).map_err(Error::plan)?,
            (_, None) if format.has_classes() => class_names(&input.patterns[0])?,
            _ => Vec::new(),
        };
        Ok(Self {
            format,
            message: if format.holds_messages() { Message::of(plan)? } else { Message::Bytes },
            classes,
            decoder: decoder
                .map(|(_, name)| crate::registry().kernel(name, &json!({})))
                .transpose()?,
            embed: manifest.embed,
            root: roots.pop_first().unwrap_or_default(),
            keeps_paths: false,
        })
    }

    /// Leaves a file as its path if its medium takes that, as a video may not fit in memory.
    pub fn keeping_paths(self) -> Self {
        Self { keeps_paths: self.format.medium().is_some_and(|medium| medium.takes_paths), ..self }
    }

    fn file(&self, path: &str) -> Result<Value> {
        if self.keeps_paths { Ok(path.into()) } else { read(path) }
    }

    /// The record as a dict. Images, sounds and videos stay encoded.
    pub fn unpack(&self, record: Value, call: &mut Call) -> Result<Value> {
        let record = match (self.format, record, &self.decoder) {
            (format, Value::Nest(_, pair), _) if let Some(medium) = format.medium() => {
                let (path, label) = (pair[0].as_str()?, pair[1].to_i64()?);
                Value::dict([
                    (medium.module, self.file(path)?),
                    ("label", label.into()),
                    ("class_name", self.classes[label as usize].as_str().into()),
                    (
                        "path",
                        (*storage::redact(path.strip_prefix(&self.root).unwrap_or(path))).into(),
                    ),
                ])
            }
            (format, path, _) if let Some(medium) = format.medium() => {
                let path = path.as_str()?;
                Value::dict([
                    (medium.module, self.file(path)?),
                    ("path", (*storage::redact(path)).into()),
                ])
            }
            (_, path, Some(decoder)) => match decoder.call(&[read(path.as_str()?)?], call)? {
                arrays @ Value::Nest(..) => arrays,
                array => Value::dict([("array", array)]),
            },
            (Format::Text, line, _) => Value::dict([(TEXT, line)]),
            (format, record, _) if format.holds_messages() => match self.message.parse(&record)? {
                Value::Nest(_, parts) if self.message == Message::SequenceExample => {
                    Value::dict(["context", "feature_lists"].into_iter().zip(parts))
                }
                features @ Value::Nest(..) => features,
                bytes => Value::dict([("record", bytes)]),
            },
            (_, record, _) => record,
        };
        if self.embed.is_empty() { Ok(record) } else { self.with_files(&record) }
    }

    /// Like [`Unpacker::unpack`] for each row, if that has nothing to read or parse.
    pub fn unpack_all<'a>(&self, records: &'a Column) -> Option<Cow<'a, Column>> {
        match (self.format, records) {
            _ if !self.embed.is_empty() => None,
            (Format::Text, lines) => {
                let layout = Layout::Dict([TEXT.into()].into_iter().collect());
                Some(Cow::Owned(Column::Nest(layout, vec![lines.clone()])))
            }
            (_, Column::Nest(Layout::Dict(_), _)) => Some(Cow::Borrowed(records)),
            _ => None,
        }
    }

    fn with_files(&self, record: &Value) -> Result<Value> {
        let mut all: Vec<_> =
            entries(record).map(|(key, item)| (key.to_owned(), item.clone())).collect();
        for column in &self.embed {
            let path = record
                .get(column)
                .map_err(|error| Error::plan(error.message()).in_step("--embed"))?;
            let path = path.as_str()?;
            let is_whole = storage::is_remote(path) || std::path::Path::new(path).is_absolute();
            let contents =
                if is_whole { read(path) } else { read(&storage::join(&self.root, path)) };
            all.push((format!("{column}_bytes"), contents?));
        }
        Ok(Value::dict(all))
    }
}

/// The keys and values of a dict.
pub fn entries(record: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let parts =
        if let Value::Nest(layout, items) = record { layout.keys().zip(Some(items)) } else { None };
    parts.into_iter().flat_map(|(keys, items)| keys.iter().map(|key| &**key).zip(items))
}
