//! Reading a store, and making what it lacks.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock};

use super::key::{Names, needs_key};
use super::placement::refuse_drawn;
use super::sources::Access;
use super::store::{Home, Store, into_chunk};
use crate::random::Permutation;
use crate::runtime::{ReadAhead, activity};
use crate::sync::Mutex;
use crate::{Chunk, Element, Error, Pass, Plan, Result, Stream, Task, Value};

/// Less than this share of a dataset is not worth a file.
const SMALLEST_SHARE: u64 = 64;

/// Says whether the elements that were stored are still those that their key describes.
pub(super) type KeyCheck = Box<dyn Fn() -> Result<bool> + Send + Sync>;

/// What may go into a store. By default, anything.
#[derive(Default)]
pub(super) struct Rules {
    /// Steps that must not draw random numbers.
    pub steady: Vec<Plan>,
    /// The uids of the steps that must read nothing unseen.
    pub seen: HashSet<u64>,
    pub names: Names,
    pub is_current: Option<KeyCheck>,
}

/// A store with the rules for adding to it.
pub(super) struct Filling {
    pub store: Store,
    pub rules: Arc<Rules>,
    /// Whether a part of the dataset is worth publishing, for others to complete.
    pub shares_parts: bool,
    /// The epoch of the latest fetch.
    epoch: AtomicU64,
    /// Whether its elements may be of two versions of the data or the functions.
    is_spoiled: AtomicBool,
    /// The first breach of the rules.
    refusal: OnceLock<Error>,
    has_noted_files: Once,
}

impl Filling {
    pub fn new(home: Home, rules: Arc<Rules>, shares_parts: bool) -> Self {
        let (store, epoch, is_spoiled) = (Store::new(home), 0.into(), false.into());
        let (refusal, has_noted_files) = (OnceLock::new(), Once::new());
        Self { store, rules, shares_parts, epoch, is_spoiled, refusal, has_noted_files }
    }

    pub fn is_usable(&self) -> bool {
        !self.is_spoiled.load(Relaxed) && self.store.is_usable()
    }

    /// An empty one with the same rules.
    pub fn afresh(&self) -> Self {
        Self::new(self.store.home.clone(), self.rules.clone(), false)
    }

    /// Stamps the files that the functions name, before they can have read them.
    pub fn note_named_files(&self) {
        self.has_noted_files.call_once(|| {
            if let Home::Cache(folder, _) = &self.store.home {
                // A function may list the folder that this one is in.
                _ = std::fs::create_dir_all(folder);
            }
            for path in &self.rules.names.files {
                let access = if Path::new(path).is_dir() { Access::Tree } else { Access::File };
                self.store.sources.note(access, path);
            }
        });
    }

    pub fn note_unseen(&self, step: &Plan, access: Access, what: &str) {
        let names_any = || self.rules.names.files.iter().any(|path| Path::new(path).exists());
        let is_unseen = access == Access::Unseen || (access == Access::Unnamed && !names_any());
        if is_unseen && self.rules.seen.contains(&step.step.uid) {
            let why = || format!("cannot tell when {} changes, since it {what}", step.label());
            self.refusal.get_or_init(|| needs_key(why()));
        }
    }

    /// `inner` is `step` itself, or a step of a dataset that its function made.
    pub fn note_draws(&self, step: &Plan, inner: &Plan) {
        let is_steady = || self.rules.steady.iter().any(|it| it.step.uid == step.step.uid);
        if !inner.is(step)
            && is_steady()
            && inner.operator.outside_randomness(inner).is_some()
            && let Err(error) = refuse_drawn(inner)
        {
            self.refusal.get_or_init(|| error);
        }
    }

    fn put(
        &self,
        positions: &[u64],
        chunk: Chunk,
        expected: Option<u64>,
        pass: &Pass,
    ) -> Result<Chunk> {
        let chunk = chunk.force();
        self.rules.steady.iter().try_for_each(refuse_drawn)?;
        self.refusal.get().cloned().map_or(Ok(()), Err)?;
        self.store.put(positions, chunk, expected, pass)
    }

