//! What has been seen so far of one part of the elements.

use std::sync::Arc;

use foldhash::HashMap;

use super::Summarize;
use super::numbers::Numbers;
use crate::runtime::pool;
use crate::{
    Column, DType, Entries, Error, Layout, NamedTuple, Result, Spec, Strings, Tensor, Value,
};

/// Past this many bytes of distinct strings, a leaf is taken for free text and gets no vocabulary.
const MOST_VOCABULARY_BYTES: usize = 64 << 20;
const FIELDS: [&str; 9] =
    ["count", "nulls", "mean", "std", "min", "max", "quantiles", "vocabulary", "counts"];

#[derive(Default)]
pub(super) struct Tally {
    count: u64,
    nulls: u64,
    /// The parts of a nest.
    parts: Option<(Layout, Vec<Tally>)>,
    /// One for each position of the last axis if `has_axis`, and else one.
    numbers: Vec<Numbers>,
    has_axis: bool,
    words: Words,
}

#[derive(Default)]
struct Words {
    integers: HashMap<i64, u64>,
    strings: HashMap<Box<[u8]>, u64>,
    /// How often each entry of the latest dictionary has come, before they are added to `strings`.
    entries: Option<(Entries, Vec<u64>)>,
    is_text: bool,
    bytes: usize,
    are_too_many: bool,
}

impl Words {
    fn add(&mut self, string: &[u8], count: u64, step: &Summarize) {
        if let Some(known) = self.strings.get_mut(string) {
            *known += count;
        } else if !self.are_too_many {
            self.bytes += string.len();
            self.strings.insert(string.into(), count);
            self.check_size(step);
        }
    }

    fn check_size(&mut self, step: &Summarize) {
        let distinct = self.strings.len() + self.integers.len();
        if distinct > step.max_distinct || self.bytes > MOST_VOCABULARY_BYTES {
            *self = Self { are_too_many: true, ..Self::default() };
        }
    }

    fn add_strings(
        &mut self,
        strings: &Strings,
        counts: impl Iterator<Item = u64>,
        step: &Summarize,
    ) {
        self.is_text = strings.is_text();
        let seen = strings.iter().zip(counts).filter(|(_, count)| *count > 0);
        seen.for_each(|(string, count)| self.add(string, count, step));
    }

    fn settle_entries(&mut self, step: &Summarize) {
        if let Some((entries, counts)) = self.entries.take()
            && let Column::Strings(strings) = entries.values()
        {
            self.add_strings(strings, counts.into_iter(), step);
        }
    }

    /// The distinct values, commonest first and else in their own order, and their counts.
    fn finish(mut self, step: &Summarize) -> Result<[Value; 2]> {
        fn ranked<K: Ord>(counts: HashMap<K, u64>) -> (Vec<K>, Vec<i64>) {
            let mut pairs = Vec::from_iter(counts);
            pairs.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
            pairs.into_iter().map(|(key, count)| (key, count as i64)).unzip()
        }
        self.settle_entries(step);
        let (words, counts) = if !self.strings.is_empty() {
            let (strings, counts) = ranked(self.strings);
            let word = |string: Box<[u8]>| match str::from_utf8(&string) {
                Ok(text) if self.is_text => text.into(),
                _ => Value::bytes(string),
            };
            (Value::objects(strings.into_iter().map(word).collect()), counts)
        } else if !self.integers.is_empty() {
            let (integers, counts) = ranked(self.integers);
            (Tensor::from_slice(&[integers.len()], &integers)?.into(), counts)
        } else {
            return Ok([Value::None, Value::None]);
        };
        Ok([words, Tensor::from_slice(&[counts.len()], &counts)?.into()])
    }
}

