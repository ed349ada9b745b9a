//! Putting elements together, and taking them apart again.

use headrace_engine::Json;

use super::{function, positive};
use crate::steps::{
    Batch, BatchBySize, BucketByLength, GroupByWindow, Length, Pack, PaddedBatch, SlidingWindow,
    Window,
};
use crate::{Dataset, FromValue, IntoValue, Result, Value};

impl Dataset {
    /// Consecutive elements, stacked. The last batch may be smaller.
    pub fn batch(&self, size: usize) -> Result<Self> {
        self.step(&Batch::new(positive("batch_size", size)?))
    }

    /// Like [`Dataset::batch`], leaving out a last batch that is smaller.
    pub fn batch_exact(&self, size: usize) -> Result<Self> {
        self.step(&Batch::new(positive("batch_size", size)?).with_drop_remainder(true))
    }

    /// Like [`Dataset::batch`], padding each leaf with zeros to the largest in its batch.
    pub fn padded_batch(&self, size: usize) -> Result<Self> {
        let step = PaddedBatch::new(positive("batch_size", size)?);
        self.step_with(&step, Vec::new(), vec![Value::None; 2])
    }

    /// Padded batches of consecutive elements, whose number times their largest `size` is at most
    /// `max_size`.
    pub fn batch_by_size<T: FromValue>(
        &self,
        max_size: f64,
        size: impl Fn(T) -> Result<f64> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.step_with(&BatchBySize::new(max_size), vec![function(size)], vec![Value::None; 2])
    }

    /// The rows of each element.
    pub fn unbatch(&self) -> Result<Self> {
        self.then("unbatch", Json::Null)
    }

    /// Windows of `size` consecutive elements, `shift` apart, as arrays.
    pub fn sliding_window(&self, size: usize, shift: usize) -> Result<Self> {
        let step = SlidingWindow::new(positive("size", size as u64)?);
        self.step(&step.with_shift(positive("shift", shift as u64)?))
    }

    /// Token sequences packed into rows of `length`, with segment ids and positions.
    pub fn pack(&self, length: usize) -> Result<Self> {
        let length =
            u32::try_from(length).map_err(|_| crate::Error::plan("length is too large"))?;
        let step = Pack::new(Length::Shared(positive("length", length)?));
        self.step_with(&step, Vec::new(), vec![Value::None])
    }

    /// What `collate` makes of each `size` consecutive elements, for those that do not stack.
    pub fn batch_with<T: FromValue, R: IntoValue>(
        &self,
        size: usize,
        collate: impl Fn(Vec<T>) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Self> {
        let lists = self.step(&Batch::new(positive("batch_size", size)?).with_as_list(true))?;
        lists.map(move |rows: Value| collate(crate::convert::list_of(rows)?))
    }

    /// Padded batches of elements of similar `length`. A new bucket begins at each of the
    /// `boundaries`, so there is one more of `batch_sizes`.
    pub fn bucket_by_sequence_length<T: FromValue>(
        &self,
        boundaries: &[usize],
        batch_sizes: &[usize],
        length: impl Fn(T) -> Result<usize> + Send + Sync + 'static,
    ) -> Result<Self> {
        let sizes = batch_sizes.iter().map(|&size| positive("each of batch_sizes", size));
        let boundaries = boundaries.iter().map(|&length| length as i64).collect();
        let step = BucketByLength::new(boundaries, sizes.collect::<Result<_>>()?);
        let functions = vec![function(move |element| Ok(length(element)? as i64))];
        self.step_with(&step, functions, vec![Value::None; 2])
    }

    /// The elements of `reduce(key, window)`, for each `size` elements that share a `key`.
    pub fn group_by_window<T: FromValue>(
        &self,
        size: usize,
        key: impl Fn(T) -> Result<i64> + Send + Sync + 'static,
        reduce: impl Fn(i64, Self) -> Result<Self> + Send + Sync + 'static,
    ) -> Result<Self> {
        let step = GroupByWindow::new().with_window_size(Some(positive("size", size)?));
        self.step_with(&step, vec![function(key)], Vec::new())?
            .flat_map(move |(key, window)| reduce(key, window))
    }

    /// The rows of the batches, in batches of another size.
    pub fn rebatch(&self, size: usize) -> Result<Self> {
        self.unbatch()?.batch(size)
    }

    /// Up to `size` consecutive elements, `shift` apart, with a [`Dataset`] for each leaf.
    pub fn window(&self, size: usize, shift: usize) -> Result<Self> {
        self.step(&Window::new(positive("size", size as u64)?, positive("shift", shift as u64)?))
    }
}
