//! Values and their types, in a few words.

use headrace_engine::{DType, Spec, Tensor, Value, shape_text, with_scalar};
use indicatif::HumanBytes;

use super::media::Medium;
use super::unpacking::entries;

const MOST_ITEMS: usize = 6;
const MOST_CHARACTERS: usize = 70;

/// What one key has held.
pub struct Field {
    pub name: String,
    /// Absent if it was always null.
    pub spec: Option<Spec>,
    /// In how many records it has a value.
    pub count: usize,
    /// The kind of file that it always is, if any.
    pub medium: Option<&'static Medium>,
}

fn spec_of(value: &Value) -> Spec {
    match value {
        Value::Objects(objects) if objects.items.is_empty() => Spec::shaped(vec![Some(0)]),
        other => Spec::of(other),
    }
}

fn medium_of(name: &str, value: &Value) -> Option<&'static Medium> {
    match value {
        Value::Objects(objects) if let [only] = &objects.items[..] => medium_of(name, only),
        _ => Medium::of(name, value.get("bytes").unwrap_or(value)),
    }
}

/// The keys of `records`, in the order in which they first appear.
pub fn fields<'a>(records: impl Iterator<Item = &'a Value>) -> Vec<Field> {
    let (mut fields, mut positions) = (Vec::new(), std::collections::HashMap::new());
    for (name, value) in records.flat_map(entries) {
        let position = *positions.entry(name).or_insert_with(|| {
            fields.push(Field { name: name.into(), spec: None, count: 0, medium: None });
            fields.len() - 1
        });
        let field = &mut fields[position];
        if *value != Value::None {
            field.spec = Some(match (field.spec.take(), spec_of(value)) {
                (None, spec) => spec,
                // An empty list says nothing of its items.
                (Some(Spec::Leaf(a, these)), Spec::Leaf(b, those))
                    if [&these, &those].contains(&&Some(vec![Some(0)]))
                        && (a.is_none() || b.is_none()) =>
                {
                    let leaf = a.or(b);
                    Spec::Leaf(leaf.clone(), these).either(Spec::Leaf(leaf, those))
                }
                (Some(known), spec) => known.either(spec),
            });
            let is_same = |new: &&Medium| field.medium.is_some_and(|old| old.files == new.files);
            field.medium = medium_of(name, value).filter(|new| field.count == 0 || is_same(new));
            field.count += 1;
        }
    }
    fields
}

fn quoted(text: &str) -> String {
    let shown: String = text.chars().take(MOST_CHARACTERS).collect();
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

fn some(items: impl Iterator<Item = String>, total: usize) -> String {
    let shown = items.take(MOST_ITEMS).collect::<Vec<_>>().join(", ");
    if total > MOST_ITEMS { shown + ", ..." } else { shown }
}

fn numbers(tensor: &Tensor) -> String {
    let text = with_scalar!(tensor.dtype(), T => {
        let number = |item: &T| match tensor.dtype() {
            DType::Bool => (format!("{item:?}") != "0").to_string(),
            _ => format!("{item:?}"),
        };
        some(tensor.items::<T>().unwrap_or_default().iter().map(number), tensor.count())
    });
    match tensor.shape() {
        [] => text,
        [len] if *len <= MOST_ITEMS => format!("[{text}]"),
        shape => format!("[{text}] of shape {}", shape_text(shape)),
    }
}

/// What the headers of a file of this `format` say.
pub fn describe_file(medium: &Medium, format: &str, file: &Value) -> String {
    match (medium.describe)(file) {
        Ok(facts) => format!("{format} {facts}"),
        Err(error) if error.is_of_element() => format!("damaged {format}"),
        Err(error) => format!("{format}, unread: {}", error.message()),
    }
}

/// A value on one short line.
pub fn describe(value: &Value) -> String {
    match value {
        Value::None => "None".into(),
        Value::Tensor(tensor) => numbers(tensor),
        Value::Str(text) => quoted(text),
        Value::Bytes(blob) => {
            let size = HumanBytes(blob.data.len() as u64);
            match (Medium::of("", value), str::from_utf8(&blob.data)) {
                (Some(medium), _) => {
                    let format = (medium.format_of)(&blob.data).unwrap_or(medium.noun);
                    format!("<{}, {size}>", describe_file(medium, format, value))
                }
                (None, Ok(text)) if !text.contains('\0') => format!("b{}", quoted(text)),
                _ => format!("<{size}>"),
            }
        }
        Value::Objects(objects) => {
            let items = objects.items.iter().map(describe);
            format!("[{}]", some(items, objects.items.len()))
        }
        Value::Nest(layout, items) if layout.keys().is_none() => {
            format!("({})", some(items.iter().map(describe), items.len()))
        }
        Value::Nest(_, items) => {
            let entry = |(key, item)| format!("{}: {}", quoted(key), describe(item));
            format!("{{{}}}", some(entries(value).map(entry), items.len()))
        }
        other => Spec::of(other).to_string(),
    }
}
