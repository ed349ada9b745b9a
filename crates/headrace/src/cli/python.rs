//! The Python that reads an input. Text from users and files only ever goes into literals.

use headrace_engine::{Json, LeafType, Spec};
use headrace_formats::storage::redact;
use serde_json::{Map, json};

use super::input::Input;
use super::summary::Field;
use super::unpacking::Message;

fn literal(value: &Json) -> String {
    match value {
        Json::Null => "None".into(),
        Json::Bool(truth) => if *truth { "True" } else { "False" }.into(),
        Json::Array(items) => {
            format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", "))
        }
        Json::Object(entries) => {
            let entries =
                entries.iter().map(|(key, item)| format!("{}: {}", string(key), literal(item)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        // JSON's numbers and strings, as they are written here, are Python's too.
        other => other.to_string(),
    }
}

fn string(text: &str) -> String {
    Json::from(text).to_string()
}

fn type_name(name: &str) -> String {
    match name {
        "str" | "bytes" | "object" | "bool" => name.into(),
        _ => format!("np.{name}"),
    }
}

/// An entry of `record_defaults`. The reader has accepted it, so its type is a known name.
fn record_default(hint: &Map<String, Json>) -> String {
    let (dtype, default) = (hint.get("dtype").and_then(Json::as_str), hint.get("default"));
    let part = |name| default.and_then(|default| default[name].as_str());
    let number = part("number").map(|text| match text.parse::<i128>() {
        Ok(integer) => integer.to_string(),
        Err(_) if ["True", "False"].contains(&text) => text.into(),
        Err(_) => format!("float({})", string(text)),
    });
    match (dtype, default, number, part("text")) {
        (Some(dtype), None, ..) => type_name(dtype),
        (Some(dtype), _, Some(number), _) => format!("{}({number})", type_name(dtype)),
        (None, _, Some(number), _) => number,
        (None | Some("str"), _, _, Some(text)) => string(text),
        (None, ..) => "None".into(),
        _ => literal(&hint.clone().into()),
    }
}

fn files(input: &Input) -> (&'static str, Json) {
    let mut paths: Vec<_> = input.patterns.iter().map(|path| json!(redact(path))).collect();
    let name = match input.format {
        format if format.has_classes() => "dir",
        format if format.decoder().is_some() => "file_pattern",
        _ => "files",
    };
    (name, if paths.len() == 1 { paths.remove(0) } else { paths.into() })
}

/// The reader's keyword arguments.
pub fn arguments(input: &Input) -> Json {
    let (name, files) = files(input);
    Json::from_iter([(name.into(), files)].into_iter().chain(input.params()))
}

/// A feature's description, taking it that what held for all `records` always does.
fn feature(field: &Field, records: usize) -> Option<String> {
    let Some(Spec::Leaf(leaf, Some(dims))) = &field.spec else { return None };
    let dtype = match leaf {
        Some(LeafType::Array(dtype)) => type_name(dtype.name()),
        _ => "bytes".into(),
    };
    let description = match dims[..] {
        [Some(1)] if field.count == records => format!("FixedLenFeature([], {dtype})"),
        [Some(len @ 2..)] if field.count == records => format!("FixedLenFeature([{len}], {dtype})"),
        _ => format!("VarLenFeature({dtype})"),
    };
    Some(format!("    {}: hr.io.{description},", string(&field.name)))
}

/// Lines that leave a dataset in `ds`. `fields` are those of the first `records`.
pub fn code(input: &Input, message: Message, fields: &[Field], records: usize) -> Vec<String> {
    let mut arguments = vec![literal(&files(input).1)];
    arguments
        .extend(input.arguments.iter().map(|(name, value)| format!("{name}={}", literal(value))));
    if !input.hints.is_empty() {
        let entries = input
            .hints
            .iter()
            .map(|(c, hint)| format!("{}: {}", literal(&json!(c)), record_default(hint)));
        arguments.push(format!("record_defaults={{{}}}", entries.collect::<Vec<_>>().join(", ")));
    }
    let mut lines = vec![format!("ds = hr.{}({})", input.format.reader().1, arguments.join(", "))];
    match (input.format, input.format.decoder(), message) {
        (format, Some((module, name)), _)
            if let Some(medium) =
                format.medium().filter(|it| format.has_classes() || it.takes_paths) =>
        {
            let file = if medium.takes_paths { "path" } else { "hr.io.read_file(path)" };
            let decoded = format!("hr.{module}.{name}({file}, {})", medium.arguments);
            lines.push(match format.has_classes() {
                true => format!("ds = ds.map(lambda path, label: ({decoded}, label))"),
                false => format!("ds = ds.map(lambda path: {decoded})"),
            });
        }
        (_, Some((module, name)), _) => {
            lines.push(format!(
                "ds = ds.map(lambda path: hr.{module}.{name}(hr.io.read_file(path)))"
            ));
        }
        (.., Message::Example) => {
            lines.push("features = {".into());
            lines.extend(fields.iter().filter_map(|field| feature(field, records)));
            lines.push("}".into());
            lines.push(
                "ds = ds.map(lambda record: hr.io.parse_single_example(record, features))".into(),
            );
        }
        (.., Message::SequenceExample) => {
            lines.push("ds = ds.map(hr.io.parse_single_sequence_example)".into())
        }
        (.., Message::Bytes) => {}
    }
    let has_dtype = input.hints.values().any(|hint| hint.contains_key("dtype"));
    let numpy = (has_dtype || message == Message::Example).then_some("import numpy as np");
    numpy.into_iter().chain(["import headrace as hr", ""]).map(String::from).chain(lines).collect()
}
