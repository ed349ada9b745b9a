//! Gathering one feature of many records into a column.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::half::{bf16, f16};
use headrace_engine::{
    Column, DType, Error, ErrorKind, Objects, Offsets, Result, Scalar, StringsBuilder, Tensor,
    Value, shape_text,
};

use super::description::{Description, ItemType, Presence};
use super::integers::{append_integers, only_integer};
use super::wire::{Kind, List, is_short_run};
use crate::raw::stored_array;
use headrace_engine::protobuf::{Field, Malformed, fixed_run};

/// From this many floats, a feature stays in its record until it is copied into a batch.
const MANY_FLOATS: usize = 1024;

enum Items {
    /// Strings that stay in their records.
    Strings(Vec<Value>),
    Joined(StringsBuilder),
    Floats(Vec<f32>),
    Integers(Vec<i64>),
    /// The bytes of each row's floats.
    Runs(Vec<Bytes>),
}

pub struct Collector<'a> {
    name: &'a str,
    description: &'a Description,
    /// How many items every row has, if that is fixed.
    width: Option<usize>,
    items: Items,
    rows: usize,
    /// Where each row ends, unless the width is fixed.
    ends: Vec<usize>,
}

impl<'a> Collector<'a> {
    /// With `as_steps`, each row is one step of a feature list.
    pub fn new(name: &'a str, description: &'a Description, rows: usize, as_steps: bool) -> Self {
        let is_fixed = description.presence == Presence::Fixed
            || (as_steps && description.presence == Presence::Sequence);
        let width = is_fixed.then(|| description.count());
        let room = rows * width.unwrap_or(1).min(MANY_FLOATS);
        let items = match description.dtype {
            ItemType::Number(DType::F32) if width >= Some(MANY_FLOATS) => Items::Runs(Vec::new()),
            ItemType::Number(dtype) if dtype.is_float() => Items::Floats(Vec::with_capacity(room)),
            ItemType::Number(_) => Items::Integers(Vec::with_capacity(room)),
            ItemType::Bytes | ItemType::Str => Items::Strings(Vec::with_capacity(rows)),
        };
        Self { name, description, width, items, rows: 0, ends: Vec::new() }
    }

    /// Copies strings end to end, for [`Collector::into_column`] alone. That pays if they are short.
    pub fn join_strings(&mut self, rows: usize) {
        self.items = match self.description.dtype {
            _ if !self.description.shape.is_empty() => return,
            ItemType::Str => Items::Joined(StringsBuilder::text(rows, 16 * rows)),
            ItemType::Bytes => Items::Joined(StringsBuilder::binary(rows, 16 * rows)),
            ItemType::Number(_) => return,
        };
    }

