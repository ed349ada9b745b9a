//! Consecutive elements with their identities: the unit in which the engine works.

use std::collections::HashSet;
use std::ops::Range;

use crate::sync::Mutex;

use crate::random::mix;
use crate::runtime::PerProcess;
use crate::{Column, Error, Result, Value};

/// The name of a record file, stored once for the life of the process so that it is free to copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileName(&'static String);

impl FileName {
    pub fn new(name: &str) -> Self {
        static NAMES: PerProcess<Mutex<HashSet<&'static String>>> = PerProcess::new();
        let (name, mut names) = (name.to_owned(), NAMES.get().lock());
        let stored = names.get(&name).copied().unwrap_or_else(|| Box::leak(Box::new(name)));
        names.insert(stored);
        Self(stored)
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }
}

/// Where an element came from. It survives shuffling, filtering and sharding, and so random
/// draws and error messages do not depend on them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Id {
    /// Tells the element from all others in its pass.
    pub key: u64,
    /// Its position in its source or file, from zero.
    pub record: u64,
    pub file: Option<FileName>,
}

impl Id {
    pub fn at(position: u64) -> Self {
        Self { key: position, record: position, file: None }
    }

    /// A record of the source's file number `file_number`.
    #[inline]
    pub fn in_file(file: FileName, file_number: usize, record: u64) -> Self {
        Self { key: mix(file_number as u64, record), record, file: Some(file) }
    }

    /// The id of one of several elements that descend from this one.
    pub fn branch(self, branch: u64) -> Self {
        Self { key: mix(self.key, branch), ..self }
    }

    /// Adds the element's file and position to `error`.
    pub fn locate(self, error: Error) -> Error {
        match self.file.map(FileName::as_str) {
            Some(file) if error.file().is_some_and(|named| named != file) => {
                error.at(format_args!("named by record {} of {file}", self.record))
            }
            Some(file) => error.in_file(file).at(format_args!("record {}", self.record)),
            None => error.at(format_args!("element {}", self.record)),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Element {
    pub id: Id,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub struct Chunk {
    pub ids: Vec<Id>,
    pub column: Column,
}

impl Chunk {
    /// The elements of a source at `positions`.
    pub fn at(positions: &[u64], column: Column) -> Self {
        Self { ids: positions.iter().copied().map(Id::at).collect(), column }
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn get(&self, row: usize) -> Element {
        Element { id: self.ids[row], value: self.column.get(row) }
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        Self { ids: self.ids[range.clone()].to_vec(), column: self.column.slice(range) }
    }

    pub fn gather(&self, rows: &[usize]) -> Result<Self> {
        Ok(Self {
            ids: rows.iter().map(|&row| self.ids[row]).collect(),
            column: self.column.gather(rows)?,
        })
    }

    pub fn concat(chunks: Vec<Chunk>) -> Result<Self> {
        let ids = chunks.iter().flat_map(|chunk| &chunk.ids).copied().collect();
        Ok(Self {
            ids,
            column: Column::concat(chunks.into_iter().map(|chunk| chunk.column).collect())?,
        })
    }

    /// Gives the elements ids of their own, for one of several uses of the same input.
    pub fn branch(mut self, branch: u64) -> Self {
        self.ids.iter_mut().for_each(|id| *id = id.branch(branch));
        self
    }

    pub fn into_elements(self) -> impl Iterator<Item = Element> + Send {
        self.ids.into_iter().zip(self.column.into_rows()).map(|(id, value)| Element { id, value })
    }

    /// Adds the step, and each element's place, to the errors of the failed rows.
    pub fn locate_failures(mut self, step: impl std::fmt::Display) -> Self {
        if let Column::Rows(rows) = &mut self.column {
            for (row, id) in rows.iter_mut().zip(&self.ids) {
                if let Value::Failed(error) = row {
                    *error = id.locate(error.clone()).in_step(&step);
                }
            }
        }
        self
    }

    /// Computes every lazy array. A row fails if that fails.
    pub fn force(self) -> Self {
        Self { ids: self.ids, column: self.column.force() }.locate_failures("map")
    }

    pub fn held_bytes(&self) -> usize {
        self.column.held_bytes() + size_of_val(&self.ids[..])
    }
}

impl FromIterator<Element> for Chunk {
    fn from_iter<I: IntoIterator<Item = Element>>(elements: I) -> Self {
        let (ids, rows) = elements.into_iter().map(|element| (element.id, element.value)).unzip();
        Self { ids, column: Column::Rows(rows) }
    }
}
