//! One request to a store, through its redirects.

use std::ops::Range;

use futures::StreamExt;
use headrace_engine::{Error, ErrorKind, Result};
use http::{HeaderValue, Method};
use object_store::client::{HttpRequest, HttpRequestBody, HttpResponse, HttpService};
use url::Url;

use super::failure::{Failure, code_in};
use super::store::{Store, bad_url, header, version_of};

const MOST_REDIRECTS: usize = 10;

/// Where a request goes.
#[derive(Clone)]
pub struct Route {
    /// The store's own URL. Only its host is shown credentials.
    home: Url,
    /// Where redirects have led.
    target: Option<Url>,
    /// The version that a redirect gave.
    linked: Option<u64>,
}

impl Route {
    pub fn to(home: Url) -> Self {
        Self { home, target: None, linked: None }
    }

    pub fn is_redirected(&self) -> bool {
        self.target.is_some()
    }

    fn url(&self) -> &Url {
        self.target.as_ref().unwrap_or(&self.home)
    }

    fn is_home(&self) -> bool {
        self.target.as_ref().is_none_or(|target| target.origin() == self.home.origin())
    }

    /// The final reply, of whatever status. The route is left where that came from.
    pub async fn send(
        &mut self,
        store: &dyn Store,
        method: Method,
        range: Option<Range<u64>>,
    ) -> Result<HttpResponse, Failure> {
        for _ in 0..=MOST_REDIRECTS {
            let response = self.ask(store, method.clone(), range.clone()).await?;
            let linked = store.linked_version().and_then(|name| header(response.headers(), name));
            self.linked = self.linked.or(linked.map(|tag| version_of(Some(tag))));
            match header(response.headers(), "location") {
                Some(location) if response.status().is_redirection() => {
                    self.target = Some(self.url().join(location).map_err(|_| bad_redirect())?);
                }
                _ => return Ok(response),
            }
        }
        Err(bad_redirect().into())
    }

    async fn ask(
        &self,
        store: &dyn Store,
        method: Method,
        range: Option<Range<u64>>,
    ) -> Result<HttpResponse, Failure> {
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = method;
        *request.uri_mut() = self.url().as_str().parse().map_err(bad_url)?;
        if let Some(Range { start, end }) = range {
            let value = HeaderValue::try_from(format!("bytes={start}-{}", end - 1));
            request.headers_mut().insert("range", value.map_err(Error::internal)?);
        }
        // Proxies rewrite this header, so it is added after signing.
        let send = |mut request: HttpRequest| {
            let encoding = if store.unzips() { "gzip" } else { "identity" };
            request.headers_mut().insert("accept-encoding", HeaderValue::from_static(encoding));
            store.client().call(request)
        };
        if !self.is_home() || store.sign(&mut request, false).await? {
            return Ok(send(request).await?);
        }
        let response = send(request.clone()).await?;
        let is_refused = matches!(response.status().as_u16(), 401 | 403 | 409);
        if is_refused && store.sign(&mut request, true).await? {
            return Ok(send(request).await?);
        }
        Ok(response)
    }

    /// The version of the file that the final reply is of.
    pub fn version(&self, store: &dyn Store, response: &HttpResponse) -> u64 {
        let header = |name| header(response.headers(), name);
        match self.linked {
            Some(linked) => linked,
            None if store.linked_version().is_some() && !self.is_home() => 0,
            None => version_of(header("etag").or(header("last-modified"))),
        }
    }
}

fn bad_redirect() -> Error {
    Error::new(ErrorKind::Io, "the server's redirects lead nowhere").remedy("Check the address")
}

/// The reply, if it tells of success.
pub async fn accept(store: &dyn Store, response: HttpResponse) -> Result<HttpResponse, Failure> {
    let status = response.status().as_u16();
    if matches!(status, 200 | 206) {
        return Ok(response);
    }
    let (parts, body) = response.into_parts();
    let start = body.bytes_stream().next().await.and_then(Result::ok).unwrap_or_default();
    let start = String::from_utf8_lossy(&start);
    let stated = ["x-ms-error-code", "x-error-code"].map(|name| header(&parts.headers, name));
    let stated = stated.into_iter().flatten().find(|code| code.chars().all(char::is_alphanumeric));
    Err(match Failure::of_status(status, stated.unwrap_or_else(|| code_in(&start))) {
        Failure::Lasting(error) if store.is_guarded() && error.kind() != ErrorKind::NotFound => {
            error.outage().into()
        }
        failure => failure,
    })
}

pub async fn get(store: &dyn Store, url: Url) -> Result<HttpResponse, Failure> {
    accept(store, Route::to(url).send(store, Method::GET, None).await?).await
}
