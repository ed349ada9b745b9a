//! How many rows a dataset's batches have, as far as that follows from its steps.

use crate::{Plan, Properties, Result};

/// A step that stacks a fixed number of consecutive elements.
#[derive(Clone, Copy)]
pub struct Batching<'a> {
    pub step: &'a Plan,
    pub size: usize,
    pub drops_remainder: bool,
}

impl<'a> Batching<'a> {
    pub fn of(step: &'a Plan) -> Option<Self> {
        let size = step.params["batch_size"].as_u64().filter(|_| step.properties.batches)?;
        let drops_remainder = step.params["drop_remainder"] == true;
        Some(Self { step, size: size as usize, drops_remainder })
    }

    /// The step that made the batches of `plan`, if later steps keep them all and in order.
    pub fn beneath(plan: &'a Plan) -> Option<Self> {
        Self::of(plan.lineage().find(|plan| !plan.properties.row_wise || plan.properties.drops)?)
    }

    /// The rows of the batch at `position`, of an indexed input.
    pub fn rows_at(self, position: u64) -> Result<usize> {
        let (len, size) = (self.step.inputs[0].cardinality()?.known(), self.size as u64);
        Ok(len.map_or(size, |len| size.min(len - position * size)) as usize)
    }

    /// The rows of the last batch, if that is known. May build an index.
    pub fn last(self) -> Result<Option<usize>> {
        if self.drops_remainder {
            return Ok(Some(self.size));
        }
        Ok(match self.step.inputs[0].cardinality()? {
            crate::Cardinality::Unknown => None,
            rows => match rows.known().unwrap_or(0) % self.size as u64 {
                0 => Some(self.size),
                rest => Some(rest as usize),
            },
        })
    }
}

/// Whether the first axis of the elements counts rows, and is not, say, the height of an image.
pub fn is_batched(plan: &Plan) -> bool {
    let Properties { batches, groups, unbatches, .. } = plan.properties;
    batches || groups || !unbatches && !plan.inputs.is_empty() && plan.inputs.iter().all(is_batched)
}