    /// Adds a row from each of `features`, which is a part of what `owner` gives for its number.
    /// Fails with the number of the first bad one.
    pub fn add_all<'r>(
        &mut self,
        features: &[Option<&[u8]>],
        owner: impl Fn(usize) -> &'r Bytes,
    ) -> Result<(), (usize, Error)> {
        let mut row = 0;
        loop {
            row += self.add_singles(&features[row..]);
            let Some(&feature) = features.get(row) else { return Ok(()) };
            self.add(owner(row), feature).map_err(|error| (row, error))?;
            row += 1;
        }
    }

    /// Adds rows for as long as each is a single value in its usual spelling, and says how many.
    #[inline(always)]
    fn add_singles(&mut self, features: &[Option<&[u8]>]) -> usize {
        let Description { default, presence, dtype, .. } = self.description;
        if self.width != Some(1) || *presence != Presence::Fixed {
            return 0;
        }
        let default = default.as_deref().unwrap_or_default();
        let features = features.iter().map(|feature| feature.unwrap_or(default));
        let count = match &mut self.items {
            Items::Integers(all) => extend_while(all, features, |feature| {
                is_short_run(feature, Kind::Integers).then(|| only_integer(feature))?
            }),
            Items::Floats(all) => extend_while(all, features, |feature| {
                let float = feature.get(4..)?.try_into().ok()?;
                is_short_run(feature, Kind::Floats).then(|| f32::from_le_bytes(float))
            }),
            Items::Joined(all) => {
                let is_sound = |it: &&[u8]| {
                    *dtype == ItemType::Bytes || it.is_ascii() || str::from_utf8(it).is_ok()
                };
                let short = features.take_while(|feature| is_short_run(feature, Kind::Bytes));
                let before = all.len();
                short.map(|it| &it[4..]).take_while(is_sound).for_each(|string| all.push(string));
                all.len() - before
            }
            Items::Strings(_) | Items::Runs(_) => 0,
        };
        self.rows += count;
        count
    }

    /// Adds a row from `feature`, which is a part of `record`.
    #[inline(always)]
    pub fn add(&mut self, record: &Bytes, feature: Option<&[u8]>) -> Result<()> {
        match List::of(feature.unwrap_or_default())? {
            Some(list) => self.add_list(record, list),
            None => self.add_missing(),
        }
    }

    fn add_missing(&mut self) -> Result<()> {
        let description = self.description;
        match (&description.default, description.presence) {
            (_, Presence::Variable | Presence::Sequence) if self.width.is_none() => {
                self.ends.push(self.ends.last().copied().unwrap_or(0));
                self.rows += 1;
                Ok(())
            }
            (Some(default), Presence::Fixed) => {
                self.add_list(default, List::of(default)?.ok_or(Malformed)?)
            }
            _ => Err(Error::new(ErrorKind::Key, format!("feature '{}' is missing", self.name))),
        }
    }

    #[inline(always)]
    fn add_list(&mut self, record: &Bytes, list: List<'_>) -> Result<()> {
        if list.kind != self.description.dtype.kind() {
            return Err(self.wrong_kind(list));
        }
        let count = match &mut self.items {
            Items::Integers(all) => {
                appended(all, |all| list.for_each(|field| append_integers(field, all)))?
            }
            Items::Floats(all) => appended(all, |all| {
                list.for_each(|field| {
                    match fixed_run(field, 4)?.as_chunks().0 {
                        [one] => all.push(f32::from_le_bytes(*one)),
                        many => all.extend(many.iter().copied().map(f32::from_le_bytes)),
                    }
                    Ok::<_, Malformed>(())
                })
            })?,
            _ => self.add_shared(record, list)?,
        };
        self.rows += 1;
        match self.width {
            Some(width) if count == width => Ok(()),
            None if count.is_multiple_of(self.description.count()) => {
                self.ends.push(self.ends.last().unwrap_or(&0) + count);
                Ok(())
            }
            _ => Err(self.wrong_length(count)),
        }
    }

    /// Adds strings or runs of floats, and returns how many items they are.
    fn add_shared(&mut self, record: &Bytes, list: List<'_>) -> Result<usize> {
        let (name, is_text) = (self.name, self.description.dtype == ItemType::Str);
        let not_text = |error| {
            Error::data(format!("feature '{name}' is not UTF-8: {error}"))
                .remedy("Describe it as bytes")
        };
        match &mut self.items {
            Items::Strings(all) => appended(all, |all| {
                list.for_each(|field| {
                    let Field::Bytes(bytes) = field else { return Err(Malformed.into()) };
                    all.push(match is_text {
                        true => str::from_utf8(bytes).map_err(not_text)?.into(),
                        false => Value::bytes(record.slice_ref(bytes)),
                    });
                    Ok::<_, Error>(())
                })
            }),
            Items::Joined(all) => {
                let before = all.len();
                list.for_each(|field| {
                    let Field::Bytes(bytes) = field else { return Err(Malformed.into()) };
                    if is_text {
                        str::from_utf8(bytes).map_err(not_text)?;
                    }
                    all.push(bytes);
                    Ok::<_, Error>(())
                })?;
                Ok(all.len() - before)
            }
            Items::Runs(rows) => {
                let mut runs = Vec::new();
                list.for_each(|field| fixed_run(field, 4).map(|run| runs.push(run)))?;
                let row =
                    if let [run] = runs[..] { record.slice_ref(run) } else { runs.concat().into() };
                Ok(rows.push_mut(row).len() / 4)
            }
            _ => unreachable!("numbers are copied"),
        }
    }

    #[cold]
    fn wrong_kind(&self, list: List<'_>) -> Error {
        let (name, found, wanted) = (self.name, list.kind.name(), self.description.dtype);
        let or_decode =
            if found == "bytes" { ", and use decode_raw if it is an array" } else { "" };
        Error::wrong_type(format!("feature '{name}' holds {found}, but is described as {wanted}"))
            .remedy(format!("Describe it as {found}{or_decode}"))
    }

    #[cold]
    fn wrong_length(&self, count: usize) -> Error {
        let (shape, needed) = (shape_text(&self.description.shape), self.description.count());
        let multiple = if self.width.is_none() { "a multiple of " } else { "" };
        Error::data(format!(
            "feature '{}' has {count} values, but shape {shape} needs {multiple}{needed}",
            self.name
        ))
        .remedy("Correct the shape, or use VarLenFeature if the length varies")
    }

    /// One element for each row.
    pub fn into_column(mut self) -> Result<Column> {
        if let Items::Joined(all) = self.items {
            return Ok(match self.width {
                Some(_) => all.finish(),
                None => Column::list(Offsets::from_ends(&self.ends), all.finish()),
            });
        }
        let shape = &self.description.shape;
        let rows: Result<_> = match (&mut self.items, self.width) {
            (Items::Runs(runs), _) => {
                runs.drain(..).map(|run| stored_array(DType::F32, shape, run)).collect()
            }
            (Items::Strings(all), Some(1)) if shape.is_empty() => Ok(std::mem::take(all)),
            (_, Some(_)) => {
                let rows = self.rows;
                return Column::unstack(self.into_array(&[rows])?);
            }
            (_, None) => {
                let (ends, width) = (std::mem::take(&mut self.ends), self.description.count());
                let steps = Vec::from_iter(ends.iter().map(|end| end / width));
                let all = self.into_array(&[steps.last().copied().unwrap_or(0)])?;
                let Value::Objects(strings) = &all else {
                    return Ok(Column::list(Offsets::from_ends(&steps), Column::unstack(all)?));
                };
                let starts = std::iter::once(&0).chain(&steps);
                Ok(starts.zip(&steps).map(|(&start, &end)| part(strings, start..end)).collect())
            }
        };
        rows.map(Column::Rows)
    }

    /// All the rows as one value, whose first axes are `outer`.
    pub fn into_batch(mut self, outer: &[usize]) -> Result<Value> {
        match (self.width, self.description.presence) {
            (Some(_), _) => self.into_array(outer),
            (None, Presence::Sequence) => {
                let steps = self.pad()?;
                self.into_array(&[outer, &[steps]].concat())
            }
            (None, _) => {
                let items = self.into_column()?.into_rows();
                Ok(Value::Objects(Arc::new(Objects { shape: outer.into(), items })))
            }
        }
    }

    /// Makes every row as long as the longest, and returns that many steps.
    fn pad(&mut self) -> Result<usize> {
        fn spread<T: Clone>(all: &mut Vec<T>, ends: &[usize], longest: usize) {
            let padding = all.split_off(ends[ends.len() - 2]);
            let rows = std::mem::replace(all, Vec::with_capacity((ends.len() - 2) * longest));
            for row in ends[..ends.len() - 1].windows(2) {
                let items = rows[row[0]..row[1]].iter().chain(padding.iter().cycle());
                all.extend(items.take(longest).cloned());
            }
        }
        self.ends.insert(0, 0);
        let longest = self.ends.windows(2).map(|row| row[1] - row[0]).max().unwrap_or(0);
        // The padding is parsed as a last row.
        let default = self.description.default.clone().unwrap_or_default();
        self.add(&default, Some(&default))?;
        match &mut self.items {
            Items::Strings(all) => spread(all, &self.ends, longest),
            Items::Floats(all) => spread(all, &self.ends, longest),
            Items::Integers(all) => spread(all, &self.ends, longest),
            Items::Runs(_) | Items::Joined(_) => unreachable!("these are never padded"),
        }
        Ok(longest / self.description.count())
    }

    /// Every item, in an array of the feature's shape after `outer`.
    fn into_array(self, outer: &[usize]) -> Result<Value> {
        let (shape, name) = ([outer, &self.description.shape].concat(), self.name);
        let array = match (self.items, self.description.dtype) {
            (Items::Floats(all), ItemType::Number(dtype)) => floats_as(dtype, &shape, &all),
            (Items::Integers(all), ItemType::Number(dtype)) => integers_as(dtype, &shape, &all),
            (Items::Runs(runs), _) => Tensor::build_bytes(DType::F32, &shape, |mut out| {
                for run in runs {
                    out.split_off_mut(..run.len()).expect("one each").copy_from_slice(&run);
                }
                Ok(())
            }),
            (Items::Strings(items), _) => {
                return Ok(Value::Objects(Arc::new(Objects { shape: shape.into(), items })));
            }
            _ => unreachable!("the items follow from the type"),
        };
        array.map(Value::from).map_err(|error| match error.kind() {
            ErrorKind::Data => Error::data(format!("feature '{name}': {}", error.message()))
                .remedy("Describe it with a wider dtype"),
            _ => error,
        })
    }
}

