//! From files to a table and its parts.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use headrace_engine::ranks::Portion;
use headrace_engine::runtime::pool;
use headrace_engine::sync::Mutex;
use headrace_engine::{Error, ErrorKind, FileName, Result};

use super::comparison::{Facts, Verdict};
use super::file::{TableFile, TableFormat};
use super::part::Part;
use super::partitions::{self, Partition};
use super::schema::Schema;
use super::table::{Options, Origin, Table};
use crate::storage::File;
use crate::tables::arrow::Type;
use crate::tables::fields::{ColumnRef, quoted};

/// Files that are the same in every pass, as one table.
pub struct Listing {
    pub table: Arc<Table>,
    pub parts: Vec<Part>,
    /// For each file that has parts, its place among those that are listed, and which they are.
    pub files: Vec<(usize, Range<usize>)>,
    /// How many files the filter ruled out by their folders.
    pub skipped_files: usize,
    /// Absent if the filter has to look at some of them.
    pub rows: Option<u64>,
    pub decoded_bytes: u64,
}

/// The columns that `folders` name, in order, with their types.
fn partition_types<'a>(
    folders: impl Iterator<Item = &'a Partition>,
    options: &Options,
) -> Vec<(Arc<str>, Type)> {
    let (mut names, mut values) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for (name, text) in folders {
        let new = || (names.push(name.clone()), Vec::new()).1;
        values.entry(name).or_insert_with(new).extend(text.as_deref());
    }
    let typed = |name: Arc<str>| {
        let mut hints = options.record_defaults.iter();
        let hint =
            hints.find(|it| matches!(&it.column, Some(ColumnRef::Name(own)) if **own == *name));
        let found = || partitions::type_of(values[&name].iter().copied());
        (name.clone(), hint.and_then(|hint| hint.dtype).map_or_else(found, Type::of_leaf))
    };
    names.into_iter().map(typed).collect()
}

/// For each file, whether its `folders` leave a chance that it has rows which pass the filter.
fn may_pass(
    folders: &[Vec<Partition>],
    types: &[(Arc<str>, Type)],
    options: &Options,
) -> Result<Vec<bool>> {
    let Some(filter) = &options.filters else { return Ok(vec![true; folders.len()]) };
    let unknown = || Facts::Within { bounds: None, may_be_null: true };
    let find = |name: &str| {
        let at = types.iter().position(|(own, _)| **own == *name);
        at.map(|at| (at, &types[at].1)).ok_or_else(|| Error::plan("it is stored in the files"))
    };
    let filter = filter.bind(&find, true)?;
    let passes = |folders: &Vec<Partition>| {
        let facts = |at: usize| {
            let (name, kind) = &types[at];
            let folder = folders.iter().rfind(|(own, _)| own == name);
            let value = folder.and_then(|(_, text)| partitions::value(text.as_deref(), kind));
            value.map_or_else(unknown, Facts::Same)
        };
        filter.verdict(&facts) != Verdict::None
    };
    Ok(folders.iter().map(passes).collect())
}

fn schema_of(files: &[&dyn TableFile], partitions: Vec<(Arc<str>, Type)>) -> Schema {
    let mut schema = Schema::of(files);
    let stored = schema.names.len();
    partitions.into_iter().for_each(|(name, kind)| _ = schema.position(&name, kind));
    schema.is_uniform &= schema.names.len() == stored;
    schema
}

impl Listing {
    /// Reads the footers of `files`, all at once. Each comes with what its folders say.
    pub fn read<F: TableFormat>(
        files: Vec<(&File, Vec<Partition>)>,
        options: &Options,
    ) -> Result<Self> {
        let (files, folders): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        let types = partition_types(folders.iter().flatten(), options);
        let may_pass = may_pass(&folders, &types, options)?;
        let mut numbers = Vec::from_iter((0..files.len()).filter(|&number| may_pass[number]));
        let skipped_files = files.len() - numbers.len();
        // A table without rows still has columns.
        numbers.extend(numbers.is_empty().then_some(0));
        let open = |number: usize| {
            let opened = files[number].refreshed().and_then(F::open);
            match opened.map_err(|error| error.in_file(files[number])) {
                Err(error) if error.kind() != ErrorKind::Data => Err(error),
                opened => Ok(opened.map(|file| Arc::new(file) as Arc<dyn TableFile>)),
            }
        };
        let opened: Vec<_> = pool::map(numbers.clone(), open).into_iter().collect::<Result<_>>()?;
        let sound = Vec::from_iter(opened.iter().flatten().map(|file| &**file));
        if let (true, Some(Err(damage))) = (sound.is_empty(), opened.first()) {
            return Err(damage.clone());
        }
        let table = Table::new(schema_of(&sound, types), options)?;
        let (mut parts, mut used) = (Vec::new(), Vec::new());
        for (number, file) in numbers.into_iter().zip(opened).filter(|_| table.refusal.is_none()) {
            let name = FileName::new(&files[number].to_string());
            let (start, part) = (parts.len(), |group| Part { name, file_number: number, group });
            match file {
                Ok(file) => {
                    let origins = table.origins(&*file, &folders[number])?;
                    parts.extend(table.groups(file, origins).into_iter().map(Ok).map(part));
                }
                Err(damage) => parts.push(part(Err(damage.gap()))),
            }
            used.extend((start < parts.len()).then_some((number, start..parts.len())));
        }
        Ok(Self::new(table.into(), parts, used, skipped_files))
    }

