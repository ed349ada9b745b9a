//! Keys and tokens: found on first need, and renewed before they expire.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use headrace_engine::{Error, ErrorKind, Result};
use object_store::CredentialProvider;

use super::failure::{Failure, patiently, refusal};

/// A credential, and how long it is good for.
pub type Grant<T> = (Arc<T>, Duration);

/// Gives none if it is sure that there is none.
pub type Source<T> =
    Box<dyn Fn() -> BoxFuture<'static, Result<Option<Grant<T>>, Failure>> + Send + Sync>;

pub fn source<T, C, F>(context: C, fetch: fn(Arc<C>) -> F) -> Source<T>
where
    C: Send + Sync + 'static,
    F: Future<Output = Result<Option<Grant<T>>, Failure>> + Send + 'static,
{
    let context = Arc::new(context);
    Box::new(move || Box::pin(fetch(context.clone())))
}

/// A provider that renews its own credentials, minutes ahead.
pub fn provided<T: Send + Sync + 'static>(
    provider: Arc<dyn CredentialProvider<Credential = T>>,
) -> Source<T> {
    source(provider, |provider| async move {
        Ok(Some((provider.get_credential().await?, Duration::from_secs(120))))
    })
}

/// How long a first request waits for a source that may not be there.
const GLANCE: Duration = Duration::from_secs(3);
/// How long a failure stands, so that the requests that queued behind it do not each repeat it.
const RESPITE: Duration = Duration::from_secs(2);

pub struct Credentials<T> {
    source: Option<Source<T>>,
    /// Whether the source may be absent, as a metadata service is from within some containers.
    is_guess: bool,
    patience: Duration,
    state: tokio::sync::Mutex<State<T>>,
}

enum State<T> {
    Unasked,
    Absent,
    Held {
        credential: Arc<T>,
        renew: Instant,
        expiry: Instant,
    },
    /// A guess has not answered. It is asked again once a store refuses an unsigned request.
    Unanswered {
        retry: Instant,
    },
    Failed {
        error: Error,
        retry: Instant,
    },
}

impl<T> fmt::Debug for Credentials<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials")
    }
}

impl<T> Credentials<T> {
    /// From a source that the user has set up, so that its failure is an error. Without one,
    /// requests are unsigned.
    pub fn stated(source: Option<Source<T>>, patience: Duration) -> Arc<Self> {
        Arc::new(Self { source, is_guess: false, patience, state: State::Unasked.into() })
    }

    /// From a source that may be absent. Until it answers, requests are unsigned.
    pub fn guessed(source: Option<Source<T>>, patience: Duration) -> Arc<Self> {
        Arc::new(Self { source, is_guess: true, patience, state: State::Unasked.into() })
    }

    /// To `insist` is to wait for a guess that has not answered so far.
    pub async fn get(&self, insist: bool) -> Result<Option<Arc<T>>> {
        let Some(source) = &self.source else { return Ok(None) };
        let mut state = self.state.lock().await;
        let now = Instant::now();
        let (wait, is_guess) = match &*state {
            State::Absent => return Ok(None),
            State::Held { credential, renew, .. } if now < *renew => {
                return Ok(Some(credential.clone()));
            }
            State::Failed { error, retry } if now < *retry => return Err(error.clone()),
            State::Unanswered { retry } if !insist || now < *retry => return Ok(None),
            State::Unanswered { .. } => (self.patience, true),
            State::Unasked if self.is_guess && !insist => (GLANCE.min(self.patience / 2), true),
            State::Unasked => (self.patience, self.is_guess),
            State::Held { .. } | State::Failed { .. } => (self.patience, false),
        };
        let fetched = tokio::time::timeout(wait, patiently(wait, source)).await;
        let fetched = fetched.unwrap_or_else(|_| {
            Err(Error::new(ErrorKind::Io, "the source of credentials did not answer")
                .remedy("Check it, or wait longer with HEADRACE_STORAGE_TIMEOUT"))
        });
        let now = Instant::now();
        *state = match (fetched, &*state) {
            (Ok(Some((credential, life))), _) => {
                let life = life.min(Duration::from_secs(24 * 3600));
                let renew = now + life - (life / 2).min(Duration::from_secs(15 * 60));
                State::Held { credential, renew, expiry: now + life }
            }
            (Ok(None), _) => State::Absent,
            (Err(_), State::Held { credential, expiry, .. }) if now < *expiry => {
                let renew = (now + self.patience).min(*expiry);
                State::Held { credential: credential.clone(), renew, expiry: *expiry }
            }
            (Err(error), _) if is_guess && insist => {
                log::warn!("requests are unsigned, since no credentials came: {}", error.message());
                State::Unanswered { retry: now + RESPITE }
            }
            (Err(_), _) if is_guess => State::Unanswered { retry: now },
            (Err(error), _) => State::Failed { error: error.outage(), retry: now + RESPITE },
        };
        match &*state {
            State::Held { credential, .. } => Ok(Some(credential.clone())),
            State::Failed { error, .. } => Err(error.clone()),
            _ => Ok(None),
        }
    }
}

#[async_trait::async_trait]
impl<T: fmt::Debug + Send + Sync> CredentialProvider for Credentials<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let found = self.get(true).await;
        let found =
            found.and_then(|found| found.ok_or_else(|| refusal("the credentials are gone")));
        found.map_err(|error| object_store::Error::Generic { store: "", source: error.into() })
    }
}
