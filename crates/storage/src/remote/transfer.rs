//! Receiving a file or a part of one. After a break it goes on from the last byte.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use headrace_engine::{Buffer, Error, ErrorKind, Result, limits};
use object_store::GetOptions;

use super::failure::{Failure, Patience, explain, of_cause};
use super::places::{Place, Settings};
use super::{runtime, stat_of};
use crate::stat::{Stat, changed};

/// The most that is downloaded in vain to reach a part, from a server that knows no ranges.
const MOST_PASSED_OVER: u64 = 64 << 20;

/// One version of a remote file.
#[derive(Clone)]
pub struct Object {
    pub path: Arc<str>,
    pub stat: Stat,
}

pub struct Reply {
    /// Where in the file the body starts.
    pub start: u64,
    /// The size of the whole file.
    pub size: Option<u64>,
    pub version: u64,
    pub body: BoxStream<'static, Result<Bytes, Failure>>,
}

pub struct Transfer {
    settings: Arc<Settings>,
    path: String,
    start: u64,
    position: u64,
    /// Without one, the end of the file.
    end: Option<u64>,
    /// What is known of the file, which every reply must agree with.
    size: Option<u64>,
    version: u64,
    reply: Option<Reply>,
}

impl Transfer {
    pub fn whole(settings: &Arc<Settings>, path: &str) -> Self {
        let (settings, path) = (settings.clone(), path.to_owned());
        Self {
            settings,
            path,
            start: 0,
            position: 0,
            end: None,
            size: None,
            version: 0,
            reply: None,
        }
    }

    pub fn part(settings: &Arc<Settings>, file: &Object, Range { start, end }: Range<u64>) -> Self {
        let (size, version) = (Some(file.stat.size), file.stat.version);
        Self {
            start,
            position: start,
            end: Some(end),
            size,
            version,
            ..Self::whole(settings, &file.path)
        }
    }

    fn end(&self) -> Option<u64> {
        self.end.or(self.size)
    }

    /// The next bytes, or `None` once all have come.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut patience = Patience::new(self.settings.patience());
        loop {
            match self.receive().await {
                Ok(bytes) => return Ok(bytes),
                Err(failure) => {
                    self.reply = None;
                    patience.after(failure).await?;
                }
            }
        }
    }

    async fn receive(&mut self) -> Result<Option<Bytes>, Failure> {
        loop {
            let left = self.end().map(|end| end - self.position);
            if left == Some(0) {
                return Ok(None);
            }
            let Some(reply) = &mut self.reply else {
                self.reply = Some(self.request().await?);
                continue;
            };
            let Some(mut bytes) = reply.body.try_next().await? else {
                let error = Error::new(ErrorKind::Io, "the connection closed before the end");
                return left
                    .map_or(Ok(None), |_| Err(Failure::Passing(error.remedy("Check the server"))));
            };
            let (early, count) = (self.position - reply.start, bytes.len() as u64);
            reply.start += count;
            if count > early {
                bytes.advance(early as usize);
                bytes.truncate(left.unwrap_or(u64::MAX).min(count) as usize);
                self.position += bytes.len() as u64;
                return Ok(Some(bytes));
            }
        }
    }

    async fn request(&mut self) -> Result<Reply, Failure> {
        let range = self.end().map(|end| self.position..end);
        let range = range.filter(|range| range.start > 0 || Some(range.end) != self.size);
        let reply = match self.settings.place(&self.path).await? {
            Place::Url(url) => url.get(&self.settings, range).await?,
            Place::Object(store, key) => {
                let options = GetOptions { range: range.map(Into::into), ..GetOptions::default() };
                // The store has tried again by itself, for as long as is allowed.
                let object = store.get_opts(&key, options).await.map_err(explain)?;
                let (start, stat) = (object.range.start, stat_of(&object.meta));
                let body = object.into_stream().map_err(|error| Failure::Passing(of_cause(&error)));
                Reply { start, size: Some(stat.size), version: stat.version, body: body.boxed() }
            }
        };
        let is_resized = self.size.zip(reply.size).is_some_and(|(known, found)| known != found)
            || reply.size.is_some_and(|size| size < self.position);
        if is_resized || (self.version != reply.version && self.version.min(reply.version) > 0) {
            return Err(changed().into());
        }
        if reply.start > self.position || self.start.saturating_sub(reply.start) > MOST_PASSED_OVER
        {
            let error = Error::new(ErrorKind::Io, "the server cannot send a part of a file");
            return Err(error.remedy("Read it in order, with index=False, or download it").into());
        }
        (self.size, self.version) = (self.size.or(reply.size), self.version.max(reply.version));
        Ok(reply)
    }

    pub async fn collect(mut self) -> Result<Bytes> {
        let _permit = runtime::permit().await;
        let mut piece = self.next().await?;
        let Some(end) = self.end() else {
            let mut all = Vec::new();
            while let Some(bytes) = piece {
                all.extend_from_slice(&bytes);
                limits::RECORD_BYTES.check(all.len() as u64)?;
                piece = self.next().await?;
            }
            return Ok(all.into());
        };
        let (mut buffer, mut filled) = (Buffer::new((end - self.start) as usize)?, 0);
        while let Some(bytes) = piece {
            buffer[filled..][..bytes.len()].copy_from_slice(&bytes);
            filled += bytes.len();
            piece = self.next().await?;
        }
        Ok(buffer.into_bytes())
    }
}
