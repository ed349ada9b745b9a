//! Where the seed of a step that was given none comes from.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::epochs::PEEK_ELEMENTS;
use crate::random::{hash_bytes, mix};
use crate::runtime::PerProcess;
use crate::sync::ForkSafe;
use crate::{Call, Error, ErrorKind, Plan, Result};

/// The seed ahead of `shard` and `distribute` when none is set, on which all ranks agree.
const DEFAULT_SHARED_SEED: u64 = 0;

type Counts = Vec<(&'static str, u64)>;

/// The seed from [`set_seed`], and how many seeds each kind of step has had from it.
static GLOBAL: ForkSafe<Option<(u64, Counts)>> = ForkSafe::new(None);

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Makes the steps that are built from now on, and random functions called outside a pipeline,
/// the same in every run. `None` undoes it.
pub fn set_seed(seed: Option<u64>) {
    *GLOBAL.lock() = seed.map(|seed| (seed, Vec::new()));
    DRAWS_BRANCH.store(0, Relaxed);
}

/// Tells a worker process's draws outside any pipeline from those of its parent and siblings.
static DRAWS_BRANCH: AtomicU64 = AtomicU64::new(0);

/// Gives this process draws of its own from the seed that it inherited, as worker `number`.
pub fn branch_draws(number: u64) {
    DRAWS_BRANCH.store(mix(DRAWS_BRANCH.load(Relaxed), number), Relaxed);
}

/// Runs a user's function on behalf of a pass. Steps that it builds take their seeds from the
/// pass, and leave the sequence that [`set_seed`] began alone.
pub fn in_callback<T>(function: impl FnOnce() -> T) -> T {
    let outer = IN_CALLBACK.replace(true);
    let result = function();
    IN_CALLBACK.set(outer);
    result
}

/// Whether this thread is within [`in_callback`].
pub fn is_in_callback() -> bool {
    IN_CALLBACK.get()
}

/// A fresh seed for a step of this kind, and the global seed that it follows from.
fn next_seed(kind: &'static str) -> (u64, Option<u64>) {
    /// Unlike a thread's generator, this does not repeat itself in the child of a fork.
    #[derive(Default)]
    struct Entropy(RandomState, AtomicU64);
    static ENTROPY: PerProcess<Entropy> = PerProcess::new();

    if !IN_CALLBACK.get()
        && let Some((seed, counts)) = &mut *GLOBAL.lock()
    {
        let index = counts.iter().position(|(known, _)| *known == kind).unwrap_or_else(|| {
            counts.push((kind, 0));
            counts.len() - 1
        });
        counts[index].1 += 1;
        return (mix(mix(*seed, hash_bytes(kind.as_bytes())), counts[index].1), Some(*seed));
    }
    let Entropy(keys, count) = ENTROPY.get();
    (keys.hash_one((std::process::id(), count.fetch_add(1, Relaxed))), None)
}

/// The context for a function that is called outside any pipeline.
pub fn standalone_call() -> Call {
    Call { seed: next_seed("call").0, element: DRAWS_BRANCH.load(Relaxed), draws: 0, exact: false }
}

/// All that a step remembers. A pickled dataset carries it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepMemory {
    pub(super) seed: u64,
    /// The global seed when the step was built.
    global_seed: Option<u64>,
    /// Whether the seed stands even ahead of a shard, as one from a saved state does.
    pub(super) restored: bool,
    /// The number of its next pass.
    pub(super) next_pass: u64,
    /// Whether its function has drawn random numbers.
    pub(super) has_drawn: bool,
    /// Passes in a row that were too short to use up an epoch.
    pub(super) peeks: u32,
    /// Whether the user has chosen the number of the next pass, and whether ever of any.
    #[serde(default)]
    pub(crate) is_chosen: bool,
    #[serde(default)]
    pub(crate) was_chosen: bool,
    /// Whether each rank keeps its files for good, as in the job that a loaded state is from.
    #[serde(default)]
    pub(crate) keeps_files: bool,
    /// The latest epoch in which each shard of its order was read, by their count and its index.
    #[serde(skip)]
    pub(crate) shards_read: BTreeMap<(u64, u64), u64>,
    /// A hash of which elements it kept in a whole pass.
    #[serde(skip)]
    pub(super) kept: Option<u64>,
}

impl StepMemory {
    pub(super) fn new(kind: &'static str) -> Self {
        let (seed, global_seed) = next_seed(kind);
        Self { seed, global_seed, ..Self::default() }
    }

    /// Its seed ahead of a shard, as the unseeded step number `index`.
    fn shared_seed(&self, index: usize) -> u64 {
        if self.restored {
            return self.seed;
        }
        mix(self.global_seed.unwrap_or(DEFAULT_SHARED_SEED), index as u64)
    }
}

/// The seeds of one pass, by the steps' uids.
#[derive(Clone, Default)]
pub(crate) struct Seeds(HashMap<u64, u64>);

impl Seeds {
    /// The steps that may draw and were given no seed, in a fixed order.
    pub fn unseeded(plan: &Plan) -> Vec<&Plan> {
        let may_draw = |step: &Plan| {
            step.properties.random
                || step.properties.permutes
                || step.params.get("seed").is_some()
                || !step.functions.is_empty()
        };
        plan.steps()
            .into_iter()
            .filter(|step| may_draw(step) && step.operator.seed().is_none())
            .collect()
    }

