//! `shuffle(weights=)`: as many elements as the input has, each drawn anew by weight.

use serde::Serialize;

use super::resample::{check_weights, fraction};
use crate::random::mix;
use crate::{Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result};

crate::parameters! {
    /// Its one value holds a float64 weight for each element.
    #[derive(Serialize)]
    pub struct WeightedShuffle as "weighted_shuffle" {
        seed: Option<u64> = None,
        reshuffle_each_iteration: bool = true,
    }
    state {
        /// The running sums of the weights, up to the last that is not zero.
        #[serde(skip)]
        bounds: Vec<f64>,
    }
}

impl Operator for WeightedShuffle {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)?;
        let len = parts.inputs[0].indexed_len()?.ok_or_else(|| {
            Error::plan("the input is a stream or endless, so its elements cannot be drawn by position")
                .remedy("Shuffle earlier in the pipeline, such as before filter or repeat, or use rejection_resample")
        })?;
        let weights = crate::input(&parts.values, 0)?.to_tensor()?;
        if weights.shape() != [len as usize] {
            let shape = crate::shape_text(weights.shape());
            return Err(Error::plan(format!(
                "weights has shape {shape}, but there are {len} elements"
            ))
            .remedy(
                "Pass one weight for each element. For weights by class, pass weights[labels]",
            ));
        }
        if parts.inputs[0].any_step(|step| step.random) {
            return Err(Error::plan("the input is in another order in each epoch, so the weights would not stay with their elements")
                .remedy("Leave out the shuffle before it"));
        }
        let weights = weights.items::<f64>()?;
        if len > 0 {
            check_weights(weights, "weights")?;
        }
        let used = weights.iter().rposition(|&weight| weight > 0.0).map_or(0, |last| last + 1);
        let sums = weights[..used].iter().scan(0.0, |sum, weight| {
            *sum += weight;
            Some(*sum)
        });
        self.bounds = sums.collect();
        Ok(())
    }

    fn properties(&self) -> Properties {
        let random = self.reshuffle_each_iteration;
        Properties { random, copies: true, scatters: true, ..Properties::default() }
    }

    fn seed(&self) -> Option<u64> {
        self.seed
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        plan.inputs[0].cardinality()
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let key = super::key_of(plan, pass);
        let (total, bounds) = self.bounds.split_last().unwrap_or((&0.0, &[]));
        let draw = |&position: &u64| {
            let point = fraction(mix(key, position)) * total;
            bounds.partition_point(|&bound| bound <= point) as u64
        };
        let mut chunk = plan.inputs[0].fetch(&Vec::from_iter(positions.iter().map(draw)), pass)?;
        // Copies of one element get draws of their own.
        chunk.ids.iter_mut().zip(positions).for_each(|(id, &position)| *id = id.branch(position));
        Ok(chunk)
    }

    /// Sinks beneath `map`, so that its function draws for each copy.
    fn lower(&self, plan: &Plan) -> Result<Option<Plan>> {
        let input = &plan.inputs[0];
        if !input.properties.row_wise {
            return Ok(None);
        }
        input.with_inputs(vec![plan.with_inputs(input.inputs.clone())?]).map(Some)
    }

    fn identity(&self, plan: &Plan) -> Result<String> {
        Ok(super::arguments_and_values(plan))
    }

    fn explain(&self, _plan: &Plan) -> Vec<String> {
        vec!["positions drawn by weight, with replacement".into()]
    }
}
