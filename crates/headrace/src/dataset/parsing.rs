//! Parsing described `Example`s, many at a time.

use std::sync::Arc;

use headrace_engine::{BoundKernel, Call, Column, Concurrency, Function, Json};

use crate::{DType, Dataset, Result, Spec, json, registry};

/// What one feature of an `Example` is, for [`Dataset::parse_examples`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Feature(Json);

impl Feature {
    /// An array of this type and shape.
    pub fn fixed(dtype: DType, shape: &[usize]) -> Self {
        Self(json!({"presence": "fixed", "dtype": dtype, "shape": shape}))
    }

    /// A list of numbers of any length, which is empty if the record lacks it.
    pub fn variable(dtype: DType) -> Self {
        Self(json!({"presence": "variable", "dtype": dtype}))
    }

    /// One string of bytes.
    pub fn bytes() -> Self {
        Self(json!({"presence": "fixed", "dtype": "bytes"}))
    }

    /// One string of UTF-8.
    pub fn text() -> Self {
        Self(json!({"presence": "fixed", "dtype": "str"}))
    }

    /// A record that lacks the feature gets `item` in every place, instead of being an error.
    pub fn or(mut self, item: impl Into<Json>) -> Self {
        self.0["default_value"] = json!([item.into()]);
        self
    }
}

impl Dataset {
    /// Each record as a dict of the given features. It is many times quicker than
    /// [`io::parse_example`](crate::io::parse_example) in a closure.
    ///
    /// ```
    /// # use std::collections::BTreeMap;
    /// # use headrace::{DType, Dataset, Feature, io};
    /// # fn main() -> headrace::Result<()> {
    /// let encode = |label: i64| io::encode_example(BTreeMap::from([("label".to_owned(), label)]));
    /// let label = Feature::fixed(DType::I64, &[]);
    /// let features = [("label", label.clone()), ("group", label.or(-1))];
    /// let rows = Dataset::range(0..3)?.map(encode)?.parse_examples(features)?.batch(3)?;
    /// let batch: BTreeMap<String, Vec<i64>> = rows.get(0)?;
    /// assert_eq!([&batch["label"], &batch["group"]], [&[0, 1, 2], &[-1, -1, -1]]);
    /// # Ok(()) }
    /// ```
    pub fn parse_examples(
        &self,
        features: impl IntoIterator<Item = (impl Into<String>, Feature)>,
    ) -> Result<Self> {
        let features: Json = features.into_iter().map(|(name, it)| (name, it.0)).collect();
        let kernel = registry().kernel("parse_example", &json!({"features": features}))?;
        self.then_calling("map", Arc::new(Parser(kernel)))
    }
}

struct Parser(BoundKernel);

impl Function for Parser {
    fn name(&self) -> String {
        self.0.name.into()
    }

    fn apply(&self, input: Column, calls: &mut [Call]) -> Column {
        self.0.call_columns(&[input], calls)
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::Pure
    }

    fn spec(&self, input: &Spec) -> Spec {
        self.0.spec(std::slice::from_ref(input))
    }

    fn explain(&self) -> Vec<String> {
        vec!["native".into()]
    }
}