    /// Publishes what is new, if it is enough. Ranks, `drop_remainder` and failed elements all leave
    /// positions that are never stored, so it cannot wait for them all.
    pub fn settle(&self) -> Result<()> {
        let store = &self.store;
        store.end_progress();
        let (Home::Cache(folder, _), Some(&len)) = (&store.home, store.len.get()) else {
            return Ok(());
        };
        let new = store.unpublished();
        let is_enough = store.is_complete() || (self.shares_parts && new >= len / SMALLEST_SHARE);
        let is_sound = !self.is_spoiled.load(Relaxed) && self.refusal.get().is_none();
        if !is_enough || (new == 0 && len > 0) || !is_sound {
            return Ok(());
        }
        if self.rules.is_current.as_ref().map_or(Ok(true), |check| check())? {
            return store.publish(Value::None);
        }
        self.is_spoiled.store(true, Relaxed);
        let folder = folder.display();
        log::warn!(
            "cache: nothing was kept in {folder}, since the data or what a function captured changed during the pass. If the function changes only its own state, such as a count of its calls, pass key="
        );
        Ok(())
    }

    /// The elements of the indexed `input` at `positions`. Each is made once, by whoever asks first.
    pub fn fetch(&self, input: &Plan, positions: &[u64], pass: &Pass, epoch: u64) -> Result<Chunk> {
        let store = &self.store;
        let previous = self.epoch.swap(epoch, Relaxed);
        if previous != epoch && previous != 0 && store.unpublished() > 0 {
            self.settle()?;
        }
        let mut places = store.places(positions);
        if places.iter().all(|place| place.is_stored()) {
            return store.read(positions, &places);
        }
        let len = input.cardinality()?.known();
        len.into_iter().for_each(|len| _ = store.len.get_or_init(|| len));
        if input.is_serial() {
            // A claim must not be held while waiting for an earlier fetch, which may need it.
            pass.wait_turn()?;
        }
        let mut made = HashMap::new();
        let mut missing = positions.to_vec();
        while let Some(&first) = missing.first() {
            store.wait_for(first)?;
            let claim = store.claim(&missing);
            if !claim.positions.is_empty() {
                let chunk =
                    self.put(&claim.positions, input.fetch(&claim.positions, pass)?, len, pass)?;
                if store.is_complete() {
                    self.settle()?;
                }
                if claim.positions == positions {
                    return Ok(chunk);
                }
                made.extend(claim.positions.iter().copied().zip(chunk.into_elements()));
            }
            places = store.places(positions);
            let lacking = positions
                .iter()
                .zip(&places)
                .filter(|(position, place)| !place.is_stored() && !made.contains_key(*position));
            missing = lacking.map(|(position, _)| *position).collect();
        }
        // An object that is asked for twice is read twice, so that each is a copy of its own.
        made.retain(|_, element| element.value.failure().is_some());
        read_around(store, positions, &made)
    }
}

/// The elements at `positions`: the `failed` ones as they are, and the others from the store.
fn read_around(store: &Store, positions: &[u64], failed: &HashMap<u64, Element>) -> Result<Chunk> {
    let sound: Vec<_> =
        positions.iter().copied().filter(|position| !failed.contains_key(position)).collect();
    let chunk = store.read(&sound, &store.places(&sound))?;
    if sound.len() == positions.len() {
        return Ok(chunk);
    }
    let mut stored = chunk.into_elements();
    let all = positions
        .iter()
        .filter_map(|position| failed.get(position).cloned().or_else(|| stored.next()));
    Ok(into_chunk(all.collect()))
}

/// A stream's elements, stored on their way through.
pub(super) struct Recording {
    pub filling: Arc<Filling>,
    ahead: ReadAhead,
    count: u64,
    /// Elements that failed, by position. They keep the store from ever being complete.
    pub failed: HashMap<u64, Element>,
}

impl Recording {
    /// Records the input of the step `plan`.
    pub fn open(filling: Arc<Filling>, plan: &Plan, pass: &Pass) -> Result<Self> {
        let input = &plan.inputs[0];
        // Asking a file for its length might build an index, which is more than an estimate is worth.
        let expected = if input.is_sequential() { None } else { input.cardinality()?.known() };
        let (plan, pass) = (plan.clone(), pass.clone());
        let pace = plan.step.input_pace.clone();
        let storing = Storing {
            input: input.open(&pass)?,
            filling: filling.clone(),
            next: 0,
            expected,
            plan,
            pass: pass.clone(),
        };
        Ok(Self {
            filling,
            ahead: ReadAhead::new(Box::new(storing), pace, &pass),
            count: 0,
            failed: HashMap::new(),
        })
    }

