//! Sizes and bounds that are either written down or computed.

use headrace_engine::{Error, Result, Value, input};
use serde::Deserialize;

use super::Array;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged, expecting = "expected an integer")]
pub enum Int {
    Fixed(i64),
    /// The scalar that the kernel receives as this input.
    Computed {
        input: usize,
    },
}

/// An input that may hold one integer.
pub trait Integer {
    fn integer(&self) -> Result<i64>;
}

impl Integer for Value {
    fn integer(&self) -> Result<i64> {
        self.to_i64()
    }
}

impl Integer for i64 {
    fn integer(&self) -> Result<i64> {
        Ok(*self)
    }
}

impl Integer for Array {
    fn integer(&self) -> Result<i64> {
        Value::from(self.uniform()?).to_i64()
    }
}

impl Int {
    pub fn get(self, inputs: &[impl Integer]) -> Result<i64> {
        match self {
            Self::Fixed(fixed) => Ok(fixed),
            Self::Computed { input: index } => input(inputs, index)?.integer(),
        }
    }

    pub fn size(self, inputs: &[impl Integer]) -> Result<usize> {
        let size = self.get(inputs)?;
        size.try_into().map_err(|_| Error::data(format!("a size cannot be negative, as {size} is")))
    }

    pub fn fixed(self) -> Option<i64> {
        if let Self::Fixed(fixed) = self { Some(fixed) } else { None }
    }

    pub fn fixed_size(self) -> Option<usize> {
        self.fixed()?.try_into().ok()
    }
}
