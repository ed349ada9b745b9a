//! A row group in its table: fetching it, and decoding it a slab of rows at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use headrace_engine::runtime::pool;
use headrace_engine::{
    Column, Entries, Error, ErrorKind, FileName, Id, Result, StringsBuilder, Value,
};

use super::file::{FieldReader, Stored};
use super::table::{Field, Group, Origin, Table};
use crate::tables::arrow;
use crate::tables::fields::quoted;

/// A row group, or the damage that hides a file's row groups.
#[derive(Clone)]
pub struct Part {
    pub name: FileName,
    pub file_number: usize,
    pub group: Result<Group>,
}

impl Part {
    pub fn bytes(&self) -> u64 {
        self.group.as_ref().map_or(0, |group| group.bytes)
    }

    /// How many positions it takes, if that is known without reading it. Damage takes up one, so
    /// that every pass meets it.
    pub fn rows(&self) -> Option<usize> {
        self.group
            .as_ref()
            .map_or(Some(1), |group| (!group.is_filtered).then_some(group.within.len()))
    }

    /// The id of a row, counted before any filter.
    #[inline]
    pub fn id(&self, row: usize) -> Id {
        let first = self.group.as_ref().map_or(0, |group| group.first);
        Id::in_file(self.name, self.file_number, first + row as u64)
    }

    /// Adds the ids of some rows of one of its slabs.
    pub fn add_ids(&self, slab: &Slab, rows: Range<usize>, ids: &mut Vec<Id>) {
        let (name, number, first) =
            (self.name, self.file_number, self.id(slab.numbers.first).record);
        let id = |row: usize| Id::in_file(name, number, first + row as u64);
        match &slab.numbers.kept {
            Some(kept) => ids.extend(kept[rows].iter().copied().map(id)),
            None => ids.extend(rows.map(id)),
        }
    }

    /// The error that stands for rows from `row` on, or as an `Err` the one that ends the pass.
    pub fn failure(&self, row: usize, error: Error, step: &str) -> Result<Error> {
        match error.is_of_element() {
            true => Ok(self.id(row).locate(error).in_step(step)),
            false => Err(error.in_file(self.name.as_str())),
        }
    }
}

/// Which fields of a group are read.
#[derive(Clone, Copy)]
pub enum Purpose {
    Rows,
    /// Only counting the rows that pass the filter.
    Count,
}

impl Purpose {
    fn fields(self, table: &Table, group: &Group) -> Vec<usize> {
        match self {
            Self::Count => table.filtered.clone(),
            Self::Rows if group.is_filtered => (0..table.fields.len()).collect(),
            Self::Rows => (0..table.width).collect(),
        }
    }
}

/// Fetches what `parts` need from each file with as few requests as can be. From a local file,
/// only small pieces are worth fetching ahead.
pub fn fetch(table: &Table, parts: &[&Part], purpose: Purpose) -> Vec<Result<Arc<Stored>>> {
    const SMALL_BYTES: u64 = 64 << 10;
    let groups =
        parts.iter().enumerate().filter_map(|(at, part)| Some((at, part.group.as_ref().ok()?)));
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|&(at, group)| (parts[at].file_number, group.number));
    let of_file = |groups: &[(usize, &Group)]| {
        let (file, mut wanted) = (groups[0].1.file.file(), Vec::<(Range<u64>, usize)>::new());
        for (slot, (_, group)) in groups.iter().enumerate() {
            let (fields, mut ranges) = (purpose.fields(table, group), Vec::new());
            let stored = fields.into_iter().filter_map(|field| group.origins[field].stored());
            stored.for_each(|field| group.file.add_ranges(group.number, field, &mut ranges));
            // A range that lies outside the file is an error for its own column.
            ranges.retain(|range| range.start < range.end && range.end <= file.size());
            ranges.retain(|range| file.is_remote() || range.end - range.start <= SMALL_BYTES);
            wanted.extend(ranges.into_iter().map(|range| (range, slot)));
        }
        wanted.sort_unstable_by_key(|(range, _)| range.start);
        let mut fetched = vec![Vec::new(); groups.len()];
        if !wanted.is_empty() {
            let blocks = file.read_ranges(&Vec::from_iter(wanted.iter().map(|it| it.0.clone())))?;
            for ((range, slot), block) in wanted.into_iter().zip(blocks) {
                fetched[slot].push((range.start, block));
            }
        }
        Ok(Vec::from_iter(fetched.into_iter().map(|blocks| Stored::new(file, blocks))))
    };
    let files = Vec::from_iter(groups.chunk_by(|a, b| Arc::ptr_eq(&a.1.file, &b.1.file)));
    let damage =
        |part: &&Part| Err(part.group.as_ref().err().cloned().unwrap_or_else(Error::cancelled));
    let mut all = Vec::from_iter(parts.iter().map(damage));
    for (groups, fetched) in files.iter().zip(pool::map(files.clone(), of_file)) {
        for (slot, (at, _)) in groups.iter().enumerate() {
            all[*at] = fetched.as_ref().map(|stored| stored[slot].clone()).map_err(Error::clone);
        }
    }
    all
}

/// A folder's value in each of `rows`, held so that rows from other folders can join them.
fn repeated(value: &Value, rows: usize) -> Result<Column> {
    let mut one = match value {
        Value::Str(_) => StringsBuilder::text(1, 0),
        Value::Bytes(_) => StringsBuilder::binary(1, 0),
        _ => return Column::from_rows(vec![value.clone()]).gather(&vec![0; rows]),
    };
    one.push(value.as_bytes()?);
    Column::dictionary(vec![0; rows].into(), None, Entries::new(one.finish()))
}

