//! Which pass and step each thread is working for, and where their time goes.
//!
//! Each thread keeps a ledger of its own for each pass, so that counting takes no shared lock.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use super::Run;
use super::machine::thread_cpu_time;
use crate::Plan;
use crate::sync::Mutex;

/// A step's uid, and a part of its work such as a kernel's name.
pub type Account = (u64, &'static str);

/// The account of time spent waiting for another thread.
pub const WAIT: &str = "wait";
/// The account of time spent waiting for slow storage.
pub const STORAGE: &str = "storage";

/// How many spans a traced pass records for each thread.
const MOST_EVENTS: usize = 50_000;
/// How many accounts are quicker searched than hashed.
const SEARCHED: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub time: Duration,
    /// Measured only in a traced pass, since it takes a system call.
    pub cpu: Duration,
    pub elements: u64,
}

/// One thread's work for one pass.
#[derive(Clone, Default)]
pub struct Ledger {
    /// What the thread is doing for this pass now, and since when.
    pub open: Option<(Account, Instant)>,
    /// What it is waiting for, in words, and for which step.
    pub note: Option<(u64, String)>,
    pub tallies: Vec<(Account, Tally)>,
    /// Where each account is among `tallies`, beyond the few that are searched.
    places: HashMap<(u64, usize), usize>,
    pub events: Vec<(Account, Instant, Duration)>,
    cpu_mark: Duration,
}

impl Ledger {
    pub fn tally(&mut self, account: Account) -> &mut Tally {
        // By address, which is quicker. A name that has two is summed when it is reported.
        let is_it = |(uid, name): Account| uid == account.0 && std::ptr::eq(name, account.1);
        let (len, key) = (self.tallies.len(), (account.0, account.1.as_ptr().addr()));
        let found = self.tallies.iter().take(SEARCHED).position(|(known, _)| is_it(*known));
        let index = found.unwrap_or_else(|| {
            if len < SEARCHED { len } else { *self.places.entry(key).or_insert(len) }
        });
        if index == len {
            self.tallies.push((account, Tally::default()));
        }
        &mut self.tallies[index].1
    }

    fn switch(&mut self, next: Option<Account>, traced: bool) {
        let (now, cpu_now) =
            (Instant::now(), if traced { thread_cpu_time() } else { Duration::ZERO });
        let cpu = cpu_now.saturating_sub(std::mem::replace(&mut self.cpu_mark, cpu_now));
        let Some((account, since)) =
            std::mem::replace(&mut self.open, next.map(|next| (next, now)))
        else {
            return;
        };
        let tally = self.tally(account);
        (tally.time, tally.cpu) = (tally.time + (now - since), tally.cpu + cpu);
        if traced && self.events.len() < MOST_EVENTS && now - since >= Duration::from_micros(5) {
            self.events.push((account, since, now - since));
        }
    }
}

/// The ledgers of one pass.
#[derive(Default)]
pub struct Ledgers {
    pub(super) traced: bool,
    ledgers: Mutex<Vec<(ThreadId, Arc<Mutex<Ledger>>)>>,
}

impl Ledgers {
    pub(super) fn new(traced: bool) -> Self {
        Self { traced, ledgers: Mutex::default() }
    }

    fn own(&self) -> Arc<Mutex<Ledger>> {
        let (thread, mut ledgers) = (std::thread::current().id(), self.ledgers.lock());
        let found =
            ledgers.iter().find(|(owner, _)| *owner == thread).map(|(_, ledger)| ledger.clone());
        found.unwrap_or_else(|| ledgers.push_mut((thread, Arc::default())).1.clone())
    }

    /// A copy of each thread's ledger, with its open span counted up to now.
    pub fn snapshot(&self) -> Vec<Ledger> {
        let ledgers: Vec<_> =
            self.ledgers.lock().iter().map(|(_, ledger)| ledger.clone()).collect();
        let copy = |ledger: Arc<Mutex<Ledger>>| {
            let mut copy = ledger.lock().clone();
            if let Some((account, since)) = copy.open {
                copy.tally(account).time += since.elapsed();
            }
            copy
        };
        ledgers.into_iter().map(copy).collect()
    }
}