#[inline(always)]
fn appended<T, E>(
    all: &mut Vec<T>,
    append: impl FnOnce(&mut Vec<T>) -> Result<(), E>,
) -> Result<usize, E> {
    let before = all.len();
    append(all).map(|()| all.len() - before)
}

/// Appends the item of each feature up to the first that has none, and says how many there were.
#[inline(never)]
fn extend_while<'a, T: Copy + Default>(
    all: &mut Vec<T>,
    features: impl ExactSizeIterator<Item = &'a [u8]>,
    item: impl Fn(&[u8]) -> Option<T>,
) -> usize {
    let (before, mut count) = (all.len(), 0);
    // Unlike `push`, this stores the length only once.
    all.resize(before + features.len(), T::default());
    for (out, feature) in all[before..].iter_mut().zip(features) {
        let Some(item) = item(feature) else { break };
        (*out, count) = (item, count + 1);
    }
    all.truncate(before + count);
    count
}

/// Some rows of an array of strings.
fn part(all: &Objects, rows: Range<usize>) -> Value {
    let (mut shape, width) = (all.shape.clone(), all.shape[1..].iter().product::<usize>());
    shape[0] = rows.len();
    let items = all.items[rows.start * width..rows.end * width].to_vec();
    Value::Objects(Arc::new(Objects { shape, items }))
}