/// Decoded rows of one group.
pub struct Slab {
    pub column: Column,
    pub numbers: RowNumbers,
}

/// Which rows of its group a slab holds.
pub struct RowNumbers {
    /// The row that it was decoded from.
    first: usize,
    /// Which rows after that passed the filter, unless all did.
    kept: Option<Vec<usize>>,
}

impl RowNumbers {
    /// The row of the group that one of the slab's is.
    #[inline]
    pub fn get(&self, row: usize) -> usize {
        self.first + self.kept.as_ref().map_or(row, |kept| kept[row])
    }
}

pub struct Decoder {
    group: Group,
    stored: Arc<Stored>,
    /// The table's fields that are read, in order, with their readers once they have begun.
    readers: Vec<(usize, Option<Box<dyn FieldReader>>)>,
    batch: usize,
    /// How many rows of the group have been decoded.
    pub row: usize,
}

impl Decoder {
    /// Large enough to share out between threads, small enough to stay in their caches.
    pub const SLAB_BYTES: u64 = 4 << 20;

    /// A decoder of slabs, or of the whole group at once.
    pub fn new(
        table: &Table,
        group: &Group,
        stored: Arc<Stored>,
        purpose: Purpose,
        is_whole: bool,
    ) -> Self {
        const FEWEST_COLUMN_BYTES: u64 = 8 << 10;
        let readers = Vec::from_iter(purpose.fields(table, group).into_iter().map(|at| (at, None)));
        let slab = Self::SLAB_BYTES.max(FEWEST_COLUMN_BYTES * readers.len() as u64);
        let rows = ((slab / (group.bytes / group.rows as u64).max(1)) as usize).clamp(1, 1 << 16);
        let batch = if is_whole { group.rows } else { rows.min(group.rows) };
        Self { group: group.clone(), stored, readers, batch, row: 0 }
    }

    pub fn is_finished(&self) -> bool {
        self.row >= self.group.within.end
    }

    /// Decodes the next rows, their columns in parallel, and says which pass the filter.
    fn read(&mut self, table: &Table) -> Result<(Vec<Column>, usize, Option<BooleanBuffer>)> {
        const MOST_PIECES: usize = 64;
        /// Less than this is decoded sooner than another thread wakes.
        const SHARED_BYTES: u64 = 256 << 10;
        let Self { group, stored, readers, batch, row } = self;
        let rows = (*batch).min(group.rows - *row);
        let decode = |(field, reader): &mut (usize, Option<Box<dyn FieldReader>>)| {
            let column = match (&group.origins[*field], reader) {
                (Origin::Same(Value::None), _) => arrow::nulls(&table.fields[*field].kind, rows),
                (Origin::Same(value), _) => repeated(value, rows),
                (Origin::Stored(_, kind), Some(reader)) => reader.next(rows, kind),
                (Origin::Stored(at, kind), reader) => {
                    let new = group.file.clone().reader(group.number, *at, *batch, stored)?;
                    reader.insert(new).next(rows, kind)
                }
            };
            column.map_err(|error| match error.kind() {
                ErrorKind::Plan => {
                    error.at(format!("column {}", quoted(&*table.fields[*field].name)))
                }
                _ => error,
            })
        };
        let pieces = if group.bytes < SHARED_BYTES { 1 } else { MOST_PIECES };
        let size = readers.len().div_ceil(pieces).max(1);
        let piece = |some: &mut [_]| some.iter_mut().map(decode).collect::<Result<Vec<_>>>();
        let mut columns = Vec::with_capacity(readers.len());
        for decoded in pool::map(readers.chunks_mut(size).collect(), piece) {
            columns.extend(decoded?);
        }
        let column =
            |field| readers.binary_search_by_key(&field, |it| it.0).ok().map(|at| &columns[at]);
        let filter = table.filter.as_ref().filter(|_| group.is_filtered);
        let mask = filter.map(|filter| filter.mask(&column, rows)).transpose()?;
        let (first, within) = (std::mem::replace(row, *row + rows), &group.within);
        if first < within.start || within.end < *row {
            let passes = |at| mask.as_ref().is_none_or(|mask| mask.value(at));
            let mask = BooleanBuffer::collect_bool(rows, |at| {
                within.contains(&(first + at)) && passes(at)
            });
            return Ok((columns, rows, Some(mask)));
        }
        Ok((columns, rows, mask))
    }

    /// The next rows, of which the filter may have left none.
    pub fn slab(&mut self, table: &Table) -> Result<Slab> {
        let first = self.row;
        let (columns, rows, mask) = self.read(table)?;
        let kept: Option<Vec<_>> = mask.map(|mask| mask.set_indices().collect());
        let finish = |(column, field): (Column, &Field)| match &kept {
            Some(kept) => column.gather(kept)?.fill_nulls(&field.default),
            None => column.fill_nulls(&field.default),
        };
        let columns = columns.into_iter().zip(&table.fields[..table.width]).map(finish);
        let len = kept.as_ref().map_or(rows, |kept| kept.len());
        let column = Column::nest(table.layout.clone(), columns.collect::<Result<_>>()?, len);
        Ok(Slab { column, numbers: RowNumbers { first, kept } })
    }

    /// How many of the remaining rows pass the filter.
    pub fn count(mut self, table: &Table) -> Result<usize> {
        let mut count = 0;
        while !self.is_finished() {
            let (_, rows, mask) = self.read(table)?;
            count += mask.map_or(rows, |mask| mask.count_set_bits());
        }
        Ok(count)
    }
}
