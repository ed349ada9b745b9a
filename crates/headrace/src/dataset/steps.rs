//! The transformations. Closures run on many threads at once, in any order.

use std::sync::Arc;

use headrace_engine::{Call, Closure, Function, Json, Parts};

use crate::{Dataset, FromValue, IntoValue, Options, Result, Value, json};

fn function<T: FromValue, R: IntoValue>(
    closure: impl Fn(T) -> Result<R> + Send + Sync + 'static,
) -> Arc<dyn Function> {
    Arc::new(Closure(move |value, call: &mut Call| {
        call.scope(|| closure(T::from_value(value)?)?.into_value())
    }))
}

impl Dataset {
    fn then_calling(&self, name: &str, params: Json, function: Arc<dyn Function>) -> Result<Self> {
        Self::build(name, Parts { functions: vec![function], ..self.parts(params) })
    }

    /// The result of `change` for each element. Take images as [`Value`], which leaves them undecoded.
    pub fn map<T: FromValue, R: IntoValue>(
        &self,
        change: impl Fn(T) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_calling("map", Json::Null, function(change))
    }

    /// The elements for which `keep` is true.
    pub fn filter<T: FromValue>(
        &self,
        keep: impl Fn(T) -> Result<bool> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_calling("filter", Json::Null, function(keep))
    }

    /// The elements before the first for which `keep` is false.
    pub fn take_while<T: FromValue>(
        &self,
        keep: impl Fn(T) -> Result<bool> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_calling("take_while", Json::Null, function(keep))
    }

    /// The elements of the datasets that `open` makes, one dataset after another.
    pub fn flat_map<T: FromValue>(
        &self,
        open: impl Fn(T) -> Result<Self> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_calling("flat_map", Json::Null, function(open))
    }

    /// Like [`Dataset::flat_map`], taking one element in turn from `cycle_length` datasets at once.
    pub fn interleave<T: FromValue>(
        &self,
        cycle_length: usize,
        open: impl Fn(T) -> Result<Self> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_calling(
            "interleave",
            json!({"cycle_length": cycle_length, "block_length": 1}),
            function(open),
        )
    }

    /// A full permutation of an indexed dataset, anew in each epoch. It holds no elements.
    pub fn shuffle(&self, seed: impl Into<Option<u64>>) -> Result<Self> {
        self.then("shuffle", json!({"seed": seed.into(), "reshuffle_each_iteration": true}))
    }

    /// Like [`Dataset::shuffle`], and a stream goes through a buffer of this size.
    pub fn shuffle_with_buffer(
        &self,
        buffer_size: usize,
        seed: impl Into<Option<u64>>,
    ) -> Result<Self> {
        self.then("shuffle", json!({"buffer_size": buffer_size, "seed": seed.into(), "reshuffle_each_iteration": true}))
    }

    /// The dataset `count` times over, or for ever with `None`. Each round is a new epoch.
    pub fn repeat(&self, count: impl Into<Option<u64>>) -> Result<Self> {
        self.then("repeat", json!({"count": count.into()}))
    }

    /// The first `count` elements.
    pub fn take(&self, count: u64) -> Result<Self> {
        self.then("take", json!({"count": count}))
    }

    /// All but the first `count` elements.
    pub fn skip(&self, count: u64) -> Result<Self> {
        self.then("skip", json!({"count": count}))
    }

    /// Every `num_shards`th element, from `index`.
    pub fn shard(&self, num_shards: u64, index: u64) -> Result<Self> {
        self.then("shard", json!({"num_shards": num_shards, "index": index}))
    }

    /// Disjoint parts of an indexed dataset, by fractions. Their members never change.
    pub fn split<const N: usize>(&self, fractions: [f64; N], seed: u64) -> Result<[Self; N]> {
        let mut parts = std::array::from_fn(|_| self.clone());
        for (index, part) in parts.iter_mut().enumerate() {
            *part =
                self.then("split", json!({"sizes": &fractions[..], "seed": seed, "part": index}))?;
        }
        Ok(parts)
    }

    /// Consecutive elements, stacked. The last batch may be smaller.
    pub fn batch(&self, size: usize) -> Result<Self> {
        self.then("batch", json!({"batch_size": size, "drop_remainder": false}))
    }

    /// Like [`Dataset::batch`], leaving out a last batch that is smaller.
    pub fn batch_exact(&self, size: usize) -> Result<Self> {
        self.then("batch", json!({"batch_size": size, "drop_remainder": true}))
    }

    /// Like [`Dataset::batch`], padding each leaf with zeros to the largest in its batch.
    pub fn padded_batch(&self, size: usize) -> Result<Self> {
        let parts = self.parts(json!({"batch_size": size, "drop_remainder": false}));
        Self::build("padded_batch", Parts { values: vec![Value::None; 2], ..parts })
    }

    /// The rows of each element.
    pub fn unbatch(&self) -> Result<Self> {
        self.then("unbatch", Json::Null)
    }

    /// Windows of `size` consecutive elements, `shift` apart, as arrays.
    pub fn sliding_window(&self, size: usize, shift: usize) -> Result<Self> {
        self.then(
            "sliding_window",
            json!({"size": size, "shift": shift, "stride": 1, "drop_remainder": true}),
        )
    }

    /// Token sequences packed into rows of `length`, with segment ids and positions.
    pub fn pack(&self, length: usize) -> Result<Self> {
        let parts = self.parts(json!({"length": length, "split": false, "drop_remainder": false}));
        Self::build("pack", Parts { values: vec![0i64.into()], ..parts })
    }

    /// Pairs of a position and an element.
    pub fn enumerate(&self) -> Result<Self> {
        self.then("enumerate", json!({"start": 0}))
    }

    /// The first of each distinct element.
    pub fn unique(&self) -> Result<Self> {
        self.then("unique", Json::Null)
    }

    /// The elements that do not fail. The others are counted and logged.
    pub fn ignore_errors(&self) -> Result<Self> {
        self.then("ignore_errors", json!({"log_warning": false}))
    }

    /// The same elements, kept in memory once they are made.
    pub fn cache(&self) -> Result<Self> {
        self.then("cache", json!({"freeze": false}))
    }

    /// The same, kept in a folder. Change `key` whenever a closure ahead of it changes.
    pub fn cache_in(&self, path: &str, key: &str) -> Result<Self> {
        self.then("cache", json!({"path": path, "key": key, "freeze": false}))
    }

    /// Writes the elements for [`Dataset::load`]. The result appears whole or not at all.
    pub fn save(&self, path: &str) -> Result<()> {
        headrace_engine::cache::save(&self.0, path.as_ref())
    }

    /// This rank's slice of every batch. A batch that does not divide is an error.
    pub fn distribute(&self, rank: usize, world_size: usize) -> Result<Self> {
        self.then("distribute", json!({"rank": rank, "world_size": world_size, "by": "batch"}))
    }

    /// Sets `options` for the whole pipeline.
    pub fn with_options(&self, options: Options) -> Result<Self> {
        self.then("with_options", json!(options))
    }
}
