//! Threads that pull streams. They are reused and never exit, so a host language can keep its
//! per-thread state on them.

use std::sync::mpsc::{Sender, channel};

use crate::sync::Mutex;

use super::PerProcess;
use crate::Result;

type Job = Box<dyn FnOnce() + Send>;

static IDLE: PerProcess<Mutex<Vec<Sender<Job>>>> = PerProcess::new();

/// Room for the longest chain of steps, and for users' code on top of it.
pub(super) const STACK_BYTES: usize = 16 << 20;

/// Runs `job`, which may block for as long as it likes, on a thread of its own.
pub fn spawn_feeder(job: impl FnOnce() + Send + 'static) -> Result<()> {
    let idle = IDLE.get().lock().pop();
    let sender = match idle {
        Some(sender) => sender,
        None => {
            let (sender, jobs) = channel::<Job>();
            let own = sender.clone();
            std::thread::Builder::new()
                .name("headrace-feed".into())
                .stack_size(STACK_BYTES)
                .spawn(move || {
                    for job in jobs {
                        job();
                        IDLE.get().lock().push(own.clone());
                    }
                })?;
            sender
        }
    };
    sender.send(Box::new(job)).map_err(|_| crate::Error::internal("a feeder thread has died"))
}
