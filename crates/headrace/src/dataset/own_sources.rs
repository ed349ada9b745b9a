//! Datasets from the user's own code.

use std::sync::Arc;

use headrace_engine::runtime::{ElementStream, by_element};
use headrace_engine::{Element, Id, Operator, Parts, Pass, Plan, Stream};

use crate::{Cardinality, Dataset, IntoValue, Result};

/// Elements that can be fetched by position, from many threads at once. A dataset made from one
/// is indexed: it shuffles globally and resumes at once.
///
/// ```
/// struct Squares;
///
/// impl headrace::Source for Squares {
///     type Item = u64;
///
///     fn count(&self) -> u64 {
///         1_000_000_000
///     }
///
///     fn get(&self, index: u64) -> headrace::Result<u64> {
///         Ok(index * index)
///     }
/// }
///
/// assert_eq!(headrace::Dataset::from_source(Squares)?.skip(10)?.get::<u64>(2)?, 144);
/// # Ok::<(), headrace::Error>(())
/// ```
pub trait Source: Send + Sync + 'static {
    /// What an element is.
    type Item: IntoValue;

    /// The number of elements, which must not change.
    fn count(&self) -> u64;

    /// The element at `index`, which is below the count. Wrap your own errors in [`Error::user`](crate::Error::user).
    fn get(&self, index: u64) -> Result<Self::Item>;
}

impl Dataset {
    /// The elements of a [`Source`].
    pub fn from_source(source: impl Source) -> Result<Self> {
        let count = i64::try_from(source.count()).map_err(crate::Error::plan)?;
        Self::range(0..count)?.map(move |index: i64| source.get(index as u64))
    }

    /// The items of the iterator that `start` makes, anew for each pass.
    pub fn from_generator<I, T>(start: impl Fn() -> I + Send + Sync + 'static) -> Result<Self>
    where
        I: IntoIterator<Item = Result<T>, IntoIter: Send + 'static>,
        T: IntoValue,
    {
        let start = move || by_element(Items(start().into_iter(), 0));
        Plan::new("from_generator", Generator(Arc::new(start)), Parts::default()).map(Self)
    }
}

struct Generator(Arc<dyn Fn() -> Box<dyn Stream> + Send + Sync>);

impl Operator for Generator {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(0, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, _plan: &Plan, _pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(self.0())
    }
}

/// An iterator, and the position of its next item.
struct Items<I>(I, u64);

impl<T: IntoValue, I: Iterator<Item = Result<T>> + Send> ElementStream for Items<I> {
    fn pull(&mut self) -> Result<Option<Element>> {
        let Some(item) = self.0.next() else { return Ok(None) };
        let id = Id::at(self.1);
        self.1 += 1;
        Ok(Some(Element {
            id,
            value: item.and_then(T::into_value).map_err(|error| id.locate(error))?,
        }))
    }

    fn is_ready(&self) -> bool {
        true
    }
}