    /// The uids of the steps that shard, and of all beneath them.
    pub fn shared(plan: &Plan) -> HashSet<u64> {
        let (mut shared, steps) = (HashSet::new(), plan.steps());
        for step in steps.into_iter().rev() {
            if step.properties.shards || shared.contains(&step.step.uid) {
                shared.insert(step.step.uid);
                shared.extend(step.inputs.iter().map(|input| input.as_written().step.uid));
            }
        }
        shared
    }

    pub fn of(plan: &Plan) -> Self {
        let shared = Self::shared(plan);
        let seeds = Self::unseeded(plan).into_iter().enumerate().map(|(index, plan)| {
            let memory = plan.step.memory.lock();
            let is_shared = shared.contains(&plan.step.uid);
            let seed = if is_shared { memory.shared_seed(index) } else { memory.seed };
            (plan.step.uid, seed)
        });
        Self(seeds.collect())
    }

    /// The unseeded steps that draw once for all epochs, and from which `plan` cuts a part, with
    /// their numbers. Other datasets may hold the other parts, and must see the same draws.
    fn deciding_members(plan: &Plan) -> Vec<(usize, &Plan)> {
        let cuts = plan.steps().into_iter().filter(|step| step.properties.cuts);
        let cut: HashSet<_> = cuts.flat_map(Plan::steps).map(|step| step.step.uid).collect();
        if cut.is_empty() {
            return Vec::new();
        }
        let decides = |step: &Plan| {
            !step.properties.random && step.functions.is_empty() && cut.contains(&step.step.uid)
        };
        Self::unseeded(plan).into_iter().enumerate().filter(|(_, step)| decides(step)).collect()
    }

    /// Has the parts that are not sharded, such as a validation set, use the seeds of `shard` too.
    pub(super) fn share_members(shard: &Plan) -> Result<()> {
        for (index, step) in Self::deciding_members(shard) {
            let was_read = was_read(step);
            let mut memory = step.step.memory.lock();
            if was_read && !memory.restored {
                return Err(unstable_members(step, UNKNOWN_TO_OTHERS));
            }
            (memory.seed, memory.restored) = (memory.shared_seed(index), true);
        }
        Ok(())
    }

    /// Gives `steps` of `plan` the seeds that another rank has for them.
    pub fn adopt(plan: &Plan, steps: &[&Plan], seeds: &[String]) -> Result<()> {
        let (own, deciding) = (Self::of(plan), Self::deciding_members(plan));
        let seeds = Self::parse(seeds)?;
        for (step, &seed) in steps.iter().zip(&seeds).filter(|(step, seed)| own.get(step) != **seed)
        {
            if deciding.iter().any(|(_, decides)| decides.is(step)) && was_read(step) {
                return Err(unstable_members(step, UNKNOWN_TO_OTHERS));
            }
            let mut memory = step.step.memory.lock();
            (memory.seed, memory.restored) = (seed, true);
        }
        Ok(())
    }

    /// The seeds of `steps`, in hex, since JSON readers round large numbers.
    pub fn texts(&self, steps: &[&Plan]) -> Vec<String> {
        steps.iter().map(|step| format!("{:x}", self.get(step))).collect()
    }

    pub fn parse(texts: &[String]) -> Result<Vec<u64>> {
        let seeds = texts.iter().map(|seed| u64::from_str_radix(seed, 16));
        let damaged = |error| Error::new(ErrorKind::State, format!("a seed is damaged: {error}"));
        seeds.collect::<Result<_, _>>().map_err(damaged)
    }

    /// Refuses a part of a dataset that the function of `parent` captured, if deriving its seeds
    /// would change its members.
    pub fn check_nested(plan: &Plan, parent: &Plan) -> Result<()> {
        let mut deciding = Self::deciding_members(plan).into_iter();
        deciding.find(|(_, step)| step.step.uid < parent.step.uid).map_or(Ok(()), |(_, step)| {
            Err(unstable_members(step, "gives another order inside a function than outside"))
        })
    }

    /// Seeds for a nested dataset, which is built anew for each element.
    pub fn derived(plan: &Plan, parent_seed: u64) -> Self {
        let steps = Self::unseeded(plan).into_iter().enumerate();
        Self(steps.map(|(index, plan)| (plan.step.uid, mix(parent_seed, index as u64))).collect())
    }

    pub fn get(&self, plan: &Plan) -> u64 {
        plan.operator.seed().or_else(|| self.0.get(&plan.step.uid).copied()).unwrap_or_default()
    }
}

const UNKNOWN_TO_OTHERS: &str = "has been read in an order that other ranks do not know";

fn was_read(step: &Plan) -> bool {
    let latest = step.step.latest.lock().clone();
    latest.is_some_and(|pass| pass.elements.load(Relaxed) > PEEK_ELEMENTS)
}

fn unstable_members(step: &Plan, why: &str) -> Error {
    let name = step.name;
    Error::plan(format!(
        "{name} has no seed and {why}, so the parts that are cut from it would leak into each other"
    ))
    .remedy(format!("Give {name} a seed, or use split"))
}
