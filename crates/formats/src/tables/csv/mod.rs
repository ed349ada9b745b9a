//! CSV, and its kin with other delimiters.

mod decode;
mod dialect;
mod header;
mod layout;
mod notation;
mod quoting;
mod table;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

pub use decode::DecodeCsv;
use headrace_engine::{Column, Error, Result, Spec, limits};
use serde::Deserialize;

use self::dialect::{Delimiter, Dialect, Quotes};
use self::notation::{Notation, Tally};
use self::table::{Table, Use};
use super::fields::{self, ColumnRef, Field, Hint, listed, quoted};
use super::framed::{self, Framing, SAMPLE_BYTES, Spans, after_blank_lines};
use super::number;
use crate::storage::{Compression, File, Reader, TextEncoding, Window};

/// The rows of a whole file in UTF-8, read with the default parameters. Rows may fail.
pub fn parse(contents: &[u8]) -> Result<Column> {
    let csv = Csv::default();
    let Some(schema) = csv.infer(&[(contents, true)])? else { return Ok(Column::Rows(Vec::new())) };
    let Some(top) = csv.top(schema.table.dialect, contents, true)? else {
        return Ok(Column::Rows(Vec::new()));
    };
    let records: Vec<_> = schema.table.dialect.records(&contents[top.size..], true).collect();
    schema.table.parse(&schema.uses(&top)?, &top.header, &records)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Csv {
    record_defaults: Vec<Hint>,
    compression_type: Option<Compression>,
    encoding: Option<TextEncoding>,
    /// By default there is one, unless `column_names` is given, and it is checked.
    header: Option<bool>,
    column_names: Option<Vec<String>>,
    /// By default none, and a title is refused.
    skip_rows: Option<usize>,
    skip_empty_rows: bool,
    field_delim: Option<Delimiter>,
    use_quote_delim: Option<bool>,
    /// Whether `use_quote_delim` came from the user, so that a file has no say in it.
    quotes_are_stated: Option<bool>,
    escapechar: Option<char>,
    na_value: Vec<String>,
    decimal: Option<char>,
    thousands: Option<char>,
    columns: Option<Vec<ColumnRef>>,
    exclude_cols: Option<Vec<ColumnRef>>,
    #[serde(skip)]
    schema: OnceLock<Schema>,
}

/// What holds for all the files.
struct Schema {
    table: Table,
    /// The first file's columns.
    names: Vec<Arc<str>>,
    known: HashMap<Arc<str>, Use>,
    is_selection: bool,
}

/// What comes before a file's records.
struct Top {
    names: Vec<Arc<str>>,
    header: Vec<u8>,
    size: usize,
}

#[derive(Default)]
pub struct Header {
    uses: Vec<Use>,
    text: Vec<u8>,
}

impl Schema {
    /// Columns are matched by name, so a later file may have them in another order.
    fn uses(&self, top: &Top) -> Result<Vec<Use>> {
        let usage = |(position, name): (usize, &Arc<str>)| match self.known.get(name) {
            None if self.is_selection => Some(Use::Unwanted),
            None if *name == layout::unnamed(position) => Some(Use::Blank),
            known => known.copied(),
        };
        let uses: Option<Vec<_>> = top.names.iter().enumerate().map(usage).collect();
        let count = |uses: &[Use]| uses.iter().filter(|u| matches!(u, Use::Field(_))).count();
        uses.filter(|uses| count(uses) == self.table.fields.len()).ok_or_else(|| {
            let (found, first) = (listed(&top.names), listed(&self.names));
            Error::data(format!("its columns are {found}, but the first file's are {first}"))
                .at("the header")
                .remedy("Give all the files one header, or choose what they share with columns=")
        })
    }
}

impl Csv {
    fn has_header(&self) -> bool {
        self.header.unwrap_or(self.column_names.is_none())
    }

    /// `text` without the lines that are to be skipped, if it is that long.
    fn body<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let declared = layout::declared_delimiter(text).is_some();
        Some(&text[layout::lines_size(text, self.skip_rows.unwrap_or(0).max(declared.into()))?..])
    }

    /// Gives `None` if `text` does not reach the end of a first record.
    fn top(&self, dialect: Dialect, text: &[u8], is_last: bool) -> Result<Option<Top>> {
        let Some(body) = self.body(text) else { return Ok(None) };
        let Some(end) = dialect.record_end(body, is_last)? else { return Ok(None) };
        let first = after_blank_lines(&body[..end]);
        let names = match &self.column_names {
            Some(names) => names.iter().map(|name| name.as_str().into()).collect(),
            None if self.has_header() => layout::names(dialect, first)?,
            None => (0..dialect.cells(first).count()).map(layout::unnamed).collect(),
        };
        let (header, end) = if self.has_header() { (first.to_vec(), end) } else { (Vec::new(), 0) };
        Ok(Some(Top { names, header, size: text.len() - body.len() + end }))
    }

    /// Finds the dialect of a file that starts with `text`, and whether its quotes are in doubt.
    /// It refuses what would be misread.
    fn dialect(&self, text: &[u8], is_last: bool) -> Result<(Dialect, bool)> {
        let body = self.body(text).unwrap_or(&[]);
        let quotes = match Quotes::usual(self.use_quote_delim != Some(false)) {
            Quotes::Doubled if self.escapechar.is_some() => Quotes::Escaped,
            usual => usual,
        };
        let may_have_title =
            self.skip_rows.is_none() && self.has_header() && body.len() == text.len();
        let stated = self.field_delim.or(layout::declared_delimiter(text));
        let find = || layout::find_delimiter(body, is_last, quotes, may_have_title);
        let dialect = Dialect { delimiter: stated.map_or_else(find, Ok)?, quotes };
        let (dialect, doubts_quotes) = match (quotes, self.quotes_are_stated) {
            (Quotes::Doubled, None) => quoting::find(dialect, body, is_last),
            _ => (dialect, false),
        };
        if may_have_title {
            layout::check_for_title(dialect, text, is_last)?;
        }
        let records: Vec<_> = dialect.records(body, is_last).take(100).collect();
        if stated.is_none() && records.first().is_some_and(|r| dialect.cells(r).count() == 1) {
            layout::check_for_spaces(&records)?;
        }
        if self.header.is_none() && self.has_header() && !records.is_empty() {
            header::check(dialect, &records)?;
        }
        Ok((dialect, doubts_quotes))
    }

    /// Works out the schema from the starts of files, each with whether it is the whole file.
    fn infer(&self, heads: &[(&[u8], bool)]) -> Result<Option<Schema>> {
        let has_text = |(text, _): &&(&[u8], bool)| !after_blank_lines(text).is_empty();
        let Some(&(text, is_last)) = heads.iter().find(has_text) else { return Ok(None) };
        let (dialect, doubts_quotes) = self.dialect(text, is_last)?;
        let Some(Top { names, .. }) = self.top(dialect, text, is_last)? else { return Ok(None) };
        let notation = Notation {
            na_values: self.na_value.clone(),
            has_decimal_comma: self.decimal == Some(','),
            thousands: self.thousands,
        };
        let tallies = self.tally(dialect, &notation, &names, heads);
        let is_blank = |at: usize| {
            self.has_header() && tallies[at].is_blank() && names[at] == layout::unnamed(at)
        };
        let mut selected = fields::select(&names, self.columns.as_deref())?;
        let excluded = fields::select(&names, Some(self.exclude_cols.as_deref().unwrap_or(&[])))?;
        selected.retain(|at| !excluded.contains(at) && (self.columns.is_some() || !is_blank(*at)));
        let hints = Hint::arrange(&self.record_defaults, &names, &selected)?;
        let field = |(&at, hint): (&usize, &Hint)| {
            let found =
                hint.dtype.map_or_else(|| tallies[at].leaf(&names[at], hint.wants_number()), Ok)?;
            Field::new(names[at].clone(), hint, found, tallies[at].gaps > 0)
        };
        let fields: Vec<_> = selected.iter().zip(&hints).map(field).collect::<Result<_>>()?;
        let mut uses = Vec::from_iter((0..names.len()).map(|at| match is_blank(at) {
            true if self.columns.is_none() => Use::Blank,
            _ => Use::Unwanted,
        }));
        selected.iter().enumerate().for_each(|(field, &at)| uses[at] = Use::Field(field));
        Ok(Some(Schema {
            table: Table {
                dialect,
                doubts_quotes,
                notation,
                layout: Field::layout(&fields),
                fields,
            },
            known: names.iter().cloned().zip(uses).collect(),
            names,
            is_selection: self.columns.is_some(),
        }))
    }

    /// Counts the cells of each column. Bad rows are left to report themselves.
    fn tally(
        &self,
        dialect: Dialect,
        notation: &Notation,
        names: &[Arc<str>],
        heads: &[(&[u8], bool)],
    ) -> Vec<Tally> {
        let (mut tallies, mut cells) = (vec![Tally::default(); names.len()], Vec::new());
        let is_plain = notation.is_plain();
        for &(text, is_last) in heads {
            let Ok(Some(top)) = self.top(dialect, text, is_last) else { continue };
            if top.names != names {
                continue;
            }
            let records = dialect.records(&text[top.size..], is_last);
            for record in records.filter(|record| *record != top.header) {
                cells.clear();
                let mut row = dialect.cells(record);
                loop {
                    if is_plain && let Some(number) = row.quick(number::ordinary) {
                        cells.push(Ok(number));
                    } else if let Some(Ok(text)) = row.next() {
                        cells.push(Err(text));
                    } else {
                        break;
                    }
                }
                let is_empty = |cell: &Result<_, Cow<[u8]>>| {
                    cell.as_ref().is_err_and(|it| it.trim_ascii().is_empty())
                };
                let is_skipped = self.skip_empty_rows && cells.iter().all(is_empty);
                if is_skipped || !cells.iter().skip(names.len()).all(is_empty) {
                    continue;
                }
                for (tally, cell) in tallies.iter_mut().zip(&cells) {
                    match cell {
                        Ok(number) => tally.numbers.add_ordinary(*number),
                        Err(text) => tally.add(text, notation),
                    }
                }
            }
        }
        tallies
    }
}

