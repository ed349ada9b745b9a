//! CSV records, parsed straight into columns.

use headrace_engine::{Column, DType, Error, Layout, Result, Spec, Value};

use super::dialect::{Dialect, Row};
use super::notation::{Notation, is_missing_mark};
use super::quoting::hides_rows;
use crate::tables::cells::{self, Cells};
use crate::tables::fields::{Field, Form, Leaf, quoted};
use crate::tables::number::{self, Fault};

/// What becomes of the cells at one position in a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    Field(usize),
    Unwanted,
    /// It has no name and no values, as after a delimiter at the end of each line.
    Blank,
}

pub struct Table {
    pub dialect: Dialect,
    /// Whether neither the user nor the file has said that quotes enclose cells.
    pub doubts_quotes: bool,
    pub notation: Notation,
    pub fields: Vec<Field>,
    pub layout: Layout,
}

impl Table {
    pub fn spec(&self) -> Spec {
        let spec = |field: &Field| field.leaf.spec_if_null(field.default == Some(Value::None));
        Spec::Nest(self.layout.clone(), self.fields.iter().map(spec).collect())
    }

    /// One row for each of `records`. Rows may fail.
    pub fn parse(&self, uses: &[Use], header: &[u8], records: &[&[u8]]) -> Result<Column> {
        let forms = Vec::from_iter(self.fields.iter().map(|field| Form::Leaf(field.leaf)));
        let is_plain = self.notation.is_plain();
        cells::build(&self.layout, &forms, records, |record, row, cells| {
            if uses.len() > 1 && record == header && !header.is_empty() {
                return Err(Error::data("the header is repeated")
                    .remedy("Remove it, or pass the files that were joined as a list"));
            }
            let parsed = self.parse_record(uses, record, is_plain, cells, row);
            parsed.map_err(|error| self.root_cause(uses, record).unwrap_or(error))
        })
    }

    #[inline]
    fn parse_record(
        &self,
        uses: &[Use],
        record: &[u8],
        is_plain: bool,
        cells: &mut [Cells],
        row: usize,
    ) -> Result<()> {
        let mut source = self.dialect.cells(record);
        for &usage in uses {
            if let (true, Use::Field(field)) = (is_plain, usage)
                && quick(&mut source, &mut cells[field], row).is_some()
            {
                continue;
            }
            match (source.next().transpose()?, usage) {
                (Some(cell), Use::Field(at)) => {
                    self.set(&self.fields[at], &cell, &mut cells[at], row)?
                }
                (Some(_), Use::Unwanted) | (None, Use::Blank) => {}
                (Some(cell), Use::Blank) if cell.trim_ascii().is_empty() => {}
                (Some(cell), Use::Blank) => {
                    return Err(Error::data(format!(
                        "{} is in a column with no name",
                        quoted(cell)
                    ))
                    .remedy("Name it in the header, or pass column_names=[...]"));
                }
                (None, _) => return Err(self.wrong_width(uses, record)),
            }
        }
        if source.has_quoted && self.doubts_quotes && hides_rows(self.dialect, record, uses.len()) {
            return Err(joined_rows(record));
        }
        // A delimiter may end the line.
        match source.all(|cell| cell.is_ok_and(|cell| cell.trim_ascii().is_empty())) {
            true => Ok(()),
            false => Err(self.wrong_width(uses, record)),
        }
    }

