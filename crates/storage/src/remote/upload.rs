//! Writing an object, which appears only when it is completed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use headrace_engine::{Error, ErrorKind, Result};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt};

use super::failure::explain;
use super::places::Places;
use super::runtime::{Job, permit, run, wait};
use crate::path::is_http;

const PARTS_IN_FLIGHT: usize = 4;
const MOST_PARTS: usize = 10_000;

pub struct Upload {
    store: Arc<dyn ObjectStore>,
    key: Path,
    /// A web server takes a file only in one piece.
    in_parts: bool,
    /// It never changes, since R2 refuses parts of unequal size.
    part_bytes: usize,
    pending: Vec<u8>,
    multipart: Option<Box<dyn MultipartUpload>>,
    sending: VecDeque<Job<()>>,
    parts: usize,
}

impl Upload {
    pub fn create(path: &str) -> Result<Self> {
        let (places, owned) = (Places::current(), path.to_owned());
        let part_bytes = places.settings.part_bytes();
        let (store, key) = run(async move {
            let place = places.find(&owned).await?;
            let key = Path::parse(&place.key).ok().filter(|key| key.as_ref() == place.key);
            let key = key.ok_or_else(|| {
                Error::plan("a new object's name cannot have control characters, or parts that are empty, . or ..")
            })?;
            Ok((places.uploads(&place).await?, key))
        })?;
        let (pending, sending) = Default::default();
        Ok(Self {
            store,
            key,
            in_parts: !is_http(path),
            part_bytes,
            pending,
            multipart: None,
            sending,
            parts: 0,
        })
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        loop {
            let room = self.part_bytes.saturating_sub(self.pending.len());
            let Some(fitting) = self.in_parts.then(|| bytes.split_off(..room)).flatten() else {
                self.pending.extend_from_slice(bytes);
                return Ok(());
            };
            self.pending.extend_from_slice(fitting);
            self.send_part()?;
        }
    }

    fn send_part(&mut self) -> Result<()> {
        if self.parts == MOST_PARTS {
            let message =
                format!("an object has at most 10,000 parts of {} MiB", self.part_bytes >> 20);
            return Err(Error::new(ErrorKind::Limit, message)
                .remedy("Write more shards, or raise HEADRACE_STORAGE_PART_MIB"));
        }
        self.wait_until(PARTS_IN_FLIGHT - 1)?;
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            absent => {
                let (store, key) = (self.store.clone(), self.key.clone());
                absent.insert(run(async move { store.put_multipart(&key).await.map_err(explain) })?)
            }
        };
        let part = multipart.put_part(std::mem::take(&mut self.pending).into());
        self.sending.push_back(Job::start(async move {
            let _permit = permit().await;
            part.await.map_err(explain)
        })?);
        self.parts += 1;
        Ok(())
    }

    fn wait_until(&mut self, in_flight: usize) -> Result<()> {
        self.sending.drain(..self.sending.len().saturating_sub(in_flight)).try_for_each(wait)
    }

    /// Sends all but a file that is small enough to go in one request.
    pub fn stage(&mut self) -> Result<()> {
        if self.multipart.is_some() && !self.pending.is_empty() {
            self.send_part()?;
        }
        self.wait_until(0)
    }

    pub fn publish(mut self) -> Result<()> {
        let (store, key, pending) =
            (self.store.clone(), self.key.clone(), std::mem::take(&mut self.pending));
        let multipart = self.multipart.take();
        run(async move {
            let Some(mut multipart) = multipart else {
                return store.put(&key, pending.into()).await.map(drop).map_err(explain);
            };
            let completed = multipart.complete().await.map(drop).map_err(explain);
            if completed.is_err() {
                abandon(multipart).await;
            }
            completed
        })
    }
}

/// Parts that are left behind are invisible, but are paid for.
async fn abandon(mut multipart: Box<dyn MultipartUpload>) {
    _ = tokio::time::timeout(Duration::from_secs(5), multipart.abort()).await;
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.sending.clear();
        if let Some(multipart) = self.multipart.take() {
            _ = run(async {
                abandon(multipart).await;
                Ok(())
            });
        }
    }
}
