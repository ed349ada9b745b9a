//! `shuffle`: a permutation of positions where the input is indexed, and a buffer where it is not.

use rand::RngExt;
use serde::Deserialize;

use crate::random::{self, Permutation, Rng, mix};
use crate::runtime::{ElementStream, Elements, activity, by_element};
use crate::{
    Cardinality, Chunk, Element, Error, Operator, Parts, Pass, Plan, Properties, Result, Stream,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shuffle {
    buffer_size: Option<usize>,
    seed: Option<u64>,
    reshuffle_each_iteration: bool,
}

impl Operator for Shuffle {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if self.buffer_size == Some(0) {
            return Err(Error::plan("buffer_size must be at least 1"));
        }
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        let permutes = self.buffer_size != Some(1);
        Properties {
            permutes,
            random: permutes && self.reshuffle_each_iteration,
            scatters: true,
            ..Properties::default()
        }
    }

    fn seed(&self) -> Option<u64> {
        self.seed
    }

    /// Sinks as near to the source as it can, where elements are positions or raw records.
    fn lower(&self, plan: &Plan) -> Result<Option<Plan>> {
        let input = &plan.inputs[0];
        if !plan.properties.permutes {
            return Ok(Some(input.clone()));
        }
        if input.properties.row_wise || input.properties.repeats {
            return input.with_inputs(vec![plan.with_inputs(input.inputs.clone())?]).map(Some);
        }
        if self.buffer_size.is_none() && !input.properties.mixes_fully && !plan.is_indexed()? {
            return Err(Error::plan(format!(
                "{} gives a stream, which can only be shuffled through a buffer",
                input.name
            ))
            .remedy(
                "Pass a buffer_size, such as shuffle(10_000), or shuffle earlier in the pipeline",
            ));
        }
        Ok(None)
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        plan.inputs[0].cardinality()
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        Ok(plan.inputs[0].indexed_len()?.is_some())
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let len = plan
            .cardinality()?
            .known()
            .ok_or_else(|| Error::internal("an endless input was permuted"))?;
        let permutation = Permutation::new(len, super::key_of(plan, pass));
        plan.inputs[0].fetch(&permutation.get_all(positions), pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let (input, key) = (&plan.inputs[0], super::key_of(plan, pass));
        let needs_buffer = !input.properties.mixes_fully;
        let mixing_key = if needs_buffer { mix(key, 1) } else { key };
        let source = match input.operator.stream_mixed(input, mixing_key, pass)? {
            Some(mixed) if !needs_buffer => return Ok(input.guard(mixed)),
            Some(mixed) => input.guard(mixed),
            None => input.open(pass)?,
        };
        let detached = super::each_chunk(source, |chunk| {
            Ok(chunk
                .into_elements()
                .map(|Element { id, value }| Element { id, value: value.detach().into() })
                .collect())
        });
        Ok(by_element(Buffered {
            input: Elements::new(detached, plan, pass),
            size: self.buffer_size.unwrap_or(usize::MAX),
            held: Vec::new(),
            bytes: 0,
            stopped: None,
            rng: random::rng(key),
            pass: pass.clone(),
        }))
    }

    fn explain(&self, plan: &Plan) -> Vec<String> {
        let how = if plan.is_indexed().unwrap_or(false) {
            "a full permutation of positions, holding no elements"
        } else if plan.inputs[0].properties.mixes_fully {
            "a full permutation, once all of the input is stored"
        } else {
            "through a buffer"
        };
        vec![how.into()]
    }
}

struct Buffered {
    input: Elements,
    size: usize,
    held: Vec<Element>,
    bytes: usize,
    /// How the input ended. An error is raised once the elements before it are out.
    stopped: Option<Result<()>>,
    rng: Rng,
    pass: Pass,
}

impl ElementStream for Buffered {
    fn pull(&mut self) -> Result<Option<Element>> {
        let _note = (self.held.is_empty() && self.stopped.is_none())
            .then(|| activity::note(format!("filling its buffer of {} elements", self.size)));
        while self.stopped.is_none() && self.held.len() < self.size {
            match self.input.pull() {
                Ok(Some(element)) => {
                    self.bytes += element.value.held_bytes();
                    self.held.push(element);
                }
                end => self.stopped = Some(end.map(drop)),
            }
            if self.pass.check_fits(self.bytes, "").is_err() {
                let needed =
                    (self.bytes / self.held.len()).saturating_mul(self.size).max(self.bytes);
                self.pass.check_fits(needed, &format!("a buffer of {} elements", self.size))?;
            }
        }
        if self.held.is_empty() {
            return self.stopped.clone().unwrap_or(Ok(())).map(|()| None);
        }
        let element =
            self.held.swap_remove(self.rng.random_range(0..self.held.len() as u64) as usize);
        self.bytes = self.bytes.saturating_sub(element.value.held_bytes());
        Ok(Some(element))
    }

    fn is_ready(&self) -> bool {
        self.stopped.is_some() || self.input.is_ready()
    }
}
