//! Python's operations on `str` and `bytes`, as far as paths and labels need them.

use headrace_engine::{Error, Result, Value, input};
use serde::Deserialize;

use super::position;

/// The inputs are those of the Python method of the same name, all `str` or all `bytes`. Where an
/// operation needs more than their bytes, `bytes` must be UTF-8 or, if case matters, ASCII.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Text {
    Concat,
    Equal,
    Contains,
    Startswith,
    Endswith,
    Len,
    /// Inputs: text, index.
    At,
    /// Inputs: text, start, stop.
    Slice,
    /// Inputs: text, separator or none, most splits.
    Split,
    Rsplit,
    Replace,
    Removeprefix,
    Removesuffix,
    /// Inputs: text, characters or none.
    Strip,
    Lstrip,
    Rstrip,
    Lower,
    Upper,
    Encode,
    Decode,
    ToInt,
    ToFloat,
    /// Inputs: an integer, and the width to fill with zeros.
    FromInt,
    Basename,
    Dirname,
    Splitext,
    JoinPath,
    /// The path itself, unless `pathlib` would change it, or split its name unlike `os.path`.
    NormalPath,
}

fn refusal() -> Error {
    Error::data("this text is left to Python")
}

impl Text {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Concat => "concat_text",
            Self::Equal | Self::Contains | Self::Startswith | Self::Endswith => "compare_text",
            Self::Len => "len",
            Self::At | Self::Slice => "slice_text",
            Self::Split | Self::Rsplit => "split_text",
            Self::Replace | Self::Removeprefix | Self::Removesuffix => "replace_text",
            Self::Strip | Self::Lstrip | Self::Rstrip => "strip",
            Self::Lower | Self::Upper => "change_case",
            Self::Encode => "encode",
            Self::Decode => "decode",
            Self::ToInt | Self::ToFloat => "parse_number",
            Self::FromInt => "format",
            Self::Basename | Self::Dirname | Self::Splitext | Self::JoinPath => "os.path",
            Self::NormalPath => "pathlib",
        }
    }

    pub(super) fn call(self, inputs: &[Value]) -> Result<Value> {
        let first = input(inputs, 0)?;
        let is_str = matches!(first, Value::Str(_));
        let bytes = |index| input(inputs, index)?.as_bytes();
        let text = |index| input(inputs, index)?.as_str();
        let number = |index| input(inputs, index)?.to_i64();
        let like_first = |text: &str| match is_str {
            true => Value::from(text),
            false => Value::bytes(text.as_bytes().to_vec()),
        };
        // Positions in `bytes`, case and white space mean the same in both languages only here.
        let ascii = || text(0).and_then(|text| text.is_ascii().then_some(text).ok_or_else(refusal));
        let by_character = || if is_str { text(0) } else { ascii() };
        let is_space = |c: char| c.is_whitespace() || (is_str && ('\x1c'..='\x1f').contains(&c));

        Ok(match self {
            Self::Concat if is_str => {
                like_first(&inputs.iter().map(Value::as_str).collect::<Result<String>>()?)
            }
            Self::Concat => Value::bytes(
                inputs.iter().map(Value::as_bytes).collect::<Result<Vec<_>>>()?.concat(),
            ),
            Self::Equal => (bytes(0)? == bytes(1)?).into(),
            Self::Contains => text(0)?.contains(text(1)?).into(),
            Self::Startswith => bytes(0)?.starts_with(bytes(1)?).into(),
            Self::Endswith => bytes(0)?.ends_with(bytes(1)?).into(),
            Self::Len if is_str => (text(0)?.chars().count() as i64).into(),
            Self::Len => (bytes(0)?.len() as i64).into(),
            Self::At if is_str => {
                let characters: Vec<_> = text(0)?.chars().collect();
                like_first(&characters[position(number(1)?, characters.len())?].to_string())
            }
            Self::At => i64::from(bytes(0)?[position(number(1)?, bytes(0)?.len())?]).into(),
            Self::Slice => match first {
                Value::Bytes(blob) => {
                    Value::bytes(blob.data.slice(span(number(1)?, number(2)?, blob.data.len())))
                }
                _ => {
                    let span = span(number(1)?, number(2)?, text(0)?.chars().count());
                    like_first(
                        &text(0)?.chars().take(span.end).skip(span.start).collect::<String>(),
                    )
                }
            },
            Self::Split | Self::Rsplit => {
                let most = usize::try_from(number(2)?).map_or(usize::MAX, |splits| splits + 1);
                let parts: Vec<_> = match input(inputs, 1)? {
                    Value::None if most == usize::MAX => {
                        by_character()?.split(is_space).filter(|part| !part.is_empty()).collect()
                    }
                    separator if separator.as_str()?.is_empty() => return Err(refusal()),
                    _ if matches!(self, Self::Split) => text(0)?.splitn(most, text(1)?).collect(),
                    _ => {
                        let backwards: Vec<_> = text(0)?.rsplitn(most, text(1)?).collect();
                        backwards.into_iter().rev().collect()
                    }
                };
                Value::tuple(parts.into_iter().map(like_first))
            }
            Self::Replace if text(1)?.is_empty() => return Err(refusal()),
            Self::Replace => like_first(&text(0)?.replace(text(1)?, text(2)?)),
            Self::Removeprefix => like_first(text(0)?.strip_prefix(text(1)?).unwrap_or(text(0)?)),
            Self::Removesuffix => like_first(text(0)?.strip_suffix(text(1)?).unwrap_or(text(0)?)),
            Self::Strip | Self::Lstrip | Self::Rstrip => {
                let listed =
                    if let Value::None = input(inputs, 1)? { None } else { Some(text(1)?) };
                let unwanted = |c| listed.map_or_else(|| is_space(c), |listed| listed.contains(c));
                like_first(match self {
                    Self::Lstrip => by_character()?.trim_start_matches(unwanted),
                    Self::Rstrip => by_character()?.trim_end_matches(unwanted),
                    _ => by_character()?.trim_matches(unwanted),
                })
            }
            Self::Lower => like_first(&ascii()?.to_ascii_lowercase()),
            Self::Upper => like_first(&ascii()?.to_ascii_uppercase()),
            Self::Encode => Value::bytes(bytes(0)?.to_vec()),
            Self::Decode => text(0)?.into(),
            Self::ToInt => text(0)?.trim_ascii().parse::<i64>().map_err(|_| refusal())?.into(),
            Self::ToFloat => text(0)?.trim_ascii().parse::<f64>().map_err(|_| refusal())?.into(),
            Self::FromInt => {
                let width = u8::try_from(number(1)?).map_err(|_| refusal())?.into();
                format!("{:0width$}", number(0)?).as_str().into()
            }
            Self::Basename => like_first(split_path(text(0)?).1),
            Self::Dirname => {
                let folder = split_path(text(0)?).0;
                let trimmed = folder.trim_end_matches('/');
                like_first(if trimmed.is_empty() { folder } else { trimmed })
            }
            Self::Splitext => {
                let path = text(0)?;
                let name = split_path(path).1.trim_start_matches('.');
                let extension = name.rfind('.').map_or(0, |dot| name.len() - dot);
                let (stem, extension) = path.split_at(path.len() - extension);
                Value::tuple([like_first(stem), like_first(extension)])
            }
            Self::NormalPath => {
                let path = text(0)?;
                let mut parts = path.strip_prefix('/').unwrap_or(path).split('/');
                let name = parts.next_back().unwrap_or_default();
                let is_odd = name.is_empty() || name.starts_with('.') || name.ends_with('.');
                if is_odd || parts.any(|part| part.is_empty() || part == ".") {
                    return Err(refusal());
                }
                first.clone()
            }
            Self::JoinPath => {
                let mut path = String::new();
                for part in inputs {
                    let part = part.as_str()?;
                    if part.starts_with('/') {
                        path.clear();
                    } else if !path.is_empty() && !path.ends_with('/') {
                        path.push('/');
                    }
                    path.push_str(part);
                }
                like_first(&path)
            }
        })
    }
}

/// The folder, with its last slash, and the name.
fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// The positions that `[start:stop]` takes from `len` items.
fn span(start: i64, stop: i64, len: usize) -> std::ops::Range<usize> {
    let len = len as i64;
    let clamp = |index: i64| (if index < 0 { index + len } else { index }).clamp(0, len) as usize;
    clamp(start)..clamp(stop).max(clamp(start))
}
