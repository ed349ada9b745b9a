//! `decode_csv`: records that are already at hand.

use std::sync::Arc;

use headrace_engine::{Call, Column, Error, Kernel, Layout, Result, Tensor, Value, input};
use serde::Deserialize;

use super::dialect::{Delimiter, Dialect, Quotes};
use super::notation::Notation;
use super::table::{Table, Use};
use crate::records::lines::trim;
use crate::tables::cells::shaped;
use crate::tables::fields::{Field, Hint, Leaf};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecodeCsv {
    record_defaults: Vec<Hint>,
    field_delim: Delimiter,
    use_quote_delim: bool,
    na_value: Vec<String>,
    select_cols: Option<Vec<usize>>,
    #[serde(skip)]
    table: Option<Table>,
}

impl DecodeCsv {
    fn parse_values(&self, records: &[Value]) -> Result<Column> {
        self.parse(records.iter().map(Value::as_bytes).collect::<Result<_>>()?)
    }

    fn parse(&self, mut records: Vec<&[u8]>) -> Result<Column> {
        let table = self.table.as_ref().ok_or_else(|| Error::internal("it was not prepared"))?;
        records.iter_mut().for_each(|record| *record = trim(record));
        let Some(selected) = &self.select_cols else {
            return table.parse(
                &Vec::from_iter((0..table.fields.len()).map(Use::Field)),
                &[],
                &records,
            );
        };
        // With a selection, each record may have any number of further cells.
        let parse = |record: &[u8]| {
            let width = table.dialect.cells(record).count();
            let needed = selected.iter().max().map_or(0, |last| last.saturating_add(1));
            if width < needed {
                return Err(Error::data(format!(
                    "the record has {width} cells, not {needed} or more"
                )));
            }
            let mut uses = vec![Use::Unwanted; width];
            selected.iter().enumerate().for_each(|(field, &at)| uses[at] = Use::Field(field));
            Ok(table.parse(&uses, &[], &[record])?.get(0))
        };
        Ok(Column::from_rows(records.into_iter().map(|record| parse(record).into()).collect()))
    }
}

impl Kernel for DecodeCsv {
    fn prepare(&mut self) -> Result<()> {
        let count = self.record_defaults.len();
        if let Some(selected) = &self.select_cols
            && (selected.len() != count || !selected.is_sorted_by(|a, b| a < b))
        {
            return Err(Error::plan(
                "select_cols must ascend, with one for each of record_defaults",
            ));
        }
        let field = |(position, hint): (usize, &Hint)| {
            Field::new(Arc::from(position.to_string()), hint, Leaf::Str, true)
        };
        let quotes = Quotes::usual(self.use_quote_delim);
        self.table = Some(Table {
            dialect: Dialect { delimiter: self.field_delim, quotes },
            doubts_quotes: false,
            notation: Notation { na_values: self.na_value.clone(), ..Notation::default() },
            fields: self.record_defaults.iter().enumerate().map(field).collect::<Result<_>>()?,
            layout: Layout::Tuple,
        });
        Ok(())
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let records = match input(inputs, 0)? {
            Value::Objects(records) => records,
            record => return self.parse(vec![record.as_bytes()?])?.get(0).into_result(),
        };
        let parsed = self.parse_values(&records.items)?;
        if let Some((row, error)) = parsed.failures().next() {
            return Err(Error::data(format!("in record {row} of the batch, {error}")));
        }
        let leaf = |column: Column| match column {
            Column::Dense(tensor) => {
                Tensor::view_as(&tensor, tensor.dtype(), &records.shape).map(Value::from)
            }
            other => Ok(shaped(&records.shape, other.into_rows())),
        };
        let columns = if let Column::Nest(_, columns) = parsed { columns } else { Vec::new() };
        Ok(Value::tuple(columns.into_iter().map(leaf).collect::<Result<Vec<_>>>()?))
    }

    fn call_columns(&self, inputs: &[Column], _calls: &mut [Call]) -> Option<Column> {
        let parsed = match inputs.first()? {
            Column::Rows(records) => self.parse_values(records),
            Column::Strings(records) => self.parse(records.iter().collect()),
            _ => return None,
        };
        parsed.ok().filter(|column| !column.has_failures())
    }
}
