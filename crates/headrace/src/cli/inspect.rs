//! `headrace inspect`.

use std::ops::ControlFlow;
use std::sync::Arc;

use headrace_engine::{Json, Plan, Result, Value};
use headrace_formats::storage::Compression;
use indicatif::{HumanBytes, HumanCount};
use serde_json::json;

use super::detect::Format;
use super::input::Source;
use super::mapping::mapped;
use super::output::{Output, counted, error_json, escaped};
use super::reading::{each_record, first_records};
use super::summary::{self, Field};
use super::unpacking::{Manifest, Message, Unpacker, entries};
use super::{Verdict, python};

/// How many records the schema is taken from.
const SCHEMA_RECORDS: usize = 200;
/// The most that is read through, unasked, to count its records.
const MOST_COUNTED_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
pub struct Inspect {
    #[command(flatten)]
    source: Source,
    /// How many records to show
    #[arg(short = 'n', long, default_value_t = 3)]
    samples: usize,
    /// Count the records even if that means reading more than 1 GiB
    #[arg(long)]
    count: bool,
}

/// How many records there are, and how many of them are bad.
fn count(plan: Plan, output: Output) -> Result<(u64, u64)> {
    let (mut all, mut bad) = (0, 0);
    each_record(
        &mapped(plan, |_, _| Ok(Value::None))?,
        &output.progress(None, "records"),
        |record| {
            (all, bad) = (all + 1, bad + u64::from(record.is_err()));
            Ok(ControlFlow::Continue(()))
        },
    )?;
    Ok((all, bad))
}

fn type_text(field: &Field) -> String {
    let text = field.spec.as_ref().map_or("None".into(), ToString::to_string);
    field.medium.iter().fold(text, |text, medium| text + ", " + medium.one)
}

/// Lines of two columns.
fn aligned(rows: Vec<(String, String)>) -> impl Iterator<Item = String> {
    let width =
        rows.iter().map(|(name, _)| escaped(name).chars().count()).max().unwrap_or(0).min(40);
    rows.into_iter().map(move |(name, text)| format!("  {:width$}  {text}", escaped(&name)))
}

impl Inspect {
    pub fn run(self, output: Output) -> Result<Verdict> {
        let input = self.source.open(output)?;
        let plan = input.plan()?;
        let unpacker = Arc::new(Unpacker::new(&input, &plan, Manifest::default())?.keeping_paths());
        let (message, classes) = (unpacker.message, unpacker.classes.clone());
        let unpacked = mapped(plan.clone(), move |record, call| unpacker.unpack(record, call))?;
        let wanted = if input.format.decoder().is_some() { 16 } else { SCHEMA_RECORDS };
        let first = first_records(&unpacked, wanted.max(self.samples))?;
        let problems: Vec<_> = first.iter().filter_map(|record| record.as_ref().err()).collect();
        let (records, bad) = match input.known_count(&plan)? {
            None if self.count || input.bytes() <= MOST_COUNTED_BYTES => {
                count(plan, output).map(|(all, bad)| (Some(all), bad))?
            }
            known => (known, 0),
        };
        let (bad, sound) = (bad.max(problems.len() as u64), first.len() - problems.len());
        let fields = summary::fields(first.iter().flatten());
        let code = python::code(&input, message, &fields, sound);
        let describe = |record| {
            let entry = |(key, item): (&str, _)| match input.format.medium() {
                Some(medium) if medium.takes_paths && key == medium.module => (
                    key.to_owned(),
                    format!("<{}>", summary::describe_file(medium, medium.noun, item)),
                ),
                _ => (key.to_owned(), summary::describe(item)),
            };
            entries(record).map(entry).collect::<Vec<_>>()
        };
        let samples: Vec<_> = first.iter().flatten().take(self.samples).map(describe).collect();
        let holds = match message {
            Message::Bytes => None,
            Message::Example => Some("Example"),
            Message::SequenceExample => Some("SequenceExample"),
        };
        let compression =
            (input.compression != Compression::None).then(|| input.compression.to_string());

        let kind = [
            Some(input.format.name()),
            holds.map(|holds| format!("of {holds}s")),
            compression.as_ref().map(|name| format!("({name})")),
        ];
        let mut lines =
            vec![format!("Format   {}", Vec::from_iter(kind.into_iter().flatten()).join(" "))];
        if !input.files.is_empty() {
            let files = counted(input.files.len() as u64, "file");
            lines.push(format!("Size     {} in {files}", HumanBytes(input.bytes())));
        }
        let total =
            records.map_or("not counted; pass --count".into(), |n| HumanCount(n).to_string());
        lines.push(format!("Records  {total}"));
        if !classes.is_empty() {
            let shown = classes.iter().take(20).cloned().collect::<Vec<_>>().join(", ");
            lines.push(format!(
                "Classes  {}: {shown}{}",
                classes.len(),
                if classes.len() > 20 { ", ..." } else { "" }
            ));
        }
        if bad > 0 {
            lines
                .push(format!("Bad      at least {}; headrace verify lists them", HumanCount(bad)));
            lines.extend(problems.first().map(|error| format!("         {error}")));
        }
        lines.extend([
            String::new(),
            format!("Schema, from the first {}", counted(sound as u64, "record")),
        ]);
        let row = |field: &Field| {
            let gaps =
                (field.count < sound).then(|| format!(", missing in {}", sound - field.count));
            (field.name.clone(), type_text(field) + &gaps.unwrap_or_default())
        };
        lines.extend(aligned(fields.iter().map(row).collect()));
        for (number, sample) in samples.iter().enumerate() {
            lines.extend([String::new(), format!("Sample {}", number + 1)]);
            lines.extend(aligned(sample.clone()));
        }
        lines.extend([String::new(), "Python".into()]);
        lines.extend(code.iter().map(|line| format!("  {line}").trim_end().to_owned()));

        let field = |field: &Field| {
            json!({
                "name": field.name,
                "type": field.spec.as_ref().map(ToString::to_string),
                "missing": sound - field.count,
                "image": field.medium.is_some_and(|medium| medium.files == Format::Images),
                "medium": field.medium.map(|medium| medium.noun),
            })
        };
        let report = json!({
            "format": input.format.name(),
            "compression": compression,
            "holds": holds,
            "files": (!input.files.is_empty()).then_some(input.files.len()),
            "bytes": (!input.files.is_empty()).then_some(input.bytes()),
            "records": records,
            "bad": bad,
            "problems": Json::from_iter(problems.iter().copied().map(error_json)),
            "class_names": (!classes.is_empty()).then_some(classes),
            "schema": Json::from_iter(fields.iter().map(field)),
            "samples": Json::from_iter(samples.into_iter().map(Json::from_iter)),
            "reader": input.format.reader().1,
            "arguments": python::arguments(&input),
            "decoder": input.format.decoder().map(|(module, name)| format!("{module}.{name}")),
            "code": Vec::from_iter(code.iter().map(|line| escaped(line) + "\n")).concat(),
        });
        output.report(&lines, &report).map(|()| Verdict::of(bad))
    }
}
