//! `distribute(lanes=)`: the steps before `batch` as independent streams, of which a rank runs
//! only its own. Each gives an equal part of every batch.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::dealing::{count, count_varies, is_endless, might_not_end};
use super::dividing::{Portion, divide};
use super::lookahead::Lookahead;
use super::own_batches::{batches_of, common_rows, masked};
use super::quota::{Ends, Quota};
use super::share::{Remainder, Share};
use super::sizes::Batching;
use crate::resume::{Bookmark, History, Journal, Kind, Log, Wanted, ends_early, join, skip_far};
use crate::runtime::{activity, pool};
use crate::sync::Mutex;
use crate::{Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Result, Spec, Stream, Task};

pub struct Lanes {
    /// It ends in the `distribute`.
    plan: Plan,
    /// The input of `batch`.
    rows: Plan,
    share: Share,
    count: usize,
    /// The rows that a lane gives to each batch.
    size: u64,
    drops_remainder: bool,
}

impl Lanes {
    pub fn new(plan: &Plan, share: Share, count: usize) -> Result<Self> {
        let batching = Batching::beneath(&plan.inputs[0]).ok_or_else(|| {
            Error::plan("lanes need batches of one size, from batch or padded_batch, with only map after them")
                .remedy("Move other steps before batch")
        })?;
        if !count.is_multiple_of(share.ranks) {
            return Err(Error::plan(format!(
                "{count} lanes do not divide among {} ranks",
                share.ranks
            ))
            .remedy("Choose a number of lanes that every number of ranks of the job divides"));
        }
        if !batching.size.is_multiple_of(count) {
            return Err(Error::plan(format!(
                "batches of {} rows do not divide among {count} lanes",
                batching.size
            ))
            .remedy("Give batch the global size, and make it a multiple of the lanes"));
        }
        let (rows, size) = (batching.step.inputs[0].clone(), (batching.size / count) as u64);
        Ok(Self {
            plan: plan.clone(),
            rows,
            share,
            count,
            size,
            drops_remainder: batching.drops_remainder,
        })
    }

    fn lane(&self, index: usize) -> Result<Plan> {
        divide(&self.rows, Portion { index, count: self.count })
    }

    /// The rows that every lane gives, when they have `counts`.
    fn total(&self, counts: &[u64]) -> Result<u64> {
        let unit = if self.drops_remainder { self.size } else { 1 };
        common_rows(counts, unit, self.share.remainder, ("lanes", "leave out lanes"))
    }

    pub fn cardinality(&self) -> Result<Cardinality> {
        if is_endless(&self.rows) {
            return Ok(Cardinality::Infinite);
        }
        if self.rows.cardinality()?.known().is_none() {
            return Ok(Cardinality::Unknown);
        }
        let counts = (0..self.count).map(|lane| Ok(self.lane(lane)?.cardinality()?.known()));
        Ok(match counts.collect::<Result<Option<Vec<_>>>>()? {
            Some(counts) => Cardinality::Known(self.total(&counts)?.div_ceil(self.size)),
            None => Cardinality::Unknown,
        })
    }

    /// The rows of every lane, once a pass has counted them and if they are the same in all passes.
    fn known_counts(&self) -> Result<&OnceLock<Vec<u64>>> {
        self.plan.memo(|| Ok(OnceLock::new()))
    }

    fn remember(&self, counts: &[u64]) -> Result<()> {
        if !count_varies(&self.rows) {
            _ = self.known_counts()?.set(counts.to_vec());
        }
        Ok(())
    }

    /// The rows of every lane in this pass, or none if counting them might never end. Ranks never
    /// talk to each other, so each counts them all.
    fn counts(&self, pass: &Pass) -> Result<Vec<u64>> {
        if let Some(counts) = self.known_counts()?.get() {
            return Ok(counts.clone());
        } else if is_endless(&self.rows) || might_not_end(&self.rows) {
            return Ok(Vec::new());
        }
        let _note = activity::note(
            "counting the rows of all lanes, which repeat() before batch avoids".into(),
        );
        let counts = pool::map((0..self.count).collect(), |lane| count(&self.lane(lane)?, pass));
        let counts: Vec<_> = counts.into_iter().collect::<Result<_>>()?;
        self.remember(&counts).map(|()| counts)
    }

    fn open_each(&self, lanes: Range<usize>, pass: &Pass) -> Result<Vec<Box<dyn Stream>>> {
        pool::map(lanes.collect(), |lane| self.lane(lane)?.open(pass)).into_iter().collect()
    }

    fn set_ends(&self, quota: &Quota, counts: Vec<u64>) -> Result<()> {
        _ = quota.ends.set(Ends { total: self.total(&counts)?, counts });
        Ok(())
    }

    /// Makes `quota` right for the first `steps`.
    fn look_ahead(&self, ahead: Option<&mut Lookahead>, quota: &Quota, steps: u64) -> Result<()> {
        let Some(ahead) = ahead else { return Ok(()) };
        match ahead.counts_if_short_of(steps.saturating_mul(self.size))? {
            Some(counts) => self.remember(&counts).and_then(|()| self.set_ends(quota, counts)),
            None => Ok(()),
        }
    }

