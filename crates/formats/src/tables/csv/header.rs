//! Whether the first row of a CSV file is a header, judged by the rows beneath it.

use std::borrow::Cow;
use std::collections::HashSet;

use headrace_engine::{Error, Result};

use super::dialect::Dialect;
use super::layout::{cells_of, is_number};
use super::notation::is_missing_mark;
use crate::tables::fields::quoted;
use crate::tables::number;

/// Refuses a header that is really the first row of data.
pub fn check(dialect: Dialect, records: &[&[u8]]) -> Result<()> {
    let first = cells_of(dialect, records[0]);
    let below = records[1..].iter().filter(|record| **record != records[0]);
    let below: Vec<_> = below.map(|record| cells_of(dialect, record)).collect();
    if !has_numbers_as_data(&first, below.first()) && !has_text_as_data(&first, &below) {
        return Ok(());
    }
    Err(Error::data(format!(
        "the first row, {}, looks like data, not a header",
        quoted(records[0])
    ))
    .remedy("Pass header=False and column_names=[...], or header=True if it is the header"))
}

type Row<'a> = Vec<Cow<'a, [u8]>>;

fn has_numbers_as_data(first: &Row, next: Option<&Row>) -> bool {
    let kinds = |cells: &Row| Vec::from_iter(cells.iter().map(|cell| is_number(cell)));
    let numbers = first.iter().filter(|cell| is_number(cell)).count();
    let is_like_next = next.is_some_and(|next| kinds(first) == kinds(next));
    numbers > 0 && !counts_up(first) && (numbers == first.len() || is_like_next)
}

/// Tables without names are written with 0, 1, 2 and so on.
fn counts_up(first: &Row) -> bool {
    let names = first.iter().skip_while(|cell| cell.is_empty());
    first.len() > 1 && names.zip(0..).all(|(cell, n)| **cell == *n.to_string().as_bytes())
}

/// Whether some cell is like the rest of its column, and none is a word above numbers.
fn has_text_as_data(first: &Row, below: &[Row]) -> bool {
    let (mut is_alike, mut sentences) = (false, 0);
    for (at, name) in first.iter().map(|name| name.trim_ascii()).enumerate() {
        let cells = below.iter().filter_map(|row| Some(row.get(at)?.trim_ascii()));
        let cells: Vec<_> = cells.filter(|cell| !cell.is_empty()).collect();
        if name.is_empty() || cells.is_empty() || is_missing_mark(name) {
            continue;
        }
        let is_value = |cell: &[u8]| is_number(cell) || number::boolean(cell).is_some();
        if most(&cells, is_value) && !is_value(name) {
            return false;
        }
        is_alike |= recurs(name, &cells) || shares_pattern(name, &cells);
        sentences += usize::from(is_sentence(name) && most(&cells, is_sentence));
    }
    !counts_up(first) && (is_alike || (sentences > 0 && sentences == first.len()))
}

fn most(cells: &[&[u8]], holds: impl Fn(&[u8]) -> bool) -> bool {
    2 * cells.iter().filter(|cell| holds(cell)).count() > cells.len()
}

/// Whether `name` is one of the few values that a column of labels takes.
fn recurs(name: &[u8], cells: &[&[u8]]) -> bool {
    cells.contains(&name) && 2 * HashSet::<&&[u8]>::from_iter(cells).len() <= cells.len() + 2
}

/// Whether `name` is a file's name, an address, a date or an id, as most of `cells` are.
fn shares_pattern(name: &[u8], cells: &[&[u8]]) -> bool {
    fn extension(cell: &[u8]) -> Option<&[u8]> {
        let end = &cell[memchr::memrchr(b'.', cell)? + 1..];
        let is_word = end.iter().all(u8::is_ascii_alphanumeric) && !is_number(end);
        ((2..=5).contains(&end.len()) && is_word).then_some(end)
    }
    let is_url = |cell: &[u8]| memchr::memmem::find(cell, b"://").is_some();
    let is_hash = |cell: &[u8]| {
        cell.len() >= 8 && cell.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
    };
    let letters =
        |cell: &[u8]| Vec::from_iter(cell.iter().copied().filter(|b| !b.is_ascii_digit()));
    let is_numbered = name.iter().any(u8::is_ascii_digit) && !is_number(name);
    extension(name).is_some_and(|own| cells.iter().any(|cell| extension(cell) == Some(own)))
        || (is_url(name) && most(cells, is_url))
        || (is_numbered && is_hash(name) && most(cells, is_hash))
        || (is_numbered && most(cells, |cell| letters(cell) == letters(name)))
}

fn is_sentence(cell: &[u8]) -> bool {
    cell.contains(&b' ') && matches!(cell.last(), Some(b'.' | b'?' | b'!'))
}
