//! Plain web servers. Reads use the URL exactly as it is given, since it may be signed, and ask
//! for nothing that a simple server lacks: no `HEAD`, ranges, ETag or length.

use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt};
use headrace_engine::{Error, ErrorKind, Result};
use object_store::client::{HttpRequest, HttpRequestBody, HttpResponse};
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;

use super::failure::{Failure, Patience, explain};
use super::places::{Manner, Settings, Store, bad_key};
use super::transfer::Reply;
use super::version_of;
use crate::stat::Stat;

pub struct Url {
    /// Without the user and password, which are in `headers`.
    url: url::Url,
    headers: HeaderMap,
}

fn bad_url(why: impl std::fmt::Display) -> Error {
    Error::plan(format!("not a valid URL: {why}"))
}

fn header<'a>(response: &'a HttpResponse, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

impl Url {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut url, mut headers) = (url::Url::parse(text).map_err(bad_url)?, HeaderMap::new());
        if !url.username().is_empty() || url.password().is_some() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let login = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
            let mut value = HeaderValue::try_from(format!("Basic {login}")).map_err(bad_url)?;
            value.set_sensitive(true);
            headers.insert("authorization", value);
            _ = (url.set_username(""), url.set_password(None));
        }
        Ok(Self { url, headers })
    }

    /// A store for listing and writing, and the key in it.
    pub fn web_dav(mut self, manner: Manner) -> Result<(Store, Path)> {
        let key = Path::from_url_path(self.url.path()).map_err(|_| bad_key())?;
        self.url.set_path("");
        let options = manner.options.with_default_headers(self.headers);
        let builder = HttpBuilder::new().with_url(self.url).with_client_options(options);
        Ok((Arc::new(builder.with_retry(manner.retry).build().map_err(explain)?), key))
    }

    async fn send(
        &self,
        settings: &Settings,
        method: &str,
        range: Option<Range<u64>>,
    ) -> Result<HttpResponse, Failure> {
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = method.parse().map_err(Error::internal)?;
        *request.uri_mut() = self.url.as_str().parse().map_err(bad_url)?;
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().insert("accept-encoding", HeaderValue::from_static("identity"));
        if let Some(Range { start, end }) = range {
            let value = HeaderValue::try_from(format!("bytes={start}-{}", end - 1));
            request.headers_mut().insert("range", value.map_err(Error::internal)?);
        }
        Ok(settings.http().await?.execute(request).await?)
    }

    /// The reply may start before `range` and go on after it.
    pub async fn get(
        &self,
        settings: &Settings,
        range: Option<Range<u64>>,
    ) -> Result<Reply, Failure> {
        reply(self.send(settings, "GET", range).await?)
    }

    pub async fn stat(&self, settings: &Settings) -> Result<Stat> {
        let mut patience = Patience::new(settings.patience());
        loop {
            match self.try_stat(settings).await {
                Ok(stat) => return Ok(stat),
                Err(failure) => patience.after(failure).await?,
            }
        }
    }

    async fn try_stat(&self, settings: &Settings) -> Result<Stat, Failure> {
        let stat = |size, version| Ok(Stat { size, version, touched: 0 });
        // A signature for GET does not cover HEAD.
        if self.url.query().is_none()
            && let Ok(Reply { size: Some(size @ 1..), version, .. }) =
                reply(self.send(settings, "HEAD", None).await?)
        {
            return stat(size, version);
        }
        let response = self.send(settings, "GET", Some(0..1)).await?;
        // Only an empty file has no first byte.
        if response.status() == 416 {
            return stat(0, 0);
        }
        let is_partial = response.status() == 206;
        let Reply { size, version, body, .. } = reply(response)?;
        if let Some(size) = size {
            return stat(size, version);
        }
        let body = if is_partial { self.get(settings, None).await?.body } else { body };
        stat(body.try_fold(0, async |size, bytes| Ok(size + bytes.len() as u64)).await?, version)
    }
}

fn reply(response: HttpResponse) -> Result<Reply, Failure> {
    let (start, size) = match response.status().as_u16() {
        200 => (0, header(&response, "content-length").and_then(|length| length.parse().ok())),
        206 => {
            let parts = header(&response, "content-range").and_then(|range| {
                let (start, rest) = range.strip_prefix("bytes ")?.split_once('-')?;
                Some((start.parse().ok()?, rest.split_once('/')?.1.parse().ok()))
            });
            parts.ok_or_else(|| {
                Error::new(ErrorKind::Io, "the server did not say which bytes it sent")
            })?
        }
        status => return Err(Failure::of_status(status)),
    };
    let version = version_of(header(&response, "etag").or(header(&response, "last-modified")));
    Ok(Reply { start, size, version, body: response.into_body().bytes_stream().err_into().boxed() })
}
