//! What the top of a CSV file shows: its delimiter, and where its header is.

use std::borrow::Cow;
use std::sync::Arc;

use headrace_engine::{Error, Result};

use super::dialect::{Delimiter, Dialect, Quotes};
use crate::tables::cells;
use crate::tables::fields::{first_repeat, quoted};
use crate::tables::framed::line_ends;
use crate::tables::number::Numbers;

/// How many records the layout is judged by.
const RECORDS: usize = 40;

pub fn is_number(cell: &[u8]) -> bool {
    cell.iter().any(u8::is_ascii_digit) && Numbers::default().add(cell.trim_ascii())
}

pub fn cells_of(dialect: Dialect, record: &[u8]) -> Vec<Cow<'_, [u8]>> {
    dialect.cells(record).collect::<Result<_>>().unwrap_or_default()
}

fn filled(cells: &[Cow<[u8]>]) -> usize {
    cells.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
}

/// The size of the first `count` lines.
pub fn lines_size(text: &[u8], count: usize) -> Option<usize> {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text);
    let mut ends = ends.filter(|&at| !text[at..].starts_with(b"\r\n"));
    count.checked_sub(1).map_or(Some(0), |last| ends.nth(last).map(|end| end + 1))
}

/// The delimiter that a first line such as `sep=;` names, as spreadsheets write it.
pub fn declared_delimiter(text: &[u8]) -> Option<Delimiter> {
    match *text {
        [b's', b'e', b'p', b'=', byte, b'\r' | b'\n', ..] => {
            String::from(char::from(byte)).try_into().ok()
        }
        _ => None,
    }
}

/// The usual delimiter under which most records have one number of cells.
///
/// If `may_have_title`, the first record need not be among them.
pub fn find_delimiter(
    text: &[u8],
    is_last: bool,
    quotes: Quotes,
    may_have_title: bool,
) -> Result<Delimiter> {
    let judge = |byte: u8| {
        if memchr::memchr(byte, text).is_none() {
            return (0, Delimiter { byte, is_padded: false });
        }
        let records = |is_padded| {
            let dialect = Dialect { delimiter: Delimiter { byte, is_padded }, quotes };
            dialect.records(text, is_last).take(RECORDS)
        };
        let is_padded = byte != b'\t'
            && records(true)
                .flat_map(|record| after_delimiters(record, byte))
                .all(|next| b" \"".contains(&next))
            && records(true)
                .next()
                .is_some_and(|first| after_delimiters(first, byte).any(|next| next == b' '));
        let dialect = Dialect { delimiter: Delimiter { byte, is_padded }, quotes };
        let widths: Vec<_> = records(is_padded).map(|r| cells_of(dialect, r).len()).collect();
        let agreeing = |width: &usize| widths.iter().filter(|other| *other == width).count();
        let first = widths.first().filter(|&&width| width > 1).map(agreeing);
        // Beneath a title there is a header, which the commas in a column of prose do not make.
        let header = records(is_padded).map(|r| cells_of(dialect, r)).find(|cells| cells.len() > 1);
        let is_name = |cell: &Cow<[u8]>| !is_number(cell) && !cell.starts_with(b" ");
        let titled = header.filter(|cells| may_have_title && cells.iter().all(is_name));
        let titled = titled.map(|cells| agreeing(&cells.len()));
        let titled = titled.filter(|&count| count > 1 && count + 5 >= widths.len());
        (first.or(titled).unwrap_or(0), dialect.delimiter)
    };
    let mut judged = [b',', b';', b'\t', b'|'].map(judge);
    judged.sort_by_key(|(agreeing, _)| std::cmp::Reverse(*agreeing));
    match judged {
        [(0, _), ..] => Ok(Delimiter { byte: b',', is_padded: false }),
        [(a, this), (b, that), ..] if a == b => {
            Err(Error::data(format!("the cells could be separated by {this} or by {that}"))
                .remedy(format!("Say which, as in field_delim={that}")))
        }
        [(_, best), ..] => Ok(best),
    }
}

/// The byte after each delimiter that is outside quotes.
fn after_delimiters(record: &[u8], delimiter: u8) -> impl Iterator<Item = u8> {
    let mut is_quoted = false;
    record.windows(2).filter_map(move |pair| {
        is_quoted ^= pair[0] == b'"';
        (!is_quoted && pair[0] == delimiter).then_some(pair[1])
    })
}

/// Refuses a first record that is a title, with the header further down.
pub fn check_for_title(dialect: Dialect, text: &[u8], is_last: bool) -> Result<()> {
    let records: Vec<_> = dialect.records(text, is_last).take(RECORDS).collect();
    let rows: Vec<_> = records.iter().map(|record| cells_of(dialect, record)).collect();
    let Some(first) = rows.first() else { return Ok(()) };
    let most = rows.iter().map(|row| filled(row)).max().unwrap_or(0);
    let Some(header) = rows.iter().position(|row| 2 * filled(row) > most) else { return Ok(()) };
    let below = &rows[header..];
    let agreeing = below.iter().filter(|row| row.len() == below[0].len()).count();
    // A table written with its index starts with one blank name, and that is no title.
    let is_title = filled(first) == 0 || first.len() < below[0].len() || !first[0].is_empty();
    if header == 0
        || !is_title
        || 2 * agreeing <= below.len()
        || below[0].iter().any(|cell| is_number(cell))
    {
        return Ok(());
    }
    let above = line_ends(&text[..records[header].as_ptr().addr() - text.as_ptr().addr()]);
    let message = format!("{} looks like a title above the header", quoted(records[0]));
    Err(Error::data(message).at("line 1").remedy(format!(
        "Pass skip_rows={above} if the header is line {}, or skip_rows=0 if this is the header",
        above + 1
    )))
}

/// Refuses what would be read as one column of text, though spaces separate numbers in it.
pub fn check_for_spaces(records: &[&[u8]]) -> Result<()> {
    let dialect =
        Dialect { delimiter: Delimiter { byte: b' ', is_padded: true }, quotes: Quotes::Doubled };
    let rows: Vec<_> = records.iter().take(RECORDS).map(|r| cells_of(dialect, r)).collect();
    let [first, data @ ..] = &rows[..] else { return Ok(()) };
    let fits = |row: &Vec<Cow<[u8]>>| row.len() == first.len() && row.iter().any(|c| is_number(c));
    if first.len() < 2 || data.is_empty() || !data.iter().all(fits) {
        return Ok(());
    }
    Err(Error::data("the cells seem to be separated by spaces")
        .remedy("Pass field_delim=' ' (two spaces for runs of them), or ',' if it is one column"))
}

pub fn unnamed(position: usize) -> Arc<str> {
    format!("column_{position}").into()
}

/// The names in a header, without the spaces around them. Blank ones are [`unnamed`].
pub fn names(dialect: Dialect, header: &[u8]) -> Result<Vec<Arc<str>>> {
    if header.contains(&0) {
        return Err(Error::data("the header holds zero bytes, so the file is not UTF-8 text")
            .remedy("Check the format, or pass its encoding, such as encoding='utf-16-le'"));
    }
    let name = |(position, cell): (usize, Result<Cow<[u8]>>)| {
        Ok(match cells::text(&cell?)?.trim() {
            "" => unnamed(position),
            name => name.into(),
        })
    };
    let names: Vec<_> = dialect.cells(header).enumerate().map(name).collect::<Result<_>>()?;
    match first_repeat(&names) {
        Some(name) => Err(Error::data(format!("the header has the name {} twice", quoted(name)))
            .remedy("Give all the columns names with column_names=[...]")),
        None => Ok(names),
    }
}