impl Tally {
    /// Adds the rows of `column`, which is the part `path` of the elements.
    pub fn add(&mut self, column: &Column, step: &Summarize, path: &str) -> Result<()> {
        match column {
            Column::Dense(rows) => self.add_numbers(rows, step, path)?,
            Column::Strings(strings) => {
                self.count += column.len() as u64;
                self.words.add_strings(strings, std::iter::repeat(1), step);
            }
            Column::Dictionary(all) if matches!(all.entries().values(), Column::Strings(_)) => {
                let (words, entries) = (&mut self.words, all.entries());
                if !words.entries.as_ref().is_some_and(|(known, _)| known.is_same(entries)) {
                    words.settle_entries(step);
                }
                let fresh = || (entries.clone(), vec![0; entries.values().len()]);
                let (_, counts) = words.entries.get_or_insert_with(fresh);
                all.keys().iter().for_each(|&key| counts[key as usize] += 1);
                self.count += column.len() as u64;
            }
            Column::Dictionary(all) => self.add(&all.decode()?, step, path)?,
            // The last axis of a list of numbers is the list's own.
            Column::List(list)
                if step.by_last_axis
                    && list.item_rank() == Some(0)
                    && list.items().as_dense().is_some() =>
            {
                let rows = list.to_dense().ok_or_else(|| varies(path))?;
                self.add_numbers(&rows, step, path)?;
            }
            Column::List(list) => self.add(&list.flat(), step, path)?,
            Column::Nullable(some) => {
                self.nulls += some.nulls().null_count() as u64;
                let valid = Vec::from_iter(some.nulls().valid_indices());
                self.add(&some.values().gather(&valid)?, step, path)?;
            }
            Column::Nest(layout, columns) => self.add_parts(layout, columns, step, path)?,
            Column::Rows(_) | Column::Same(..) => {
                let rows = column.clone().into_rows();
                let len = rows.len();
                let valid = Vec::from_iter(rows.into_iter().filter(|row| *row != Value::None));
                self.nulls += (len - valid.len()) as u64;
                match Column::from_rows(valid) {
                    Column::Rows(rows) => {
                        rows.into_iter().try_for_each(|row| self.add_value(row, step, path))?;
                    }
                    tighter => self.add(&tighter, step, path)?,
                }
            }
        }
        Ok(())
    }

    fn add_value(&mut self, value: Value, step: &Summarize, path: &str) -> Result<()> {
        match value {
            Value::Tensor(array) => {
                self.add_numbers(&array.reshape(&[&[1], array.shape()].concat())?, step, path)
            }
            Value::Objects(all) => self.add(&Column::Rows(all.items.clone()), step, path),
            Value::Nest(layout, items) => {
                let columns = Vec::from_iter(items.into_iter().map(|item| Column::Same(item, 1)));
                self.add_parts(&layout, &columns, step, path)
            }
            other => {
                self.count += 1;
                if let Ok(string) = other.as_bytes() {
                    self.words.is_text = matches!(other, Value::Str(_));
                    self.words.add(string, 1, step);
                }
                Ok(())
            }
        }
    }

    fn add_parts(
        &mut self,
        layout: &Layout,
        columns: &[Column],
        step: &Summarize,
        path: &str,
    ) -> Result<()> {
        /// Fewer rows are not worth handing to other threads.
        const MANY_ROWS: usize = 1024;
        let fresh = || (layout.clone(), columns.iter().map(|_| Self::default()).collect());
        let (known, parts) = self.parts.get_or_insert_with(fresh);
        let arranged = known.arrange(layout, columns.iter().collect()).ok();
        let columns = arranged.filter(|all| all.len() == parts.len()).ok_or_else(|| {
            let found = Spec::Nest(layout.clone(), columns.iter().map(Column::spec).collect());
            Error::data(format!("{path} is {found}, unlike in earlier elements"))
                .remedy("Give every element the same structure")
        })?;
        let is_large = columns.first().is_some_and(|column| column.len() >= MANY_ROWS);
        let mut work = parts.iter_mut().zip(columns).enumerate();
        let add = |(index, (part, column)): (usize, (&mut Self, &Column))| {
            part.add(column, step, &format!("{path}{}", known.subscript(index)))
        };
        if is_large {
            pool::map(work.collect(), add).into_iter().collect()
        } else {
            work.try_for_each(add)
        }
    }

