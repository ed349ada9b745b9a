//! Splitting strings, as Python's `split` does.

use std::ops::Range;
use std::sync::Arc;

use headrace_engine::{Call, Error, ErrorKind, Kernel, Objects, Result, Shape, Spec, Value, input};
use memchr::memmem::Finder;
use serde::Deserialize;

use super::strings;
use crate::array::dims;

/// The inputs are the text, the separator, and what fills up short rows. The last two may be `None`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    /// Negative for no limit.
    maxsplit: i64,
}

/// The bytes of the white space character at `at`, or zero if there is none.
#[inline]
fn space_at(text: &Value, bytes: &[u8], at: usize) -> usize {
    match (bytes[at], text) {
        (b'\t'..=b'\r' | b' ', _) | (0x1c..=0x1f, Value::Str(_)) => 1,
        // The first byte of a longer character.
        (0xc2.., Value::Str(text)) => text[at..]
            .chars()
            .next()
            .filter(|first| first.is_whitespace())
            .map_or(0, char::len_utf8),
        _ => 0,
    }
}

impl Split {
    fn split(
        &self,
        text: &Value,
        separator: Option<&Finder>,
        parts: &mut Vec<Value>,
    ) -> Result<()> {
        let (bytes, mut cuts) = (text.as_bytes()?, self.maxsplit.try_into().unwrap_or(usize::MAX));
        let mut push = |part: Range<usize>| {
            parts.push(match text {
                Value::Bytes(blob) => Value::bytes(blob.data.slice(part)),
                Value::Str(text) => text[part].into(),
                _ => unreachable!("only strings have bytes"),
            });
        };
        let mut start = 0;
        if let Some(separator) = separator {
            for end in separator.find_iter(bytes).take(cuts) {
                push(start..end);
                start = end + separator.needle().len();
            }
            push(start..bytes.len());
            return Ok(());
        }
        while start < bytes.len() {
            let space = space_at(text, bytes, start);
            if space > 0 {
                start += space;
                continue;
            }
            let next_space = (start..bytes.len()).find(|&at| space_at(text, bytes, at) > 0);
            let end = next_space.filter(|_| cuts > 0).unwrap_or(bytes.len());
            push(start..end);
            (start, cuts) = (end, cuts.saturating_sub(1));
        }
        Ok(())
    }
}

/// `fill` as the kind of string that `text` is.
fn like(text: &Value, fill: &Value) -> Result<Value> {
    match text {
        Value::Str(_) => fill.as_str().map(Value::from),
        _ => Ok(Value::bytes(fill.as_bytes()?.to_vec())),
    }
}

impl Kernel for Split {
    fn call(&self, inputs: &[Value], _: &mut Call) -> Result<Value> {
        let (text, fill) = (input(inputs, 0)?, input(inputs, 2)?);
        let texts = strings(text)?;
        let separator = match input(inputs, 1)? {
            Value::None => None,
            separator if separator.as_bytes()?.is_empty() => {
                return Err(Error::plan("sep is empty").remedy("Leave it out to split at spaces"));
            }
            // Only whole characters may cut a `str`.
            separator if texts.iter().any(|text| matches!(text, Value::Str(_))) => {
                Some(Finder::new(separator.as_str()?))
            }
            separator => Some(Finder::new(separator.as_bytes()?)),
        };
        let (mut items, mut counts) = (Vec::new(), Shape::new());
        for text in texts {
            let before = items.len();
            self.split(text, separator.as_ref(), &mut items)?;
            counts.push(items.len() - before);
        }
        let width = counts.iter().copied().max().unwrap_or(0);
        if let Some(fewer) = counts.iter().find(|count| **count < width) {
            if matches!(fill, Value::None) {
                return Err(Error::data(format!(
                    "one string has {width} parts and another {fewer}"
                ))
                .remedy("Pass fill='' to lengthen the short rows, or split before batch"));
            }
            let (fill, mut parts) =
                (like(&texts[0], fill)?, std::mem::take(&mut items).into_iter());
            let total = width.saturating_mul(counts.len());
            items.try_reserve_exact(total).map_err(|error| Error::new(ErrorKind::Memory, error))?;
            for count in counts {
                items.extend(parts.by_ref().take(count));
                items.extend(std::iter::repeat_n(fill.clone(), width - count));
            }
        }
        let shape = text.shape().iter().copied().chain([width]).collect();
        Ok(Value::Objects(Arc::new(Objects { shape, items })))
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        dims::reshaped_spec(inputs, |dims| Some([&dims[..], &[None]].concat()))
            .unwrap_or(Spec::Unknown)
    }
}
