//! `pack`: sequences laid end to end in rows of a fixed length.

mod packer;
mod row;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::packer::Packer;
use super::staged;
use crate::{
    Cardinality, DType, Error, Keys, Layout, Operator, Parts, Pass, Plan, Properties, Result, Spec,
    Stream, Value,
};

/// The key of a sequence that is not in a dict.
const TOKENS: &str = "tokens";
const ADDED: [&str; 2] = ["segment_ids", "positions"];

#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged, expecting = "a length of at least 1, or a dict of them")]
pub enum Length {
    /// All of an element's sequences are equally long, and share their segment ids and positions.
    Shared(NonZeroU32),
    ByKey(BTreeMap<String, NonZeroU32>),
}

/// Which sequence comes next in a row.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    InOrder,
    /// The longest that fits, of those that wait. A row begins with the one that has waited
    /// longest, so none is put off for ever, and neighbouring rows are not sorted by length.
    BestFit,
}

impl Strategy {
    fn is_in_order(&self) -> bool {
        *self == Self::InOrder
    }
}

crate::parameters! {
    /// Its one value, if any, is the padding value or a dict of them.
    #[derive(Clone, Serialize)]
    pub struct Pack as "pack" {
        length: Length,
        /// In order, it fills every row by cutting the sequence that does not fit. With best fit,
        /// it cuts only those that are longer than a row.
        split: bool = false,
        drop_remainder: bool = false,
        #[serde(skip_serializing_if = "Strategy::is_in_order")]
        strategy: Strategy = Strategy::InOrder,
        /// How many sequences wait for best fit.
        #[serde(skip_serializing_if = "Option::is_none")]
        window: Option<NonZeroUsize> = None,
    }
}

impl Pack {
    fn length_of(&self, key: &str) -> Result<usize> {
        let length = match &self.length {
            Length::Shared(length) => Some(length),
            Length::ByKey(lengths) => lengths.get(key),
        };
        length.map(|length| length.get() as usize).ok_or_else(|| {
            Error::plan(format!("the elements have the key '{key}', but length has not"))
                .remedy("Give it a length, or remove it in map")
        })
    }

    fn is_shared(&self) -> bool {
        matches!(self.length, Length::Shared(_))
    }

    /// The keys of a row, and how many of its sequences get segment ids and positions.
    fn row_keys(&self, keys: &Keys) -> (Keys, usize) {
        let prefixes = if self.is_shared() {
            vec![String::new()]
        } else {
            keys.iter().map(|key| format!("{key}_")).collect()
        };
        let added = prefixes
            .iter()
            .flat_map(|prefix| ADDED.map(|name| Arc::from(format!("{prefix}{name}"))));
        (keys.iter().cloned().chain(added).collect(), prefixes.len())
    }
}

impl Operator for Pack {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if self.split && !self.is_shared() {
            return Err(Error::plan("split=True needs one length for all keys"));
        }
        if self.window.is_some() && self.strategy.is_in_order() {
            return Err(Error::plan("a window needs strategy=\"best_fit\""));
        }
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        // What shares a row depends on the contents, so two such steps do not stay in step.
        Properties { drops: true, divisible: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        let is_endless = plan.inputs[0].cardinality()? == Cardinality::Infinite;
        Ok(if is_endless { Cardinality::Infinite } else { Cardinality::Unknown })
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        staged::on_forced(plan, pass, Packer::new(self, plan, pass))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        let (keys, items) = match plan.inputs[0].spec() {
            Spec::Nest(Layout::Dict(keys), items) => (keys, items),
            leaf @ Spec::Leaf(Some(_), _) => ([TOKENS.into()].into(), vec![leaf]),
            _ => return Spec::Unknown,
        };
        let Ok(lengths) = keys.iter().map(|key| self.length_of(key)).collect::<Result<Vec<_>>>()
        else {
            return Spec::Unknown;
        };
        let (row_keys, described) = self.row_keys(&keys);
        let sequences = items
            .into_iter()
            .zip(&lengths)
            .map(|(item, &length)| item.unbatched().batched(Some(length)));
        let added = lengths
            .iter()
            .take(described)
            .flat_map(|&length| ADDED.map(|_| Spec::array(DType::I32, &[length])));
        Spec::Nest(Layout::Dict(row_keys), sequences.chain(added).collect())
    }

    fn identity(&self, plan: &Plan) -> Result<String> {
        Ok(format!("{} {:x}", plan.arguments(), crate::plan::hash_values(&stored_values(plan))))
    }

    fn content_key(&self, plan: &Plan) -> Result<String> {
        Ok(format!("{} {}", plan.params, crate::plan::key_values(&stored_values(plan))?))
    }
}

/// Stored states and caches know the default padding as 0.
fn stored_values(plan: &Plan) -> Vec<Value> {
    match &plan.values[..] {
        [Value::None] => vec![0i64.into()],
        values => values.to_vec(),
    }
}