    /// The next elements. At the end, the store learns its length.
    pub fn next(&mut self, want: usize) -> Result<Option<Chunk>> {
        let Some(chunk) = self.ahead.chunk(want)? else {
            self.filling.store.len.get_or_init(|| self.count);
            return Ok(None);
        };
        self.failed.extend(
            chunk.column.failures().map(|(row, _)| (self.count + row as u64, chunk.get(row))),
        );
        self.count += chunk.len() as u64;
        Ok(Some(chunk))
    }
}

struct Storing {
    input: Box<dyn Stream>,
    filling: Arc<Filling>,
    next: u64,
    expected: Option<u64>,
    plan: Plan,
    pass: Pass,
}

impl Stream for Storing {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let Some(task) = self.input.next(want)? else { return Ok(None) };
        let positions = self.next..self.next + task.rows() as u64;
        self.next = positions.end;
        let (filling, expected) = (self.filling.clone(), self.expected);
        let (plan, pass) = (self.plan.clone(), self.pass.clone());
        Ok(Some(task.then(move |chunk| {
            let _span = activity::step(&plan);
            let stored = filling.put(&Vec::from_iter(positions), chunk, expected, &pass);
            stored.map_err(|error| error.in_step(plan.name))
        })))
    }
}

/// All the elements of a store whose length is known, in order or permuted.
pub(super) struct Replay {
    filling: Arc<Filling>,
    failed: Arc<HashMap<u64, Element>>,
    permutation: Option<Arc<Permutation>>,
    left: std::ops::Range<u64>,
    plan: Plan,
}

impl Replay {
    pub fn new(
        filling: Arc<Filling>,
        failed: HashMap<u64, Element>,
        key: Option<u64>,
        plan: &Plan,
    ) -> Self {
        let len = filling.store.len.get().copied().unwrap_or(0);
        let permutation = key.map(|key| Arc::new(Permutation::new(len, key)));
        Self { filling, failed: Arc::new(failed), permutation, left: 0..len, plan: plan.clone() }
    }
}

impl Stream for Replay {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let (start, rows) = (self.left.start, self.skip(want as u64)?);
        let (filling, failed) = (self.filling.clone(), self.failed.clone());
        let (permutation, plan) = (self.permutation.clone(), self.plan.clone());
        Ok((rows > 0).then(|| {
            Task::new(rows as usize, move || {
                let _span = activity::step(&plan);
                let place =
                    |position| permutation.as_ref().map_or(position, |order| order.get(position));
                let positions: Vec<_> = (start..start + rows).map(place).collect();
                read_around(&filling.store, &positions, &failed)
                    .map_err(|error| error.in_step(plan.name))
            })
        }))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let skipped = count.min(self.left.end - self.left.start);
        self.left.start += skipped;
        Ok(skipped)
    }
}

/// The filling that a step is using, which a finished recording takes the place of.
pub(super) type Current = Arc<Mutex<Option<Arc<Filling>>>>;

/// The first pass over a stream.
pub(super) struct FirstPass {
    pub recording: Recording,
    pub current: Current,
}

impl Stream for FirstPass {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if let Some(chunk) = self.recording.next(want)? {
            return Ok(Some(Task::Ready(chunk)));
        }
        let filling = &self.recording.filling;
        filling.settle()?;
        if let failures @ 1.. = self.recording.failed.len() {
            log::warn!(
                "cache: nothing was kept, since {failures} element(s) of the stream failed. To cache the rest, put ignore_errors before cache"
            );
        } else if let Some(current) = &mut *self.current.lock()
            && !current.store.is_complete()
            && current.store.home == filling.store.home
        {
            *current = filling.clone();
        }
        Ok(None)
    }
}

/// A permutation of all of a stream, which is stored first.
pub(super) struct Mixed {
    pub first: Option<FirstPass>,
    pub replay: Option<Replay>,
    pub key: u64,
    pub plan: Plan,
}

impl Mixed {
    fn replay(&mut self) -> Result<&mut Replay> {
        if let Some(first) = &mut self.first {
            while first.next(usize::MAX)?.is_some() {}
        }
        if let Some(FirstPass { recording, .. }) = self.first.take() {
            self.replay =
                Some(Replay::new(recording.filling, recording.failed, Some(self.key), &self.plan));
        }
        Ok(self.replay.as_mut().expect("it has one or the other"))
    }
}

impl Stream for Mixed {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        self.replay()?.next(want)
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        self.replay()?.skip(count)
    }
}
