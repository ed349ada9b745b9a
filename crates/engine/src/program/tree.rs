//! Traces, merged by their common beginnings.

use std::collections::HashSet;

use super::trace::Step;
use super::{Expect, Register, Trace};

/// A function, as far as it has been traced.
#[derive(Clone, Default)]
pub struct Program {
    pub(super) root: Vec<Node>,
    traces: usize,
    traced_steps: usize,
}

#[derive(Clone)]
pub(super) struct Node {
    pub step: Step,
    pub operands: Vec<Register>,
    /// Where the rows that fail a test go on. It starts with another test of the same register,
    /// and is empty until such a row is traced.
    pub otherwise: Vec<Node>,
    /// The operands that no later step on this path reads.
    pub last_uses: Vec<Register>,
    /// Whether every trace from here on was given up, so that running them is a waste.
    pub futile: bool,
}

impl Program {
    const MOST_TRACES: usize = 64;
    const MOST_TRACED_STEPS: usize = 30_000;

    /// Whether more tracing is unlikely to pay for itself.
    pub fn is_full(&self) -> bool {
        self.traces >= Self::MOST_TRACES || self.traced_steps >= Self::MOST_TRACED_STEPS
    }

    /// How many traces it holds.
    pub fn traces(&self) -> usize {
        self.traces
    }

    /// The program with a finished trace added. It is `None` if the trace adds nothing, or departs
    /// from an earlier one anywhere but at a test, as when something that it captured has changed.
    pub fn with(&self, trace: &Trace) -> Option<Self> {
        let mut program = Self {
            root: self.root.clone(),
            traces: self.traces + 1,
            traced_steps: self.traced_steps + trace.steps.len(),
        };
        merge(&mut program.root, &trace.steps)?;
        annotate(&mut program.root);
        // Elements of another type may fare better.
        let mut tests = &mut program.root;
        while let Some(test) = tests.first_mut() {
            test.futile = false;
            tests = &mut test.otherwise;
        }
        Some(program)
    }
}

fn merge(path: &mut Vec<Node>, steps: &[Step]) -> Option<()> {
    if path.is_empty() {
        path.extend(steps.iter().map(Node::new));
        return Some(());
    }
    let fork = path.iter().zip(steps).position(|(node, step)| node.step != *step)?;
    match (&path[fork].step, &steps[fork]) {
        (Step::Test(known, _), Step::Test(new, _)) if known == new => {
            merge(&mut path[fork].otherwise, &steps[fork..])
        }
        _ => None,
    }
}

impl Node {
    fn new(step: &Step) -> Self {
        let operands = match step {
            Step::Compute(op) => op.operands(),
            Step::Test(register, _) | Step::Require(register) | Step::Return(register) => {
                vec![*register]
            }
            Step::Interpret(_) => Vec::new(),
        };
        let step = step.clone();
        Self { step, operands, otherwise: Vec::new(), last_uses: Vec::new(), futile: false }
    }
}

/// Fills in `last_uses` and `futile`, and returns the registers that the path reads.
fn annotate(path: &mut [Node]) -> HashSet<Register> {
    let (mut live, mut futile) = (HashSet::new(), false);
    for node in path.iter_mut().rev() {
        let elsewhere = annotate(&mut node.otherwise);
        let other_arm = node.otherwise.first().map(|other| other.futile);
        futile = match &node.step {
            Step::Interpret(_) => true,
            Step::Test(_, Expect::Type(_)) => futile && other_arm != Some(false),
            Step::Test(_, Expect::Truth(_)) => {
                futile && node.otherwise.get(1).is_some_and(|other| other.futile)
            }
            Step::Test(..) => false,
            _ => futile,
        };
        node.futile = futile;
        node.last_uses = node.operands.iter().copied().filter(|&read| live.insert(read)).collect();
        live.extend(elsewhere);
    }
    live
}
