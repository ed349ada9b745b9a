//! `concatenate`: one dataset after another.

use serde::Deserialize;

use crate::resume::sequence::{Numbered, sequence};
use crate::{
    Cardinality, Chunk, Error, LeafType, Operator, Parts, Pass, Plan, Properties, Result, Spec,
    Stream,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Concatenate {
    /// What was sure of its elements when it was built.
    #[serde(skip)]
    stated: Option<Spec>,
}

/// The spec, without a walk down a chain of this step.
fn stated_spec(plan: &Plan) -> Spec {
    let stated = plan.operator_as::<Concatenate>().and_then(|step| step.stated.clone());
    stated.unwrap_or_else(|| plan.spec())
}

/// Refuses inputs whose elements are known to differ in structure or dtype.
pub(super) fn check_alike(inputs: &[Plan]) -> Result<()> {
    fn clash(first: &Spec, second: &Spec) -> bool {
        match (first, second) {
            (Spec::Unknown | Spec::Leaf(None | Some(LeafType::Object(_)), _), _)
            | (_, Spec::Unknown | Spec::Leaf(None | Some(LeafType::Object(_)), _)) => false,
            (Spec::Leaf(a, _), Spec::Leaf(b, _)) => a != b,
            (Spec::Nest(layout, these), Spec::Nest(theirs, those)) => {
                layout.arrange(theirs, those.iter().collect()).map_or(true, |those| {
                    these.len() != those.len() || these.iter().zip(those).any(|(a, b)| clash(a, b))
                })
            }
            (Spec::Dataset(a), Spec::Dataset(b)) => clash(a, b),
            _ => true,
        }
    }
    let specs = Vec::from_iter(inputs.iter().map(stated_spec));
    match specs.iter().enumerate().find(|(_, spec)| clash(&specs[0], spec)) {
        Some((odd, spec)) => Err(Error::wrong_type(format!(
            "dataset 0 gives {}, but dataset {odd} gives {spec}",
            specs[0]
        ))
        .remedy("Give them one structure and dtype with map")),
        None => Ok(()),
    }
}

/// The length of all the elements of `inputs` together.
pub(super) fn total<'a>(mut inputs: impl Iterator<Item = &'a Plan>) -> Result<Cardinality> {
    inputs.try_fold(Cardinality::Known(0), |sum, input| {
        Ok(match (sum, input.cardinality()?) {
            (Cardinality::Known(a), Cardinality::Known(b)) => {
                Cardinality::Known(a.saturating_add(b))
            }
            (Cardinality::Infinite, _) | (_, Cardinality::Infinite) => Cardinality::Infinite,
            _ => Cardinality::Unknown,
        })
    })
}

/// A chain of these steps as one list, so that an element does not go through each of them.
struct Chain {
    /// The datasets in order, each with its number of steps from the top, and which input it is.
    parts: Vec<(Plan, usize, u64)>,
    /// Which input of each step is the next step, from the top.
    turns: Vec<u64>,
}

impl Chain {
    fn of(top: &Plan) -> Self {
        let (mut before, mut after, mut turns, mut step) = (vec![], vec![], vec![], top);
        loop {
            let turn = usize::from(step.inputs[1].depth() > step.inputs[0].depth());
            let part = |input: usize| (step.inputs[input].clone(), turns.len(), input as u64);
            if step.inputs[turn].operator_as::<Concatenate>().is_none() {
                before.extend([part(0), part(1)]);
                before.extend(after.into_iter().rev());
                return Self { parts: before, turns };
            }
            if turn == 0 {
                after.push(part(1))
            } else {
                before.push(part(0))
            }
            turns.push(turn as u64);
            step = &step.inputs[turn];
        }
    }

    /// Gives elements of a part the ids that the steps above it would, since draws follow from them.
    fn branch(&self, part: usize, chunk: Chunk) -> Chunk {
        let (_, level, input) = self.parts[part];
        self.turns[..level].iter().rfold(chunk.branch(input), |chunk, &turn| chunk.branch(turn))
    }

    /// The first position of each part.
    fn starts(&self) -> Result<Vec<u64>> {
        let mut next = 0u64;
        let start = |(part, ..): &(Plan, _, _)| {
            let end = next.saturating_add(part.cardinality()?.known().unwrap_or(u64::MAX));
            Ok(std::mem::replace(&mut next, end))
        };
        self.parts.iter().map(start).collect()
    }
}

impl Operator for Concatenate {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(2, 0)?;
        self.stated = parts.inputs.iter().map(stated_spec).reduce(Spec::either);
        check_alike(&parts.inputs)
    }

    fn properties(&self) -> Properties {
        Properties { divisible: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        total(plan.inputs.iter())
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        Ok(plan.inputs[0].is_indexed()? && plan.inputs[1].is_indexed()?)
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let (chain, starts) = plan.memo(|| {
            let chain = Chain::of(plan);
            chain.starts().map(|starts| (chain, starts))
        })?;
        let part_of = |position: u64| starts.partition_point(|&start| start <= position) - 1;
        let mut rows = Vec::from_iter(positions.iter().map(|&at| part_of(at)).zip(0usize..));
        let is_in_order = rows.is_sorted();
        rows.sort_unstable();
        let chunks = rows.chunk_by(|a, b| a.0 == b.0).map(|run| {
            let part = run[0].0;
            let within = Vec::from_iter(run.iter().map(|&(_, row)| positions[row] - starts[part]));
            Ok(chain.branch(part, chain.parts[part].0.fetch(&within, pass)?))
        });
        let all = Chunk::concat(chunks.collect::<Result<_>>()?)?;
        if is_in_order {
            return Ok(all);
        }
        let mut places = vec![0; rows.len()];
        rows.into_iter().enumerate().for_each(|(place, (_, row))| places[row] = place);
        all.gather(&places)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(sequence(Chained(Chain::of(plan), pass.clone()), 0))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        let specs = Chain::of(plan).parts.into_iter().map(|(part, ..)| part.spec());
        specs.reduce(Spec::either).unwrap_or(Spec::Unknown)
    }
}

struct Chained(Chain, Pass);

impl Numbered for Chained {
    fn open(&self, number: u64, _empty: u64) -> Result<Option<Box<dyn Stream>>> {
        self.0.parts.get(number as usize).map(|(part, ..)| part.open(&self.1)).transpose()
    }

    fn branch(&self, number: u64, chunk: Chunk) -> Chunk {
        self.0.branch(number as usize, chunk)
    }
}
