//! What can be said of a program without running it.

use super::trace::Step;
use super::tree::Node;
use super::{Expect, Op, Program};
use crate::Spec;

/// Kernels that only work out sizes, and would clutter an explanation.
const UNMENTIONED: [&str; 4] = ["dim", "shape", "checked", "same_shape"];
const MOST_PATHS_SHOWN: usize = 4;
const MOST_KERNELS_SHOWN: usize = 24;

impl Program {
    /// What is sure of the results. Nothing is, while a branch is untraced or interpreted.
    pub fn spec(&self, input: &Spec) -> Spec {
        path_spec(&self.root, vec![input.clone()]).unwrap_or(Spec::Unknown)
    }

    /// The kernels on each path that runs natively, as in `read_file -> decode_image`.
    pub fn native_paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        visit_ends(&self.root, Vec::new(), &mut |end, kernels| {
            if let Step::Return(_) = end {
                let mut shown = kernels[..kernels.len().min(MOST_KERNELS_SHOWN)].join(" -> ");
                match kernels.len() {
                    0 => shown.push_str("nothing to compute"),
                    1..=MOST_KERNELS_SHOWN => {}
                    more => shown += &format!(" -> {} more", more - MOST_KERNELS_SHOWN),
                }
                if !paths.contains(&shown) && paths.len() < MOST_PATHS_SHOWN {
                    paths.push(shown);
                }
            }
        });
        paths
    }

    /// Why traces were given up.
    pub fn obstacles(&self) -> Vec<String> {
        let mut reasons = Vec::new();
        visit_ends(&self.root, Vec::new(), &mut |end, _| match end {
            Step::Interpret(reason) if !reasons.contains(reason) => reasons.push(reason.clone()),
            _ => {}
        });
        reasons
    }
}

fn visit_ends<'a>(
    path: &'a [Node],
    mut kernels: Vec<&'a str>,
    visit: &mut impl FnMut(&Step, &[&str]),
) {
    let mut forks = Vec::new();
    for node in path {
        match &node.step {
            Step::Compute(Op::Kernel(call)) if !UNMENTIONED.contains(&call.kernel.name) => {
                kernels.push(call.params["op"].as_str().unwrap_or(call.kernel.name));
            }
            Step::Test(..) => forks.push((&node.otherwise, kernels.len())),
            end @ (Step::Return(_) | Step::Interpret(_)) => visit(end, &kernels),
            _ => {}
        }
    }
    for (otherwise, shared) in forks.into_iter().filter(|fork| !fork.0.is_empty()) {
        visit_ends(otherwise, kernels[..shared].to_vec(), visit);
    }
}

/// `None` if no element takes the path. As elsewhere, the types that have been seen are taken to
/// be the only ones.
fn path_spec(path: &[Node], mut registers: Vec<Spec>) -> Option<Spec> {
    let mut ends = Vec::new();
    for node in path {
        match &node.step {
            Step::Compute(op) => {
                let operands = node.operands.iter().map(|&read| registers[read].clone());
                registers.push(op.spec(operands.collect()));
            }
            Step::Test(register, Expect::Type(pattern)) => {
                if !node.otherwise.is_empty() {
                    ends.extend(path_spec(&node.otherwise, registers.clone()));
                }
                let Some(narrowed) = pattern.narrow(&registers[*register]) else { break };
                registers[*register] = narrowed;
            }
            Step::Test(_, Expect::Truth(_)) if !node.otherwise.is_empty() => {
                ends.extend(path_spec(&node.otherwise[1..], registers.clone()));
            }
            Step::Test(..) | Step::Interpret(_) => return Some(Spec::Unknown),
            Step::Require(_) => {}
            Step::Return(register) => ends.push(registers[*register].clone()),
        }
    }
    ends.into_iter().reduce(Spec::either)
}
