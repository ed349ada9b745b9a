//! Describing the values of a dataset.

use super::Dataset;
use crate::{Error, Result, Value, json};

impl Dataset {
    /// Reads the dataset once, and gives a summary of each leaf, nested like the elements.
    ///
    /// A summary has the fields `count` and `nulls`; for numbers `mean`, `std`, `min`, `max` and
    /// `quantiles`; and for strings `vocabulary` and `counts`. The others are `Value::None`.
    ///
    /// ```
    /// # fn main() -> headrace::Result<()> {
    /// let summary = headrace::Dataset::range(0..5)?.summarize(&[0.75])?;
    /// assert_eq!(summary.get("mean")?.to_f64()?, 2.0);
    /// assert_eq!(summary.get("quantiles")?.to_f64()?, 3.0);
    /// # Ok(()) }
    /// ```
    pub fn summarize(&self, quantiles: &[f64]) -> Result<Value> {
        let summary = self.then("summarize", json!({"quantiles": quantiles}))?.iter().next();
        summary.unwrap_or_else(|| Err(Error::internal("a summary is missing")))
    }
}
