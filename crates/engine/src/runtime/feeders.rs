//! Threads that pull streams. They are reused, and retire when no work has come for a while.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::{PerProcess, idle};
use crate::sync::Mutex;
use crate::{Error, Result};

type Job = Box<dyn FnOnce() + Send>;

/// The last to finish is used first, so that those which are not needed retire.
static IDLE: PerProcess<Mutex<Vec<Arc<Sender<Job>>>>> = PerProcess::new();

/// Runs `job`, which may block for as long as it likes, on a thread of its own.
pub fn spawn_feeder(job: impl FnOnce() + Send + 'static) -> Result<()> {
    let idle = IDLE.get().lock().pop();
    let sender = match idle {
        Some(sender) => sender,
        None => {
            let (sender, jobs) = channel();
            let sender = Arc::new(sender);
            let own = sender.clone();
            idle::spawn("headrace-feed", move || serve(&jobs, &own))
                .map_err(|error| super::pool::no_thread(&error))?;
            sender
        }
    };
    sender.send(Box::new(job)).map_err(|_| Error::internal("a feeder thread has died"))
}

fn serve(jobs: &Receiver<Job>, own: &Arc<Sender<Job>>) {
    loop {
        if let Ok(job) = jobs.recv_timeout(idle::KEPT_FOR) {
            job();
            IDLE.get().lock().push(own.clone());
            continue;
        }
        // If it is no longer listed, a job is on its way.
        let mut idle = IDLE.get().lock();
        if let Some(index) = idle.iter().position(|other| Arc::ptr_eq(other, own)) {
            idle.remove(index);
            return;
        }
    }
}
