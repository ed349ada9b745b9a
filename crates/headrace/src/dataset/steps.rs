//! The transformations. Closures run on many threads at once, in any order.

use std::path::Path;
use std::sync::Arc;

use headrace_engine::{Json, Parts};

use super::{function, positive};
use crate::convert::path_text;
use crate::expr::ExprFunction;
use crate::steps::{
    Distribute, Enumerate, IgnoreErrors, Interleave, Repeat, Resample, Shard, Shuffle, Skip, Split,
    Take, WeightedShuffle,
};
use crate::{Dataset, Expr, Exprs, FromValue, IntoValue, Options, Result, Value, json};

impl Dataset {
    /// The result of `change` for each element. Take images as [`Value`], which leaves them undecoded.
    pub fn map<T: FromValue, R: IntoValue>(
        &self,
        change: impl Fn(T) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_calling("map", function(change))
    }

    /// Like [`Dataset::map`], for arithmetic on small arrays. `change` is called once, to write
    /// down what to compute, and each operation then runs on many elements at a time.
    ///
    /// ```
    /// # use headrace::{DType, Dataset, Expr};
    /// # fn main() -> headrace::Result<()> {
    /// let dataset = Dataset::from_tensor_slices((vec![0u8, 255], vec![2i64, 0]))?
    ///     .map_expr(|(x, label): (Expr, Expr)| (x.cast(DType::F32) / 255, label.one_hot(3)))?;
    /// assert_eq!(dataset.get::<(f32, Vec<f32>)>(1)?, (1.0, vec![1.0, 0.0, 0.0]));
    /// # Ok(()) }
    /// ```
    pub fn map_expr<T: Exprs, R: Exprs>(&self, change: impl FnOnce(T) -> R) -> Result<Self> {
        let result = change(T::split(Expr::element())).join();
        self.then_calling("map", Arc::new(ExprFunction::new(result)))
    }

    /// The elements for which `keep` is true.
    pub fn filter<T: FromValue>(
        &self,
        keep: impl Fn(T) -> Result<bool> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_calling("filter", function(keep))
    }

    /// The elements before the first for which `keep` is false.
    pub fn take_while<T: FromValue>(
        &self,
        keep: impl Fn(T) -> Result<bool> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_calling("take_while", function(keep))
    }

    /// The elements of the datasets that `open` makes, one dataset after another.
    pub fn flat_map<T: FromValue>(
        &self,
        open: impl Fn(T) -> Result<Self> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_calling("flat_map", function(open))
    }

    /// Like [`Dataset::flat_map`], taking one element in turn from `cycle_length` datasets at once.
    pub fn interleave<T: FromValue>(
        &self,
        cycle_length: usize,
        open: impl Fn(T) -> Result<Self> + Send + Sync + 'static,
    ) -> Result<Self> {
        let step = Interleave::new().with_cycle_length(positive("cycle_length", cycle_length)?);
        self.step_with(&step, vec![function(open)], Vec::new())
    }

    /// The outputs of `(state, output) = advance(state, element)`, in order. Each pass starts from
    /// `initial`.
    pub fn scan<S: FromValue + IntoValue, T: FromValue, R: IntoValue>(
        &self,
        initial: S,
        advance: impl Fn(S, T) -> Result<(S, R)> + Send + Sync + 'static,
    ) -> Result<Self> {
        let functions = vec![function(move |(state, element)| advance(state, element))];
        let values = vec![initial.into_value()?];
        Self::build("scan", Parts { functions, values, ..self.parts(Json::Null) })
    }

    /// Pairs of a class and an element, with elements dropped at random so that the classes, which
    /// count from 0, get these `shares`.
    pub fn rejection_resample<T: FromValue>(
        &self,
        shares: &[f64],
        seed: impl Into<Option<u64>>,
        class: impl Fn(T) -> Result<i64> + Send + Sync + 'static,
    ) -> Result<Self> {
        let step = Resample::new(shares.into()).with_seed(seed.into());
        self.step_with(&step, vec![function(class)], Vec::new())
    }

    /// A full permutation of an indexed dataset, anew in each epoch. It holds no elements.
    pub fn shuffle(&self, seed: impl Into<Option<u64>>) -> Result<Self> {
        self.step(&Shuffle::new().with_seed(seed.into()))
    }

