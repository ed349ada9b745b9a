//! Cutting CSV into records and cells.

use std::borrow::Cow;

use headrace_engine::{Error, Result};
use serde::Deserialize;

use crate::tables::fields::quoted;
use crate::tables::framed::{after_blank_lines, records_in};

/// In parameters it is one character, and a space after it if cells are padded.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Delimiter {
    pub byte: u8,
    /// Whether spaces after the delimiter belong to it.
    pub is_padded: bool,
}

impl TryFrom<String> for Delimiter {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        match *text.as_bytes() {
            [byte] | [byte, b' ']
                if !byte.is_ascii_alphanumeric() && !b"\"\r\n.+-".contains(&byte) =>
            {
                Ok(Self { byte, is_padded: text.len() == 2 })
            }
            _ => Err(Error::plan(format!("{} cannot separate cells", quoted(text)))),
        }
    }
}

impl std::fmt::Display for Delimiter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&quoted(&[self.byte, b' '][..1 + usize::from(self.is_padded)]))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: Delimiter,
    pub has_quotes: bool,
}

/// Where the quote is that closes a cell, whose text starts `text`.
#[inline]
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

#[cold]
fn bad_quotes(message: impl std::fmt::Display) -> Error {
    Error::data(message)
        .remedy("Correct the quotes or, if they are plain text here, pass use_quote_delim=False")
}

impl Dialect {
    /// Where the first record in `data` ends, if that is certain.
    #[inline]
    pub fn record_end(self, data: &[u8], is_last: bool) -> Result<Option<usize>> {
        let record = after_blank_lines(data);
        let (start, quote) =
            (data.len() - record.len(), if self.has_quotes { b'"' } else { b'\n' });
        let mut at = 0;
        while let Some(found) = memchr::memchr3(b'\n', b'\r', quote, &record[at..]) {
            at += found;
            if record[at] != b'"' {
                return Ok(Some(start + at));
            }
            // A quote in the middle of a cell is an ordinary character.
            let is_padding = |byte: &&u8| **byte == b' ' && self.delimiter.is_padded;
            let padding = record[..at].iter().rev().take_while(is_padding).count();
            let before = record[..at - padding].last();
            if before.is_none_or(|&byte| byte == self.delimiter.byte)
                || (padding > 0 && self.delimiter.byte == b' ')
            {
                match closing_quote(&record[at + 1..]) {
                    Some(length) => at += length + 1,
                    None if is_last => return Err(bad_quotes("a quote is never closed")),
                    None => return Ok(None),
                }
            }
            at += 1;
        }
        Ok((is_last && !record.is_empty()).then_some(data.len()))
    }

    pub fn records(self, data: &[u8], is_last: bool) -> impl Iterator<Item = &[u8]> {
        records_in(data, move |data| self.record_end(data, is_last))
    }

    #[inline]
    pub fn cells(self, record: &[u8]) -> Row<'_> {
        let mut row = Row { dialect: self, rest: Some(record) };
        row.pass_padding();
        row
    }
}

/// The cells of a record, without their quotes.
pub struct Row<'a> {
    dialect: Dialect,
    /// Absent after the last cell.
    rest: Option<&'a [u8]>,
}

impl<'a> Row<'a> {
    #[inline]
    fn pass_padding(&mut self) {
        while let (true, Some([b' ', rest @ ..])) = (self.dialect.delimiter.is_padded, self.rest) {
            self.rest = Some(rest);
        }
    }

    /// Moves on to what follows a cell, if that is a delimiter or the end.
    #[inline]
    fn end_cell(&mut self, after: &'a [u8]) -> Option<()> {
        self.rest = match after {
            [] => None,
            [byte, rest @ ..] if *byte == self.dialect.delimiter.byte => Some(rest),
            _ => return None,
        };
        self.pass_padding();
        Some(())
    }

    /// Takes the next cell if `parse` reads exactly that, which saves looking for its end first.
    #[inline]
    pub fn quick<T>(&mut self, parse: impl FnOnce(&[u8]) -> Option<(T, usize)>) -> Option<T> {
        let rest = self.rest?;
        let (value, length) = parse(rest)?;
        self.end_cell(&rest[length..]).map(|()| value)
    }

    fn quoted_cell(&mut self, text: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        self.rest = None;
        let length = closing_quote(text).ok_or_else(|| bad_quotes("a quote is never closed"))?;
        let (cell, after) = (&text[..length], &text[length + 1..]);
        let spaces = after.iter().take_while(|&&byte| byte == b' ').count();
        self.end_cell(after).or_else(|| self.end_cell(&after[spaces..])).ok_or_else(|| {
            bad_quotes(format!("{} follows the closing quote of {}", quoted(after), quoted(cell)))
        })?;
        let (mut plain, mut start) = (Vec::new(), 0);
        for second in memchr::memchr_iter(b'"', cell).skip(1).step_by(2) {
            plain.reserve(cell.len() - plain.len());
            plain.extend_from_slice(&cell[start..second]);
            start = second + 1;
        }
        if start == 0 {
            return Ok(cell.into());
        }
        plain.extend_from_slice(&cell[start..]);
        Ok(plain.into())
    }
}

impl<'a> Iterator for Row<'a> {
    type Item = Result<Cow<'a, [u8]>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.rest?;
        if let (true, [b'"', text @ ..]) = (self.dialect.has_quotes, rest) {
            return Some(self.quoted_cell(text));
        }
        let length = memchr::memchr(self.dialect.delimiter.byte, rest).unwrap_or(rest.len());
        self.end_cell(&rest[length..]);
        Some(Ok(rest[..length].into()))
    }
}