    fn set(&self, field: &Field, cell: &[u8], cells: &mut Cells, row: usize) -> Result<()> {
        let trimmed = cell.trim_ascii();
        match (cells, &field.default) {
            (cells @ (Cells::Strings { .. } | Cells::Values(_)), Some(default))
                if self.notation.is_missing(cell) =>
            {
                cells.set(row, default.clone());
            }
            (Cells::Strings { strings, .. }, _) => {
                if field.leaf == Leaf::Str && !cell.is_ascii() {
                    cells::text(cell)?;
                }
                strings.push(cell);
            }
            (cells @ (Cells::Values(_) | Cells::Lists(_)), _) => {
                cells.set(row, cells::text(cell)?.into());
            }
            (cells, default) if self.notation.is_missing(trimmed) => {
                cells.set(row, default.clone().ok_or_else(|| missing(field, trimmed))?);
            }
            (Cells::Numbers { dtype, items, .. }, _) => {
                let out = &mut items[row * dtype.size()..][..dtype.size()];
                let plain = self.notation.plain(trimmed).ok_or(Fault::NotANumber);
                (plain.and_then(|plain| number::store(&plain, *dtype, field.guessed, out)))
                    .map_err(|fault| refuse(field, trimmed, *dtype, fault))?;
            }
        }
        Ok(())
    }

    #[cold]
    fn wrong_width(&self, uses: &[Use], record: &[u8]) -> Error {
        let (found, delimiter) = (self.dialect.cells(record).count(), self.dialect.delimiter);
        let (record, wanted) = (quoted(record), uses.len());
        Error::data(format!("the row {record} has {found} cells, not {wanted}")).remedy(format!(
            "Quote cells that hold the delimiter {delimiter}, or pass the right field_delim="
        ))
    }

    /// What is wrong with the record as a whole, which explains more than its first bad cell.
    #[cold]
    fn root_cause(&self, uses: &[Use], record: &[u8]) -> Option<Error> {
        let cells: Vec<_> = self.dialect.cells(record).collect::<Result<_>>().ok()?;
        let Some(last) = cells.iter().rposition(|cell| !cell.trim_ascii().is_empty()) else {
            return Some(Error::data("every cell of the row is empty").remedy(
                "Pass skip_empty_rows=True, or give the columns defaults with record_defaults=",
            ));
        };
        let needed = uses.iter().rposition(|usage| *usage != Use::Blank).map_or(0, |at| at + 1);
        (last >= uses.len() || cells.len() < needed).then(|| self.wrong_width(uses, record))
    }
}

/// Stores the next cell if it is an ordinary number.
#[inline(always)]
fn quick(source: &mut Row, cells: &mut Cells, row: usize) -> Option<()> {
    let Cells::Numbers { dtype, items, .. } = cells else { return None };
    let mut put = |bytes: &[u8]| items[row * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
    match dtype {
        DType::I64 => put(&source.quick(number::short_integer)?.to_ne_bytes()),
        DType::F64 => put(&source.quick(number::plain_float)?.to_ne_bytes()),
        DType::F32 => {
            let parse = |text: &[u8]| fast_float2::parse_partial::<f32, _>(text).ok();
            put(&source.quick(|text| parse(text).filter(|(x, _)| x.is_finite()))?.to_ne_bytes());
        }
        _ => return None,
    }
    Some(())
}

#[cold]
fn joined_rows(record: &[u8]) -> Error {
    Error::data(format!("quotes join lines that each look like a row, from {}", quoted(record)))
        .remedy("Pass use_quote_delim=False if quotes are plain text here, or True if they are not")
}

#[cold]
fn missing(field: &Field, cell: &[u8]) -> Error {
    let (name, argument) = (quoted(&*field.name), field.argument("np.nan"));
    let state = if cell.is_empty() { "empty".into() } else { quoted(cell) };
    Error::data(format!("column {name} is {state}, and has no default"))
        .remedy(format!("Give it one, as in {argument}"))
}

#[cold]
fn refuse(field: &Field, cell: &[u8], dtype: DType, fault: Fault) -> Error {
    let remedy = match Notation::others_for(cell) {
        Some(arguments) => format!("Pass {arguments}"),
        None if is_missing_mark(cell) => format!(
            "Pass na_value={} and {} if it marks a missing value, or {} if the column is text",
            quoted(cell),
            field.argument("np.nan"),
            field.argument("str")
        ),
        None => return field.refuse(cell, dtype, fault),
    };
    Error::data(field.refuse(cell, dtype, fault).message()).remedy(remedy)
}
