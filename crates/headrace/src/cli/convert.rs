//! `headrace convert`.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::Arc;

use headrace_engine::{Error, ErrorKind, Parts, Plan, Result, Value};
use headrace_formats::records::shards::TfRecordWriter;
use headrace_formats::storage::{self, Compression, File, redact};
use indicatif::HumanBytes;
use serde_json::json;

use super::detect::Format;
use super::features::{self, Float64};
use super::input::{Input, Source, split_folder};
use super::mapping::mapped_by_columns;
use super::media::Medium;
use super::output::{Output, counted};
use super::reading::{each_record, first_records};
use super::unpacking::{Manifest, Unpacker, entries};
use super::{Verdict, interrupt};

const SHARD_BYTES: u64 = 256 << 20;
/// All shards are open at once, and many systems allow a process only 1024 files.
const MOST_SHARDS: u64 = 512;
/// How many records a shuffle holds, if the input is a stream.
const SHUFFLE_BUFFER: usize = 10_000;

#[derive(clap::Args)]
pub struct Convert {
    #[command(flatten)]
    source: Source,
    /// The file to write, or the start of each shard's name
    #[arg(short, long, value_name = "PATH")]
    output: String,
    /// How many files, named PATH-00000-of-00008 [default: one for each 256 MiB]
    #[arg(long)]
    shards: Option<NonZeroUsize>,
    /// Compress the files, after which they can only be read in order
    #[arg(long, value_parser = ["gzip", "zlib", "zstd"])]
    compression: Option<String>,
    #[command(flatten)]
    manifest: Manifest,
    /// Write the records in a random order, drawn from this seed
    #[arg(long, value_name = "SEED")]
    shuffle: Option<u64>,
    /// How to store float64, which an Example cannot hold
    #[arg(long, value_name = "HOW", default_value = "check")]
    float64: Float64,
    /// List bad records and leave them out, instead of stopping
    #[arg(long)]
    skip_bad: bool,
    /// Replace files that are already there
    #[arg(long)]
    overwrite: bool,
}

/// The files that an earlier run with this `path` may have written.
fn earlier_outputs(path: &str) -> Result<Vec<String>> {
    let (folder, name) = split_folder(path);
    if name.is_empty() || std::path::Path::new(path).is_dir() {
        return Err(Error::plan("the output is a folder").remedy(format!(
            "Name a file in it, such as {}",
            redact(&storage::join(path, "train.tfrecord"))
        )));
    }
    let entries = match storage::children(if folder.is_empty() { "." } else { folder }) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries?,
    };
    let is_ours =
        |rest: &str| rest.is_empty() || rest.replace(|c: char| c.is_ascii_digit(), "") == "--of-";
    let names = entries.iter().map(|entry| entry.name());
    Ok(names
        .filter(|found| found.strip_prefix(name).is_some_and(is_ours))
        .map(|found| [folder, found].concat())
        .collect())
}

/// Roughly what will be written. Where records are files, it goes by the first few.
fn expected_bytes(input: &Input, source: &Plan, encoded: &Plan, embeds: bool) -> Result<u64> {
    if !input.format.has_classes() && !embeds {
        return Ok(input.bytes());
    }
    let first = first_records(encoded, 32)?;
    let bytes: usize = first.iter().flatten().map(Value::held_bytes).sum();
    let records = source.cardinality()?.known().unwrap_or(0);
    Ok((bytes / first.len().max(1)) as u64 * records)
}

/// A column that seems to name files, which the user may have meant to embed.
fn column_of_paths(plan: &Plan) -> Result<Option<String>> {
    let is_path = |path: &str| path.contains('.') && Medium::by_name(path).is_some();
    let first = first_records(plan, 1)?;
    let mut cells = first.iter().flatten().flat_map(entries);
    Ok(cells
        .find(|(_, cell)| matches!(cell, Value::Str(path) if is_path(path)))
        .map(|(name, _)| name.into()))
}

