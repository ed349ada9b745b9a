//! One set of columns for files that were written at different times, by different programs.

use std::collections::HashMap;
use std::sync::Arc;

use headrace_engine::{Error, Result};

use super::file::TableFile;
use crate::tables::arrow::Type;
use crate::tables::fields::quoted;

#[derive(Default)]
pub struct Schema {
    /// In the order in which they first appear.
    pub names: Vec<Arc<str>>,
    /// A column on which the files disagree is an error only if it is read.
    pub types: Vec<Result<Type>>,
    pub positions: HashMap<Arc<str>, usize>,
    /// Whether every file has just these columns, in these types.
    pub is_uniform: bool,
}

/// Whether the file says that it has nothing but nulls in `field`.
pub fn is_all_null(file: &dyn TableFile, field: usize) -> bool {
    let mut groups = file.group_rows().into_iter().enumerate();
    groups.all(|(group, rows)| file.null_count(group, field) == Some(rows))
}

impl Schema {
    pub fn of(files: &[&dyn TableFile]) -> Self {
        let mut schema = Self { is_uniform: true, ..Self::default() };
        let mut disputed = Vec::new();
        for (number, file) in files.iter().enumerate() {
            if number > 0 && file.fields() == files[number - 1].fields() {
                continue;
            }
            schema.is_uniform = number == 0;
            let mut is_taken = vec![false; schema.names.len() + file.fields().len()];
            for (name, kind) in file.fields() {
                let at = schema.position(name, Type::Null);
                if std::mem::replace(&mut is_taken[at], true) {
                    let twice = Error::data(format!("two columns are named {}", quoted(&**name)));
                    let remedy = "Rename one, or leave them out with columns=";
                    schema.types[at] = Err(twice.in_file(file.file()).remedy(remedy));
                } else if let Ok(known) = &mut schema.types[at] {
                    match known.union(kind) {
                        Some(union) => *known = union,
                        None => disputed.push(at),
                    }
                }
            }
        }
        disputed.sort_unstable();
        disputed.dedup();
        for at in disputed {
            schema.types[at] =
                schema.types[at].clone().and_then(|_| settle(&schema.names[at], files));
        }
        schema
    }

    /// Where the column is. If there is none, it is added with the type `kind`.
    pub fn position(&mut self, name: &Arc<str>, kind: Type) -> usize {
        *self.positions.entry(name.clone()).or_insert_with(|| {
            self.names.push(name.clone());
            self.types.push(Ok(kind));
            self.names.len() - 1
        })
    }
}

/// The type of a column, by the files that have values in it. pandas calls an empty column floats.
fn settle(name: &str, files: &[&dyn TableFile]) -> Result<Type> {
    let (mut known, mut first) = (Type::Null, None);
    for &file in files {
        let field = file.fields().iter().position(|(own, _)| **own == *name);
        let Some(field) = field.filter(|&field| !is_all_null(file, field)) else { continue };
        let (kind, first) = (&file.fields()[field].1, first.get_or_insert(file.file()));
        known = known.union(kind).ok_or_else(|| {
            Error::data(format!("column {} is {kind}, but {known} in {first}", quoted(name)))
                .in_file(file.file())
                .remedy("Write the files with one type, or leave it out with columns=")
        })?;
    }
    Ok(known)
}
