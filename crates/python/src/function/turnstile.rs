//! Letting one thread at a time into a function.

use std::cell::RefCell;

use headrace_engine::runtime::pool;
use headrace_engine::sync::Mutex;

thread_local! {
    static INSIDE: RefCell<Vec<*const Turnstile>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub struct Turnstile(Mutex<()>);

impl Turnstile {
    /// A thread that is inside may enter again, as when a function looks at its own dataset.
    pub fn pass<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Leave;

        impl Drop for Leave {
            fn drop(&mut self) {
                INSIDE.with_borrow_mut(Vec::pop);
            }
        }

        if INSIDE.with_borrow(|inside| inside.contains(&std::ptr::from_ref(self))) {
            return work();
        }
        let _turn = self.0.try_lock().unwrap_or_else(|| pool::waiting(|| self.0.lock()));
        INSIDE.with_borrow_mut(|inside| inside.push(self));
        let _leave = Leave;
        work()
    }
}
