//! Putting elements together, and taking them apart again.

use headrace_engine::{Json, Parts};

use super::function;
use crate::{Dataset, FromValue, IntoValue, Result, Value, json};

impl Dataset {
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

    /// What `collate` makes of each `size` consecutive elements, for those that do not stack.
    pub fn batch_with<T: FromValue, R: IntoValue>(
        &self,
        size: usize,
        collate: impl Fn(Vec<T>) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Self> {
        let params = json!({"batch_size": size, "drop_remainder": false, "as_list": true});
        self.then("batch", params)?.map(move |rows: Value| collate(crate::convert::list_of(rows)?))
    }

    /// Padded batches of elements of similar `length`. A new bucket begins at each of the
    /// `boundaries`, so there is one more of `batch_sizes`.
    pub fn bucket_by_sequence_length<T: FromValue>(
        &self,
        boundaries: &[usize],
        batch_sizes: &[usize],
        length: impl Fn(T) -> Result<usize> + Send + Sync + 'static,
    ) -> Result<Self> {
        let parts = self.parts(json!({
            "bucket_boundaries": boundaries, "bucket_batch_sizes": batch_sizes,
            "pad_to_bucket_boundary": false, "no_padding": false, "drop_remainder": false,
        }));
        let functions = vec![function(move |element| Ok(length(element)? as i64))];
        let parts = Parts { functions, values: vec![Value::None; 2], ..parts };
        Self::build("bucket_by_sequence_length", parts)
    }

    /// The elements of `reduce(key, window)`, for each `size` elements that share a `key`.
    pub fn group_by_window<T: FromValue>(
        &self,
        size: usize,
        key: impl Fn(T) -> Result<i64> + Send + Sync + 'static,
        reduce: impl Fn(i64, Self) -> Result<Self> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then_calling("group_by_window", json!({"window_size": size}), function(key))?
            .flat_map(move |(key, window)| reduce(key, window))
    }

    /// The rows of the batches, in batches of another size.
    pub fn rebatch(&self, size: usize) -> Result<Self> {
        self.unbatch()?.batch(size)
    }

    /// Up to `size` consecutive elements, `shift` apart, with a [`Dataset`] for each leaf.
    pub fn window(&self, size: usize, shift: usize) -> Result<Self> {
        let params = json!({"size": size, "shift": shift, "stride": 1, "drop_remainder": false});
        self.then("window", params)
    }
}
