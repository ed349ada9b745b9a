//! How a CSV file writes numbers and missing values, and the types that follow from its cells.

use std::borrow::Cow;

use headrace_engine::{DType, Error, Result};

use crate::tables::fields::{Leaf, quoted};
use crate::tables::number::{self, Numbers};

/// What people write for a missing number. None is taken to be missing unless the user says so.
const MISSING_MARKS: [&str; 16] = [
    "na", "n/a", "n.a.", "#n/a", "<na>", "null", "none", "nil", "missing", "unknown", "\\n", "?",
    "-", "--", "\u{2013}", "\u{2014}",
];

pub fn is_missing_mark(cell: &[u8]) -> bool {
    MISSING_MARKS.iter().any(|mark| cell.eq_ignore_ascii_case(mark.as_bytes()))
        || matches!(cell, b"." | b".." | [b'#', .., b'!'])
}

/// Whether `cell` is a number in a dress that is not read: `$5`, `5%`, `(5)`, `5-`, or with
/// typographic signs and digits.
fn is_dressed_number(cell: &[u8]) -> bool {
    let Some(text) = str::from_utf8(cell).ok().filter(|text| text.len() <= 60) else {
        return false;
    };
    let text = text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).unwrap_or(text);
    let bare = text.trim_matches(|c| "$€£¥₹%−－- \u{a0}".contains(c));
    let narrow = |c| match c {
        '，'..='９' => char::from((u32::from(c) - 0xfee0) as u8),
        other => other,
    };
    let bare: String = bare.chars().map(narrow).collect();
    bare.ends_with(|c: char| c.is_ascii_digit())
        && (Numbers::default().add(bare.as_bytes())
            || Notation::others_for(bare.as_bytes()).is_some())
}

#[derive(Clone, Debug, Default)]
pub struct Notation {
    pub na_values: Vec<String>,
    pub has_decimal_comma: bool,
    pub thousands: Option<char>,
}

impl Notation {
    /// Whether a cell that parses as a number is always that number.
    pub fn is_plain(&self) -> bool {
        let is_numeric = |mark: &String| number::plain_float(mark.as_bytes()).is_some();
        !self.has_decimal_comma
            && self.thousands != Some('.')
            && !self.na_values.iter().any(is_numeric)
    }

    pub fn is_missing(&self, cell: &[u8]) -> bool {
        cell.is_empty() || self.na_values.iter().any(|mark| mark.as_bytes() == cell)
    }

    /// A number in plain notation, unless its separators are not this notation's.
    pub fn plain<'a>(&self, cell: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        if !self.has_decimal_comma && self.thousands.is_none() {
            return Some(cell.into());
        }
        let (text, point) =
            (str::from_utf8(cell).ok()?, if self.has_decimal_comma { ',' } else { '.' });
        let (whole, fraction) = text.split_once(point).map_or((text, None), |(w, f)| (w, Some(f)));
        let mut groups = whole.split(|c| Some(c) == self.thousands);
        let mut plain = groups.next()?.to_owned();
        let leading = plain.trim_start_matches(['-', '+']).len();
        for group in groups {
            // Groups of two are Indian, as in 12,34,567.
            if !(1..=3).contains(&leading) || !(2..=3).contains(&group.len()) {
                return None;
            }
            plain.push_str(group);
        }
        let last_group = whole.rsplit(|c| Some(c) == self.thousands).next()?;
        if plain.contains('.') || (last_group.len() != 3 && last_group.len() != whole.len()) {
            return None;
        }
        plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
        Some(plain.into_bytes().into())
    }

    /// The arguments under which `cell` would be a number, if it is one in another notation.
    pub fn others_for(cell: &[u8]) -> Option<String> {
        if cell.len() > 40 || !cell.last()?.is_ascii_digit() {
            return None;
        }
        let groupings =
            [None, Some(','), Some('.'), Some(' '), Some('\''), Some('\u{a0}'), Some('\u{202f}')];
        let argument = |has_decimal_comma: bool| {
            let thousands = groupings.into_iter().find(|&thousands| {
                let notation = Self { has_decimal_comma, thousands, ..Self::default() };
                notation.plain(cell).is_some_and(|plain| Numbers::default().add(&plain))
            })?;
            let thousands = thousands.map(|mark| match mark {
                '\u{a0}' | '\u{202f}' => format!("thousands='\\u{:04x}'", mark as u32),
                _ => format!("thousands={}", quoted(mark.to_string())),
            });
            let decimal = has_decimal_comma.then(|| "decimal=','".to_owned());
            Some(Vec::from_iter(decimal.into_iter().chain(thousands)).join(" and "))
        };
        let found: Vec<_> = [false, true].into_iter().filter_map(argument).collect();
        (!found.is_empty() && !found[0].is_empty()).then(|| found.join(", or "))
    }
}

/// What the first cells of one column have been.
#[derive(Clone, Default)]
pub struct Tally {
    pub numbers: Numbers,
    truths: usize,
    marks: usize,
    pub gaps: usize,
    /// Numbers in another notation: how many, and the first.
    foreign: (usize, Vec<u8>),
    others: usize,
}

impl Tally {
    /// With this many cells of text and no numbers, a column is text.
    const CERTAIN: usize = 32;

    pub fn add(&mut self, cell: &[u8], notation: &Notation) {
        let cell = cell.trim_ascii();
        if notation.is_missing(cell) {
            self.gaps += 1;
        } else if self.others >= Self::CERTAIN && self.others == self.values() {
            self.others += 1;
        } else if notation.plain(cell).is_some_and(|plain| self.numbers.add(&plain)) {
        } else if number::boolean(cell).is_some() {
            self.truths += 1;
        } else if is_missing_mark(cell) {
            self.marks += 1;
        } else if is_dressed_number(cell) {
            self.foreign.0 += 1;
            if self.foreign.0 == 1 {
                self.foreign.1 = cell.into();
            }
        } else {
            self.others += 1;
        }
    }

    fn values(&self) -> usize {
        self.numbers.count + self.truths + self.foreign.0 + self.others
    }

    pub fn is_blank(&self) -> bool {
        self.values() + self.marks == 0
    }

    /// A column is numbers if nine cells in ten are, or all but one of several, and then its other
    /// cells are errors. So one slip does not quietly make all of it text.
    pub fn leaf(&self, name: &str, wants_number: bool) -> Result<Leaf> {
        let is_most = |count: usize| {
            count > 0 && 10 * count >= 9 * self.values() || count > 3 && count + 1 == self.values()
        };
        let has_digits = self.numbers.count + self.foreign.0 > self.numbers.words;
        let is_numeric = has_digits && is_most(self.numbers.count + self.foreign.0);
        if is_numeric && self.foreign.0 > 0 {
            let (name, cell) = (quoted(name), &self.foreign.1);
            let (what, remedy) = match Notation::others_for(cell) {
                Some(arguments) => ("separators", format!("Pass {arguments}")),
                None => ("a symbol or a special sign", "Write plain numbers".into()),
            };
            let message = format!("column {name} holds {}, a number with {what}", quoted(cell));
            return Err(Error::data(message).remedy(format!(
                "{remedy}; or pass record_defaults={{{name}: str}} to read it as text"
            )));
        }
        Ok(match self.numbers.dtype() {
            _ if is_most(self.truths) => Leaf::Array(DType::Bool),
            Some(dtype) if is_numeric || wants_number && has_digits => Leaf::Array(dtype),
            _ if wants_number => Leaf::Array(DType::F64),
            _ => Leaf::Str,
        })
    }
}