    pub fn open(self, pass: &Pass) -> Box<dyn Stream> {
        // A log of skipped errors would hold for this rank's lanes alone.
        let mut pass = pass.clone();
        pass.skips = None;
        Box::new(Laned { lanes: Arc::new(self), pass, batches: None, journal: Journal::default() })
    }
}

/// A rank's batches. It opens at its first use, since a bookmark spares it the counting.
struct Laned {
    lanes: Arc<Lanes>,
    pass: Pass,
    batches: Option<(Box<dyn Stream>, Quota)>,
    journal: Journal<OfBatches>,
}

/// The history of the batches, without the level that depends on the number of ranks.
struct OfBatches(History);

impl Log for OfBatches {
    fn bookmark(&mut self, wanted: &Wanted) -> Bookmark {
        self.0.bookmark(wanted).input(0).clone()
    }

    fn keep(&mut self, wanted: &Wanted) {
        self.0.keep(wanted);
    }
}

impl Laned {
    /// The quota is right for the first `steps` at least.
    fn open(&self, counts: Vec<u64>, steps: u64) -> Result<(Box<dyn Stream>, Quota)> {
        let lanes = self.lanes.clone();
        let Lanes { plan, share, count, size, .. } = &*self.lanes;
        let each = count / share.ranks;
        let own = share.rank * each..(share.rank + 1) * each;
        let (quota, mut ahead) = (Quota { size: *size, own, ends: Arc::default() }, None);
        if !counts.is_empty() {
            lanes.set_ends(&quota, counts)?;
        } else if !is_endless(&lanes.rows) {
            ahead = Some(Lookahead::new(lanes.open_each(0..*count, &self.pass)?));
        }
        lanes.look_ahead(ahead.as_mut(), &quota, steps)?;
        let joined = Joined { lanes, quota: quota.clone(), ahead: Mutex::new(ahead) };
        let rows = Plan::new("distribute", joined, Parts::default())?;
        let mut batches =
            batches_of(&plan.inputs[0], rows, quota.batches().len as usize)?.open(&self.pass)?;
        if share.remainder == Some(Remainder::Pad) {
            let quota = quota.clone();
            batches = masked(batches, *share, move |step| quota.real(step) as u64);
        }
        if self.journal.is_kept() {
            let history = batches.history();
            self.journal.write(|log| log.0 = history);
        }
        Ok((batches, quota))
    }

    fn batches(&mut self) -> Result<&mut dyn Stream> {
        let opened =
            self.batches.take().map_or_else(|| self.open(self.lanes.counts(&self.pass)?, 0), Ok)?;
        Ok(&mut *self.batches.insert(opened).0)
    }
}

impl Stream for Laned {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        self.batches()?.next(want)
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        self.batches()?.skip(count)
    }

    fn history(&mut self) -> History {
        self.journal.begin(OfBatches(History::default()))
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let Some(counts) = bookmark.read(Kind::SHARES)? else {
            return self.batches()?.seek(bookmark, wanted);
        };
        let opened = self.open(counts.rest(), wanted.next)?;
        let (batches, quota) = self.batches.insert(opened);
        batches.seek(&quota.batches().save(wanted, bookmark.clone()), wanted)
    }
}

/// The rows of a rank's lanes, in the order of its batches. It is made for one stream.
struct Joined {
    lanes: Arc<Lanes>,
    quota: Quota,
    ahead: Mutex<Option<Lookahead>>,
}

impl Operator for Joined {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(0, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, _plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let Self { lanes, quota, ahead } = self;
        let streams = lanes.open_each(quota.own.clone(), pass)?;
        let ahead = ahead.lock().take();
        let running = |(number, stream)| Running { number, stream, history: History::default() };
        Ok(Box::new(LaneStream {
            lanes: lanes.clone(),
            pass: pass.clone(),
            running: quota.own.clone().zip(streams).map(running).collect(),
            quota: quota.clone(),
            ahead,
            filler: None,
            step: 0,
            due: VecDeque::new(),
        }))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        self.lanes.rows.spec()
    }
}

struct Running {
    number: usize,
    stream: Box<dyn Stream>,
    history: History,
}

/// It is skipped and sought only by whole batches.
struct LaneStream {
    lanes: Arc<Lanes>,
    pass: Pass,
    running: Vec<Running>,
    quota: Quota,
    /// Absent if the lanes were counted first, or are endless.
    ahead: Option<Lookahead>,
    filler: Option<Chunk>,
    /// The next step to begin.
    step: u64,
    /// The rows still to come in the one before: from which of `running`, or else of filler.
    due: VecDeque<(usize, usize)>,
}

fn ended_early() -> Error {
    Error::data("a lane gave fewer rows than the others, so the ranks cannot be kept in step")
        .remedy("Keep the files unchanged, and let filters draw from headrace.random only")
}