impl Framing for Csv {
    const NAME: &'static str = "csv";
    type Header = Header;

    fn prepare(&mut self, files: &[&File]) -> Result<()> {
        let point = self.decimal.unwrap_or('.');
        if !['.', ','].contains(&point) || self.thousands == Some(point) {
            return Err(Error::plan("decimal must be '.' or ',', and thousands something else"));
        }
        if self.escapechar.is_some_and(|mark| mark != '\\') {
            return Err(Error::plan("escapechar can only be a backslash"));
        }
        if let Some(name) = self.column_names.as_deref().and_then(fields::first_repeat) {
            return Err(Error::plan(format!("column_names has {} twice", quoted(name))));
        }
        let mut samples = framed::samples(self, files)?;
        let heads = samples.iter_mut().map(|(window, size)| framed::head(window, *size));
        let schema = heads.collect::<Result<Vec<_>>>().and_then(|heads| self.infer(&heads));
        if let Some(schema) = schema.map_err(|error| error.in_file(files[0]))? {
            self.schema = schema.into();
        }
        Ok(())
    }

    fn spec(&self) -> Spec {
        self.schema.get().map_or(Spec::Unknown, |schema| schema.table.spec())
    }

    fn explain(&self) -> Vec<String> {
        let line = |Schema { table, names, .. }: &Schema| {
            let (used, all, delimiter) = (table.fields.len(), names.len(), table.dialect.delimiter);
            format!("{used} of {all} columns, separated by {delimiter}")
        };
        self.schema.get().map(line).into_iter().collect()
    }

