//! `unique`: each element the first time that it appears.

use std::collections::HashSet;

use serde::Deserialize;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

use super::staged::{self, Outbox, Stage};
use crate::{Cardinality, Chunk, Operator, Parts, Pass, Plan, Properties, Result, Stream, Value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unique {}

/// A hash of a value's types, shapes and bits, wide enough to stand for the value.
pub(super) fn fingerprint(value: &Value) -> Result<u128> {
    let combine = |kind: u128, shape: &[usize], contents: u128| {
        let mut words = SmallVec::<[u128; 4]>::from_slice(&[kind, contents]);
        words.extend(shape.iter().map(|&size| size as u128));
        xxh3_128(bytemuck::cast_slice(&words))
    };
    let in_order = |items: &[Value]| {
        items
            .iter()
            .try_fold(0, |all, item| Ok::<_, crate::Error>(combine(all, &[], fingerprint(item)?)))
    };
    Ok(match value {
        Value::None => 0,
        Value::Bytes(_) => combine(1, &[], xxh3_128(value.as_bytes()?)),
        Value::Str(text) => combine(2, &[], xxh3_128(text.as_bytes())),
        Value::Objects(objects) => combine(3, &objects.shape, in_order(&objects.items)?),
        Value::Nest(layout, items) => match layout.keys() {
            None => combine(4, &[], in_order(items)?),
            // A sum, since the order of keys does not count.
            Some(keys) => keys.iter().zip(items).try_fold(5u128, |sum, (key, item)| {
                let entry = combine(xxh3_128(key.as_bytes()), &[], fingerprint(item)?);
                Ok::<_, crate::Error>(sum.wrapping_add(entry))
            })?,
        },
        Value::Failed(error) => return Err(error.clone()),
        array => {
            let tensor = array
                .to_tensor()
                .map_err(|error| error.remedy("Use arrays, strings or nests of them"))?;
            combine(8 + tensor.dtype() as u128, tensor.shape(), xxh3_128(tensor.bytes()))
        }
    })
}

impl Operator for Unique {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { drops: true, ..Properties::default() }
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        staged::on_forced(
            plan,
            pass,
            Seen { prints: HashSet::new(), plan: plan.clone(), pass: pass.clone() },
        )
    }
}

struct Seen {
    prints: HashSet<u128>,
    plan: Plan,
    pass: Pass,
}

impl Stage for Seen {
    fn push(&mut self, chunk: Chunk, out: &mut Outbox) -> Result<()> {
        let verdicts = (0..chunk.len())
            .map(|row| Ok(self.prints.insert(fingerprint(&chunk.column.get(row))?)));
        let verdicts: Vec<_> = verdicts.collect();
        out.chunk(super::filter::keep_rows(chunk, &verdicts, &self.plan)?);
        self.pass
            .check_fits(self.prints.capacity() * size_of::<u128>(), "the record of elements seen")
    }
}
