//! What went wrong with a request, and whether to try it again.
//!
//! Clients' own messages quote URLs and servers' replies, and replies echo keys and tokens. So
//! only a status, an error code or the innermost cause is ever passed on.

use std::time::{Duration, Instant};

use headrace_engine::{Error, ErrorKind, Result};
use object_store::client::{HttpError, HttpErrorKind};

pub const FIRST_PAUSE: Duration = Duration::from_millis(50);

pub enum Failure {
    Lasting(Error),
    Passing(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

impl From<HttpError> for Failure {
    fn from(error: HttpError) -> Self {
        Self::of_cause(&error)
    }
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::NotFound { .. } => Self::of_status(404, ""),
            other => Self::of_cause(&other),
        }
    }
}

/// The code in an XML error, as S3 and Azure send them.
pub fn code_in(text: &str) -> &str {
    let rest = text.split_once("<Code>").map_or("", |(_, rest)| rest);
    rest.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default()
}

impl Failure {
    pub fn of_status(status: u16, code: &str) -> Self {
        let (kind, remedy) = match status {
            404 | 410 => (ErrorKind::NotFound, "Check the path"),
            401 | 403 => (
                ErrorKind::Permission,
                "Check the credentials, and that they or a signed URL have not expired",
            ),
            405 | 501 => {
                (ErrorKind::Io, "It cannot list or store files; name each file to be read")
            }
            _ => (ErrorKind::Io, "Check the server, or wait longer with HEADRACE_STORAGE_TIMEOUT"),
        };
        let message = format!("the server answered {status} {code}");
        let error = Error::new(kind, message.trim_end()).remedy(remedy);
        match status {
            408 | 425 | 429 | 500 | 502.. => Self::Passing(error),
            // It is the proxy that refuses.
            407 => Self::Lasting(error.outage()),
            _ => Self::Lasting(error),
        }
    }

    pub fn of_cause(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        let cause = causes.clone().last().unwrap_or(error);
        if let Some(ours) = cause.downcast_ref::<Error>() {
            return Self::Lasting(ours.clone());
        }
        if cause.is::<serde_json::Error>() {
            return refusal("a key or token is not the JSON that is expected").into();
        }
        let text = cause.to_string();
        let status = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3));
        if let Some(status) = status.and_then(|status| status.parse().ok()) {
            return Self::of_status(status, code_in(&text));
        }
        let text = if text.starts_with("Server returned") {
            "the server reported an error"
        } else {
            &text
        };
        let words: Vec<_> = text.split(' ').filter(|word| !word.contains("://")).collect();
        let error = Error::new(ErrorKind::Io, format!("the request failed: {}", words.join(" ")));
        if text.contains("certificate") {
            let remedy = "Check the address, or name its authority's file in SSL_CERT_FILE";
            return error.outage().remedy(remedy).into();
        }
        match causes.filter_map(|cause| cause.downcast_ref::<HttpError>()).next() {
            Some(sent) if sent.kind() != HttpErrorKind::InvalidRequest => Self::Passing(error.remedy(
                "Check the address and the network, or wait longer with HEADRACE_STORAGE_TIMEOUT",
            )),
            _ => error.remedy("Check the address and the credentials").into(),
        }
    }

    /// Whatever might have passed is an outage.
    pub fn into_error(self) -> Error {
        match self {
            Self::Lasting(error) => error,
            Self::Passing(error) => error.outage(),
        }
    }
}

/// The error of a call that has tried again by itself.
pub fn explain(error: object_store::Error) -> Error {
    Failure::from(error).into_error().outage()
}

/// Credentials that cannot be had or used.
pub fn refusal(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Permission, message).outage().remedy("Check the credentials")
}

/// A reply that breaks the rules.
pub fn bad_reply(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, message).outage().remedy("Check the server, and any proxy before it")
}

/// Pauses that grow, for as long as is allowed since the last progress.
pub struct Patience {
    allowed: Duration,
    since: Instant,
    pause: Duration,
}

impl Patience {
    pub fn new(allowed: Duration) -> Self {
        Self { allowed, since: Instant::now(), pause: FIRST_PAUSE }
    }

    /// Waits for the next try, or gives up with the failure's error.
    pub async fn after(&mut self, failure: Failure) -> Result<()> {
        match failure {
            Failure::Passing(_) if self.since.elapsed() + self.pause < self.allowed => {
                // Uneven, so that requests that failed together do not come back together.
                let share = f64::from(self.since.elapsed().subsec_nanos() % 1000) / 2000.0;
                tokio::time::sleep(self.pause.mul_f64(0.5 + share)).await;
                self.pause = (2 * self.pause).min(self.allowed / 4);
                Ok(())
            }
            failure => Err(failure.into_error()),
        }
    }
}

/// Tries until it works, fails for good, or `allowed` has passed.
pub async fn patiently<T, F>(allowed: Duration, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut patience = Patience::new(allowed);
    loop {
        match attempt().await {
            Ok(done) => return Ok(done),
            Err(failure) => patience.after(failure).await?,
        }
    }
}
