//! The threads that compute.
//!
//! A pool has a fixed number of slots, and a thread computes only while it holds one. A thread
//! that waits, for storage or for another thread, lends its slot to a further thread. So slow
//! storage gets as many requests in flight as it needs, and the cores are never oversubscribed.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::sync::{Condvar, Mutex};

use super::activity::{self, Context};
use super::{PerProcess, check_cancelled, default_threads, generation, idle};
use crate::{Error, ErrorKind, Result, catch_panic};

/// How many threads of one pool may be waiting at once.
const MOST_WAITING: usize = 512;
/// How long work may stand still for want of a thread that the system refuses, while others wait.
const MOST_STARVED: Duration = Duration::from_secs(5);

thread_local! {
    /// The pool whose slot this thread holds.
    static SLOT: Cell<Option<&'static Pool>> = const { Cell::new(None) };
    /// Nanoseconds that others worked for this thread, less those that it waited.
    static CREDIT: Cell<i64> = const { Cell::new(0) };
}

pub struct Pool {
    slots: usize,
    state: Mutex<State>,
    slot_freed: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Box<dyn FnOnce() + Send>>,
    jobs: VecDeque<Arc<Job>>,
    /// Sleeping threads. The last to sleep is woken first, as its cache is warmest.
    idle: Vec<Arc<Alarm>>,
    running: usize,
    waking: usize,
    resuming: usize,
    /// New work and threads that are back from storage take slots in turns. If those always came
    /// first, no request would go out until every reply had been used.
    is_turn_of_new_work: bool,
    threads: usize,
    /// How many threads stay however long they idle, with whatever users' code keeps on them.
    kept: usize,
    /// Since when no work has been taken up because a thread could not be started, and why.
    starved: Option<(Instant, std::io::Error)>,
}

#[derive(Default)]
struct Alarm {
    bell: Condvar,
    rung: AtomicBool,
}

impl State {
    /// The slots that new work cannot have.
    fn taken(&self) -> usize {
        self.running + if self.is_turn_of_new_work { 0 } else { self.resuming }
    }

    fn has_work(&mut self) -> bool {
        while self.jobs.front().is_some_and(|job| job.next.load(Relaxed) >= job.count) {
            self.jobs.pop_front();
        }
        !self.jobs.is_empty() || !self.tasks.is_empty()
    }
}

/// The pieces of one task, which any thread may help with.
struct Job {
    /// Valid until `left` reaches zero.
    work: &'static (dyn Fn(usize) + Sync),
    count: usize,
    next: AtomicUsize,
    left: Mutex<usize>,
    done: Condvar,
    helped_nanos: AtomicU64,
    context: Context,
}

impl Job {
    fn run_one(&self, helping: bool) -> bool {
        let index = self.next.fetch_add(1, Relaxed);
        if index >= self.count {
            return false;
        }
        let _piece = Claimed(self);
        if helping {
            let ((), spent) = busy(|| self.context.enter(|| (self.work)(index)));
            self.helped_nanos.fetch_add(spent.as_nanos() as u64, Relaxed);
        } else {
            (self.work)(index);
        }
        true
    }
}

/// A piece of a job, which counts as finished once this is dropped.
struct Claimed<'a>(&'a Job);

impl Drop for Claimed<'_> {
    fn drop(&mut self) {
        let mut left = self.0.left.lock();
        *left -= 1;
        if *left == 0 {
            self.0.done.notify_one();
        }
    }
}

/// Keeps a job's closure borrowed until no thread can call it, even if the lender unwinds.
struct Loan<'a>(&'static Pool, &'a Arc<Job>);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let Self(pool, job) = *self;
        let unclaimed = job.count.saturating_sub(job.next.swap(job.count, Relaxed));
        let mut left = job.left.lock();
        *left -= unclaimed;
        job.done.wait_while(&mut left, |left| *left > 0);
        drop(left);
        // The job holds its pass, which must not live on in an idle pool.
        pool.state.lock().jobs.retain(|queued| !Arc::ptr_eq(queued, job));
    }
}

