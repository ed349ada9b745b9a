//! What runs a plan: threads, read-ahead and their budgets.

pub mod activity;
mod cgroup;
mod elements;
mod feeders;
pub(crate) mod idle;
mod interrupts;
mod machine;
mod pace;
mod pass;
mod per_process;
pub mod pool;
mod positions;
mod read_ahead;
mod stream;

pub use elements::{ElementStream, Elements, by_element};
pub use feeders::spawn_feeder;
pub use idle::on_retirement;
pub use interrupts::{check_interrupted, with_interrupts};
pub use machine::{default_threads, memory_limit};
pub use pace::Pace;
pub use pass::{Options, Pass, Purpose, Run, check_cancelled};
pub use per_process::{PerProcess, generation};
pub use positions::Positions;
pub use read_ahead::ReadAhead;
pub use stream::{Empty, Stream, Task, replay, take_tasks};
