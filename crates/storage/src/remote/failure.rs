//! What went wrong with a request, and whether to try it again.
//!
//! Clients' own messages quote URLs and servers' replies, and replies echo keys and tokens. So
//! only a status, an error code or the innermost cause is ever passed on.

use std::time::{Duration, Instant};

use headrace_engine::{Error, ErrorKind, Result};
use object_store::client::HttpError;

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
        Self::Passing(of_cause(&error))
    }
}

impl Failure {
    pub fn of_status(status: u16) -> Self {
        let error = of_status(status, "");
        if matches!(status, 408 | 429 | 500 | 502..) {
            Self::Passing(error)
        } else {
            Self::Lasting(error)
        }
    }
}

fn of_status(status: u16, code: &str) -> Error {
    let (kind, remedy) = match status {
        404 | 410 => (ErrorKind::NotFound, "Check the path"),
        401 | 403 => (
            ErrorKind::Permission,
            "Check the credentials, and that they or a signed URL have not expired",
        ),
        405 | 501 => (ErrorKind::Io, "It cannot list or store files; name each file to be read"),
        _ => (ErrorKind::Io, "Check the server, or wait longer with HEADRACE_STORAGE_TIMEOUT"),
    };
    Error::new(kind, format!("the server answered {status} {code}").trim_end()).remedy(remedy)
}

pub fn of_cause(error: &(dyn std::error::Error + 'static)) -> Error {
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    if cause.is::<serde_json::Error>() {
        return Error::new(
            ErrorKind::Permission,
            "a key or token is not the JSON that is expected",
        )
        .remedy("Check the credentials");
    }
    let text = cause.to_string();
    let after = |mark| text.split_once(mark).map(|(_, rest): (_, &str)| rest);
    if let Some(status) = after("status code: ").and_then(|rest| rest.get(..3)?.parse().ok()) {
        let code =
            after("<Code>").and_then(|rest| rest.split(|c: char| !c.is_alphanumeric()).next());
        return of_status(status, code.unwrap_or_default());
    }
    let text =
        if text.starts_with("Server returned") { "the server reported an error" } else { &text };
    let words: Vec<_> = text.split(' ').filter(|word| !word.contains("://")).collect();
    Error::new(ErrorKind::Io, format!("the request failed: {}", words.join(" ")))
        .remedy("Check the address and the network, or wait longer with HEADRACE_STORAGE_TIMEOUT")
}

pub fn explain(error: object_store::Error) -> Error {
    match error {
        object_store::Error::NotFound { .. } => of_status(404, "Not Found"),
        other => of_cause(&other),
    }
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
            Failure::Passing(error) | Failure::Lasting(error) => Err(error),
        }
    }
}