    fn reader(&self, file: &File) -> Result<Reader> {
        Reader::open(file, self.compression_type)?.into_utf8(self.encoding)
    }

    fn index_kind(&self) -> String {
        let dialect = self.schema.get().map(|schema| schema.table.dialect);
        let delimiter = dialect.map(|dialect| dialect.delimiter.to_string()).unwrap_or_default();
        let quotes = dialect.map_or(Quotes::Doubled, |dialect| dialect.quotes);
        let switches = [quotes != Quotes::Plain, self.has_header(), self.skip_empty_rows];
        let escapes = if quotes == Quotes::Escaped { " escaped" } else { "" };
        format!("{delimiter} {switches:?} {}{escapes}", self.skip_rows.unwrap_or(0))
    }

    fn begin(&self, window: &mut Window) -> Result<(Header, usize)> {
        let wanted = if self.schema.get().is_some() { 4096 } else { SAMPLE_BYTES };
        let mut size = framed::head_size(window, wanted)?;
        loop {
            let (text, is_last) = framed::head(window, size)?;
            if self.schema.get().is_none()
                && let Some(schema) = self.infer(&[(text, is_last)])?
            {
                _ = self.schema.set(schema);
            }
            if let Some(schema) = self.schema.get()
                && let Some(top) = self.top(schema.table.dialect, text, is_last)?
            {
                return Ok((Header { uses: schema.uses(&top)?, text: top.header }, top.size));
            }
            if is_last {
                return Ok((Header::default(), text.len()));
            }
            limits::RECORD_BYTES.check(size as u64)?;
            window.grow()?;
            size *= 2;
        }
    }

    #[inline]
    fn content<'a>(&self, span: &'a [u8]) -> &'a [u8] {
        let mut text = after_blank_lines(span);
        let Some(schema) = self.schema.get().filter(|_| self.skip_empty_rows) else { return text };
        let is_filler = |byte: &&u8| [b' ', schema.table.dialect.delimiter.byte].contains(byte);
        loop {
            match &text[text.iter().take_while(is_filler).count()..] {
                [] => return &[],
                rest @ [b'\r' | b'\n', ..] => text = after_blank_lines(rest),
                _ => return text,
            }
        }
    }

    #[inline]
    fn record_end(&self, data: &[u8], is_last: bool) -> Result<Option<usize>> {
        let (Some(schema), text) = (self.schema.get(), self.content(data)) else { return Ok(None) };
        Ok(schema.table.dialect.record_end(text, is_last)?.map(|end| data.len() - text.len() + end))
    }

    fn parse(&self, header: &Header, spans: &Spans) -> Result<Column> {
        let table = &self.schema.get().ok_or_else(|| Error::internal("there is no schema"))?.table;
        table.parse(&header.uses, &header.text, &spans.lines(self))
    }
}
