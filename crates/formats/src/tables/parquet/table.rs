//! The columns that are read, and the row groups that hold them.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, FieldRef};
use headrace_engine::{Column, Error, Layout, Result, Spec, Value};

use super::convert;
use super::file::{FieldReader, ParquetFile};
use crate::tables::fields::{self, ColumnRef, Hint, Leaf, quoted};

/// The wanted columns, as the first file has them.
pub struct Table {
    layout: Layout,
    fields: Vec<FieldRef>,
    defaults: Vec<Value>,
    /// How many columns the first file has.
    pub available: usize,
}

fn names(file: &ParquetFile) -> Vec<Arc<str>> {
    file.fields().iter().map(|field| field.name().as_str().into()).collect()
}

impl Table {
    /// `looked_up` are the only keys that the next step uses, if that is known.
    pub fn new(
        file: &ParquetFile,
        wanted: Option<&[ColumnRef]>,
        looked_up: &[String],
        hints: &[Hint],
    ) -> Result<Self> {
        let names = names(file);
        let selected = fields::select(&names, wanted)?;
        let hints = Hint::arrange(hints, &names, &selected)?;
        let mut chosen: Vec<_> = selected.iter().map(|&at| &file.fields()[at]).zip(hints).collect();
        // If a key is missing, its error should list all that there are.
        let has = |key: &String| chosen.iter().any(|(field, _)| field.name() == key);
        if !looked_up.is_empty() && looked_up.iter().all(has) {
            chosen.retain(|(field, _)| looked_up.contains(field.name()));
        }
        let default = |(field, hint): &(&FieldRef, Hint)| {
            let leaf = convert::leaf(field.data_type()).unwrap_or(Leaf::Object);
            if let Some(dtype) = hint.dtype.filter(|&dtype| dtype != leaf && hint.column.is_some())
            {
                let (name, stored) = (quoted(field.name()), convert::describe(field.data_type()));
                return Err(Error::plan(format!(
                    "column {name} is stored as {stored}, not {dtype}"
                ))
                .remedy("Give a default of the stored type, and convert it in map"));
            }
            Ok(hint.default_for(field.name(), leaf)?.unwrap_or(Value::None))
        };
        Ok(Self {
            layout: Layout::Dict(chosen.iter().map(|(f, _)| f.name().as_str().into()).collect()),
            defaults: chosen.iter().map(default).collect::<Result<_>>()?,
            fields: chosen.into_iter().map(|(field, _)| field.clone()).collect(),
            available: names.len(),
        })
    }

    pub fn width(&self) -> usize {
        self.fields.len()
    }

    pub fn spec(&self) -> Spec {
        let spec = |(field, default): (&FieldRef, &Value)| match convert::leaf(field.data_type()) {
            Some(leaf) if *default != Value::None => leaf.spec(),
            _ => Spec::Unknown,
        };
        Spec::Nest(self.layout.clone(), self.fields.iter().zip(&self.defaults).map(spec).collect())
    }

    /// `arrays` has one array of `rows` for each column.
    pub fn column(&self, arrays: &[ArrayRef], rows: usize) -> Result<Column> {
        let convert = |(array, default): (&ArrayRef, &Value)| match array.data_type() {
            DataType::Null => Ok(Column::Same(default.clone(), rows)),
            _ => convert::column(array, default),
        };
        let columns = arrays.iter().zip(&self.defaults).map(convert).collect::<Result<_>>()?;
        Ok(Column::nest(self.layout.clone(), columns, rows))
    }

    /// The row groups of a file, which must have the columns with the same types.
    pub fn groups(&self, file: ParquetFile) -> Result<Vec<Group>> {
        let wanted = Vec::from_iter(self.fields.iter().map(|f| ColumnRef::Name(f.name().clone())));
        let positions: Arc<[usize]> = fields::select(&names(&file), Some(&wanted))?.into();
        for (ours, &position) in self.fields.iter().zip(&*positions) {
            let theirs = file.fields()[position].data_type();
            let (first, found) = (convert::describe(ours.data_type()), convert::describe(theirs));
            if first != found && ![ours.data_type(), theirs].contains(&&DataType::Null) {
                let name = quoted(ours.name());
                return Err(Error::data(format!(
                    "column {name} is {found}, but {first} in the first file"
                ))
                .remedy("Write the files with one schema, or leave it out with columns="));
            }
        }
        let (file, mut next) = (Arc::new(file), 0u64);
        let group = |(number, rows): (usize, usize)| {
            let sizes = positions.iter().map(|&field| file.decoded_bytes(number, field));
            let (first, bytes) = (next, sizes.fold(0, u64::saturating_add));
            next = next.saturating_add(rows as u64);
            Group { file: file.clone(), number, positions: positions.clone(), first, rows, bytes }
        };
        Ok(file.group_rows().enumerate().filter(|(_, rows)| *rows > 0).map(group).collect())
    }
}

/// A row group that is not empty.
#[derive(Clone)]
pub struct Group {
    file: Arc<ParquetFile>,
    number: usize,
    /// Where the table's columns are among the file's fields.
    positions: Arc<[usize]>,
    /// The number of its first row in the file.
    pub first: u64,
    pub rows: usize,
    /// Roughly its size once decoded.
    pub bytes: u64,
}

impl Group {
    pub fn reader(&self, column: usize, batch: usize) -> Result<FieldReader> {
        self.file.reader(self.number, self.positions[column], batch)
    }
}