    fn add_numbers(&mut self, rows: &Tensor, step: &Summarize, path: &str) -> Result<()> {
        /// The numbers that a leaf keeps for its quantiles, and the fewest for each position.
        const SAMPLE: usize = 1 << 17;
        const LEAST_SAMPLE: usize = 1 << 10;
        if rows.count() == 0 {
            return Ok(());
        }
        let has_axis = step.by_last_axis && rows.shape().len() > 1;
        let width = rows.shape().last().copied().filter(|_| has_axis).unwrap_or(1);
        if self.numbers.is_empty() {
            let size = (16 * SAMPLE / width).clamp(LEAST_SAMPLE, SAMPLE);
            let size = if step.quantiles.is_empty() { 0 } else { size };
            (self.numbers, self.has_axis) =
                ((0..width).map(|_| Numbers::new(size)).collect(), has_axis);
        }
        if (self.numbers.len(), self.has_axis) != (width, has_axis) {
            return Err(varies(path));
        }
        let items = rows.to_f64s();
        let lanes = self.numbers.iter_mut().enumerate();
        let nans: u64 =
            lanes.map(|(at, lane)| lane.add(items[at..].iter().step_by(width).copied())).sum();
        (self.count, self.nulls) = (self.count + items.len() as u64 - nans, self.nulls + nans);
        if step.count_integers && rows.dtype().is_integer() && !self.words.are_too_many {
            for integer in rows.to_i64s()? {
                *self.words.integers.entry(integer).or_default() += 1;
            }
            self.words.check_size(step);
        }
        Ok(())
    }

    pub fn held_bytes(&self) -> usize {
        const EACH_WORD: usize = 48;
        let parts = self.parts.iter().flat_map(|(_, parts)| parts).map(Self::held_bytes);
        let words = self.words.strings.len() + self.words.integers.len();
        parts.chain(self.numbers.iter().map(Numbers::held_bytes)).sum::<usize>()
            + self.words.bytes
            + words * EACH_WORD
    }

    /// A named tuple for a leaf, and a nest of them for a nest.
    pub fn finish(self, step: &Summarize) -> Result<Value> {
        if let Some((layout, parts)) = self.parts {
            let parts = pool::map(parts, |part| part.finish(step));
            return Ok(Value::Nest(layout, parts.into_iter().collect::<Result<_>>()?));
        }
        let lanes =
            Vec::from_iter(self.numbers.into_iter().map(|lane| lane.finish(&step.quantiles)));
        let width = Vec::from_iter(self.has_axis.then_some(lanes.len()));
        let figures = |rows: std::ops::Range<usize>, outer: &[usize]| {
            if lanes.is_empty() {
                return Ok(Value::None);
            }
            let items =
                Vec::from_iter(rows.flat_map(|row| lanes.iter().map(move |lane| lane[row])));
            let shape = [outer, &width].concat();
            Tensor::from_bytes(DType::F64, &shape, bytemuck::cast_slice(&items)).map(Value::from)
        };
        let mut items = vec![(self.count as i64).into(), (self.nulls as i64).into()];
        for row in 0..4 {
            items.push(figures(row..row + 1, &[])?);
        }
        items.push(figures(4..4 + step.quantiles.len(), &[step.quantiles.len()])?);
        items.extend(self.words.finish(step)?);
        let fields = FIELDS.into_iter().map(Arc::from).collect();
        let named = NamedTuple { name: "Summary".into(), fields, class: Value::None };
        Ok(Value::Nest(Layout::Named(Arc::new(named)), items))
    }
}

fn varies(path: &str) -> Error {
    Error::data(format!("the last axis of {path} differs in size from element to element"))
        .remedy("Leave out by_last_axis, or leave that part out in map")
}
