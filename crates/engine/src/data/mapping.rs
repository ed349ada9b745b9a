//! Running a function of dense columns on lists and dictionaries. Each way declines with `None`.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Call, Column, Dictionary, Entries, List, Tensor, Value};

/// The same rows, dense if they are lists of one length, and written out if they are a dictionary's.
pub(crate) fn plain(column: &Column) -> Option<Column> {
    Some(match column {
        Column::Dictionary(dictionary) => plain(&dictionary.decode().ok()?)?,
        Column::List(list) if let Some(dense) = list.to_dense() => Column::Dense(dense),
        other => other.clone(),
    })
}

/// What `function`, given `constants`, makes of a dictionary's entries.
struct Mapped<F> {
    function: F,
    constants: Vec<Value>,
    /// How many rows have asked for it.
    rows: AtomicUsize,
    results: OnceLock<Results>,
}

enum Results {
    /// They are numbers, or some have failed.
    Picked(Column),
    Kept(Entries),
}

/// Calls `work` once on all the entries of the one input that varies, which is a dictionary, and
/// keeps the results with them under `function`. It declines until enough rows have come for that
/// to pay.
pub(crate) fn on_entries<F: PartialEq + Clone + Send + Sync + 'static>(
    inputs: &[Column],
    function: &F,
    work: impl FnOnce(&[Column]) -> Column,
) -> Option<Column> {
    const LARGEST_CONSTANT: usize = 1024;
    let (mut found, mut constants) = (None, Vec::new());
    for input in inputs {
        constants.push(match input {
            Column::Same(value, _) if value.held_bytes() <= LARGEST_CONSTANT => value.clone(),
            // The place of the dictionary is part of the key.
            Column::Dictionary(dictionary) if found.replace(dictionary).is_none() => {
                Value::tuple([])
            }
            _ => return None,
        });
    }
    let (dictionary, values) = (found?, found?.entries().values());
    let note = dictionary.entries().note(
        |note: &Mapped<F>| note.function == *function && note.constants == constants,
        || Mapped {
            function: function.clone(),
            constants: constants.clone(),
            rows: AtomicUsize::new(0),
            results: OnceLock::new(),
        },
    );
    // No thread waits for another's results, since that one may be gone after a fork.
    if note.results.get().is_none() {
        let rows = dictionary.keys().len();
        (4 * (note.rows.fetch_add(rows, Relaxed) + rows) >= values.len()).then_some(())?;
        let of_entries = |input: &Column| match input {
            Column::Same(value, _) => Column::Same(value.clone(), values.len()),
            _ => values.clone(),
        };
        let results = work(&Vec::from_iter(inputs.iter().map(of_entries)));
        _ = note.results.set(match results {
            Column::Rows(rows) if rows.iter().all(|row| matches!(row, Value::Str(_))) => {
                Results::Kept(Entries::new(Column::of_texts(&rows)))
            }
            other => Results::Picked(other),
        });
    }
    match note.results.get()? {
        Results::Picked(results) => dictionary.pick(results).ok(),
        Results::Kept(entries) => {
            Some(Column::Dictionary(Dictionary::new(dictionary.keys().clone(), entries.clone())))
        }
    }
}

/// Calls `work`, which broadcasts its inputs and goes item by item, on the items of lists.
pub(crate) fn on_items(
    inputs: &[Column],
    work: impl FnOnce(&[Column]) -> Option<Column>,
) -> Option<Column> {
    let first = inputs.iter().find_map(as_list)?;
    let (offsets, item_rank) = (first.offsets(), first.item_rank()?);
    let count = offsets.span().len();
    let flat = |input: &Column| match input {
        Column::List(list) => {
            let is_alike = list.item_rank() == Some(item_rank)
                && (std::ptr::eq(list, first) || list.offsets().lengths().eq(offsets.lengths()));
            is_alike.then(|| list.flat())
        }
        Column::Same(value, _) => {
            (value.shape().len() <= item_rank).then(|| Column::Same(value.clone(), count))
        }
        _ if input.rank()? > item_rank => None,
        _ => {
            let rows = offsets.lengths().enumerate().flat_map(|(row, len)| repeat_n(row, len));
            input.gather(&Vec::from_iter(rows)).ok()
        }
    };
    let items = work(&inputs.iter().map(flat).collect::<Option<Vec<_>>>()?)?;
    (items.as_dense().is_some() && items.len() == count).then(|| first.with_flat(items))
}

fn as_list(column: &Column) -> Option<&List> {
    if let Column::List(list) = column { Some(list) } else { None }
}

/// Calls `work` once for each length that short lists of numbers have, on the rows of that length.
pub(crate) fn by_length(
    inputs: &[Column],
    calls: &mut [Call],
    work: impl Fn(&[Column], &mut [Call]) -> Option<Column>,
) -> Option<Column> {
    /// With longer lists or fewer rows, the copies cost more than a call for each row.
    const LONGEST: usize = 1024;
    const FEWEST_ROWS: usize = 8;
    let list = inputs.iter().find_map(as_list).filter(|list| list.items().as_dense().is_some())?;
    (list.held_bytes() <= LONGEST * calls.len()).then_some(())?;
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (row, length) in list.offsets().lengths().enumerate() {
        groups.entry(length).or_default().push(row);
    }
    (groups.len() * FEWEST_ROWS <= calls.len()).then_some(())?;
    let (mut advanced, mut places) = (calls.to_vec(), vec![(0, 0); calls.len()]);
    let mut results = Vec::new();
    for rows in groups.values() {
        let part = |input: &Column| plain(&input.gather(rows).ok()?);
        let inputs: Vec<_> = inputs.iter().map(part).collect::<Option<_>>()?;
        let mut own = Vec::from_iter(rows.iter().map(|&row| calls[row]));
        let result = match work(&inputs, &mut own)? {
            Column::Same(Value::Tensor(one), len) => Column::Dense(repeated(&one, len)?),
            other => other,
        };
        for (at, (&row, call)) in rows.iter().zip(own).enumerate() {
            (places[row], advanced[row]) = ((results.len(), at), call);
        }
        results.push(result);
    }
    let column = Column::interleave(&Vec::from_iter(&results), &places).ok()?;
    calls.copy_from_slice(&advanced);
    Some(column)
}

fn repeated(row: &Tensor, len: usize) -> Option<Tensor> {
    row.reshape(&[&[1], row.shape()].concat()).ok()?.gather(&vec![0; len]).ok()
}
