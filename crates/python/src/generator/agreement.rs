//! Noticing when passes over a generator disagree, in a pipeline that needs them to agree.

use std::collections::VecDeque;
use std::sync::Arc;

use headrace_engine::sync::Mutex;
use headrace_engine::{Error, ErrorKind, Json, Pass, Plan, Result, Value};
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};

use super::record::{Brief, Record};
use crate::interpreter;

const REMEMBERED_PASSES: usize = 5;
const ELEMENTS_FOR_RANKS: usize = 32;
const REMEDY: &str = "Yield the elements in one order, and leave shuffling to shuffle or split";

/// What the steps after the generator rely on.
#[derive(Default)]
struct Reliance {
    cuts: bool,
    skips: bool,
    /// The arguments of the steps that keep one share.
    shares: Option<String>,
    pairs: bool,
}

impl Reliance {
    fn of(source: &Plan, whole: &Plan) -> Self {
        let (mut found, mut after) = (Self::default(), vec![source.step.uid]);
        for step in whole.steps() {
            if !step.inputs.iter().any(|input| after.contains(&input.as_written().step.uid)) {
                continue;
            }
            let properties = step.properties;
            // A cache gives every later pass the order of the first.
            if properties.mixes_fully && !whole.any_step(|step| step.shards) {
                continue;
            }
            after.push(step.step.uid);
            found.cuts |= properties.cuts;
            found.skips |= properties.cuts && !properties.truncates;
            found.pairs |= step.inputs.len() > 1 && step.params["strict"] == true;
            if properties.shards {
                found.shares.get_or_insert_default().push_str(&step.arguments());
            }
        }
        found
    }

    /// If not, the pass can do no [harm](Reading::harm), and suffer none.
    fn is_any(&self) -> bool {
        self.cuts || self.pairs || self.shares.is_some()
    }
}

/// One pass over a generator.
pub struct Reading {
    pub run: u64,
    epoch: u64,
    reliance: Reliance,
    record: Mutex<Record>,
    /// What the source needs in order to give the same pass again.
    pub own: Mutex<Json>,
    /// The first elements as a state had them, if the pass did not begin with those.
    inherited: Mutex<Option<Brief>>,
}

/// What a saved state keeps of a [`Reading`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Saved {
    epoch: String,
    leaves: Brief,
    #[serde(default, skip_serializing_if = "Json::is_null")]
    pub own: Json,
}

impl Saved {
    pub fn is_for(&self, pass: &Pass) -> bool {
        self.epoch == format!("{:x}", pass.epoch)
    }
}

impl Reading {
    pub fn new(source: &Plan, pass: &Pass) -> Arc<Self> {
        let (run, epoch, reliance) = (pass.run.uid, pass.epoch, Reliance::of(source, &pass.plan));
        let (record, own, inherited) = Default::default();
        Arc::new(Self { run, epoch, reliance, record, own, inherited })
    }

    pub fn saved(&self) -> Saved {
        let leaves = self.inherited.lock().clone().unwrap_or_else(|| self.record.lock().brief());
        let own = self.own.lock().clone();
        Saved { epoch: format!("{:x}", self.epoch), leaves, own }
    }

    /// What would go wrong if it did not agree with `other`.
    fn harm(&self, other: &Self, draws: impl FnOnce() -> bool) -> Option<&'static str> {
        let (ours, theirs) = (&self.reliance, &other.reliance);
        let are_shares = ours.shares.is_some() && theirs.shares.is_some();
        if ours.cuts && theirs.cuts && (ours.skips || theirs.skips) {
            Some("the parts that take and skip cut from it would leak into each other")
        } else if are_shares && ours.shares != theirs.shares && self.epoch == other.epoch {
            Some(OVERLAP)
        } else if ours.pairs
            && theirs.pairs
            && ((self.run, self.epoch) == (other.run, other.epoch) || draws())
        {
            Some("zip would mispair its elements, which only strict=False allows")
        } else {
            None
        }
    }
}

const OVERLAP: &str = "its shards would repeat some elements and lack others";

/// The latest passes over one generator function with the same arguments, by any dataset.
#[pyclass(frozen)]
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<VecDeque<Arc<Reading>>>>);

impl Ledger {
    pub fn add(&self, reading: &Arc<Reading>) {
        let mut readings = self.0.lock();
        readings.push_front(reading.clone());
        readings.truncate(REMEMBERED_PASSES);
    }
}

