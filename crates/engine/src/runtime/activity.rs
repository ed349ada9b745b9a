//! Which pass and step each thread is working for, and where their time goes.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Run;
use crate::Plan;

/// A step's uid, and a part of its work such as a kernel's name.
pub type Account = (u64, &'static str);

#[derive(Default)]
struct Thread {
    run: Option<Arc<Run>>,
    account: Account,
    since: Option<Instant>,
    /// Time not yet added to the run's, so that spans take no lock.
    unreported: Vec<(Account, Duration)>,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::default();
}

impl Thread {
    /// Charges the time since the last switch, and returns the account that was charged.
    fn switch(&mut self, account: Account) -> Account {
        if self.run.is_some() {
            let now = Instant::now();
            let spent = self.since.replace(now).map_or(Duration::ZERO, |since| now - since);
            let is_current = |(step, name): Account| {
                step == self.account.0 && std::ptr::eq(name, self.account.1)
            };
            match self.unreported.iter_mut().find(|(account, _)| is_current(*account)) {
                Some((_, total)) => *total += spent,
                None => self.unreported.push((self.account, spent)),
            }
        }
        std::mem::replace(&mut self.account, account)
    }

    fn swap_context(&mut self, context: Context) -> Context {
        let account = self.switch(context.account);
        if let Some(run) = &self.run {
            let mut time = run.time.lock();
            self.unreported
                .drain(..)
                .for_each(|(account, spent)| *time.entry(account).or_default() += spent);
        }
        self.since = Some(Instant::now());
        Context { run: std::mem::replace(&mut self.run, context.run), account }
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
        Self { run: Some(run.clone()), account: (0, "") }
    }

    pub fn current() -> Self {
        THREAD.with_borrow(|thread| Self { run: thread.run.clone(), account: thread.account })
    }

    pub fn with_run<T>(read: impl FnOnce(&Run) -> T) -> Option<T> {
        THREAD.with_borrow(|thread| thread.run.as_deref().map(read))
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
        THREAD.with_borrow_mut(|thread| thread.switch(self.0));
    }
}

/// Charges time to `name`, as a part of the current step. It costs about 100 ns.
pub fn span(name: &'static str) -> Span {
    Span(THREAD.with_borrow_mut(|thread| thread.switch((thread.account.0, name))))
}

/// Charges time to the step that heads `plan`.
pub fn step(plan: &Plan) -> Span {
    Span(THREAD.with_borrow_mut(|thread| thread.switch((plan.step.uid, plan.name))))
}
