//! The threads that talk to the network, and waiting for them.

use std::future::Future;
use std::pin::{Pin, pin};
use std::sync::OnceLock;
use std::task::{Context, Poll};
use std::time::Duration;

use headrace_engine::runtime::{
    PerProcess, check_cancelled, check_interrupted, default_threads, pool,
};
use headrace_engine::{Error, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::JoinHandle;

use crate::descriptors::most_requests;

fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: PerProcess<OnceLock<Result<Runtime>>> = PerProcess::new();
    let start = || {
        let threads = default_threads().div_ceil(2).min(16);
        let mut builder = Builder::new_multi_thread();
        Ok(builder.worker_threads(threads).thread_name("headrace-net").enable_all().build()?)
    };
    RUNTIME.get().get_or_init(start).as_ref().map_err(Error::clone)
}

/// Waits for a turn to make a request.
pub async fn permit() -> Option<SemaphorePermit<'static>> {
    static TURNS: PerProcess<OnceLock<Semaphore>> = PerProcess::new();
    TURNS.get().get_or_init(|| Semaphore::new(most_requests())).acquire().await.ok()
}

/// Work that is under way. Dropping it stops the work.
pub struct Job<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Job<T> {
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        Ok(Self(runtime()?.spawn(work)))
    }
}

impl<T> Future for Job<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context).map(|joined| joined.map_err(Error::internal)?)
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Waits for what the runtime is doing, until the pass is abandoned or the caller interrupted.
pub fn wait<T>(result: impl Future<Output = Result<T>>) -> Result<T> {
    const SLICE: Duration = Duration::from_millis(100);
    let (mut result, _timers) = (pin!(result), runtime()?.enter());
    if let Some(ready) = futures::FutureExt::now_or_never(&mut result) {
        return ready;
    }
    pool::blocking(|| {
        loop {
            check_cancelled()?;
            if let Ok(done) = futures::executor::block_on(tokio::time::timeout(SLICE, &mut result))
            {
                return done;
            }
            check_interrupted()?;
        }
    })
}

pub fn run<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    wait(Job::start(work)?)
}