#[derive(Default)]
struct Thread {
    serving: Option<(Arc<Run>, Arc<Mutex<Ledger>>)>,
    account: Account,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::default();
}

impl Thread {
    fn record(&self, next: Option<Account>) {
        if let Some((run, ledger)) = &self.serving {
            ledger.lock().switch(next, run.ledgers.traced);
        }
    }

    fn switch(&mut self, account: Account) -> Span {
        self.record(Some(account));
        Span(std::mem::replace(&mut self.account, account))
    }

    fn context(&self) -> Context {
        Context { run: self.serving.as_ref().map(|(run, _)| run.clone()), account: self.account }
    }

    fn swap_context(&mut self, context: Context) -> Context {
        let outer = self.context();
        self.record(None);
        self.serving = context.run.map(|run| (run.clone(), run.ledgers.own()));
        self.account = context.account;
        self.record(Some(context.account));
        outer
    }
}

/// What a thread is working for, to be carried to the threads that help it.
#[derive(Clone)]
pub struct Context {
    run: Option<Arc<Run>>,
    account: Account,
}

impl Context {
    pub fn of(run: &Arc<Run>) -> Self {
        Self { run: Some(run.clone()), account: (0, "deliver") }
    }

    pub fn current() -> Self {
        THREAD.with_borrow(Thread::context)
    }

    pub fn with_run<T>(read: impl FnOnce(&Run) -> T) -> Option<T> {
        THREAD.with_borrow(|thread| thread.serving.as_ref().map(|(run, _)| read(run)))
    }

    /// Runs `work`, which must not panic, on behalf of this context.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = THREAD.with_borrow_mut(|thread| thread.swap_context(self.clone()));
        let result = work();
        drop(THREAD.with_borrow_mut(|thread| thread.swap_context(outer)));
        result
    }
}

/// Charges time to an account until it is dropped, apart from the time of spans within it.
#[must_use]
pub struct Span(Account);

impl Drop for Span {
    fn drop(&mut self) {
        std::mem::forget(THREAD.with_borrow_mut(|thread| thread.switch(self.0)));
    }
}

/// Charges time to `name`, as a part of the current step. It costs about 100 ns.
pub fn span(name: &'static str) -> Span {
    THREAD.with_borrow_mut(|thread| thread.switch((thread.account.0, name)))
}

/// Charges time to the step that heads `plan`.
pub fn step(plan: &Plan) -> Span {
    THREAD.with_borrow_mut(|thread| {
        // Nested datasets are without number, so their steps share accounts by name.
        let is_nested =
            thread.serving.as_ref().is_some_and(|(run, _)| plan.step.uid > run.newest_step);
        thread.switch((if is_nested { NESTED } else { plan.step.uid }, plan.name))
    })
}

/// The uid under which the steps of all nested datasets are counted.
pub const NESTED: u64 = u64::MAX;

/// Counts elements that the current step has given.
pub fn count(elements: usize) {
    THREAD.with_borrow(|thread| {
        if let Some((_, ledger)) = &thread.serving {
            ledger.lock().tally(thread.account).elements += elements as u64;
        }
    });
}

/// Counts CPU time that another process has spent for the current step, if the pass is traced.
pub fn count_cpu(time: Duration) {
    THREAD.with_borrow(|thread| {
        if let Some((_, ledger)) = thread.serving.as_ref().filter(|(run, _)| run.ledgers.traced) {
            ledger.lock().tally(thread.account).cpu += time;
        }
    });
}

/// Says what the thread is waiting for, until it is dropped.
#[must_use]
pub struct Note(Option<(u64, String)>);

fn swap_note(note: impl FnOnce(u64) -> Option<(u64, String)>) -> Option<(u64, String)> {
    THREAD.with_borrow(|thread| {
        let (_, ledger) = thread.serving.as_ref()?;
        std::mem::replace(&mut ledger.lock().note, note(thread.account.0))
    })
}

/// `doing` completes "the step is ...", and is shown if the consumer has to wait long.
pub fn note(doing: String) -> Note {
    Note(swap_note(|step| Some((step, doing))))
}

impl Drop for Note {
    fn drop(&mut self) {
        swap_note(|_| self.0.take());
    }
}