impl Pool {
    fn new(slots: usize) -> &'static Self {
        let state = Mutex::new(State { kept: slots, ..State::default() });
        Box::leak(Box::new(Self { slots, state, slot_freed: Condvar::new() }))
    }

    /// The pool that all passes with this number of threads share.
    pub fn shared(slots: usize) -> &'static Self {
        static POOLS: PerProcess<Mutex<Vec<&'static Pool>>> = PerProcess::new();
        let mut pools = POOLS.get().lock();
        let found = pools.iter().copied().find(|pool| pool.slots == slots);
        found.unwrap_or_else(|| *pools.push_mut(Self::new(slots)))
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    /// Whether a slot is going unused for want of work.
    pub(super) fn is_underused(&self) -> bool {
        let mut state = self.state.lock();
        state.running + state.waking + state.resuming < self.slots && !state.has_work()
    }

    /// Queues a task, which must not panic. Tasks start in the order given.
    pub(super) fn spawn(&'static self, task: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        state.tasks.push_back(Box::new(task));
        self.wake_one(&mut state);
    }

    /// Fails if queued work will never run, since no thread can be started for it. Those who wait
    /// for a task call it now and then, which also tries again.
    pub(crate) fn check_staffed(&'static self) -> Result<()> {
        let mut state = self.state.lock();
        if state.starved.is_none() {
            return Ok(());
        }
        self.wake_one(&mut state);
        let is_stuck = state.running + state.waking + state.resuming == 0 && state.has_work();
        match &state.starved {
            Some((since, error))
                if is_stuck && (state.threads == 0 || since.elapsed() > MOST_STARVED) =>
            {
                Err(no_thread(error))
            }
            _ => Ok(()),
        }
    }

    /// Wakes a thread that is back from storage, if a slot is left for it.
    fn offer_slot(&self, state: &State) {
        if state.resuming > 0 && state.running + state.waking < self.slots {
            self.slot_freed.notify_one();
        }
    }

    fn pass_on_slot(&'static self, state: &mut State) {
        self.wake_one(state);
        self.offer_slot(state);
    }

    fn wake_one(&'static self, state: &mut State) {
        if state.taken() + state.waking >= self.slots || !state.has_work() {
            return;
        }
        if let Some(sleeper) = state.idle.pop() {
            state.waking += 1;
            sleeper.rung.store(true, Relaxed);
            sleeper.bell.notify_one();
        } else if state.threads < self.slots + MOST_WAITING {
            match idle::spawn("headrace", || self.work()) {
                Ok(()) => (state.waking, state.threads) = (state.waking + 1, state.threads + 1),
                Err(error) => _ = state.starved.get_or_insert_with(|| (Instant::now(), error)),
            }
        }
    }

    fn work(&'static self) {
        let alarm = Arc::new(Alarm::default());
        SLOT.set(Some(self));
        let mut state = self.state.lock();
        loop {
            state.waking -= 1;
            while state.taken() < self.slots && state.has_work() {
                // Finishing the oldest task comes before starting another.
                let job = state.jobs.front().cloned();
                let task = if job.is_none() { state.tasks.pop_front() } else { None };
                (state.running, state.is_turn_of_new_work) = (state.running + 1, false);
                state.starved = None;
                self.pass_on_slot(&mut state);
                drop(state);
                if let Some(job) = job {
                    job.run_one(true);
                } else if let Some(task) = task {
                    task();
                }
                state = self.state.lock();
                state.running -= 1;
            }
            self.offer_slot(&state);
            state.idle.push(alarm.clone());
            while !alarm.rung.swap(false, Relaxed) {
                let is_unused = alarm.bell.wait_for(&mut state, idle::KEPT_FOR);
                if is_unused && !alarm.rung.load(Relaxed) && state.threads > state.kept {
                    state.idle.retain(|sleeper| !Arc::ptr_eq(sleeper, &alarm));
                    state.threads -= 1;
                    return;
                }
            }
        }
    }

    fn map<T: Send, R: Send>(
        &'static self,
        items: Vec<T>,
        take_part: bool,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Vec<Result<R>> {
        let cells: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
        let run = |index: usize| {
            let mut cell = cells[index].lock();
            cell.1 = cell
                .0
                .take()
                .map(|item| catch_panic(|| check_cancelled().and_then(|()| work(item))));
        };
        let job = Arc::new(Job {
            // SAFETY: `work` is called only for a claimed index, and the `Loan` below, which is
            // dropped before `run`, waits for those and lets no other be claimed.
            work: unsafe {
                std::mem::transmute::<&(dyn Fn(usize) + Sync), &'static (dyn Fn(usize) + Sync)>(
                    &run,
                )
            },
            count: cells.len(),
            next: AtomicUsize::new(0),
            left: Mutex::new(cells.len()),
            done: Condvar::new(),
            helped_nanos: AtomicU64::new(0),
            context: Context::current(),
        });
        let loan = Loan(self, &job);
        let mut state = self.state.lock();
        state.jobs.push_back(job.clone());
        self.wake_one(&mut state);
        let take_part = take_part || state.threads == 0;
        drop(state);
        while take_part && job.run_one(false) {}
        // Lending the slot and getting it back would idle a core for longer than this.
        let since = Instant::now();
        while take_part && *job.left.lock() > 0 && since.elapsed() < Duration::from_micros(200) {
            std::thread::yield_now();
        }
        discount(since.elapsed());
        if *job.left.lock() > 0 {
            waiting(|| job.done.wait_while(&mut job.left.lock(), |left| *left > 0));
        }
        drop(loan);
        CREDIT.set(CREDIT.get() + job.helped_nanos.load(Relaxed) as i64);
        let unfinished = || Err(Error::internal("a piece was never run"));
        cells.into_iter().map(|cell| cell.into_inner().1.unwrap_or_else(unfinished)).collect()
    }
}

