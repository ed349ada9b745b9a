//! One pass over a dataset.

use std::marker::PhantomData;

use crate::{FromValue, Result, State, Stats, Value};

/// One pass over a [`Dataset`](crate::Dataset). It starts work when it is first asked for an
/// element, and stops it when dropped.
///
/// After one element's error it goes on with the next. An error that ends the pass is returned
/// again and again, so that it is never taken for the end of the data: do not filter errors out.
///
/// ```
/// # fn main() -> headrace::Result<()> {
/// let build = || headrace::Dataset::range(0..100)?.shuffle(None);
/// let mut first = build()?.iter::<i64>();
/// first.nth(41);
/// let saved = serde_json::to_string(&first.state()?).unwrap();
///
/// let mut second = build()?.iter::<i64>();
/// second.restore(&serde_json::from_str(&saved).unwrap())?;
/// assert_eq!(first.collect::<Result<Vec<_>, _>>()?, second.collect::<Result<Vec<_>, _>>()?);
/// # Ok(()) }
/// ```
pub struct Iter<T = Value>(pub(crate) headrace_engine::Iter, pub(crate) PhantomData<fn() -> T>);

impl<T> Iter<T> {
    /// What has been received, as a small value to serialize.
    pub fn state(&self) -> Result<State> {
        self.0.state()
    }

    /// Goes on from a state of the same pipeline, saved in any process.
    pub fn restore(&mut self, state: &State) -> Result<()> {
        self.0.restore(state)
    }

    /// How long the consumer has waited, and where the pipeline's time has gone.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }
}

impl<T: FromValue> Iterator for Iter<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        Some(self.0.next()?.and_then(T::from_value))
    }
}
