//! Drawing rows from many columns at once, as a shuffle does.

use std::ops::{Deref, Range};

use arrow_buffer::BooleanBuffer;

use super::runs::join_scattered;
use crate::{Buffer, Column, Dictionary, List, Offsets, Result, Strings, Tensor, with_word};

/// A column's number, and a row of it.
type Place = (usize, usize);

/// The rows to draw.
struct Places<'a> {
    each: &'a [Place],
    /// The same as runs of neighbours, if they are long enough to be copied whole.
    runs: Option<Vec<(usize, Range<usize>)>>,
}

impl<'a> Places<'a> {
    fn new(each: &'a [Place]) -> Self {
        const SHORTEST_RUNS: usize = 8;
        let runs = each.chunk_by(|a, b| *b == (a.0, a.1 + 1));
        let runs = runs.map(|run| (run[0].0, run[0].1..run[0].1 + run.len()));
        let most = each.len() / SHORTEST_RUNS;
        let runs = Some(Vec::from_iter(runs.take(most + 1))).filter(|runs| runs.len() <= most);
        Self { each, runs }
    }
}

impl Deref for Places<'_> {
    type Target = [Place];

    fn deref(&self) -> &[Place] {
        self.each
    }
}

impl Column {
    /// The rows at `places`, each of which is a position in `columns` and a row of that column.
    /// Large rows are not copied.
    pub fn interleave(columns: &[&Column], places: &[Place]) -> Result<Self> {
        interleave(columns, &Places::new(places), Self::LARGE_ROW)
    }
}

/// What `part` gives for each of `columns`, if it gives something for all.
fn all<'a, T>(columns: &[&'a Column], part: impl Fn(&'a Column) -> Option<T>) -> Option<Vec<T>> {
    columns.iter().copied().map(part).collect()
}

fn interleave(columns: &[&Column], places: &Places, large_row: usize) -> Result<Column> {
    if columns.iter().any(|column| matches!(column, Column::Nullable(_))) {
        let parts = columns.iter().map(|&column| match column {
            Column::Nullable(nullable) => (nullable.values(), Some(nullable.nulls())),
            other => (other, None),
        });
        let (values, nulls): (Vec<_>, Vec<_>) = parts.unzip();
        let valid = BooleanBuffer::collect_bool(places.len(), |at| {
            nulls[places[at].0].is_none_or(|nulls| nulls.is_valid(places[at].1))
        });
        return Ok(interleave(&values, places, large_row)?.with_nulls(Some(valid.into())));
    }
    let is_small = || {
        // A few columns stand for all, which may be hundreds.
        let some = columns.iter().step_by(columns.len().div_ceil(4));
        let bytes: usize = some.clone().map(|column| column.held_bytes()).sum();
        bytes / some.map(|column| column.len()).sum::<usize>().max(1) < large_row
    };
    let columnar = match columns.first() {
        Some(Column::Nest(..)) => nests(columns, places, large_row),
        Some(Column::Same(value, _)) if value.is_arrays() => columns
            .iter()
            .all(|column| matches!(column, Column::Same(other, _) if other == value && other.is_arrays()))
            .then(|| Ok(Column::Same(value.clone(), places.len()))),
        Some(Column::Rows(_) | Column::Same(..)) | None => None,
        Some(_) => dictionaries(columns, places).map(Ok).or_else(|| {
            is_small().then_some(())?;
            arrays(columns, places)
                .or_else(|| strings(columns, places))
                .or_else(|| lists(columns, places))
        }),
    };
    let by_row = || places.iter().map(|&(column, row)| columns[column].get(row)).collect();
    columnar.unwrap_or_else(|| Ok(Column::Rows(by_row())))
}

fn nests(columns: &[&Column], places: &Places, large_row: usize) -> Option<Result<Column>> {
    let Column::Nest(layout, first) = columns[0] else { return None };
    let nests = all(columns, |column| match column {
        Column::Nest(theirs, parts) if theirs == layout && parts.len() == first.len() => {
            Some(parts)
        }
        _ => None,
    })?;
    let leaves = (0..first.len()).map(|leaf| {
        interleave(&Vec::from_iter(nests.iter().map(|parts| &parts[leaf])), places, large_row)
    });
    Some(leaves.collect::<Result<_>>().map(|leaves| Column::Nest(layout.clone(), leaves)))
}

fn pick<T: Copy>(sources: &[&[T]], places: &Places, mut out: &mut [T]) {
    let Some(runs) = &places.runs else {
        let pairs = out.iter_mut().zip(places.each);
        return pairs.for_each(|(out, &(source, row))| *out = sources[source][row]);
    };
    for (source, run) in runs {
        let out = out.split_off_mut(..run.len()).expect("sized for all places");
        out.copy_from_slice(&sources[*source][run.clone()]);
    }
}

