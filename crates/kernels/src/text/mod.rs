//! Kernels on strings. Each takes `str` or `bytes`, alone or in an array.

mod equal;
mod files;
mod keys;
mod number;
mod split;
mod tokenize;

use headrace_engine::{Column, Registry, Result, Value};

pub fn register(registry: &mut Registry) {
    registry.add_kernel::<equal::Equal>("text_equal");
    registry.add_kernel::<keys::HashBucket>("hash_bucket");
    registry.add_kernel::<keys::Lookup>("lookup");
    registry.add_kernel::<number::ToNumber>("to_number");
    registry.add_kernel::<split::Split>("split");
    registry.add_kernel::<tokenize::Tokenize>("tokenize");
}

/// The items of one string, or of an array of them.
fn strings(value: &Value) -> Result<&[Value]> {
    match value {
        Value::Objects(objects) => Ok(&objects.items),
        Value::Str(_) | Value::Bytes(_) => Ok(std::slice::from_ref(value)),
        // An empty list has no type of its own.
        Value::Tensor(tensor) if tensor.count() == 0 => Ok(&[]),
        _ => Err(value.is_not("a string or an array of strings")),
    }
}

/// The rows of a column that has no nests or dense arrays.
fn rows(column: &Column) -> Option<&[Value]> {
    if let Column::Rows(rows) = column { Some(rows) } else { None }
}

/// Text as an error message shows it: quoted, and cut if it is long.
fn quoted(text: &[u8]) -> String {
    const LONGEST: usize = 60;
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    format!("{shown:?}{}", if text.len() > LONGEST { "..." } else { "" })
}
