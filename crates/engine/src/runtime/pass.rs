//! What the steps of one pass over a dataset share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};

use super::activity::{Context, Ledgers};
use super::pool::Pool;
use super::positions::Turn;
use super::{default_threads, memory_limit};
use crate::data::buffer;
use crate::plan::{Seeds, Skips};
use crate::random::mix;
use crate::{Call, Concurrency, Error, ErrorKind, Id, NestedDataset, Plan, Result};

/// Bounds and switches for a whole pipeline. What is left out keeps its default.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Compute threads. By default, this process's share of the cores.
    pub threads: Option<usize>,
    /// Bytes for read-ahead, work in progress and pooled buffers.
    pub memory: Option<usize>,
    /// Decode JPEGs at full scale, and compute exactly as NumPy does.
    pub exact: Option<bool>,
    /// With `false`, plans are not rewritten and functions run on one element at a time.
    pub optimize: Option<bool>,
}

impl Options {
    /// These options, with `inner` filling in what they leave out.
    pub fn or(self, inner: Self) -> Self {
        Self {
            threads: self.threads.or(inner.threads),
            memory: self.memory.or(inner.memory),
            exact: self.exact.or(inner.exact),
            optimize: self.optimize.or(inner.optimize),
        }
    }
}

/// Why a pass is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It uses up an epoch.
    Use,
    /// It sees the next epoch, and leaves it to be used.
    Look,
    /// A look that also records each thread's spans and CPU time.
    Profile,
    /// A look whose arrays keep their [marks](crate::Origin::is_mark), for a preview.
    Show,
}

fn patience() -> Duration {
    let seconds = std::env::var("HEADRACE_PATIENCE").ok().and_then(|seconds| seconds.parse().ok());
    Duration::try_from_secs_f64(seconds.unwrap_or(5.0)).unwrap_or(Duration::MAX)
}

/// The life of one iterator.
pub struct Run {
    /// Larger than that of every earlier run in this process.
    pub uid: u64,
    pub(crate) caches: crate::cache::InUse,
    /// Whether the purpose is to [show](Purpose::Show).
    pub(crate) shows: bool,
    pub options: Options,
    pub pool: &'static Pool,
    /// The pass number that a step must move beyond once it draws, if this pass uses up an epoch.
    pub(crate) spends: Option<u64>,
    /// How many tasks one read-ahead may have outstanding.
    pub(super) window: usize,
    pub(super) budget: usize,
    /// Bytes read ahead or being made.
    pub buffered: AtomicUsize,
    pub ledgers: Ledgers,
    /// Steps that are newer than this belong to nested datasets.
    pub(super) newest_step: u64,
    /// How long the consumer waits before it is told why.
    pub(crate) patience: Duration,
    cancelled: Arc<AtomicBool>,
    /// For a look, whether the errand or the pass that it was taken for is cancelled.
    outer_cancelled: Option<Arc<AtomicBool>>,
}

impl Run {
    /// A run for work outside any iterator, such as counting records, so that it can be cancelled.
    pub fn errand() -> Arc<Self> {
        Arc::new(Self::new(Options::default(), Pool::shared(default_threads())))
    }

    fn new(options: Options, pool: &'static Pool) -> Self {
        static NEXT_UID: AtomicU64 = AtomicU64::new(1);
        Self {
            uid: NEXT_UID.fetch_add(1, Relaxed),
            caches: Default::default(),
            options,
            pool,
            spends: None,
            shows: false,
            window: 0,
            budget: 0,
            buffered: AtomicUsize::new(0),
            ledgers: Ledgers::default(),
            newest_step: u64::MAX,
            patience: Duration::MAX,
            cancelled: Arc::default(),
            outer_cancelled: None,
        }
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed) || self.outer_cancelled.iter().any(|flag| flag.load(Relaxed))
    }
}

/// Fails once the pass that this thread works for is abandoned. Long loops and waits call it.
pub fn check_cancelled() -> Result<()> {
    match Context::with_run(Run::is_cancelled) {
        Some(true) => Err(Error::cancelled()),
        _ => Ok(()),
    }
}

/// A run, as seen from one place in the plan.
#[derive(Clone)]
pub struct Pass {
    pub run: Arc<Run>,
    /// The plan that the pass was made for.
    pub plan: Plan,
    /// A hash of the pass number and of each enclosing `repeat` round and `flat_map` element.
    pub epoch: u64,
    /// The pass number plus those rounds, for what goes in turns from one epoch to the next.
    pub(crate) number: u64,
    /// Where skipped elements are recorded, if the pass can be saved.
    pub(crate) skips: Option<Arc<Skips>>,
    seeds: Arc<Seeds>,
    pub(super) turn: Option<Arc<Turn>>,
    /// Keeps alive the nested dataset that is being read.
    nested: Option<NestedDataset>,
    /// The steps whose nested datasets are being read. They are random if those are.
    pub(crate) parents: Arc<[Plan]>,
    /// Whether a `skip` follows, which the order of nested datasets must not change under.
    pub(crate) is_skipped: bool,
}

