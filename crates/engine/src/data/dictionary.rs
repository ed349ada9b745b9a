//! A column whose rows are picked, by number, from a few values.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_buffer::{NullBuffer, ScalarBuffer};

use crate::sync::Mutex;
use crate::{Column, Error, Result, Value, with_word};

#[derive(Clone, Debug)]
pub struct Dictionary {
    keys: ScalarBuffer<u32>,
    entries: Entries,
}

/// A dictionary's values, with what has been worked out from them. Columns that share these share
/// that work, so a reader should keep one for as long as its dictionary lasts.
#[derive(Clone)]
pub struct Entries(Arc<Shared>);

struct Shared {
    values: Column,
    notes: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Entries {
    /// None of the `values` has failed.
    pub fn new(values: Column) -> Self {
        Self(Arc::new(Shared { values, notes: Mutex::default() }))
    }

    pub fn values(&self) -> &Column {
        &self.0.values
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The note for which `is_wanted` holds. If there is none, `make` gives it.
    pub(crate) fn note<T: Any + Send + Sync>(
        &self,
        is_wanted: impl Fn(&T) -> bool,
        make: impl FnOnce() -> T,
    ) -> Arc<T> {
        /// A dictionary in memory outlives any number of pipelines.
        const MOST_NOTES: usize = 16;
        let mut notes = self.0.notes.lock();
        let mut known = notes.iter().filter_map(|note| note.clone().downcast::<T>().ok());
        known.find(|note| is_wanted(note)).unwrap_or_else(|| {
            if notes.len() == MOST_NOTES {
                notes.remove(0);
            }
            let note = Arc::new(make());
            notes.push(note.clone());
            note
        })
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.values().fmt(f)
    }
}

impl Column {
    /// The entries at `keys`. A key whose row is null may be anything.
    pub fn dictionary(
        mut keys: ScalarBuffer<u32>,
        nulls: Option<NullBuffer>,
        entries: Entries,
    ) -> Result<Self> {
        let count = entries.values().len();
        let is_within = |keys: &[u32]| keys.iter().fold(0, |a, &b| a.max(b)) < count as u32;
        if let Some(nulls) = nulls.as_ref().filter(|_| !is_within(&keys)) {
            if nulls.null_count() == keys.len() {
                return Ok(Self::Same(Value::None, keys.len()));
            }
            keys = keys.iter().zip(nulls).map(|(&key, valid)| key * u32::from(valid)).collect();
        }
        if !keys.is_empty() && !is_within(&keys) {
            return Err(Error::data(format!("a key lies outside its dictionary of {count}")));
        }
        Ok(Self::Dictionary(Dictionary { keys, entries }).with_nulls(nulls))
    }
}

impl Dictionary {
    /// All keys lie within the entries.
    pub(crate) fn new(keys: impl Into<ScalarBuffer<u32>>, entries: Entries) -> Self {
        Self { keys: keys.into(), entries }
    }

    pub fn keys(&self) -> &ScalarBuffer<u32> {
        &self.keys
    }

    pub fn entries(&self) -> &Entries {
        &self.entries
    }

    /// The rows of `values`, which has one for each entry, that the keys pick.
    pub fn pick(&self, values: &Column) -> Result<Column> {
        if let Some(all) = values.as_dense().filter(|all| all.shape().len() == 1) {
            let picked = all.build_like(&[self.keys.len()], |out| {
                with_word!(all.dtype().size(), W => {
                    let from: &[W] = bytemuck::cast_slice(all.bytes());
                    let pairs = bytemuck::cast_slice_mut(out).iter_mut().zip(&self.keys);
                    pairs.for_each(|(out, &key): (&mut W, _)| *out = from[key as usize]);
                });
            });
            return picked.map(Column::Dense);
        }
        values.gather(&Vec::from_iter(self.keys.iter().map(|&key| key as usize)))
    }

    /// The rows written out.
    pub fn decode(&self) -> Result<Column> {
        self.pick(self.entries.values())
    }

    pub(super) fn get(&self, row: usize) -> Value {
        self.entries.values().get(self.keys[row] as usize)
    }

    /// The rows. Those with one key share their string, which is made once for all columns.
    pub(super) fn rows(&self) -> Vec<Value> {
        /// More entries are unlikely to repeat often enough to earn their memory.
        const MOST_SHARED: usize = 1 << 17;
        let values = self.entries.values();
        if values.len() > MOST_SHARED || !matches!(values, Column::Strings(all) if all.is_text()) {
            return (0..self.keys.len()).map(|row| self.get(row)).collect();
        }
        let made = self.entries.note(|_| true, || vec![OnceLock::<Arc<str>>::new(); values.len()]);
        let row = |&key: &u32| match made[key as usize].get() {
            Some(text) => Value::Str(text.clone()),
            None => {
                let value = values.get(key as usize);
                if let Value::Str(text) = &value {
                    _ = made[key as usize].set(text.clone());
                }
                value
            }
        };
        self.keys.iter().map(row).collect()
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Self {
        Self::new(self.keys.slice(rows.start, rows.len()), self.entries.clone())
    }

    pub(super) fn gather(&self, rows: &[usize]) -> Self {
        Self::new(Vec::from_iter(rows.iter().map(|&row| self.keys[row])), self.entries.clone())
    }

    /// `parts` share their entries, and there is at least one.
    pub(super) fn concat(parts: &[&Self]) -> Self {
        let keys = Vec::from_iter(parts.iter().map(|part| &part.keys[..])).concat();
        Self::new(keys, parts[0].entries.clone())
    }

    /// Entries count for no more than the rows can refer to, since other columns share them.
    pub(super) fn held_bytes(&self) -> usize {
        let values = self.entries.values();
        let each = values.held_bytes() / values.len().max(1);
        size_of_val(&self.keys[..]) + each * self.keys.len().min(values.len())
    }
}
