//! Turning keys into ids, by a vocabulary or by a hash. An integer key counts as its decimal text.

use std::collections::BTreeMap;
use std::io::Write;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headrace_engine::runtime::PerProcess;
use headrace_engine::{
    Call, Column, DType, Error, ErrorKind, ItemUse, Kernel, Result, Spec, Tensor, Value, input,
    parameters,
};
use serde::Deserialize;

use super::files::Loaded;
use super::{contents, quoted, rows, strings};
use crate::array::dims;

fn string_ids(
    keys: &[&[u8]],
    shape: &[usize],
    id: impl Fn(&[u8]) -> Result<i64>,
) -> Result<Tensor> {
    Tensor::build(shape, |out| {
        out.iter_mut().zip(keys).try_for_each(|(out, key)| id(key).map(|id| *out = id))
    })
}

fn integer_ids(keys: &Tensor, id: impl Fn(&[u8]) -> Result<i64>) -> Result<Tensor> {
    let unsigned = keys.items::<u64>().ok();
    let signed = if unsigned.is_some() { Vec::new() } else { keys.to_i64s()? };
    let mut text = Vec::new();
    Tensor::build(keys.shape(), |out| {
        for (position, out) in out.iter_mut().enumerate() {
            text.clear();
            match unsigned {
                Some(unsigned) => write!(text, "{}", unsigned[position])?,
                None => write!(text, "{}", signed[position])?,
            }
            *out = id(&text)?;
        }
        Ok(())
    })
}

fn ids(inputs: &[Value], id: impl Fn(&[u8]) -> Result<i64>) -> Result<Value> {
    let ids = match input(inputs, 0)? {
        Value::Tensor(keys) if keys.dtype().is_integer() => integer_ids(keys, id),
        keys => {
            let items = strings(keys).map_err(|_| keys.is_not("strings or integers"))?;
            string_ids(&contents(items)?, keys.shape(), id)
        }
    };
    ids.map(Value::from)
}

fn column_ids(inputs: &[Column], id: impl Fn(&[u8]) -> Result<i64>) -> Option<Column> {
    let ids = match inputs.first()? {
        Column::Dense(keys) if keys.dtype().is_integer() => integer_ids(keys, id),
        keys => string_ids(&rows(keys)?, &[keys.len()], id),
    };
    ids.ok().map(Column::Dense)
}

fn ids_spec(inputs: &[Spec]) -> Spec {
    let dims = inputs.first().and_then(Spec::dims).cloned();
    dims::typed(DType::I64, dims)
}

/// Models are trained on these numbers, so they must never change.
fn bucket(key: &[u8], buckets: NonZeroU64) -> i64 {
    (farmhash2::fingerprint64(key) % buckets) as i64
}

parameters! {
    pub struct HashBucket as "hash_bucket" {
        num_buckets: NonZeroU64,
    }
}

impl Kernel for HashBucket {
    fn prepare(&mut self) -> Result<()> {
        let fits = i64::try_from(self.num_buckets.get());
        fits.map(drop).map_err(|_| Error::plan("num_buckets has to fit in int64"))
    }

    fn call(&self, inputs: &[Value], _: &mut Call) -> Result<Value> {
        ids(inputs, |key| Ok(bucket(key, self.num_buckets)))
    }

    fn call_columns(&self, inputs: &[Column], _: &mut [Call]) -> Option<Column> {
        column_ids(inputs, |key| Ok(bucket(key, self.num_buckets)))
    }

    fn item_use(&self) -> ItemUse {
        ItemUse::Maps
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        ids_spec(inputs)
    }
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a path, a list of str or of int, or a dict from str to int"
)]
enum Listing {
    Words(Vec<String>),
    Integers(Vec<i64>),
    Ids(BTreeMap<String, i64>),
    File(PathBuf),
}

/// Keys with their ids, or the file that lists them. It is cheap to clone.
#[derive(Clone, Deserialize)]
#[serde(from = "Listing")]
pub struct Vocabulary(Source);

#[derive(Clone)]
enum Source {
    Table(Result<Arc<Table>>),
    File(PathBuf),
}

impl Vocabulary {
    /// Words, whose positions are their ids.
    pub fn of_words(words: Vec<String>) -> Self {
        Listing::Words(words).into()
    }
}

impl From<Listing> for Vocabulary {
    fn from(listing: Listing) -> Self {
        let table = match listing {
            Listing::Words(words) => Table::new(words.into_iter().zip(0..)),
            Listing::Integers(keys) => Table::new(keys.iter().map(i64::to_string).zip(0..)),
            Listing::Ids(ids) => Table::new(ids.into_iter()),
            Listing::File(path) => return Self(Source::File(path)),
        };
        Self(Source::Table(table.map(Arc::new)))
    }
}

#[derive(Default)]
struct Table {
    ids: foldhash::HashMap<Box<[u8]>, i64>,
    /// One past the largest id.
    end: i64,
}

impl Table {
    fn new(entries: impl Iterator<Item = (String, i64)>) -> Result<Self> {
        let mut table = Self::default();
        table.ids.reserve(entries.size_hint().0);
        for (key, id) in entries {
            let key = key.into_bytes().into_boxed_slice();
            if let Some(first) = table.ids.get(&key) {
                let key = quoted(&key);
                return Err(Error::data(format!("{key} is both entry {first} and entry {id}"))
                    .remedy("List each key of the vocabulary once"));
            }
            table.ids.insert(key, id);
            table.end = table.end.max(id.saturating_add(1));
        }
        Ok(table)
    }
}

parameters! {
    pub struct Lookup as "lookup" {
        vocabulary: Vocabulary,
        default: Option<i64> = None,
        num_oov_buckets: u32 = 0,
    }
    state {
        table: Arc<Table>,
    }
}

impl Lookup {
    fn id(&self, key: &[u8]) -> Result<i64> {
        let unknown = || match NonZeroU64::new(self.num_oov_buckets.into()) {
            Some(buckets) => self.table.end.checked_add(bucket(key, buckets)),
            None => self.default,
        };
        self.table.ids.get(key).copied().or_else(unknown).ok_or_else(|| {
            Error::new(ErrorKind::Key, format!("{} is not in the vocabulary", quoted(key)))
                .remedy("Add it, or pass default= or num_oov_buckets=")
        })
    }
}

impl Kernel for Lookup {
    fn prepare(&mut self) -> Result<()> {
        static FILES: PerProcess<Loaded<Table>> = PerProcess::new();
        if self.default.is_some() && self.num_oov_buckets > 0 {
            return Err(Error::plan("default and num_oov_buckets exclude each other"));
        }
        self.table = match &self.vocabulary.0 {
            Source::Table(table) => table.clone()?,
            Source::File(path) => {
                FILES.get().get(path, |text| Table::new(text.lines().map(String::from).zip(0..)))?
            }
        };
        Ok(())
    }

    fn call(&self, inputs: &[Value], _: &mut Call) -> Result<Value> {
        ids(inputs, |key| self.id(key))
    }

    fn file(&self) -> Option<&Path> {
        if let Source::File(path) = &self.vocabulary.0 { Some(path) } else { None }
    }

    fn call_columns(&self, inputs: &[Column], _: &mut [Call]) -> Option<Column> {
        column_ids(inputs, |key| self.id(key))
    }

    fn item_use(&self) -> ItemUse {
        ItemUse::Maps
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        ids_spec(inputs)
    }
}
