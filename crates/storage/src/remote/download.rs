//! A remote file read in order, ahead of its reader.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use headrace_engine::Result;
use headrace_engine::sync::Mutex;
use tokio::sync::mpsc;

use super::places::Places;
use super::runtime::{Job, run, wait};
use super::transfer::{Object, Transfer};
use crate::descriptors::Lease;
use crate::path::is_http;

/// Fetched alone, since the reader may only want to see what kind of file it is.
const HEAD_BYTES: u64 = 64 << 10;
/// A bucket is asked for several parts at once, since one connection is slower than its network.
const PART_BYTES: u64 = 2 << 20;
const PARTS_IN_FLIGHT: usize = 4;

/// The rest of a file, arriving.
struct Feed {
    file: Object,
    pieces: mpsc::Receiver<Bytes>,
    job: Job<()>,
}

impl Feed {
    fn start(file: &Object, from: u64) -> Result<Self> {
        let (places, own, file) = (Places::current(), file.clone(), file.clone());
        // A web server may know no ranges, so its one connection stays open if it may.
        let (lease, size) = (is_http(&file.path).then(Lease::take).flatten(), file.stat.size);
        let (sender, pieces) = mpsc::channel(if lease.is_some() { 32 } else { 1 });
        let job = Job::start(async move {
            if let Some(_lease) = lease {
                let mut transfer = Transfer::part(&places, &file, from..size);
                while let Some(bytes) = transfer.next().await? {
                    _ = sender.send(bytes).await;
                }
                return Ok(());
            }
            let part = |start| {
                let range = start..size.min(start + PART_BYTES);
                // A job of its own goes on while this one waits for the reader.
                let job = Job::start(Transfer::part(&places, &file, range).collect());
                async { job?.await }
            };
            let starts = stream::iter((from..size).step_by(PART_BYTES as usize));
            let mut parts = starts.map(part).buffered(PARTS_IN_FLIGHT);
            while let Some(bytes) = parts.next().await {
                _ = sender.send(bytes?).await;
            }
            Ok(())
        })?;
        Ok(Self { file: own, pieces, job })
    }
}

/// A download that was started early, for whichever reader opens the file first.
#[derive(Clone, Default)]
pub struct Begun(Option<Arc<Mutex<Option<Feed>>>>);

impl Begun {
    pub fn new(file: Object) -> Self {
        Self(Some(Arc::new(Mutex::new(Feed::start(&file, 0).ok()))))
    }
}

pub struct Download {
    file: Object,
    feed: Option<Feed>,
    current: Bytes,
    /// How much has arrived, or why no more will.
    received: Result<u64>,
}

impl Download {
    pub fn open(file: Object, begun: &Begun) -> Self {
        let feed = begun.0.as_ref().and_then(|begun| begun.lock().take());
        let file = feed.as_ref().map_or(file, |feed| feed.file.clone());
        Self { file, feed, current: Bytes::new(), received: Ok(0) }
    }

    /// Whether the store says that the bytes are gzip of the file. It is known once some have come.
    pub fn is_zipped(&self) -> bool {
        self.file.is_zipped.load(Relaxed)
    }

    pub fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        let received = self.received.clone()?;
        if self.current.is_empty() && received < self.file.stat.size {
            self.current =
                self.receive(received).inspect_err(|error| self.received = Err(error.clone()))?;
            self.received = Ok(received + self.current.len() as u64);
        }
        let count = out.len().min(self.current.len());
        self.current.copy_to_slice(&mut out[..count]);
        Ok(count)
    }

    fn receive(&mut self, from: u64) -> Result<Bytes> {
        let Feed { pieces, job, .. } = match &mut self.feed {
            Some(feed) => feed,
            None if from == 0 => {
                let head = 0..self.file.stat.size.min(HEAD_BYTES);
                return run(Transfer::part(&Places::current(), &self.file, head).collect());
            }
            absent => absent.insert(Feed::start(&self.file, from)?),
        };
        wait(async {
            match pieces.recv().await {
                Some(bytes) => Ok(bytes),
                None => {
                    job.await.and(Err(headrace_engine::Error::internal("a download ended early")))
                }
            }
        })
    }
}
