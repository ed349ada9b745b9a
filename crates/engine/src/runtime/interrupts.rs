//! Letting a host language end a wait on one of its own threads, as for Ctrl-C.

use std::cell::Cell;

use crate::Result;

type Check = fn() -> Result<()>;

thread_local! {
    static CHECK: Cell<Option<Check>> = const { Cell::new(None) };
}

/// Runs `work`, which must not panic. Its long waits call `check` now and then, and end with its error.
pub fn with_interrupts<T>(check: Check, work: impl FnOnce() -> T) -> T {
    let outer = CHECK.replace(Some(check));
    let result = work();
    CHECK.set(outer);
    result
}

/// For a wait that has lasted some time, since the check may be costly.
pub fn check_interrupted() -> Result<()> {
    CHECK.get().map_or(Ok(()), |check| check())
}
