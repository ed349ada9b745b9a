//! One dictionary for a column whose row groups each came with their own.

use std::collections::HashMap;

use headrace_engine::runtime::pool;
use headrace_engine::{Column, Dictionary, Entries, Result, Strings, StringsBuilder};

/// The same rows of `nests`, whose columns share their dictionaries of strings.
pub fn join(mut nests: Vec<Column>) -> Result<Vec<Column>> {
    let mut fields: Vec<Vec<&mut Column>> = Vec::new();
    for nest in &mut nests {
        let Column::Nest(_, columns) = nest else { continue };
        fields.resize_with(columns.len(), Vec::new);
        let columns = fields.iter_mut().zip(columns).filter(|(_, column)| parts(column).is_some());
        columns.for_each(|(field, column)| field.push(column));
    }
    fields.retain(|columns| columns.len() > 1);
    pool::map(fields, join_field).into_iter().collect::<Result<()>>()?;
    Ok(nests)
}

fn parts(column: &Column) -> Option<(&Dictionary, &Strings)> {
    match column {
        Column::Dictionary(all) if let Column::Strings(strings) = all.entries().values() => {
            Some((all, strings))
        }
        Column::Nullable(some) => parts(some.values()),
        _ => None,
    }
}

fn join_field(columns: Vec<&mut Column>) -> Result<()> {
    let dictionaries = Vec::from_iter(columns.iter().filter_map(|column| parts(column)));
    let mut joined = match dictionaries[0].1.is_text() {
        true => StringsBuilder::text(0, 0),
        false => StringsBuilder::binary(0, 0),
    };
    let (mut known, mut all_keys) = (HashMap::new(), Vec::new());
    // Groups that were joined before have the same entries.
    let mut renumberings: HashMap<*const u8, Vec<u32>> = HashMap::new();
    for (dictionary, strings) in &dictionaries {
        let mut number = |string| {
            *known.entry(string).or_insert_with(|| {
                joined.push(string);
                joined.len() as u32 - 1
            })
        };
        let address = std::ptr::from_ref(*strings).cast();
        let numbers = renumberings
            .entry(address)
            .or_insert_with(|| strings.iter().map(&mut number).collect());
        all_keys.push(Vec::from_iter(dictionary.keys().iter().map(|&key| numbers[key as usize])));
    }
    drop(known);
    let entries = Entries::new(joined.finish());
    for (column, keys) in columns.into_iter().zip(all_keys) {
        let nulls =
            if let Column::Nullable(some) = column { Some(some.nulls().clone()) } else { None };
        *column = Column::dictionary(keys.into(), nulls, entries.clone())?;
    }
    Ok(())
}