fn as_examples(source: Plan, unpacker: Unpacker, float64: Float64) -> Result<Plan> {
    let unpacker = Arc::new(unpacker);
    let shared = unpacker.clone();
    mapped_by_columns(
        source,
        move |records| features::encode_all(&*shared.unpack_all(records)?, float64),
        move |record, call| {
            features::encode(&unpacker.unpack(record, call)?, float64).map(Value::bytes)
        },
    )
}

impl Convert {
    pub fn run(self, output: Output) -> Result<Verdict> {
        let earlier = earlier_outputs(&self.output)?;
        if let Some(path) = earlier.first().filter(|_| !self.overwrite) {
            return Err(Error::plan("it already exists")
                .in_file(redact(path))
                .remedy("Pass --overwrite"));
        }
        let input = self.source.open(output)?;
        let (source, embeds) = (input.plan()?, !self.manifest.embed.is_empty());
        if matches!(input.format, Format::Csv | Format::JsonLines)
            && !embeds
            && let Some(name) = column_of_paths(&source)?
        {
            output.note(format!(
                "{name:?} is stored as text; --embed stores the files that it names"
            ));
        }
        let unpacker = Unpacker::new(&input, &source, self.manifest)?;
        let mut plan = match input.format.holds_messages() && !embeds {
            true => source.clone(),
            false => as_examples(source.clone(), unpacker, self.float64)?,
        };
        let shards = match self.shards {
            None => {
                let count = expected_bytes(&input, &source, &plan, embeds)?.div_ceil(SHARD_BYTES);
                NonZeroUsize::new(count.min(MOST_SHARDS) as usize).filter(|count| count.get() > 1)
            }
            stated => stated,
        };
        if let Some(seed) = self.shuffle {
            let params = json!({"buffer_size": SHUFFLE_BUFFER, "seed": seed, "reshuffle_each_iteration": false});
            plan = crate::registry()
                .plan("shuffle", Parts { params, inputs: vec![plan], ..Parts::default() })?;
        }
        let compression = Compression::try_from(self.compression.unwrap_or_default())?;
        let mut writer = TfRecordWriter::create(&self.output, compression, shards)?;
        let paths = writer.paths().to_vec();
        if let Some(stale) = earlier.iter().find(|path| !paths.contains(path)) {
            return Err(Error::plan("it would be left among the new shards")
                .in_file(redact(stale))
                .remedy("Remove the old files, or pass the same number of --shards"));
        }
        let bar = output.progress(input.known_count(&source)?, "records");
        let (mut records, mut skipped) = (0, 0);
        each_record(&plan, &bar, |record| {
            match record {
                Ok(record) => {
                    writer.write(record.as_bytes()?)?;
                    records += 1;
                }
                Err(error) if self.skip_bad => {
                    bar.suspend(|| output.note(format!("skipped {error}")));
                    skipped += 1;
                }
                Err(error) => return Err(error),
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if records == 0 {
            return Err(Error::data("there are no sound records, so nothing was written"));
        }
        interrupt::check()?;
        writer.finish()?;
        drop(bar);
        let bytes = paths.iter().map(|path| Ok(File::stat(path)?.size())).sum::<Result<u64>>()?;
        let place = format!("{}{}", redact(&self.output), if shards.is_some() { "-*" } else { "" });
        let mut line = format!(
            "Wrote {} to {place}: {} in {}",
            counted(records, "record"),
            HumanBytes(bytes),
            counted(paths.len() as u64, "file")
        );
        if skipped > 0 {
            line += &format!("; left out {}", counted(skipped, "bad record"));
        }
        let files: Vec<_> = paths.iter().map(|path| redact(path)).collect();
        let report =
            json!({"records": records, "skipped": skipped, "bytes": bytes, "files": files});
        output.report(&[line], &report).map(|()| Verdict::Sound)
    }
}
