//! Kernels on strings. Each takes `str` or `bytes`, alone or in an array.

mod chat;
mod encoded;
mod equal;
mod files;
mod keys;
mod number;
mod places;
mod sentencepiece;
mod split;
mod tokenize;
mod tokenizer;
mod words;

pub use chat::{Chat, ChatOutput};
pub use encoded::Truncation;
use headrace_engine::{Column, Error, Registry, Result, Value, Wrapped};
pub use keys::{HashBucket, Lookup, Vocabulary};
pub use number::ToNumber;
pub use split::Split;
pub use tokenize::Tokenize;
pub use tokenizer::HeldTokenizer;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_kernel::<equal::Equal>("text_equal");
    registry.declare_kernel::<Chat>();
    registry.declare_kernel::<HashBucket>();
    registry.declare_kernel::<Lookup>();
    registry.declare_kernel::<ToNumber>();
    registry.declare_kernel::<Split>();
    registry.declare_kernel::<Tokenize>();
}

/// The items of one string, or of an array of them.
fn strings(value: &Value) -> Result<&[Value]> {
    match value {
        Value::Objects(objects) => Ok(&objects.items),
        Value::Str(_) | Value::Bytes(_) => Ok(std::slice::from_ref(value)),
        // An empty list has no type of its own.
        Value::Tensor(tensor) if tensor.count() == 0 => Ok(&[]),
        _ => Err(not_text(value, "a string or an array of strings")),
    }
}

/// The error for `value`, where text was `wanted`. A `str` of Python's that is not Unicode is
/// carried as an object, and so is a list that holds one.
fn not_text(value: &Value, wanted: &str) -> Error {
    let mut has_surrogate = false;
    value.opaque::<Wrapped>().map_or(value, |list| &list.contents).for_each_leaf(&mut |leaf| {
        has_surrogate |= matches!(leaf, Value::Opaque(object) if object.type_name() == "str");
    });
    if !has_surrogate {
        return value.is_not(wanted);
    }
    Error::data("the text holds a lone surrogate, which is half of a character")
        .remedy("Replace it first, with text.encode(errors=\"replace\").decode()")
}

fn as_bytes(string: &Value) -> Result<&[u8]> {
    string.as_bytes().map_err(|_| not_text(string, "a string"))
}

/// The bytes of each of some strings.
fn contents(strings: &[Value]) -> Result<Vec<&[u8]>> {
    strings.iter().map(as_bytes).collect()
}

/// The bytes of each row, if all are single strings.
fn rows(column: &Column) -> Option<Vec<&[u8]>> {
    match column {
        Column::Strings(strings) => Some(strings.iter().collect()),
        Column::Rows(rows) => contents(rows).ok(),
        _ => None,
    }
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        Error::data(format!("not text: {error}"))
            .remedy("Decode it first, with text.decode(its_encoding, errors=\"replace\")")
    })
}

/// Text as an error message shows it: quoted, and cut if it is long.
fn quoted(text: &[u8]) -> String {
    const LONGEST: usize = 60;
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    format!("{shown:?}{}", if text.len() > LONGEST { "..." } else { "" })
}
