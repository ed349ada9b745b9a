//! `rejection_resample`: drops elements at random, so that classes reach a target distribution.

use serde::Serialize;

use super::staged::{self, Outbox, Stage};
use crate::random::mix;
use crate::resume::restarts::InHand;
use crate::{
    Cardinality, Chunk, Error, Layout, Operator, Parts, Pass, Plan, Properties, Result, Spec,
    Stream, Value,
};

/// How often each class is taken to have been seen at the start, to steady the first estimates.
const PRIOR_COUNT: f64 = 10.0;

crate::parameters! {
    #[derive(Clone, Serialize)]
    pub struct Resample as "rejection_resample" {
        target_dist: Vec<f64>,
        /// Without one, it is estimated from the elements so far.
        initial_dist: Option<Vec<f64>> = None,
        seed: Option<u64> = None,
    }
}

/// Refuses weights from which nothing can be drawn.
pub(super) fn check_weights(weights: &[f64], name: &str) -> Result<()> {
    let total: f64 = weights.iter().sum();
    if weights.iter().all(|&weight| weight >= 0.0) && total > 0.0 && total.is_finite() {
        return Ok(());
    }
    let (first, more) =
        (&weights[..weights.len().min(20)], if weights.len() > 20 { " and so on" } else { "" });
    Err(Error::plan(format!("{name} must not be negative or all zero, but is {first:?}{more}")))
}

/// A number from 0 up to 1, made of a hash's bits.
pub(super) fn fraction(hash: u64) -> f64 {
    (hash >> 11) as f64 / (1u64 << 53) as f64
}

impl Operator for Resample {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        check_weights(&self.target_dist, "target_dist")?;
        if let Some(initial) = &self.initial_dist {
            check_weights(initial, "initial_dist")?;
            let is_reachable =
                initial.iter().zip(&self.target_dist).all(|(&from, &to)| from > 0.0 || to == 0.0);
            if initial.len() != self.target_dist.len() || !is_reachable {
                return Err(Error::plan(
                    "initial_dist must have the classes of target_dist, with a share above zero for each that is wanted",
                ));
            }
        }
        parts.expect(1, 1)
    }

    fn properties(&self) -> Properties {
        Properties { drops: true, random: true, ..Properties::default() }
    }

    fn seed(&self) -> Option<u64> {
        self.seed
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let mut judge = Judge {
            target: self.target_dist.clone(),
            found: self
                .initial_dist
                .clone()
                .unwrap_or_else(|| vec![PRIOR_COUNT; self.target_dist.len()]),
            estimates: self.initial_dist.is_none(),
            highest: 0.0,
            key: mix(pass.key(plan), 0xacce97),
            plan: plan.clone(),
        };
        judge.find_highest();
        staged::on_keyed(plan, pass, judge)
    }

    fn spec(&self, plan: &Plan) -> Spec {
        Spec::Nest(Layout::Tuple, vec![Spec::Unknown, plan.inputs[0].spec()])
    }
}

struct Judge {
    target: Vec<f64>,
    found: Vec<f64>,
    estimates: bool,
    /// The largest ratio of any class. That class is kept whole.
    highest: f64,
    key: u64,
    plan: Plan,
}

impl Judge {
    fn ratio(&self, class: usize) -> f64 {
        if self.target[class] == 0.0 { 0.0 } else { self.target[class] / self.found[class] }
    }

    fn find_highest(&mut self) {
        self.highest = (0..self.target.len()).map(|class| self.ratio(class)).fold(0.0, f64::max);
    }

    fn accepts(&mut self, class: Value, element: u64) -> Result<bool> {
        let (number, classes) = (class.into_result()?.to_i64()?, self.target.len());
        let class =
            usize::try_from(number).ok().filter(|&class| class < classes).ok_or_else(|| {
                Error::data(format!("the class is {number}, but target_dist has {classes} classes"))
                    .remedy("Number the classes from 0")
            })?;
        if self.estimates {
            let was_highest = self.ratio(class) == self.highest;
            self.found[class] += 1.0;
            if was_highest {
                self.find_highest();
            }
        }
        Ok(fraction(mix(self.key, element)) * self.highest < self.ratio(class))
    }
}

impl Stage for Judge {
    fn push(&mut self, pairs: Chunk, out: &mut Outbox) -> Result<()> {
        let (classes, _) = staged::unpair(pairs.clone());
        let verdicts =
            pairs.ids.iter().enumerate().map(|(row, id)| self.accepts(classes.get(row), id.key));
        let verdicts: Vec<_> = verdicts.collect();
        out.chunk(super::filter::keep_rows(pairs, &verdicts, &self.plan)?);
        out.passed(verdicts.len(), self.found.len(), || InHand {
            note: self.found.iter().map(|count| count.to_bits()).collect(),
            ..InHand::default()
        });
        Ok(())
    }

    fn restarts(&self) -> bool {
        true
    }

    fn restart(&mut self, _held: Chunk, in_hand: &InHand) -> Result<()> {
        let counts = self.found.iter_mut().zip(&in_hand.note);
        counts.for_each(|(count, bits)| *count = f64::from_bits(*bits));
        self.find_highest();
        Ok(())
    }
}
