//! What a reply says of a file, and finding that out. Nothing is asked for that a simple server
//! lacks: it needs no `HEAD`, ranges, ETag or length.

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use headrace_engine::Result;
use http::Method;
use object_store::client::HttpResponse;
use url::Url;

use super::failure::{Failure, bad_reply};
use super::request::{Route, accept};
use super::store::{Store, header};
use crate::stat::Stat;

pub struct Reply {
    /// Where in the file the rest of the body starts.
    pub start: u64,
    /// Where in the file the body is said to end.
    pub end: Option<u64>,
    /// The size of the whole file.
    pub size: Option<u64>,
    pub version: u64,
    /// See [`Store::unzips`].
    pub is_zipped: bool,
    pub body: BoxStream<'static, Result<Bytes, Failure>>,
}

pub fn wrong_length() -> Failure {
    bad_reply("the server sent another number of bytes than it stated").into()
}

/// The start, the end and the file's size, from `bytes 0-9/100`.
fn content_range(text: &str) -> Option<(u64, u64, Option<u64>)> {
    let (range, size) = text.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    let (start, end) = (first.parse().ok()?, last.parse::<u64>().ok()?.checked_add(1)?);
    let size = size.parse().ok();
    (start < end && size.is_none_or(|size| end <= size)).then_some((start, end, size))
}

impl Reply {
    pub async fn new(
        store: &dyn Store,
        route: &Route,
        response: HttpResponse,
    ) -> Result<Self, Failure> {
        let response = accept(store, response).await?;
        let header = |name| header(response.headers(), name);
        let length = header("content-length").and_then(|length| length.parse().ok());
        // Some servers, such as rclone's, send a part of a file with the status of a whole one.
        let (start, end, size) = match header("content-range").and_then(content_range) {
            Some((start, end, _)) if length.is_some_and(|length| length != end - start) => {
                return Err(wrong_length());
            }
            Some((start, end, size)) => (start, Some(end), size),
            None if response.status() == 200 => (0, length, length),
            None => return Err(bad_reply("the server did not say which bytes it sent").into()),
        };
        let is_zipped = store.unzips() && header("content-encoding") == Some("gzip");
        let version = route.version(store, &response);
        let body = response.into_body().bytes_stream().err_into().boxed();
        Ok(Self { start, end, size, version, is_zipped, body })
    }
}

pub async fn stat(store: &dyn Store, url: &Url, is_web: bool) -> Result<Stat, Failure> {
    let stat = |size, version| Ok(Stat { size, version, touched: 0 });
    // A signature for GET does not cover HEAD.
    if url.query().is_none() {
        let mut route = Route::to(url.clone());
        let response = route.send(store, Method::HEAD, None).await?;
        match Reply::new(store, &route, response).await {
            Ok(Reply { size: Some(size), version, .. }) if size > 0 || !is_web => {
                return stat(size, version);
            }
            Err(failure) if !is_web => return Err(failure),
            _ => {}
        }
    }
    let mut route = Route::to(url.clone());
    let response = route.send(store, Method::GET, Some(0..1)).await?;
    // Only an empty file has no first byte.
    if response.status() == 416 {
        return stat(0, 0);
    }
    let Reply { size, end, version, mut body, .. } = Reply::new(store, &route, response).await?;
    if let Some(size) = size {
        return stat(size, version);
    }
    if end.is_some() {
        let response = route.send(store, Method::GET, None).await?;
        body = Reply::new(store, &route, response).await?.body;
    }
    stat(body.try_fold(0, async |size, bytes| Ok(size + bytes.len() as u64)).await?, version)
}