/// The error for a thread that the system refused. It is no fault of any element.
pub(super) fn no_thread(error: &std::io::Error) -> Error {
    Error::new(ErrorKind::Memory, format!("cannot start a thread: {error}"))
        .remedy("Raise the limit on processes or on memory (ulimit -u, ulimit -v, pids.max)")
}

/// Applies `work` to every item, with the help of any threads that are free. Results keep their order.
pub fn map<T: Send, R: Send>(
    items: Vec<T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Vec<Result<R>> {
    if items.len() <= 1 {
        return items.into_iter().map(work).collect();
    }
    let pool = Context::with_run(|run| run.pool).unwrap_or_else(|| Pool::shared(default_threads()));
    pool.map(items, true, work)
}

/// Threads of its own for a function whose calls may wait. They are passed on when it is dropped.
pub struct Lease(&'static Pool, u32);

static UNLEASED: PerProcess<Mutex<Vec<&'static Pool>>> = PerProcess::new();

impl Lease {
    pub fn new(threads: usize) -> Self {
        let mut free = UNLEASED.get().lock();
        let found =
            free.iter().position(|pool| pool.slots == threads).map(|index| free.swap_remove(index));
        let pool = found.unwrap_or_else(|| Pool::new(threads));
        pool.state.lock().kept = threads;
        Self(pool, generation())
    }

    /// False in the child of a fork, where the threads do not exist.
    pub fn is_alive(&self) -> bool {
        self.1 == generation()
    }

    /// Like [`map`], on these threads alone, or on the caller's if none can be started.
    pub fn map<T: Send, R: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Vec<Result<R>> {
        self.0.map(items, false, work)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.is_alive() {
            self.0.state.lock().kept = 0;
            UNLEASED.get().lock().push(self.0);
        }
    }
}

/// Runs `wait`, which waits for another thread, without holding a compute slot.
pub fn waiting<T>(wait: impl FnOnce() -> T) -> T {
    without_slot(activity::WAIT, Duration::ZERO, wait)
}

/// Runs `wait`, which waits for slow storage, without holding a compute slot.
pub fn blocking<T>(wait: impl FnOnce() -> T) -> T {
    // The wait for a slot is bounded, since the slots' holders may need a lock that this thread holds.
    without_slot(activity::STORAGE, Duration::from_millis(200), wait)
}

fn without_slot<T>(name: &'static str, patience: Duration, wait: impl FnOnce() -> T) -> T {
    struct Away(Option<&'static Pool>, Duration, Instant, i64);

    impl Drop for Away {
        fn drop(&mut self) {
            if let Some(pool) = self.0 {
                let mut state = pool.state.lock();
                state.resuming += 1;
                pool.slot_freed.wait_while_for(
                    &mut state,
                    |state| state.running >= pool.slots,
                    self.1,
                );
                (state.resuming, state.running) = (state.resuming - 1, state.running + 1);
                state.is_turn_of_new_work = true;
                pool.pass_on_slot(&mut state);
            }
            SLOT.set(self.0);
            CREDIT.set(self.3 - self.2.elapsed().as_nanos() as i64);
        }
    }

    let _span = activity::span(name);
    let away = Away(SLOT.take(), patience, Instant::now(), CREDIT.get());
    if let Some(pool) = away.0 {
        let mut state = pool.state.lock();
        (state.running, state.is_turn_of_new_work) = (state.running - 1, true);
        pool.pass_on_slot(&mut state);
    }
    wait()
}

/// Runs `work` and measures its computing: time that helpers gave counts, and waiting does not.
pub fn busy<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let (start, credit) = (Instant::now(), CREDIT.get());
    let result = work();
    let nanos = start.elapsed().as_nanos() as i64 + CREDIT.get() - credit;
    (result, Duration::from_nanos(nanos.max(0) as u64))
}

/// Leaves `time` out of what [`busy`] is measuring, so that such work is cut into larger pieces.
pub fn discount(time: Duration) {
    CREDIT.set(CREDIT.get() - time.as_nanos() as i64);
}
