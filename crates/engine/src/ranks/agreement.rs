//! What ranks compare to make sure that they cut one order. The host language carries it between them.

use serde::Serialize;

use crate::plan::{Epochs, Seeds, hash_values};
use crate::random::{hash_bytes, mix};
use crate::{Plan, Result, Value};

/// How many elements of a source stand for it.
const SAMPLED: u64 = 32;

/// What this rank would use in its next pass over a sharded plan.
#[derive(Serialize)]
pub struct Terms {
    /// Of the unseeded steps ahead of the shard.
    seeds: Vec<String>,
    epoch: u64,
    /// Whether the user has set the epoch.
    is_chosen: bool,
    /// Whether the pass may end before the shard does.
    is_truncated: bool,
}

/// Hashes of what is ahead of a plan's shards, which are equal on ranks that built it alike.
#[derive(Serialize)]
pub struct Order {
    /// The steps' names.
    steps: String,
    /// Those of their arguments that bear on which element is where.
    arguments: String,
    data: String,
}

/// A shuffled and batched plan that no step divides among ranks.
#[derive(Serialize)]
pub struct Unsharded {
    /// A hash that differs between ranks whose elements do, as far as is known.
    identity: String,
    /// Whether nothing is unknown.
    is_sure: bool,
}

fn hex(texts: impl IntoIterator<Item = String>) -> String {
    format!("{:x}", texts.into_iter().fold(0, |all, text| mix(all, hash_bytes(text.as_bytes()))))
}

/// Paths count without their folders, since each machine may keep its copy of the data elsewhere.
fn without_folders(value: Value) -> Result<Value> {
    value.map_leaves(&mut |leaf| match &leaf {
        Value::Str(_) | Value::Bytes(_) => {
            let mut parts = leaf.as_bytes()?.rsplit(|byte| b"/\\".contains(byte));
            let name = parts.next().unwrap_or_default().split(|&byte| byte == b'?').next();
            Ok(Value::bytes(name.unwrap_or_default().to_vec()))
        }
        _ => Ok(leaf),
    })
}

/// What tells the data of a source from other data, on any machine.
fn data_of(source: &Plan) -> Result<String> {
    let is_at_hand = !source.properties.sequential && !source.values.is_empty();
    let Some(len) = (if is_at_hand { source.indexed_len()? } else { None }) else {
        return source.operator.identity(source);
    };
    let positions = Vec::from_iter((0..len).step_by(len.div_ceil(SAMPLED).max(1) as usize));
    let rows = source.look(|pass| source.fetch(&positions, pass))?.column.into_rows();
    let rows: Vec<_> = rows.into_iter().map(without_folders).collect::<Result<_>>()?;
    Ok(format!("{len} {:x}", hash_values(&rows)))
}

impl Plan {
    fn shared_unseeded(&self) -> Vec<&Plan> {
        let shared = Seeds::shared(self);
        Seeds::unseeded(self).into_iter().filter(|step| shared.contains(&step.step.uid)).collect()
    }

    pub fn terms(&self) -> Terms {
        let epochs = Epochs::of(self);
        Terms {
            seeds: Seeds::of(self).texts(&self.shared_unseeded()),
            epoch: epochs.next(),
            is_chosen: epochs.is_chosen(),
            is_truncated: epochs.is_truncated(),
        }
    }

    /// Takes the seeds of another rank's [`Terms`].
    pub fn adopt_seeds(&self, seeds: &[String]) -> Result<()> {
        Seeds::adopt(self, &self.shared_unseeded(), seeds)
    }

    pub fn order(&self) -> Result<Order> {
        let (shared, mut steps) = (Seeds::shared(self), self.steps());
        steps.retain(|step| shared.contains(&step.step.uid) && !step.properties.transparent);
        let chooses = steps.iter().any(|step| step.properties.drops && !step.properties.forgives);
        let (mut arguments, mut data) = (Vec::new(), Vec::new());
        for step in &steps {
            if step.inputs.is_empty() {
                data.push(data_of(step)?);
            } else if !step.properties.shards && (chooses || !step.properties.row_wise) {
                arguments.push(step.operator.identity(step)?);
            }
        }
        let names = hex(steps.iter().map(|step| step.name.into()));
        Ok(Order { steps: names, arguments: hex(arguments), data: hex(data) })
    }

    pub fn unsharded(&self) -> Result<Option<Unsharded>> {
        let is_for_training = self.any_step(|step| step.permutes || step.copies)
            && self.any_step(|step| step.batches || step.groups);
        if !is_for_training || self.any_step(|step| step.shards) {
            return Ok(None);
        }
        let (mut parts, mut is_sure) = (Vec::new(), true);
        for step in self.steps() {
            parts.push(format!("{} {}", step.name, step.operator.identity(step)?));
            // A function may choose by the rank, and a generator's data cannot be seen.
            let chooses = step.properties.drops || step.properties.opens;
            is_sure &= step.functions.is_empty() || !chooses;
            if step.inputs.is_empty() && step.values.is_empty() {
                is_sure &= step.operator.content_key(step).is_ok();
            }
            for function in &step.functions {
                let identity = function.identity(false).ok();
                let key = identity.filter(|it| it.unseen.is_none()).map(|it| it.code);
                is_sure &= key.is_some();
                parts.extend(key);
            }
        }
        // Endless streams have no epoch to divide, and differ enough if their seeds do.
        if super::dealing::is_endless(self) {
            parts.extend(Seeds::of(self).texts(&Seeds::unseeded(self)));
        }
        Ok(Some(Unsharded { identity: hex(parts), is_sure }))
    }
}