    /// The table over some of its `files`, as if only they were listed.
    pub fn part(&self, files: &[usize]) -> Self {
        let (mut parts, mut used) = (Vec::new(), Vec::new());
        for (place, &file) in files.iter().enumerate() {
            let start = parts.len();
            parts.extend_from_slice(&self.parts[self.files[file].1.clone()]);
            used.push((place, start..parts.len()));
        }
        Self::new(self.table.clone(), parts, used, self.skipped_files)
    }

    /// The table over one portion of its stored rows, as one file.
    pub fn portion(&self, portion: Portion) -> Self {
        let stored = |part: &Part| part.group.as_ref().map_or(1, |group| group.rows as u64);
        let narrow = |(number, rows): (usize, Range<u64>)| {
            let mut part = self.parts[number].clone();
            part.group
                .iter_mut()
                .for_each(|group| group.within = rows.start as usize..rows.end as usize);
            part
        };
        let sizes = Vec::from_iter(self.parts.iter().map(stored));
        let parts = Vec::from_iter(portion.among(&sizes).into_iter().map(narrow));
        let files = vec![(0, 0..parts.len())];
        Self::new(self.table.clone(), parts, files, self.skipped_files)
    }

    fn new(
        table: Arc<Table>,
        parts: Vec<Part>,
        files: Vec<(usize, Range<usize>)>,
        skipped_files: usize,
    ) -> Self {
        let rows =
            parts.iter().try_fold(0u64, |all, it| Some(all.saturating_add(it.rows()? as u64)));
        let decoded_bytes = parts.iter().map(Part::bytes).fold(0, u64::saturating_add);
        Self { table, parts, files, skipped_files, rows, decoded_bytes }
    }
}

/// Files that are met one at a time. The first decides the table, and the others must agree, so
/// that no value depends on which came first.
#[derive(Default)]
pub struct Succession {
    /// The table, and its fields' types as far as files have shown them.
    known: Mutex<Option<(Arc<Table>, Vec<Type>)>>,
}

impl Succession {
    pub fn table(&self) -> Option<Arc<Table>> {
        self.known.lock().as_ref().map(|(table, _)| table.clone())
    }

    pub fn add(
        &self,
        file: Arc<dyn TableFile>,
        folders: &[Partition],
        options: &Options,
    ) -> Result<(Arc<Table>, Vec<Part>)> {
        let (own, mut known) =
            (schema_of(&[&*file], partition_types(folders.iter(), options)), self.known.lock());
        let (table, shown) = match &mut *known {
            Some(known) => known,
            unset => {
                let partitions = partition_types(folders.iter(), options);
                let table = Table::new(schema_of(&[&*file], partitions), options)?;
                let types = vec![Type::Null; table.fields.len()];
                unset.insert((table.into(), types))
            }
        };
        table.refusal.clone().map_or(Ok(()), Err)?;
        let differs = |message: String| {
            Error::plan(message).remedy(
                "Pass the files as a list or a pattern, which gives them all one schema, and shuffle the rows",
            )
        };
        let is_new =
            |name: &&Arc<str>| !table.is_selection && !table.schema.positions.contains_key(*name);
        if let Some(name) = own.names.iter().find(is_new) {
            return Err(differs(format!("column {} is not in the first file", quoted(&**name))));
        }
        // The filter was made for the first file's types.
        let untyped =
            table.filtered.iter().map(|&at| &table.fields[at]).find(|it| it.kind == Type::Null);
        if let Some(field) = untyped {
            return Err(differs(format!(
                "filters: column {} has only nulls in the first file",
                quoted(&*field.name)
            )));
        }
        let mut origins = table.origins(&*file, folders)?;
        for ((field, shown), origin) in table.fields.iter().zip(shown).zip(&mut origins) {
            let name = quoted(&*field.name);
            let at = own.positions.get(&field.name);
            let at =
                at.ok_or_else(|| differs(format!("it lacks the first file's column {name}")))?;
            let Origin::Stored(_, kind) = origin else { continue };
            let found = own.types[*at].clone()?.in_unit(options.time_unit);
            let agrees = |union: &Type| found.is_same_as(union) && shown.is_same_as(union);
            *shown = shown.union(&found).filter(agrees).ok_or_else(|| {
                differs(format!("column {name} is {found}, but {shown} in the first file"))
            })?;
            *kind = kind.union(shown).filter(|union| kind.is_same_as(union)).ok_or_else(|| {
                differs(format!("column {name} is {found}, but its default is {kind}"))
            })?;
        }
        let name = FileName::new(&file.file().to_string());
        let groups = table.groups(file, origins).into_iter();
        let parts = groups.map(|group| Part { name, file_number: 0, group: Ok(group) }).collect();
        Ok((table.clone(), parts))
    }
}
