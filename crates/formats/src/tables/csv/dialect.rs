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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quotes {
    /// They are ordinary characters.
    Plain,
    /// They enclose cells, and are written twice within one.
    Doubled,
    /// As well, a backslash within a cell escapes a quote or a backslash, as Spark writes.
    Escaped,
}

impl Quotes {
    pub fn usual(enclose: bool) -> Self {
        if enclose { Self::Doubled } else { Self::Plain }
    }

    /// Where the next character is that may escape another.
    #[inline]
    fn next_mark(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Escaped => memchr::memchr2(b'"', b'\\', text),
            _ => memchr::memchr(b'"', text),
        }
    }

    /// Where the quote is that closes a cell, whose text starts `text`, and whether anything
    /// before it is escaped.
    #[inline]
    fn closing(self, text: &[u8]) -> Option<(usize, bool)> {
        let mut start = 0;
        loop {
            let at = start + self.next_mark(text.get(start..)?)?;
            if text[at] == b'"' && text.get(at + 1) != Some(&b'"') {
                return Some((at, start > 0));
            }
            start = at + 2;
        }
    }

    fn unescape(self, mut cell: &[u8]) -> Vec<u8> {
        let mut plain = Vec::with_capacity(cell.len());
        while let Some(at) = self.next_mark(cell) {
            let is_escape = matches!(cell[at + 1], b'"' | b'\\');
            plain.extend_from_slice(&cell[..at + usize::from(!is_escape)]);
            plain.push(cell[at + 1]);
            cell = &cell[at + 2..];
        }
        plain.extend_from_slice(cell);
        plain
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: Delimiter,
    pub quotes: Quotes,
}

/// The error for quotes that go wrong in `text`.
#[cold]
fn bad_quotes(message: impl std::fmt::Display, text: &[u8]) -> Error {
    let line = &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())];
    Error::data(message).remedy(match memchr::memmem::find(line, b"\\\"") {
        Some(_) => r"If a backslash escapes a quote here, as Spark writes, pass escapechar='\\'",
        None => "Correct the quotes or, if they are plain text here, pass use_quote_delim=False",
    })
}

impl Dialect {
    /// Where the first record in `data` ends, if that is certain.
    #[inline]
    pub fn record_end(self, data: &[u8], is_last: bool) -> Result<Option<usize>> {
        let record = after_blank_lines(data);
        let (start, quote) =
            (data.len() - record.len(), if self.quotes == Quotes::Plain { b'\n' } else { b'"' });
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
                match self.quotes.closing(&record[at + 1..]) {
                    Some((length, _)) => at += length + 1,
                    None if is_last => return Err(bad_quotes("a quote is never closed", record)),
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
        let mut row = Row { dialect: self, rest: Some(record), has_quoted: false };
        row.pass_padding();
        row
    }
}

/// The cells of a record, without their quotes.
pub struct Row<'a> {
    dialect: Dialect,
    /// Absent after the last cell.
    rest: Option<&'a [u8]>,
    /// Whether any cell so far was in quotes.
    pub has_quoted: bool,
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
        (self.rest, self.has_quoted) = (None, true);
        let quotes = self.dialect.quotes;
        let (length, has_escapes) =
            quotes.closing(text).ok_or_else(|| bad_quotes("a quote is never closed", text))?;
        let (cell, after) = (&text[..length], &text[length + 1..]);
        let spaces = after.iter().take_while(|&&byte| byte == b' ').count();
        self.end_cell(after).or_else(|| self.end_cell(&after[spaces..])).ok_or_else(|| {
            let (after, cell) = (quoted(after), quoted(cell));
            bad_quotes(format!("{after} follows the closing quote of {cell}"), text)
        })?;
        Ok(if has_escapes { quotes.unescape(cell).into() } else { cell.into() })
    }
}

impl<'a> Iterator for Row<'a> {
    type Item = Result<Cow<'a, [u8]>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.rest?;
        if let (false, [b'"', text @ ..]) = (self.dialect.quotes == Quotes::Plain, rest) {
            return Some(self.quoted_cell(text));
        }
        let length = memchr::memchr(self.dialect.delimiter.byte, rest).unwrap_or(rest.len());
        self.end_cell(&rest[length..]);
        Some(Ok(rest[..length].into()))
    }
}