/// Compares one pass, as it goes, with all that it must agree with.
pub struct Checker {
    reading: Arc<Reading>,
    name: String,
    ledger: Ledger,
    saved: Option<Record>,
    other_rank: Option<Record>,
    /// Whether the generator is known to draw random numbers.
    draws: Box<dyn Fn() -> bool + Send>,
    is_done: bool,
}

impl Checker {
    pub fn new(
        reading: Arc<Reading>,
        name: String,
        ledger: Ledger,
        saved: Option<&Saved>,
        draws: Box<dyn Fn() -> bool + Send>,
    ) -> Self {
        let saved = saved.and_then(|saved| Record::from_brief(&saved.leaves));
        Self { reading, name, ledger, saved, other_rank: None, draws, is_done: false }
    }

    /// The pass leaves out its first elements, so there is nothing to compare.
    pub fn start_midway(&mut self, saved: Option<&Saved>) {
        *self.reading.inherited.lock() = saved.map(|saved| saved.leaves.clone());
        self.is_done = true;
    }

    /// Takes the next element, or the end. Where it has compared, it tells whether it is in doubt.
    pub fn see(&mut self, element: Option<&Value>) -> Result<Option<bool>> {
        if self.is_done {
            return Ok(None);
        }
        let mut record = self.reading.record.lock();
        element.into_iter().for_each(|element| record.push(element));
        record.is_whole = element.is_none();
        let is_shared = self.reading.reliance.shares.is_some();
        let has_others = self.reading.reliance.is_any() || self.saved.is_some();
        // Any other pass is compared only through a state, which keeps its first few elements.
        self.is_done =
            record.is_whole || if has_others { record.is_full() } else { record.fills_state() };
        if !has_others || !(self.is_done || record.len().is_power_of_two()) {
            return Ok(None);
        }
        // A copy, since the other pass may be comparing itself with this one.
        let own = record.clone();
        drop(record);
        if is_shared
            && (own.len() == ELEMENTS_FOR_RANKS || (own.is_whole && own.len() < ELEMENTS_FOR_RANKS))
        {
            self.ask_other_ranks(&own)?;
        }
        self.compare(&own).map(|in_doubt| Some(in_doubt && !self.is_done))
    }

    fn ask_other_ranks(&mut self, own: &Record) -> Result<()> {
        let topic = format!("generator {} {:x}", self.name, self.reading.epoch);
        let ours = serde_json::to_string(&own.brief()).map_err(Error::internal)?;
        let theirs: Vec<String> = interpreter::attach(|py| {
            py.import("headrace._group")?.call_method1("exchange", (topic, ours))?.extract()
        })?;
        let brief = theirs.first().and_then(|text| serde_json::from_str(text).ok());
        self.other_rank = brief.and_then(|brief| Record::from_brief(&brief));
        Ok(())
    }

    fn compare(&self, own: &Record) -> Result<bool> {
        let passes = self.ledger.0.lock().clone();
        let others = passes.iter().filter(|other| !Arc::ptr_eq(other, &self.reading));
        let earlier = others.filter_map(|other| {
            let harm = self.reading.harm(other, &self.draws)?;
            Some((own.compare(&other.record.lock()), harm))
        });
        let ranks = self.other_rank.iter().map(|other| (own.compare(other), OVERLAP));
        let mut in_doubt = false;
        for (difference, harm) in earlier.chain(ranks) {
            if difference.is_reordered() {
                let why = format!(
                    "{} gives its elements in another order in each pass, so {harm}",
                    self.name
                );
                return Err(Error::plan(why).remedy(REMEDY));
            }
            in_doubt |= !difference.is_settled();
        }
        let Some(difference) = self.saved.as_ref().map(|saved| own.compare(saved)) else {
            return Ok(in_doubt);
        };
        let is_sure = self.is_done || own.len() >= ELEMENTS_FOR_RANKS;
        let (what, remedy) = if difference.is_reordered()
            || (is_sure && difference.has_other_labels())
        {
            ("its elements in another order", REMEDY)
        } else if is_sure && difference.is_total() && !(self.draws)() {
            (
                "other elements",
                "Restore the data, or start a new pass. If it only varies them, yield an index with each",
            )
        } else {
            return Ok(in_doubt || !difference.is_settled());
        };
        let why = format!(
            "{} gives {what} than when the state was saved, so resuming would lose some",
            self.name
        );
        Err(Error::new(ErrorKind::State, why).remedy(remedy))
    }
}
