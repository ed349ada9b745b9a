//! The standard library's locks, without poisoning: panics are caught and reported as errors.
//!
//! `parking_lot` will not do. Its table of waiting threads points into their stacks, which the
//! child of a fork reuses.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{self, PoisonError, TryLockError};
use std::time::{Duration, Instant};

#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

/// The inner guard is absent only within the methods that give the lock up for a while.
pub struct MutexGuard<'a, T>(Option<sync::MutexGuard<'a, T>>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard(Some(self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(MutexGuard(Some(guard))),
            Err(TryLockError::Poisoned(poisoned)) => Some(MutexGuard(Some(poisoned.into_inner()))),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("locked")
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("locked")
    }
}

/// A lock that no thread holds at a fork, so that the child can use what it guards.
///
/// All of them share one gate, which a fork waits for. So hold one only for a moment, never two at
/// once, and run no users' code under it.
#[derive(Debug, Default)]
pub struct ForkSafe<T>(Mutex<T>);

/// The fields are released in this order.
pub struct ForkSafeGuard<'a, T> {
    value: MutexGuard<'a, T>,
    _gate: MutexGuard<'static, ()>,
}

static GATE: Mutex<()> = Mutex::new(());

#[cfg(unix)]
fn close_gate_at_forks() {
    thread_local! {
        static HELD: std::cell::Cell<Option<MutexGuard<'static, ()>>> =
            const { std::cell::Cell::new(None) };
    }
    extern "C" fn before() {
        _ = HELD.try_with(|held| held.set(Some(GATE.lock())));
    }
    extern "C" fn after() {
        _ = HELD.try_with(std::cell::Cell::take);
    }
    static WATCH: sync::Once = sync::Once::new();
    // SAFETY: the handlers only take and release a lock, on the thread that forks.
    WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) });
}

impl<T> ForkSafe<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> ForkSafeGuard<'_, T> {
        #[cfg(unix)]
        close_gate_at_forks();
        let _gate = GATE.lock();
        ForkSafeGuard { value: self.0.lock(), _gate }
    }
}

impl<T> Deref for ForkSafeGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for ForkSafeGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

#[derive(Debug, Default)]
pub struct RwLock<T>(sync::RwLock<T>);

impl<T> RwLock<T> {
    pub const fn new(value: T) -> Self {
        Self(sync::RwLock::new(value))
    }

    pub fn read(&self) -> sync::RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_read(&self) -> Option<sync::RwLockReadGuard<'_, T>> {
        self.0.try_read().ok()
    }

    pub fn write(&self) -> sync::RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Only the `wait_while` methods are free of spurious wake-ups.
#[derive(Debug, Default)]
pub struct Condvar {
    inner: sync::Condvar,
    /// Changed under the lock. With none, a notification needs no system call.
    waiters: AtomicUsize,
}

impl Condvar {
    pub const fn new() -> Self {
        Self { inner: sync::Condvar::new(), waiters: AtomicUsize::new(0) }
    }

    pub fn notify_one(&self) {
        if self.waiters.load(Relaxed) > 0 {
            self.inner.notify_one();
        }
    }

    pub fn notify_all(&self) {
        if self.waiters.load(Relaxed) > 0 {
            self.inner.notify_all();
        }
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        self.wait_for(guard, Duration::MAX);
    }

    /// Returns whether the time ran out.
    pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, timeout: Duration) -> bool {
        self.waiters.fetch_add(1, Relaxed);
        let woken = self.inner.wait_timeout(guard.0.take().expect("locked"), timeout);
        let (held, result) = woken.unwrap_or_else(PoisonError::into_inner);
        guard.0 = Some(held);
        self.waiters.fetch_sub(1, Relaxed);
        result.timed_out()
    }

    pub fn wait_while<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: impl FnMut(&mut T) -> bool,
    ) {
        self.wait_while_for(guard, condition, Duration::MAX);
    }

    pub fn wait_while_for<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
        timeout: Duration,
    ) {
        let start = Instant::now();
        while condition(guard) && start.elapsed() < timeout {
            self.wait_for(guard, timeout.saturating_sub(start.elapsed()));
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// Whether `is_free` holds in the child of a fork that begins while another thread is in `hold`.
    fn in_child(hold: impl FnOnce(&dyn Fn()) + Send, is_free: impl FnOnce() -> bool) -> bool {
        let (held, is_held) = sync::mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                hold(&|| {
                    held.send(()).unwrap();
                    std::thread::sleep(Duration::from_millis(300));
                });
            });
            is_held.recv().unwrap();
            let mut status = 0;
            // SAFETY: the child only tries locks and exits, and `status` outlives the wait.
            unsafe {
                match libc::fork() {
                    0 => libc::_exit(i32::from(!is_free())),
                    child => libc::waitpid(child, &raw mut status, 0),
                };
            }
            status == 0
        })
    }

    #[test]
    fn a_fork_waits_for_a_fork_safe_lock() {
        let safe = ForkSafe::new(0);
        let hold = |pause: &dyn Fn()| {
            let mut value = safe.lock();
            pause();
            *value = 1;
        };
        let is_done = || safe.0.try_lock().is_some_and(|value| *value == 1);
        assert!(in_child(hold, || GATE.try_lock().is_some() && is_done()));
    }
}
