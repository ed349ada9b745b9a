//! Columns that are written in the names of folders, as in `year=2024/month=01`.

use std::collections::HashMap;
use std::path::is_separator;
use std::sync::Arc;

use headrace_engine::{DType, Value};
use percent_encoding::percent_decode_str;

use crate::tables::arrow::Type;
use crate::tables::fields;

/// A name, and its value unless that is null.
pub type Partition = (Arc<str>, Option<String>);

/// What the folders in `path` say.
pub fn parse(path: &str) -> Vec<Partition> {
    const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
    let decode = |text| percent_decode_str(text).decode_utf8().unwrap_or(text.into());
    let folders = path.rsplit_once(is_separator).map_or("", |(folders, _)| folders);
    let pairs = folders.split(is_separator).filter_map(|folder| folder.split_once('='));
    let pairs = pairs.filter(|(name, _)| !name.is_empty());
    pairs
        .map(|(name, text)| ((*decode(name)).into(), (text != NULL).then(|| decode(text).into())))
        .collect()
}

/// The type of a column with these values: integers if none would lose anything, and else text.
/// Two digits, as in `month=01`, are a number, while `02134` is a code.
pub fn type_of<'a>(values: impl Iterator<Item = &'a str>) -> Type {
    let (mut dtype, mut spellings) = (None, HashMap::new());
    for text in values {
        let is_plain = |number: &i64| {
            [format!("{number}"), format!("{number:02}")].iter().any(|it| it == text)
        };
        match text.parse().ok().filter(is_plain) {
            Some(number) if *spellings.entry(number).or_insert(text) == text => {
                let is_short = i32::try_from(number).is_ok() && dtype != Some(DType::I64);
                dtype = Some(if is_short { DType::I32 } else { DType::I64 });
            }
            _ => return Type::Str,
        }
    }
    dtype.map_or(Type::Null, Type::Number)
}

/// `text` as a value of `kind`, if it is one.
pub fn value(text: Option<&str>, kind: &Type) -> Option<Value> {
    let Some(text) = text else { return Some(Value::None) };
    match kind {
        Type::Str => Some(text.into()),
        Type::Bytes => Some(Value::bytes(text.to_owned())),
        Type::Number(dtype) => fields::scalar(text.as_bytes(), *dtype, false).ok(),
        _ => None,
    }
}
