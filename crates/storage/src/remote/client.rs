//! The HTTP client beneath every store.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use headrace_engine::{Error, ErrorKind, Result};
use http::{HeaderMap, HeaderValue};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;

use super::failure::{FIRST_PAUSE, Failure};
use super::hosts::{Hosts, IDLE, asked_pause};
use crate::descriptors::most_requests;

/// It pauses for as long as servers ask, and leaves other failures and redirects to its caller.
#[derive(Clone)]
pub struct Client {
    inner: reqwest::Client,
    hosts: Arc<Hosts>,
    certificates: Vec<reqwest::Certificate>,
    headers: HeaderMap,
    pub patience: Duration,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Client")
    }
}

fn setup_error(error: reqwest::Error) -> Error {
    Failure::of_cause(&error).into_error().outage()
}

fn build(
    patience: Duration,
    silence: Duration,
    redirects: Policy,
    certificates: &[reqwest::Certificate],
) -> Result<reqwest::Client> {
    reqwest::Client::builder()
        .user_agent(concat!("headrace/", env!("CARGO_PKG_VERSION")))
        .http1_only()
        .redirect(redirects)
        .connect_timeout(patience / 2)
        .read_timeout(silence)
        .pool_idle_timeout(IDLE)
        .pool_max_idle_per_host(most_requests())
        .dns_resolver(Rotating::default())
        .tls_certs_merge(certificates.iter().cloned())
        .build()
        .map_err(setup_error)
}

impl Client {
    pub fn new(patience: Duration) -> Result<Self> {
        let inner = build(patience, patience / 2, Policy::none(), &[])?;
        let (hosts, certificates, headers) = Default::default();
        Ok(Self { inner, hosts, certificates, headers, patience })
    }

    /// One that also trusts the authorities in a PEM file.
    pub fn trusting(&self, path: &str) -> Result<Self> {
        let bundle = std::fs::read(path).map_err(|e| Error::from(e).outage().in_file(path))?;
        let certificates = reqwest::Certificate::from_pem_bundle(&bundle).map_err(setup_error)?;
        let inner = build(self.patience, self.patience / 2, Policy::none(), &certificates)?;
        Ok(Self { inner, certificates, ..self.clone() })
    }

    /// One that follows redirects itself, and waits for an answer through `silence`.
    pub fn following(&self, silence: Duration) -> Result<Self> {
        let inner = build(self.patience, silence, Policy::default(), &self.certificates)?;
        Ok(Self { inner, ..self.clone() })
    }

    /// The client for uploads, and how they try again. The wait for an answer includes the time
    /// to send, which for a part can be long.
    pub fn for_uploads(&self) -> Result<(Self, RetryConfig)> {
        Ok((self.following(10 * self.patience)?, self.retries(20 * self.patience)))
    }

    pub fn retries(&self, retry_timeout: Duration) -> RetryConfig {
        let max_backoff = (self.patience / 4).max(2 * FIRST_PAUSE);
        let backoff = BackoffConfig { init_backoff: FIRST_PAUSE, max_backoff, base: 3.0 };
        RetryConfig { backoff, max_retries: 30, retry_timeout }
    }

    /// How long one request may be held back in all: by default more than the Hub's window of five
    /// minutes, and never longer than a signature lasts.
    fn most_paused(&self) -> Duration {
        (12 * self.patience).min(Duration::from_secs(14 * 60))
    }
}

#[async_trait::async_trait]
impl HttpService for Client {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let authority = request.uri().authority().map_or("", |authority| authority.as_str());
        let host = authority.rsplit('@').next().unwrap_or_default().to_owned();
        request.headers_mut().extend(self.headers.clone());
        if !self.hosts.keeps_connection(&host) {
            request.headers_mut().insert("connection", HeaderValue::from_static("close"));
        }
        let mut paused = Duration::ZERO;
        loop {
            let left = self.hosts.pause_left(&host);
            if !left.is_zero() {
                tokio::time::sleep(left).await;
            }
            let response = self.inner.call(request.clone()).await?;
            let Some(pause) = asked_pause(response.status(), response.headers()) else {
                return Ok(response);
            };
            let (status, seconds) = (response.status().as_u16(), pause.as_secs_f64().ceil());
            paused = paused.saturating_add(pause);
            if paused > self.most_paused() {
                let message = format!("the server answered {status}, and asks to wait {seconds} s");
                let error = Error::new(ErrorKind::Io, message)
                    .outage()
                    .remedy("Try again later, or wait longer with HEADRACE_STORAGE_TIMEOUT");
                // No caller tries again after this kind.
                return Err(HttpError::new(HttpErrorKind::InvalidRequest, error));
            }
            if self.hosts.pause(&host, pause) && seconds > 5.0 {
                log::warn!("{host} answered {status}, so requests to it wait for {seconds} s");
            }
        }
    }
}

impl HttpConnector for Client {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let headers = options.get_default_headers().cloned().unwrap_or_default();
        Ok(HttpClient::new(Self { headers, ..self.clone() }))
    }
}

/// Spreads connections over a host's addresses, since each of a store's serves only so much.
#[derive(Default)]
struct Rotating(AtomicUsize);

impl Resolve for Rotating {
    fn resolve(&self, name: Name) -> Resolving {
        let turn = self.0.fetch_add(1, Relaxed);
        Box::pin(async move {
            let mut found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            // The system puts the family that it prefers first.
            let preferred =
                found.iter().take_while(|it| it.is_ipv4() == found[0].is_ipv4()).count();
            found[..preferred].rotate_left(turn % preferred.max(1));
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}