impl LaneStream {
    fn look_ahead(&mut self, steps: u64) -> Result<()> {
        self.lanes.look_ahead(self.ahead.as_mut(), &self.quota, steps)
    }

    /// Copies of the first row of the fullest lane.
    fn filler(&mut self, count: usize) -> Result<Chunk> {
        if self.filler.is_none() {
            let counts = self.quota.counts();
            let fullest = (0..counts.len()).max_by_key(|&lane| counts[lane]).unwrap_or(0);
            let first = self.lanes.lane(fullest)?.open(&self.pass)?.next(1)?;
            self.filler = first.map(Task::run).transpose()?.map(Chunk::force);
        }
        self.filler.as_ref().ok_or_else(ended_early)?.gather(&vec![0; count])
    }
}

/// Takes a lane past the rows of these `steps`.
fn pass_steps(lane: &mut Running, quota: &Quota, steps: Range<u64>) -> Result<()> {
    let rows = quota.lane(lane.number);
    let (start, end) = (rows.rows(steps.start).start, rows.rows(steps.end).start);
    // Other ranks' lanes may be far behind, and this keeps their histories short on the way.
    let history = if start == 0 { lane.history.clone() } else { History::default() };
    let skipped = skip_far(&mut *lane.stream, &history, start, end - start)?;
    if skipped < end - start { Err(ends_early()) } else { Ok(()) }
}

impl Stream for LaneStream {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if self.due.is_empty() {
            self.look_ahead(self.step.saturating_add(1))?;
            let parts = self.quota.parts(self.step).chain([self.quota.filler(self.step)]);
            self.due.extend(parts.enumerate().filter(|(_, rows)| *rows > 0));
            self.step += 1;
        }
        let Some((index, left)) = self.due.pop_front() else { return Ok(None) };
        let task = match self.running.get_mut(index) {
            Some(lane) => lane.stream.next(want.min(left))?.ok_or_else(ended_early)?,
            None => Task::Ready(self.filler(want.min(left))?),
        };
        if task.rows() < left {
            self.due.push_front((index, left - task.rows()));
        }
        Ok(Some(task))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let steps = self.step..self.step.saturating_add(count / self.quota.batches().len);
        self.look_ahead(steps.end)?;
        let (quota, batches) = (&self.quota, self.quota.batches());
        let lanes = self.running.iter_mut().collect();
        pool::map(lanes, |lane| pass_steps(lane, quota, steps.clone()))
            .into_iter()
            .collect::<Result<()>>()?;
        self.step = steps.end;
        Ok(batches.rows(steps.end).start - batches.rows(steps.start).start)
    }

    fn history(&mut self) -> History {
        self.running.iter_mut().for_each(|lane| lane.history = lane.stream.history());
        let lanes = self.running.iter().map(|lane| (lane.number, lane.history.clone()));
        // Whether a lookahead has come to the end depends on timing, which no state may show.
        let counts = if self.ahead.is_some() { Vec::new() } else { self.quota.counts().to_vec() };
        History::of(OfRows { quota: self.quota.clone(), counts, lanes: lanes.collect() })
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let (quota, steps) = (&self.quota.clone(), self.quota.steps(wanted));
        self.look_ahead(steps.next)?;
        let seek = |lane: &mut Running| {
            let (own, wanted) =
                (bookmark.input(lane.number as u64), quota.lane(lane.number).of_input(&steps));
            let earlier = match own.is_empty() && wanted.earlier.is_empty() {
                true => pass_steps(lane, quota, 0..steps.next).and_then(|()| join(Vec::new())),
                false => lane.stream.seek(own, &wanted),
            };
            Ok((quota.lane(lane.number), wanted, earlier?))
        };
        let lanes: Vec<_> = pool::map(self.running.iter_mut().collect(), seek)
            .into_iter()
            .collect::<Result<_>>()?;
        let mut chunks = Vec::new();
        for &step in &steps.earlier {
            for (spans, wanted, earlier) in &lanes {
                chunks.push(wanted.select(earlier, spans.rows(step))?);
            }
            if quota.filler(step) > 0 {
                chunks.push(self.filler(quota.filler(step))?);
            }
        }
        self.step = steps.next;
        join(chunks)
    }
}

struct OfRows {
    quota: Quota,
    counts: Vec<u64>,
    lanes: Vec<(usize, History)>,
}

impl Log for OfRows {
    fn bookmark(&mut self, wanted: &Wanted) -> Bookmark {
        let (quota, steps) = (&self.quota, self.quota.steps(wanted));
        self.lanes.iter().fold(
            Bookmark::of(Kind::SHARES, self.counts.clone()),
            |all, (lane, history)| {
                all.with_input(*lane as u64, history.bookmark(&quota.lane(*lane).of_input(&steps)))
            },
        )
    }

    fn keep(&mut self, wanted: &Wanted) {
        let steps = self.quota.steps(wanted);
        self.lanes
            .iter()
            .for_each(|(lane, history)| history.keep(&self.quota.lane(*lane).of_input(&steps)));
    }
}
