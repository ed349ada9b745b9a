//! Compiled functions: traces of a user's function, merged into a tree and run over whole columns.
//!
//! A front end runs the function on one real element and records a [`Trace`]: what it computed,
//! and each test that the element passed on the way. A [`Program`] runs the elements that pass
//! the same tests, and hands back the others, to be traced in their turn or interpreted.

mod arguments;
mod coded;
mod describe;
mod evaluate;
mod expect;
mod op;
mod trace;
mod tree;

pub use evaluate::{Outcome, Results};
pub use expect::{Expect, Pattern};
pub use op::{Hole, KernelCall, OnError, Op, Register};
pub use trace::Trace;
pub use tree::Program;
