//! What quotes mean in a CSV file: they enclose cells, in one of two ways, or are plain text.

use super::dialect::{Dialect, Quotes};
use super::layout::is_number;
use crate::tables::framed::after_blank_lines;

/// The dialect that the start of a file shows, and whether it leaves doubt that quotes enclose
/// cells. `usual` has the standard quotes, which hold unless they fail where others do not.
pub fn find(usual: Dialect, text: &[u8], is_last: bool) -> (Dialect, bool) {
    if memchr::memchr(b'"', text).is_none() {
        return (usual, true);
    }
    let has = |mark: &[u8]| memchr::memmem::find(text, mark).is_some();
    let spark = Dialect { quotes: Quotes::Escaped, ..usual };
    // By its standard a file of tabs has no quoting, though some writers add it.
    let plain = Dialect { quotes: Quotes::Plain, ..usual };
    let is_tsv = usual.delimiter.byte == b'\t' && !after_blank_lines(text).starts_with(b"\"");
    let others = [(spark, has(b"\\\"")), (plain, is_tsv)];
    let mut others = others.into_iter().filter(|(_, may_be)| *may_be).peekable();
    if others.peek().is_some()
        && !fits(usual, text, is_last)
        && let Some((found, _)) = others.find(|&(other, _)| fits(other, text, is_last))
    {
        return (found, false);
    }
    // Only a writer that quotes cells puts a doubled quote at the edge of one.
    (usual, !has(b"\"\"\""))
}

/// Whether every record is sound and as wide as the first, and none is left unfinished.
fn fits(dialect: Dialect, mut text: &[u8], is_last: bool) -> bool {
    let mut first = None;
    loop {
        let record = match dialect.record_end(text, is_last) {
            Ok(Some(end)) => after_blank_lines(text.split_off(..end).unwrap_or_default()),
            Ok(None) => return !hides_rows(dialect, after_blank_lines(text), first.unwrap_or(0)),
            Err(_) => return false,
        };
        let width = dialect.cells(record).try_fold(0, |width, cell| cell.map(|_| width + 1));
        match width {
            Ok(width) if width == *first.get_or_insert(width) => {}
            _ => return false,
        }
        if hides_rows(dialect, record, first.unwrap_or(0)) {
            return false;
        }
    }
}

/// Whether a record of several lines is rather that many rows of `width` cells, joined by quotes
/// that are plain text.
pub fn hides_rows(dialect: Dialect, record: &[u8], width: usize) -> bool {
    if width < 2 || memchr::memchr2(b'\n', b'\r', record).is_none() {
        return false;
    }
    let delimiter = dialect.delimiter;
    // Prose has a space after its commas, and code has nothing before its tabs.
    let kinds = |line: &[u8]| {
        let cells = Vec::from_iter(line.split(|&byte| byte == delimiter.byte));
        let is_prose = !delimiter.is_padded && cells.iter().any(|cell| cell.starts_with(b" "));
        let is_row = cells.len() == width && (delimiter.byte == b'\t' || !is_prose);
        is_row.then(|| (cells[0].is_empty(), is_number(cells[0])))
    };
    let mut lines = record.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty());
    let Some(first) = lines.next().and_then(kinds) else { return false };
    // The last line is cut short where `record` is the end of a sample.
    let is_cut = dialect.record_end(record, true).is_err();
    let mut rest = Vec::from_iter(lines);
    rest.pop_if(|_| is_cut);
    !rest.is_empty() && rest.into_iter().all(|line| kinds(line) == Some(first))
}
