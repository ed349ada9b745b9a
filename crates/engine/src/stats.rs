//! Figures about a pass, kept as it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::operators::Sample;
use crate::resume::{Tracker, shares};
use crate::runtime::Run;
use crate::runtime::activity::{Ledger, NESTED, STORAGE, Tally, WAIT};
use crate::sync::Mutex;
use crate::{Parameters, Plan};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Stats {
    /// Elements that the consumer has received.
    pub elements: u64,
    /// The time from the first request to the first element.
    pub startup_seconds: f64,
    /// The time since the first element, up to the end of the pass.
    pub seconds: f64,
    /// The part of `seconds` in which the consumer waited.
    pub waited_seconds: f64,
    pub wait_fraction: f64,
    pub elements_per_second: f64,
    /// Bytes that are read ahead or being made.
    pub buffered_bytes: usize,
    pub threads: usize,
    pub steps: Vec<StepStats>,
    /// The inputs of each `sample_from_datasets`.
    pub sources: Vec<SourceStats>,
}

/// What one input of a mix has given in this pass, before any resuming too. What later steps hold
/// counts, and read-ahead does not. In lanes, only this rank's count.
#[derive(Clone, Debug, Serialize)]
pub struct SourceStats {
    /// The id of the step that mixes, and which of its inputs this is.
    pub mix: u64,
    pub input: usize,
    /// The name of the input's first step.
    pub source: &'static str,
    pub elements: u64,
    /// The sum of their sizes, which are 1 unless the mix measures them.
    pub size: u64,
    /// Its part of the size of all inputs.
    pub share: f64,
    /// How many times it has been gone through, if its length is known or a round has shown it.
    pub epochs: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StepStats {
    pub id: u64,
    pub step: String,
    /// Elements that the step has given or promised, read-ahead included.
    pub elements: u64,
    /// Its own time, summed over threads. Waiting for other steps is left out.
    pub seconds: f64,
    /// The same by kernel or stage. Fused work counts for the step that has it done.
    pub parts: BTreeMap<&'static str, f64>,
    /// The same in CPU time, for a traced pass.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub cpu_parts: BTreeMap<&'static str, f64>,
}

/// One span of a traced pass: its step's id, its part, and its start and length in seconds.
pub type Event = (u64, &'static str, f64, f64);

/// Measures the consumer's side of a pass.
pub struct Meter {
    run: Arc<Run>,
    /// With the uid of the last step of its plan.
    tracker: (u64, Arc<Tracker>),
    started: Instant,
    pub(crate) elements: AtomicU64,
    times: Mutex<Times>,
}

#[derive(Default)]
struct Times {
    first: Option<Instant>,
    end: Option<Instant>,
    waited: Duration,
    waiting_since: Option<Instant>,
    /// The length of wait at which the next message is due.
    patience: Duration,
}

impl Meter {
    pub(crate) fn new(run: Arc<Run>, plan: &Plan, tracker: Arc<Tracker>) -> Self {
        let tracker = (plan.as_written().step.uid, tracker);
        Self {
            run,
            tracker,
            started: Instant::now(),
            elements: AtomicU64::new(0),
            times: Mutex::default(),
        }
    }

    /// Notes that the consumer has nothing to take, and says why if that has gone on for long.
    pub(crate) fn waiting(&self, plan: &Plan) {
        let mut times = self.times.lock();
        let Some(waited) = times.waiting_since.map(|since| since.elapsed()) else {
            (times.waiting_since, times.patience) = (Some(Instant::now()), self.run.patience);
            return;
        };
        if waited < times.patience {
            return;
        }
        times.patience = times.patience.saturating_mul(4);
        drop(times);
        let line = format!(
            "headrace: next() has waited {:.0} s: {}",
            waited.as_secs_f64(),
            self.cause_of_wait(plan)
        );
        if log::log_enabled!(log::Level::Warn) { log::warn!("{line}") } else { eprintln!("{line}") }
    }

    pub(crate) fn arrived(&self) {
        let mut times = self.times.lock();
        match (times.waiting_since.take(), times.first) {
            (_, None) => times.first = Some(Instant::now()),
            (Some(since), Some(_)) => times.waited += since.elapsed(),
            (None, Some(_)) => {}
        }
    }

    pub(crate) fn end(&self) {
        self.times.lock().end.get_or_insert_with(Instant::now);
    }

    fn cause_of_wait(&self, plan: &Plan) -> String {
        let (ledgers, steps) = (self.run.ledgers.snapshot(), plan.steps());
        let find = |uid: u64| steps.iter().find(|step| step.step.uid == uid);
        let name = |uid: u64| find(uid).map_or_else(|| unplanned(uid).into(), |step| step.label());
        let notes = ledgers.iter().filter_map(|ledger| ledger.note.as_ref());
        let mut causes: BTreeMap<_, _> = notes.map(|(uid, doing)| (*uid, doing.clone())).collect();
        // The account with the most time, of those that are open if any is.
        let is_open = |account| {
            ledgers.iter().any(|ledger| ledger.open.is_some_and(|(open, _)| open == account))
        };
        let working = totals(&ledgers, plan).into_iter().filter(|((_, part), _)| *part != WAIT);
        if let Some(((uid, part), _)) =
            working.max_by_key(|(account, tally)| (is_open(*account), tally.time))
        {
            causes.entry(uid).or_insert_with(|| match find(uid) {
                _ if part == STORAGE => "waiting for storage".into(),
                Some(step) if part == step.name && !step.functions.is_empty() => {
                    "running its function".into()
                }
                Some(step) if part == step.name => "making elements".into(),
                _ => format!("in {part}"),
            });
        }
        let mut phrases: Vec<_> =
            causes.into_iter().map(|(uid, doing)| format!("{} is {doing}", name(uid))).collect();
        let given = |step: &Plan| {
            ledgers
                .iter()
                .flat_map(|ledger| &ledger.tallies)
                .filter(|((uid, _), _)| *uid == step.step.uid)
                .map(|(_, tally)| tally.elements)
                .sum::<u64>()
        };
        for step in steps.iter().filter(|step| {
            step.properties.drops && given(&step.inputs[0]) > 1000 * (given(step) + 1)
        }) {
            phrases.push(format!(
                "{} has kept {} of {} elements",
                step.label(),
                given(step),
                given(&step.inputs[0])
            ));
        }
        if phrases.is_empty() {
            "its threads are busy with other iterators".into()
        } else {
            phrases.join("; ")
        }
    }

    /// The figures so far, for the steps of `plan`.
    pub fn stats(&self, plan: &Plan) -> Stats {
        let times = self.times.lock();
        let (now, elements) = (times.end.unwrap_or_else(Instant::now), self.elements.load(Relaxed));
        let first = times.first.unwrap_or(now);
        let open_wait = times
            .waiting_since
            .filter(|_| times.first.is_some())
            .map_or(Duration::ZERO, |since| now - since);
        let (seconds, waited_seconds) =
            ((now - first).as_secs_f64(), (times.waited + open_wait).as_secs_f64());
        drop(times);
        let per_second = |amount: f64| if seconds > 0.0 { amount / seconds } else { 0.0 };
        let totals = totals(&self.run.ledgers.snapshot(), plan);
        let step_stats = |(id, step): (u64, String)| {
            let own = || {
                let of_step = totals.range((id, "")..).take_while(move |((uid, _), _)| *uid == id);
                of_step.filter(|((_, part), _)| *part != WAIT)
            };
            let by = |clock: fn(&Tally) -> Duration| -> BTreeMap<_, _> {
                own()
                    .filter(|(_, tally)| !clock(tally).is_zero())
                    .map(|((_, part), tally)| (*part, clock(tally).as_secs_f64()))
                    .collect()
            };
            let (parts, elements) =
                (by(|tally| tally.time), own().map(|(_, tally)| tally.elements).sum());
            StepStats {
                id,
                step,
                elements,
                seconds: parts.values().sum::<f64>().abs(),
                parts,
                cpu_parts: by(|tally| tally.cpu),
            }
        };
        let planned = plan.steps().into_iter().map(|step| (step.step.uid, step.label()));
        let others = [NESTED, 0].into_iter().filter(|id| totals.keys().any(|(uid, _)| uid == id));
        Stats {
            elements,
            startup_seconds: (first - self.started).as_secs_f64(),
            seconds,
            waited_seconds,
            wait_fraction: per_second(waited_seconds).min(1.0),
            elements_per_second: per_second(elements.saturating_sub(1) as f64),
            buffered_bytes: self.run.buffered.load(Relaxed),
            threads: self.run.pool.slots(),
            steps: planned
                .chain(others.map(|id| (id, unplanned(id).into())))
                .map(step_stats)
                .collect(),
            sources: self.sources(plan),
        }
    }

    fn sources(&self, plan: &Plan) -> Vec<SourceStats> {
        let (last, tracker) = &self.tracker;
        let has_mix = || plan.kinds().any(|kind| kind.name == Sample::NAME);
        let sources =
            (*last == plan.as_written().step.uid && has_mix()).then(|| shares::of(plan, tracker));
        sources.and_then(Result::ok).unwrap_or_default()
    }

    /// Each thread's spans, timed from the start of the pass. Only a traced pass has any.
    pub fn events(&self) -> Vec<Vec<Event>> {
        let timed = |((uid, part), start, length): ((u64, &'static str), Instant, Duration)| {
            (uid, part, (start - self.started).as_secs_f64(), length.as_secs_f64())
        };
        let threads = self.run.ledgers.snapshot().into_iter();
        threads
            .map(|ledger| {
                ledger
                    .events
                    .into_iter()
                    .filter(|((_, part), ..)| *part != WAIT)
                    .map(timed)
                    .collect()
            })
            .collect()
    }
}

fn unplanned(uid: u64) -> &'static str {
    if uid == NESTED { "nested datasets" } else { "delivery" }
}

fn totals(ledgers: &[Ledger], plan: &Plan) -> BTreeMap<(u64, &'static str), Tally> {
    let planned: BTreeSet<_> = plan.steps().iter().map(|step| step.step.uid).chain([0]).collect();
    let mut totals = BTreeMap::<_, Tally>::new();
    for ((uid, part), tally) in ledgers.iter().flat_map(|ledger| &ledger.tallies) {
        let total =
            totals.entry((if planned.contains(uid) { *uid } else { NESTED }, *part)).or_default();
        *total = Tally {
            time: total.time + tally.time,
            cpu: total.cpu + tally.cpu,
            elements: total.elements + tally.elements,
        };
    }
    totals
}

impl Plan {
    /// The figures of the latest pass that went through this plan. Looks do not count.
    pub fn stats(&self) -> Stats {
        let latest = self.as_written().step.latest.lock().clone();
        latest.map(|meter| meter.stats(self)).unwrap_or_default()
    }
}
