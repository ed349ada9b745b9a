//! A column of `str` or of `bytes`, laid end to end.

use std::ops::Range;

use bytes::Bytes;

use super::runs::copy_runs;
use crate::{Buffer, Column, LeafType, Offsets, Result, Value};

#[derive(Clone, Debug)]
pub struct Strings {
    offsets: Offsets,
    data: Bytes,
    is_text: bool,
}

impl Column {
    /// A column of `str`. The caller has checked that each row is UTF-8.
    pub fn text(offsets: impl Into<Offsets>, data: impl Into<Bytes>) -> Self {
        Self::Strings(Strings::new(offsets.into(), data.into(), true))
    }

    /// Whether the rows are strings that lie end to end, or are picked from such.
    pub fn is_strings(&self) -> bool {
        match self {
            Self::Dictionary(dictionary) => dictionary.entries().values().is_strings(),
            other => matches!(other, Self::Strings(_)),
        }
    }

    /// A column of `bytes`.
    pub fn binary(offsets: impl Into<Offsets>, data: impl Into<Bytes>) -> Self {
        Self::Strings(Strings::new(offsets.into(), data.into(), false))
    }
}

impl Strings {
    /// # Panics
    /// If the offsets reach past the data.
    pub(super) fn new(offsets: Offsets, data: Bytes, is_text: bool) -> Self {
        assert!(offsets.span().end <= data.len());
        Self { offsets, data, is_text }
    }

    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    /// What the offsets point into.
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    pub fn is_text(&self) -> bool {
        self.is_text
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.offsets.ranges().map(|range| &self.data[range])
    }

    pub(super) fn leaf_type(&self) -> LeafType {
        if self.is_text { LeafType::Str } else { LeafType::Bytes }
    }

    pub(super) fn get(&self, row: usize) -> Value {
        let range = self.offsets.range(row);
        if !self.is_text {
            return Value::bytes(self.data.slice(range));
        }
        let bytes = &self.data[range];
        // The strict check is several times quicker.
        str::from_utf8(bytes)
            .map_or_else(|_| Value::Str(String::from_utf8_lossy(bytes).into()), Value::from)
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Self {
        Self { offsets: self.offsets.slice(rows), data: self.data.clone(), is_text: self.is_text }
    }

    pub(super) fn gather(&self, rows: &[usize]) -> Result<Self> {
        let runs: Vec<_> = rows.iter().map(|&row| self.offsets.range(row)).collect();
        let offsets = Offsets::from_lengths(runs.iter().map(Range::len));
        let mut data = Buffer::new(offsets.span().end)?;
        copy_runs(&self.data, 1, &runs, &mut data);
        Ok(Self::new(offsets, data.into_bytes(), self.is_text))
    }

    /// `parts` are all text or all binary, and there is at least one.
    pub(super) fn concat(parts: &[&Self]) -> Result<Self> {
        let offsets = Offsets::from_lengths(parts.iter().flat_map(|part| part.offsets.lengths()));
        let mut data = Buffer::new(offsets.span().end)?;
        let pieces = parts.iter().map(|part| &part.data[part.offsets.span()]);
        super::runs::join(pieces, &mut data);
        Ok(Self::new(offsets, data.into_bytes(), parts[0].is_text))
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.offsets.held_bytes() + self.offsets.span().len()
    }
}

/// Makes a column of strings one by one.
pub struct StringsBuilder {
    ends: Vec<usize>,
    data: Vec<u8>,
    is_text: bool,
}

impl StringsBuilder {
    /// A builder of `str`, with room for this many rows and bytes. The caller checks the UTF-8.
    pub fn text(rows: usize, bytes: usize) -> Self {
        Self { ends: Vec::with_capacity(rows), data: Vec::with_capacity(bytes), is_text: true }
    }

    /// A builder of `bytes`, with room for this many rows and bytes.
    pub fn binary(rows: usize, bytes: usize) -> Self {
        Self { is_text: false, ..Self::text(rows, bytes) }
    }

    #[inline]
    pub fn push(&mut self, string: &[u8]) {
        self.data.extend_from_slice(string);
        self.ends.push(self.data.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Forgets all but the first `rows`.
    pub fn truncate(&mut self, rows: usize) {
        self.ends.truncate(rows);
        self.data.truncate(self.ends.last().copied().unwrap_or(0));
    }

    pub fn finish(self) -> Column {
        let offsets = Offsets::from_ends(&self.ends);
        Column::Strings(Strings::new(offsets, self.data.into(), self.is_text))
    }
}
