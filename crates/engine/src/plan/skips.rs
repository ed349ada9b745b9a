//! Which elements `ignore_errors` has skipped in a pass, so that a resumed pass skips the same ones
//! before its position, whatever fails by then.
//!
//! The record is bounded. Where it falls short, the resumed pass is checked against an [`Anchor`].

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::random::mix;
use crate::sync::ForkSafe;
use crate::{Error, ErrorKind, Id, Pass, Plan, Result};

const MOST_LOGS: usize = 256;
const MOST_POSITIONS: usize = 4096;

/// What one step skipped in one round of its input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Log {
    /// How many elements of the input are accounted for. Read-ahead counts.
    pub read: u64,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub at: BTreeSet<u64>,
    /// Those of `at` that stood for an unknown number of elements.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub gaps: BTreeSet<u64>,
    /// Whether more was read than there was room to account for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

pub type Logs = BTreeMap<String, Log>;

/// The last sound element that the consumer received.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    pub(crate) position: u64,
    /// Its id's key, in hex.
    pub(crate) id: String,
    /// Which rank received it, since ids differ among ranks.
    pub(crate) share: String,
}

impl Anchor {
    /// Fails unless the element that `plan` has `found` at the position is the same one.
    pub(crate) fn check(&self, plan: &Plan, found: Option<Id>) -> Result<()> {
        let is_same = found.is_some_and(|id| format!("{:x}", id.key) == self.id);
        if is_same || self.share != crate::ranks::share_of(plan) {
            Ok(())
        } else {
            Err(Skips::lost())
        }
    }
}

/// Why counting elements may not lead a resumed pass to its place.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Doubt {
    None,
    /// It is not known what was skipped.
    Unrecorded,
    /// An element fails that did not before.
    Changed,
}

pub struct Skips {
    /// The number of each step that skips, by its uid. Those of nested datasets have none.
    numbers: HashMap<u64, u64>,
    saved: Logs,
    is_resuming: AtomicBool,
    doubt: AtomicU8,
    /// This run's logs, and how many positions they hold.
    logs: ForkSafe<(Logs, usize)>,
}

impl Skips {
    /// For a pass over `plan` that resumes from the `saved` logs, or from the start.
    pub fn new(plan: &Plan, saved: Logs, is_resuming: bool) -> Self {
        let steps = if plan.any_step(|step| step.forgives) { plan.steps() } else { Vec::new() };
        let forgiving = steps.into_iter().filter(|step| step.properties.forgives);
        Self {
            numbers: forgiving.map(|step| step.step.uid).zip(0..).collect(),
            saved,
            is_resuming: AtomicBool::new(is_resuming),
            doubt: AtomicU8::new(0),
            logs: ForkSafe::default(),
        }
    }

    /// The name of the log of `step` in this round.
    pub fn key(&self, step: &Plan, pass: &Pass) -> String {
        let number = self.numbers.get(&step.step.uid).copied();
        // Within a nested dataset, the steps beneath tell one from another.
        let number = number.unwrap_or_else(|| !(step.steps().len() as u64));
        format!("{:x}", mix(pass.epoch, number))
    }

    /// The saved log, while the pass is on its way to its position.
    pub fn saved(&self, key: &str) -> Option<&Log> {
        if !self.is_resuming.load(Relaxed) {
            return None;
        }
        let log = self.saved.get(key);
        if log.is_none_or(|log| log.partial) {
            self.raise(Doubt::Unrecorded);
        }
        log
    }

    pub fn raise(&self, doubt: Doubt) {
        self.doubt.fetch_max(doubt as u8, Relaxed);
    }

    pub fn doubt(&self) -> Doubt {
        [Doubt::None, Doubt::Unrecorded, Doubt::Changed][usize::from(self.doubt.load(Relaxed))]
    }

    pub fn has_resumed(&self) {
        self.is_resuming.store(false, Relaxed);
    }

    /// Accounts for the input up to `read`, with these further positions skipped. Each says whether
    /// it was a gap.
    pub fn record(&self, key: &str, read: u64, skipped: &[(u64, bool)]) {
        let (logs, positions) = &mut *self.logs.lock();
        if !logs.contains_key(key) && logs.len() < MOST_LOGS {
            logs.insert(key.into(), Log::default());
        }
        let Some(log) = logs.get_mut(key).filter(|log| !log.partial) else { return };
        log.partial = *positions + skipped.len() > MOST_POSITIONS;
        if !log.partial {
            *positions += skipped.len();
            log.read = log.read.max(read);
            log.at.extend(skipped.iter().map(|(at, _)| at));
            log.gaps.extend(skipped.iter().filter(|(_, is_gap)| *is_gap).map(|(at, _)| at));
        }
    }

    /// Takes over the saved log up to `read`, for a step that has gone there without counting.
    pub fn carry(&self, key: &str, read: u64) {
        let saved = self.saved.get(key);
        let entries = saved
            .iter()
            .flat_map(|log| log.at.range(..read).map(|&at| (at, log.gaps.contains(&at))));
        self.record(key, saved.map_or(0, |log| log.read.min(read)), &Vec::from_iter(entries));
        if let Some(log) = self.logs.lock().0.get_mut(key) {
            log.partial |= log.read < read;
        }
    }

    /// What a state saved now holds.
    pub fn logs(&self) -> Logs {
        if self.is_resuming.load(Relaxed) { self.saved.clone() } else { self.logs.lock().0.clone() }
    }

    /// The error for a pass whose place cannot be found again.
    pub fn lost() -> Error {
        Error::new(ErrorKind::State, "ignore_errors now skips other elements than when the state was saved, so its position no longer means the same element")
            .in_step("load_state_dict")
            .remedy("Put the data back as it was then, or start a new pass")
    }
}
