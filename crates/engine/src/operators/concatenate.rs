//! `concatenate`: one dataset after another.

use serde::Deserialize;

use crate::{
    Cardinality, Chunk, Error, LeafType, Operator, Parts, Pass, Plan, Result, Spec, Stream, Task,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Concatenate {}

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
    let specs = Vec::from_iter(inputs.iter().map(Plan::spec));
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

impl Operator for Concatenate {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(2, 0)?;
        check_alike(&parts.inputs)
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        total(plan.inputs.iter())
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        Ok(plan.inputs[0].is_indexed()? && plan.inputs[1].is_indexed()?)
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let border = plan.inputs[0].cardinality()?.known().unwrap_or(u64::MAX);
        let firsts =
            Vec::from_iter(positions.iter().copied().filter(|&position| position < border));
        let seconds =
            Vec::from_iter(positions.iter().filter_map(|position| position.checked_sub(border)));
        let both = Chunk::concat(vec![
            plan.inputs[0].fetch(&firsts, pass)?.branch(0),
            plan.inputs[1].fetch(&seconds, pass)?.branch(1),
        ])?;
        let mut next_rows = [0, firsts.len()];
        let rows = positions.iter().map(|&position| {
            let next = &mut next_rows[usize::from(position >= border)];
            *next += 1;
            *next - 1
        });
        both.gather(&Vec::from_iter(rows))
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Chained { plan: plan.clone(), pass: pass.clone(), branch: 0, current: None }))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        plan.inputs[0].spec().either(plan.inputs[1].spec())
    }
}

struct Chained {
    plan: Plan,
    pass: Pass,
    branch: usize,
    current: Option<Box<dyn Stream>>,
}

impl Chained {
    fn current(&mut self) -> Result<Option<&mut Box<dyn Stream>>> {
        if self.current.is_none() {
            self.current = self
                .plan
                .inputs
                .get(self.branch)
                .map(|input| input.open(&self.pass))
                .transpose()?;
        }
        Ok(self.current.as_mut())
    }

    fn move_on(&mut self) {
        (self.branch, self.current) = (self.branch + 1, None);
    }
}

impl Stream for Chained {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        while let Some(stream) = self.current()? {
            if let Some(task) = stream.next(want)? {
                let branch = self.branch as u64;
                return task.then_quickly(move |chunk| Ok(chunk.branch(branch))).map(Some);
            }
            self.move_on();
        }
        Ok(None)
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let mut left = count;
        while let Some(stream) = self.current()? {
            left -= stream.skip(left)?;
            if left == 0 {
                break;
            }
            self.move_on();
        }
        Ok(count - left)
    }
}
