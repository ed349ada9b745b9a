//! `filters=`: conditions on columns, which rule out files and groups before they rule out rows.

use arrow_buffer::BooleanBuffer;
use headrace_engine::{Column, Error, Json, Result};
use serde::{Deserialize, Deserializer};

use super::comparison::{Comparison, Facts, Verdict};
use crate::tables::arrow::Type;

/// In parameters a condition is `[column, operator, value]`. A list of conditions holds if all do,
/// and a list of such lists if any does.
#[derive(Clone, Debug)]
pub enum Filter<T = Condition> {
    Leaf(T),
    All(Vec<Filter<T>>),
    Any(Vec<Filter<T>>),
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub column: String,
    pub operator: String,
    pub value: Json,
}

impl<'de> Deserialize<'de> for Filter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(deserializer)?.try_into().map_err(serde::de::Error::custom)
    }
}

impl TryFrom<Json> for Filter {
    type Error = String;

    fn try_from(json: Json) -> Result<Self, String> {
        let each = |parts: &[Json]| -> Result<Vec<_>, _> {
            parts.iter().cloned().map(Self::try_from).collect()
        };
        match json.as_array().map(Vec::as_slice) {
            Some([Json::String(column), Json::String(operator), value]) => {
                let (column, operator) = (column.clone(), operator.clone());
                Ok(Self::Leaf(Condition { column, operator, value: value.clone() }))
            }
            Some(parts @ [first, ..]) if first[0].is_string() => each(parts).map(Self::All),
            Some(parts @ [Json::Array(_), ..]) => each(parts).map(Self::Any),
            _ => Err(format!("{json} is not (column, operator, value), nor a list of those")),
        }
    }
}

impl Filter {
    /// The names of the columns that it looks at.
    pub fn columns(&self) -> Vec<&str> {
        match self {
            Self::Leaf(condition) => vec![&condition.column],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::columns).collect(),
        }
    }

    /// The filter for a table, in which `find` gives a column's position and type. With
    /// `is_rough`, a condition that does not suit the table rules nothing out.
    pub fn bind<'a>(
        &self,
        find: &impl Fn(&str) -> Result<(usize, &'a Type)>,
        is_rough: bool,
    ) -> Result<Filter<Comparison>> {
        let each = |parts: &[Self]| -> Result<Vec<_>> {
            parts.iter().map(|part| part.bind(find, is_rough)).collect()
        };
        match self {
            Self::All(parts) => each(parts).map(Filter::All),
            Self::Any(parts) => each(parts).map(Filter::Any),
            Self::Leaf(Condition { column, operator, value }) => {
                match find(column)
                    .and_then(|(at, kind)| Comparison::new(at, column, kind, operator, value))
                {
                    Err(_) if is_rough => Ok(Filter::All(Vec::new())),
                    comparison => comparison.map(Filter::Leaf),
                }
            }
        }
    }
}

impl Filter<Comparison> {
    /// Which rows pass, of those about which each column's `facts` are known.
    pub fn verdict(&self, facts: &impl Fn(usize) -> Facts) -> Verdict {
        let verdict = |part: &Self| part.verdict(facts);
        match self {
            Self::Leaf(comparison) => comparison.verdict(&facts(comparison.column)),
            Self::All(parts) => parts.iter().map(verdict).min().unwrap_or(Verdict::All),
            Self::Any(parts) => parts.iter().map(verdict).max().unwrap_or(Verdict::None),
        }
    }

    /// Which of `rows` pass.
    pub fn mask<'a>(
        &self,
        column: &impl Fn(usize) -> Option<&'a Column>,
        rows: usize,
    ) -> Result<BooleanBuffer> {
        match self {
            Self::Leaf(comparison) => comparison
                .mask(column(comparison.column).ok_or_else(|| Error::internal("it was not read"))?),
            Self::All(parts) => (parts.iter())
                .try_fold(BooleanBuffer::new_set(rows), |all, part| {
                    Ok(&all & &part.mask(column, rows)?)
                }),
            Self::Any(parts) => (parts.iter())
                .try_fold(BooleanBuffer::new_unset(rows), |any, part| {
                    Ok(&any | &part.mask(column, rows)?)
                }),
        }
    }
}