    /// Like [`Dataset::shuffle`], and a stream goes through a buffer of this size.
    pub fn shuffle_with_buffer(
        &self,
        buffer_size: usize,
        seed: impl Into<Option<u64>>,
    ) -> Result<Self> {
        self.step(&Shuffle::new().with_buffer_size(Some(buffer_size)).with_seed(seed.into()))
    }

    /// As many elements as an indexed dataset has, each drawn by the `weights`, one for each.
    pub fn shuffle_by_weight(&self, weights: &[f64], seed: impl Into<Option<u64>>) -> Result<Self> {
        let weights = crate::Tensor::from_slice(&[weights.len()], weights)?;
        self.step_with(
            &WeightedShuffle::new().with_seed(seed.into()),
            Vec::new(),
            vec![weights.into()],
        )
    }

    /// The dataset `count` times over, or for ever with `None`. Each round is a new epoch.
    pub fn repeat(&self, count: impl Into<Option<u64>>) -> Result<Self> {
        self.step(&Repeat::new().with_count(count.into()))
    }

    /// The first `count` elements.
    pub fn take(&self, count: u64) -> Result<Self> {
        self.step(&Take::new(count))
    }

    /// All but the first `count` elements.
    pub fn skip(&self, count: u64) -> Result<Self> {
        self.step(&Skip::new(count))
    }

    /// Every `num_shards`th element, from `index`.
    pub fn shard(&self, num_shards: u64, index: u64) -> Result<Self> {
        self.step(&Shard::new(positive("num_shards", num_shards)?, index))
    }

    /// Disjoint parts of an indexed dataset, by fractions. Their members never change.
    pub fn split<const N: usize>(&self, fractions: [f64; N], seed: u64) -> Result<[Self; N]> {
        self.split_stratified(fractions, seed, None::<i64>)
    }

    /// Like [`Dataset::split`], where each part gets its share of every class. There is one of
    /// `labels` for each element.
    pub fn split_stratified<const N: usize>(
        &self,
        fractions: [f64; N],
        seed: u64,
        labels: impl IntoValue,
    ) -> Result<[Self; N]> {
        let labels = Vec::from_iter(Option::<Value>::from_value(labels.into_value()?)?);
        let sizes: Option<Vec<_>> =
            fractions.iter().map(|&size| json!(size).as_number().cloned()).collect();
        let sizes =
            sizes.ok_or_else(|| crate::Error::plan("a fraction is not finite").in_step("split"))?;
        let mut parts = std::array::from_fn(|_| self.clone());
        for (index, part) in parts.iter_mut().enumerate() {
            let step = Split::new(sizes.clone(), index).with_seed(seed);
            *part = self.step_with(&step, Vec::new(), labels.clone())?;
        }
        Ok(parts)
    }

    /// Pairs of a position and an element.
    pub fn enumerate(&self) -> Result<Self> {
        self.step(&Enumerate::new())
    }

    /// The first of each distinct element.
    pub fn unique(&self) -> Result<Self> {
        self.then("unique", Json::Null)
    }

    /// The elements that do not fail. The others are counted and logged.
    pub fn ignore_errors(&self) -> Result<Self> {
        self.step(&IgnoreErrors::new())
    }

    /// The same elements, kept in memory once they are made.
    pub fn cache(&self) -> Result<Self> {
        self.then("cache", Json::Null)
    }

    /// The same, kept in a folder. Change `key` whenever a closure ahead of it changes.
    pub fn cache_in(&self, path: impl AsRef<Path>, key: &str) -> Result<Self> {
        self.then("cache", json!({"path": path_text(path.as_ref())?, "key": key}))
    }

    /// Writes the elements for [`Dataset::load`]. The result appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        headrace_engine::cache::save(&self.0, path.as_ref())
    }

    /// This rank's slice of every batch. A batch that does not divide is an error.
    pub fn distribute(&self, rank: usize, world_size: usize) -> Result<Self> {
        self.step(&Distribute::new(rank, positive("world_size", world_size)?))
    }

    /// Sets `options` for the whole pipeline.
    pub fn with_options(&self, options: Options) -> Result<Self> {
        self.then("with_options", json!(options))
    }
}
