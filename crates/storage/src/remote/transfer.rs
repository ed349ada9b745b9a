//! Receiving a file or a part of one. After a break it goes on from the last byte.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use headrace_engine::{Buffer, Error, ErrorKind, Result, limits};
use http::Method;

use super::failure::{Failure, Patience, bad_reply};
use super::places::Places;
use super::reply::{Reply, wrong_length};
use super::request::Route;
use super::runtime;
use crate::stat::{Stat, changed};

/// The most that is downloaded in vain to reach a part, from a server that knows no ranges.
const MOST_PASSED_OVER: u64 = 64 << 20;

/// One version of a remote file.
#[derive(Clone)]
pub struct Object {
    pub path: Arc<str>,
    pub stat: Stat,
    /// Set by a reply that [is zipped](Reply::is_zipped).
    pub is_zipped: Arc<AtomicBool>,
}

pub struct Transfer {
    places: Arc<Places>,
    path: Arc<str>,
    /// The version that a part is of.
    stat: Option<Stat>,
    pub is_zipped: Arc<AtomicBool>,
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
    pub fn whole(places: &Arc<Places>, path: Arc<str>) -> Self {
        Self {
            places: places.clone(),
            path,
            stat: None,
            is_zipped: Arc::default(),
            start: 0,
            position: 0,
            end: None,
            size: None,
            version: 0,
            reply: None,
        }
    }

    pub fn part(places: &Arc<Places>, file: &Object, Range { start, end }: Range<u64>) -> Self {
        Self {
            stat: Some(file.stat),
            is_zipped: file.is_zipped.clone(),
            start,
            position: start,
            end: Some(end),
            size: Some(file.stat.size),
            version: file.stat.version,
            ..Self::whole(places, file.path.clone())
        }
    }

    fn end(&self) -> Option<u64> {
        self.end.or(self.size)
    }

    /// The next bytes, or `None` once all have come.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut patience = Patience::new(self.places.settings.patience());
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
                let short = bad_reply("the server sent fewer bytes than it stated");
                return left.or(reply.end).map_or(Ok(None), |_| Err(Failure::Passing(short)));
            };
            let (early, count) = (self.position - reply.start, bytes.len() as u64);
            reply.start += count;
            // The last bytes are held back until it is sure that they are the last.
            let has_ended = reply.end.is_some_and(|end| reply.start >= end);
            if has_ended
                && (reply.end < Some(reply.start) || reply.body.try_next().await?.is_some())
            {
                return Err(wrong_length());
            }
            if count > early {
                // A server may send less than was asked for, if it says so.
                self.reply.take_if(|_| has_ended && left.is_some());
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
        let place = self.places.find(&self.path).await?;
        let (store, url) = (&*place.store, place.store.url(&place.key)?);
        let (route, response) = match self.stat {
            Some(stat) => self.places.redirects.get(store, (url, stat), range).await?,
            None => {
                let mut route = Route::to(url);
                let response = route.send(store, Method::GET, range).await?;
                (route, response)
            }
        };
        if response.status() == 416 {
            return Err(changed().into());
        }
        let mut reply = Reply::new(store, &route, response).await?;
        let is_resized = self.size.zip(reply.size).is_some_and(|(known, found)| known != found)
            || reply.size.is_some_and(|size| size < self.position);
        if is_resized || (self.version != reply.version && self.version.min(reply.version) > 0) {
            return Err(changed().into());
        }
        if reply.start > self.position || self.start.saturating_sub(reply.start) > MOST_PASSED_OVER
        {
            let error = Error::new(ErrorKind::Io, "the server cannot send a part of a file");
            let remedy = "Read it in order, with index=False, or download it";
            return Err(error.outage().remedy(remedy).into());
        }
        (self.size, self.version) = (self.size.or(reply.size), self.version.max(reply.version));
        reply.end = reply.end.or(self.size);
        self.is_zipped.fetch_or(reply.is_zipped, Relaxed);
        Ok(reply)
    }

    /// Like [`Transfer::collect`], for a reader that takes the bytes to be those of the file.
    pub async fn collect_in_place(self) -> Result<Bytes> {
        let is_zipped = self.is_zipped.clone();
        let bytes = self.collect().await?;
        if is_zipped.load(Relaxed) {
            return Err(Error::plan(
                "it has Content-Encoding: gzip, so it cannot be read in parts",
            )
            .remedy("Upload it again without that encoding"));
        }
        Ok(bytes)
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