impl Pass {
    pub(crate) fn new(plan: &Plan, number: u64, seeds: Seeds, purpose: Purpose) -> Self {
        let options = plan.options();
        let threads = options.threads.unwrap_or_else(default_threads);
        let pooled =
            options.memory.map_or(buffer::POOL_BYTES, |memory| buffer::POOL_BYTES.min(memory / 4));
        let steps = plan.steps();
        let waiting_calls = steps.iter().flat_map(|step| &step.functions).map(|function| {
            match function.concurrency() {
                Concurrency::Limited(calls) => calls,
                _ => 0,
            }
        });
        let default_budget = (1usize << 30).max(threads << 26).min(memory_limit() / 4);
        buffer::limit_pool(pooled, if options.memory.is_some() { 0 } else { default_budget });
        let run = Run {
            spends: (purpose == Purpose::Use).then_some(number),
            shows: purpose == Purpose::Show,
            window: 2 * threads + 2 + waiting_calls.max().unwrap_or(0),
            budget: options.memory.map_or(default_budget, |memory| memory - pooled),
            ledgers: Ledgers::new(purpose == Purpose::Profile),
            newest_step: plan.as_written().step.uid,
            patience: patience(),
            ..Run::new(options, Pool::shared(threads))
        };
        Self {
            run: Arc::new(run),
            plan: plan.clone(),
            epoch: mix(0, number),
            number,
            skips: None,
            seeds: Arc::new(seeds),
            turn: None,
            nested: None,
            parents: Arc::default(),
            is_skipped: false,
        }
    }

    /// The same new pass, cancelled along with whatever this thread is working for.
    pub(crate) fn within_current(mut self) -> Self {
        if let Some(run) = Arc::get_mut(&mut self.run) {
            run.outer_cancelled = Context::with_run(|outer| outer.cancelled.clone());
        }
        self
    }

    /// The seed of the step that heads `plan`.
    pub fn seed(&self, plan: &Plan) -> u64 {
        self.seeds.get(plan)
    }

    /// The key from which the step draws in this epoch.
    pub fn key(&self, plan: &Plan) -> u64 {
        mix(self.seed(plan), self.epoch)
    }

    /// The pass for one round of a step that goes through its input again and again.
    pub fn round(&self, round: u64) -> Self {
        Self {
            epoch: mix(self.epoch, round),
            number: self.number.wrapping_add(round),
            ..self.clone()
        }
    }

    /// The pass for a dataset that the step `parent` made from the element `id`.
    pub fn nested(&self, dataset: &NestedDataset, parent: &Plan, id: Id) -> Self {
        let seeds = Arc::new(Seeds::derived(&dataset.plan, self.seed(parent)));
        if dataset.plan.any_step(|step| step.random) {
            parent.note_draws(self);
        }
        let parents = self.parents.iter().chain([parent]).cloned().collect();
        Self { seeds, parents, turn: None, nested: Some(dataset.clone()), ..self.round(id.key) }
    }

    pub(super) fn is_nested(&self) -> bool {
        self.nested.is_some()
    }

    /// What the function of `plan` is told about each of these elements.
    pub fn calls(&self, plan: &Plan, ids: &[Id]) -> Vec<Call> {
        let (seed, exact) = (self.seed(plan), self.run.options.exact == Some(true));
        ids.iter()
            .map(|id| Call { seed, element: mix(self.epoch, id.key), draws: 0, exact })
            .collect()
    }

    pub fn optimizes(&self) -> bool {
        self.run.options.optimize != Some(false)
    }

    /// Waits until all earlier elements of the pass are made. A `fetch` that is
    /// [serial](crate::Properties::serial) calls it first.
    pub fn wait_turn(&self) -> Result<()> {
        self.turn.as_ref().map_or(Ok(()), |turn| turn.wait())
    }

    /// Refuses to hold `what` if it is larger than the memory that the pass may use.
    pub fn check_fits(&self, bytes: usize, what: &str) -> Result<()> {
        let (limit, whose, remedy) = match self.run.options.memory {
            Some(memory) => {
                (memory, "Options(memory=) allows", "Make it smaller, or allow more memory")
            }
            None => (memory_limit(), "this machine has", "Make it smaller"),
        };
        if bytes <= limit {
            return Ok(());
        }
        let (needed, limit) = (HumanBytes(bytes as u64), HumanBytes(limit as u64));
        Err(Error::new(
            ErrorKind::Memory,
            format!("{what} needs {needed} ({bytes} bytes), but {whose} {limit}"),
        )
        .remedy(remedy))
    }
}
