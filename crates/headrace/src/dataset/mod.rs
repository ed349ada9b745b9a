//! The `Dataset` type, and the questions that it can answer.

mod batching;
mod own_sources;
mod parsing;
mod sources;
mod statistics;
mod steps;

use std::marker::PhantomData;
use std::sync::Arc;

use headrace_engine::{Call, Closure, Function, Json, Parameters, Parts, Plan};
pub use own_sources::Source;
pub use parsing::Feature;
use serde::Serialize;

use crate::{Cardinality, Error, FromValue, IntoValue, Iter, Result, Spec, registry};

/// A recipe for a sequence of elements. It is cheap to clone, and methods return new datasets.
#[derive(Clone)]
#[must_use]
pub struct Dataset(Plan);

impl From<Plan> for Dataset {
    fn from(plan: Plan) -> Self {
        Self(plan)
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Dataset ending in {}", self.0.as_written().label())
    }
}

fn function<T: FromValue, R: IntoValue>(
    closure: impl Fn(T) -> Result<R> + Send + Sync + 'static,
) -> Arc<dyn Function> {
    Arc::new(Closure(move |value, call: &mut Call| {
        call.scope(|| closure(T::from_value(value)?)?.into_value())
    }))
}

/// The argument `name` as a type that cannot be zero.
fn positive<N: TryFrom<T>, T>(name: &str, count: T) -> Result<N> {
    N::try_from(count).map_err(|_| Error::plan(format!("bad argument: {name} must be at least 1")))
}

impl Dataset {
    /// The step with these parameters and the rest of `parts`.
    fn of<P: Parameters + Serialize>(parameters: &P, parts: Parts) -> Result<Self> {
        let params = headrace_engine::to_json(parameters).map_err(Error::plan)?;
        Self::build(P::NAME, Parts { params, ..parts })
    }

    /// This dataset followed by a step from [`steps`](crate::steps), which has every argument of
    /// the Python method, with its default.
    ///
    /// ```
    /// # use headrace::{Dataset, steps::Shuffle};
    /// # fn main() -> headrace::Result<()> {
    /// let once = Shuffle::new().with_reshuffle_each_iteration(false);
    /// let dataset = Dataset::range(0..9)?.step(&once)?.batch(9)?;
    /// assert_eq!(dataset.iter::<Vec<i64>>().next().transpose()?, dataset.iter().next().transpose()?);
    /// # Ok(()) }
    /// ```
    pub fn step<P: Parameters + Serialize>(&self, parameters: &P) -> Result<Self> {
        Self::of(parameters, self.parts(Json::Null))
    }

    fn step_with<P: Parameters + Serialize>(
        &self,
        parameters: &P,
        functions: Vec<Arc<dyn Function>>,
        values: Vec<crate::Value>,
    ) -> Result<Self> {
        Self::of(parameters, Parts { functions, values, ..self.parts(Json::Null) })
    }

    /// Any step in the [`registry`], from its parts.
    pub fn build(name: &str, parts: Parts) -> Result<Self> {
        registry().plan(name, parts).map(Self)
    }

    /// This dataset followed by any step in the [`registry`] that takes only parameters.
    pub fn then(&self, name: &str, params: Json) -> Result<Self> {
        Self::build(name, self.parts(params))
    }

    fn then_calling(&self, name: &str, function: Arc<dyn Function>) -> Result<Self> {
        Self::build(name, Parts { functions: vec![function], ..self.parts(Json::Null) })
    }

    fn parts(&self, params: Json) -> Parts {
        Parts { params, inputs: vec![self.0.clone()], ..Parts::default() }
    }

    /// The engine's view of it.
    pub fn plan(&self) -> &Plan {
        &self.0
    }

    /// A new pass, with a new order and new random draws, whose elements are read as `T`.
    pub fn iter<T: FromValue>(&self) -> Iter<T> {
        Iter(headrace_engine::Iter::new(self.0.clone()), PhantomData)
    }

    /// The element that the next pass will give at `index`. The dataset must be indexed.
    pub fn get<T: FromValue>(&self, index: i64) -> Result<T> {
        T::from_value(self.0.get(index)?)
    }

    /// The number of elements, if that is known.
    pub fn cardinality(&self) -> Result<Cardinality> {
        self.0.cardinality()
    }

    /// The elements' structure, types and shapes.
    pub fn element_spec(&self) -> Result<Spec> {
        self.0.element_spec()
    }

    /// The plan as text.
    pub fn explain(&self) -> Result<String> {
        self.0.explain()
    }

    /// The number of the next pass.
    pub fn epoch(&self) -> u64 {
        self.0.epoch()
    }

    /// Sets the number of the next pass, from which its order and random draws follow.
    pub fn set_epoch(&self, epoch: u64) {
        self.0.set_epoch(epoch);
    }
}

impl IntoIterator for &Dataset {
    type Item = Result<crate::Value>;
    type IntoIter = Iter;

    fn into_iter(self) -> Iter {
        self.iter()
    }
}
