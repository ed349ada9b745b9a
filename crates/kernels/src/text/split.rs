//! Splitting strings, as Python's `split` does.

use std::ops::Range;
use std::sync::Arc;

use headrace_engine::{
    Call, Column, Error, ErrorKind, Kernel, LeafType, Objects, Offsets, Result, Shape, Spec,
    StringsBuilder, Value, input, parameters,
};
use memchr::memmem::Finder;

use super::{rows, strings};
use crate::array::dims;

parameters! {
    /// The inputs are the text, the separator, and what fills up short rows. The last two may be
    /// `None`.
    pub struct Split as "split" {
        /// Negative for no limit.
        maxsplit: i64 = -1,
    }
}

/// The bytes of the white space character at `at`, or zero if there is none.
#[inline]
fn space_at(bytes: &[u8], is_text: bool, at: usize) -> usize {
    match (bytes[at], is_text) {
        (b'\t'..=b'\r' | b' ', _) | (0x1c..=0x1f, true) => 1,
        // The first byte of a longer character, of which spaces take at most three.
        (0xc2.., true) => bytes[at..bytes.len().min(at + 3)]
            .utf8_chunks()
            .next()
            .and_then(|chunk| chunk.valid().chars().next())
            .filter(|first| first.is_whitespace())
            .map_or(0, char::len_utf8),
        _ => 0,
    }
}

/// What finds `separator`. Only whole characters may cut a `str`.
fn finder(separator: &Value, is_text: bool) -> Result<Option<Finder<'_>>> {
    match separator {
        Value::None => Ok(None),
        _ if separator.as_bytes()?.is_empty() => {
            Err(Error::plan("sep is empty").remedy("Leave it out to split at spaces"))
        }
        _ if is_text => Ok(Some(Finder::new(separator.as_str()?))),
        _ => Ok(Some(Finder::new(separator.as_bytes()?))),
    }
}

impl Split {
    /// Gives `push` each part of `bytes`.
    fn split(
        &self,
        bytes: &[u8],
        is_text: bool,
        separator: Option<&Finder>,
        mut push: impl FnMut(Range<usize>),
    ) {
        let mut cuts = self.maxsplit.try_into().unwrap_or(usize::MAX);
        let mut start = 0;
        if let Some(separator) = separator {
            for end in separator.find_iter(bytes).take(cuts) {
                push(start..end);
                start = end + separator.needle().len();
            }
            return push(start..bytes.len());
        }
        while start < bytes.len() {
            let space = space_at(bytes, is_text, start);
            if space > 0 {
                start += space;
                continue;
            }
            let next_space = (start..bytes.len()).find(|&at| space_at(bytes, is_text, at) > 0);
            let end = next_space.filter(|_| cuts > 0).unwrap_or(bytes.len());
            push(start..end);
            (start, cuts) = (end, cuts.saturating_sub(1));
        }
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
        let is_text = |text: &Value| matches!(text, Value::Str(_));
        let separator = finder(input(inputs, 1)?, texts.iter().any(is_text))?;
        let (mut items, mut counts) = (Vec::new(), Shape::new());
        for text in texts {
            let before = items.len();
            self.split(text.as_bytes()?, is_text(text), separator.as_ref(), |part| {
                items.push(match text {
                    Value::Bytes(blob) => Value::bytes(blob.data.slice(part)),
                    Value::Str(text) => text[part].into(),
                    _ => unreachable!("only strings have bytes"),
                });
            });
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

    fn call_columns(&self, inputs: &[Column], _: &mut [Call]) -> Option<Column> {
        let [column, Column::Same(separator, _), _] = inputs else { return None };
        let is_text = match column.spec() {
            Spec::Leaf(Some(leaf), _) => leaf == LeafType::Str,
            _ => return None,
        };
        let (texts, separator) = (rows(column)?, finder(separator, is_text).ok()?);
        let bytes = texts.iter().map(|text| text.len()).sum();
        let builder = if is_text { StringsBuilder::text } else { StringsBuilder::binary };
        let (mut parts, mut ends) = (builder(texts.len(), bytes), Vec::with_capacity(texts.len()));
        for text in texts {
            self.split(text, is_text, separator.as_ref(), |part| parts.push(&text[part]));
            ends.push(parts.len());
        }
        Some(Column::list(Offsets::from_ends(&ends), parts.finish()))
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        dims::reshaped_spec(inputs, |dims| Some([&dims[..], &[None]].concat()))
            .unwrap_or(Spec::Unknown)
    }
}