fn arrays(columns: &[&Column], places: &Places) -> Option<Result<Column>> {
    let first = columns[0].as_dense()?;
    let tensors = all(columns, |column| column.as_dense().filter(|all| all.has_rows_like(first)))?;
    let (sources, size) = (Vec::from_iter(tensors.iter().map(|all| all.bytes())), first.row_size());
    let picked = first.build_like(&first.shape_with_rows(places.len()), |out| {
        if size != first.dtype().size() {
            let row = |at: usize| &sources[places[at].0][places[at].1 * size..][..size];
            return join_scattered(places.len(), row, out);
        }
        with_word!(size, W => {
            let sources = Vec::from_iter(sources.iter().map(|bytes| bytemuck::cast_slice(bytes)));
            pick::<W>(&sources, places, bytemuck::cast_slice_mut(out));
        });
    });
    Some(picked.map(Column::Dense))
}

fn dictionaries(columns: &[&Column], places: &Places) -> Option<Column> {
    let Column::Dictionary(first) = columns[0] else { return None };
    let sources = all(columns, |column| match column {
        Column::Dictionary(other) if other.entries().is_same(first.entries()) => {
            Some(&other.keys()[..])
        }
        _ => None,
    })?;
    let mut keys = vec![0; places.len()];
    pick(&sources, places, &mut keys);
    Some(Column::Dictionary(Dictionary::new(keys, first.entries().clone())))
}

fn strings(columns: &[&Column], places: &Places) -> Option<Result<Column>> {
    let sources = all(columns, |column| match column {
        Column::Strings(strings) => Some((strings, None)),
        Column::Dictionary(dictionary) => match dictionary.entries().values() {
            Column::Strings(strings) => Some((strings, Some(&dictionary.keys()[..]))),
            _ => None,
        },
        _ => None,
    })?;
    let is_text = sources[0].0.is_text();
    sources.iter().all(|(strings, _)| strings.is_text() == is_text).then_some(())?;
    let sources = Vec::from_iter(
        sources
            .iter()
            .map(|(strings, keys)| (&strings.data()[..], &strings.offsets().buffer()[..], *keys)),
    );
    // A pass for each lookup lets those of many rows overlap.
    let entries = Vec::from_iter(
        places
            .iter()
            .map(|&(source, row)| sources[source].2.map_or(row, |keys| keys[row] as usize)),
    );
    let pieces = Vec::from_iter(places.iter().zip(entries).map(|(&(source, _), entry)| {
        let (data, offsets, _) = sources[source];
        &data[offsets[entry] as usize..offsets[entry + 1] as usize]
    }));
    let offsets = Offsets::from_lengths(pieces.iter().map(|piece| piece.len()));
    Some(Buffer::new(offsets.span().end).map(|mut data| {
        join_scattered(pieces.len(), |at| pieces[at], &mut data);
        Column::Strings(Strings::new(offsets, data.into_bytes(), is_text))
    }))
}

fn lists(columns: &[&Column], places: &Places) -> Option<Result<Column>> {
    let lists = all(columns, Column::to_list)?;
    lists.iter().all(|list| list.is_like(&lists[0])).then_some(())?;
    let run = |&(source, row): &Place| (source, lists[source].offsets().range(row));
    let runs = Vec::from_iter(places.iter().map(run));
    let offsets = Offsets::from_lengths(runs.iter().map(|(_, run)| run.len()));
    Some(items(&lists, &runs, offsets.span().end).map(|items| lists[0].holding(offsets, items)))
}

/// The `count` items that lie in `runs` of those of `lists`.
fn items(lists: &[List], runs: &[(usize, Range<usize>)], count: usize) -> Result<Column> {
    let sources = Vec::from_iter(lists.iter().map(List::items));
    if count == 0 {
        return Ok(sources[0].slice(0..0));
    }
    let tensors = all(&sources, Column::as_dense);
    let Some(tensors) = tensors.filter(|all| all.iter().all(|one| one.has_rows_like(all[0])))
    else {
        let places = runs.iter().flat_map(|(source, run)| run.clone().map(|row| (*source, row)));
        return interleave(&sources, &Places::new(&Vec::from_iter(places)), usize::MAX);
    };
    let (first, bytes) = (tensors[0], Vec::from_iter(tensors.iter().copied().map(Tensor::bytes)));
    let size = first.row_size();
    let run = |at: usize| &bytes[runs[at].0][runs[at].1.start * size..runs[at].1.end * size];
    let fill = |out: &mut [u8]| join_scattered(runs.len(), run, out);
    first.build_like(&first.shape_with_rows(count), fill).map(Column::Dense)
}