fn convert<A: Copy + std::fmt::Display, B: Scalar>(
    dtype: DType,
    shape: &[usize],
    all: &[A],
    convert: impl Fn(A) -> Option<B>,
) -> Result<Tensor> {
    Tensor::build_bytes(dtype, shape, |out| {
        for (out, &item) in bytemuck::cast_slice_mut(out).iter_mut().zip(all) {
            *out =
                convert(item).ok_or_else(|| Error::data(format!("{item} does not fit {dtype}")))?;
        }
        Ok(())
    })
}

fn floats_as(dtype: DType, shape: &[usize], all: &[f32]) -> Result<Tensor> {
    match dtype {
        DType::F16 => convert(dtype, shape, all, |item| {
            Some(f16::from_f32(item)).filter(|half| half.is_finite() == item.is_finite())
        }),
        DType::BF16 => convert(dtype, shape, all, |item| Some(bf16::from_f32(item))),
        DType::F64 => convert(dtype, shape, all, |item| Some(f64::from(item))),
        _ => Tensor::from_slice(shape, all),
    }
}

fn integers_as(dtype: DType, shape: &[usize], all: &[i64]) -> Result<Tensor> {
    match dtype {
        DType::Bool => {
            convert(dtype, shape, all, |item| (0..=1).contains(&item).then_some(item as u8))
        }
        DType::U8 => convert(dtype, shape, all, |item| u8::try_from(item).ok()),
        DType::U16 => convert(dtype, shape, all, |item| u16::try_from(item).ok()),
        DType::U32 => convert(dtype, shape, all, |item| u32::try_from(item).ok()),
        DType::I8 => convert(dtype, shape, all, |item| i8::try_from(item).ok()),
        DType::I16 => convert(dtype, shape, all, |item| i16::try_from(item).ok()),
        DType::I32 => convert(dtype, shape, all, |item| i32::try_from(item).ok()),
        // A uint64 is stored as the int64 with the same bits.
        _ => Tensor::from_bytes(dtype, shape, bytemuck::cast_slice(all)),
    }
}
