//! From a URL to the client that can reach it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use headrace_engine::runtime::PerProcess;
use headrace_engine::sync::Mutex;
use headrace_engine::{Error, Result};
use object_store::client::{HttpClient, HttpConnector};
use object_store::path::Path;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use tokio::sync::OnceCell;

use super::connector::Connector;
use super::failure::{FIRST_PAUSE, explain};
use super::http::Url;
use super::{aws, gcs};
use crate::descriptors::most_requests;
use crate::path::{is_http, split_scheme};

const VARIABLES: [&str; 7] =
    ["AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_", "STORAGE_EMULATOR_HOST", "HEADRACE_STORAGE_", "HOME"];

pub type Store = Arc<dyn ObjectStore>;

pub enum Place {
    Object(Store, Path),
    Url(Url),
}

/// How a client's requests wait.
#[derive(Clone)]
pub struct Manner {
    pub options: ClientOptions,
    pub retry: RetryConfig,
}

/// By scheme and bucket, and by whether it is for uploads.
type Stores = HashMap<(String, bool), Arc<OnceCell<Store>>>;

/// The environment's say, and the clients made under it. They last until it changes.
#[derive(Default)]
pub struct Settings {
    variables: BTreeMap<String, String>,
    stores: Mutex<Stores>,
    http: OnceCell<HttpClient>,
}

impl Settings {
    pub fn current() -> Arc<Self> {
        static CURRENT: PerProcess<Mutex<Arc<Settings>>> = PerProcess::new();
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.into_string().ok()?;
            let counts = !value.is_empty() && VARIABLES.iter().any(|start| name.starts_with(start));
            Some((name, value.into_string().ok().filter(|_| counts)?))
        });
        let (variables, mut current) = (variables.collect(), CURRENT.get().lock());
        if current.variables != variables {
            *current = Arc::new(Self { variables, ..Self::default() });
        }
        current.clone()
    }

    /// A variable that is set and not empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// The variables that start with `prefix` and are options of a client.
    pub fn options<K: std::str::FromStr>(&self, prefix: &str) -> impl Iterator<Item = (K, &str)> {
        let set = self.variables.iter().filter(move |(name, _)| name.starts_with(prefix));
        set.filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, &**value)))
    }

    /// How long a transfer may go without progress.
    pub fn patience(&self) -> Duration {
        let seconds =
            self.get("HEADRACE_STORAGE_TIMEOUT").and_then(|text| text.parse::<f64>().ok());
        Duration::from_secs_f64(seconds.filter(|s| *s > 0.0).unwrap_or(30.0).min(1e7))
    }

    fn manner(&self, for_uploads: bool) -> Manner {
        let patience = self.patience();
        // The wait for an answer includes the time to send, which for a part can be long.
        let silence = if for_uploads { 10 * patience } else { patience / 2 };
        let options = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(silence)
            .with_connect_timeout(patience / 2)
            .with_pool_max_idle_per_host(most_requests());
        let max_backoff = (patience / 4).max(2 * FIRST_PAUSE);
        let backoff = BackoffConfig { init_backoff: FIRST_PAUSE, max_backoff, base: 3.0 };
        let retry_timeout = patience.max(2 * silence);
        Manner { options, retry: RetryConfig { backoff, max_retries: 30, retry_timeout } }
    }

    pub async fn http(&self) -> Result<&HttpClient> {
        let connect = async || Connector.connect(&self.manner(false).options);
        self.http.get_or_try_init(connect).await.map_err(explain)
    }

    /// Where to read `path`.
    pub async fn place(&self, path: &str) -> Result<Place> {
        if is_http(path) {
            return Url::parse(path).map(Place::Url);
        }
        let (store, key) = self.object(path).await?;
        Ok(Place::Object(store, key))
    }

    /// The store that lists `path`, and its key there.
    pub async fn object(&self, path: &str) -> Result<(Store, Path)> {
        self.find(path, false).await
    }

    pub async fn destination(&self, path: &str) -> Result<(Store, Path)> {
        self.find(path, true).await
    }

    async fn find(&self, path: &str, for_uploads: bool) -> Result<(Store, Path)> {
        if is_http(path) {
            return Url::parse(path)?.web_dav(self.manner(for_uploads));
        }
        let (scheme, rest) = split_scheme(path).unwrap_or_default();
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let connect = async || {
            let is_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            match scheme {
                "s3" | "s3a" | "gs" | "gcs"
                    if bucket.is_empty() || !bucket.chars().all(is_name) =>
                {
                    Err(Error::plan("that is not a bucket's name").remedy(
                        "Give credentials and endpoints in the environment, not in the path",
                    ))
                }
                "s3" | "s3a" => aws::connect(bucket, self, self.manner(for_uploads)).await,
                "gs" | "gcs" => gcs::connect(bucket, self, self.manner(for_uploads)).await,
                _ => Err(Error::plan(format!("{scheme}:// is not a known kind of storage"))
                    .remedy("Use a local path, gs://, s3://, http:// or https://")),
            }
        };
        let name = (format!("{scheme}://{bucket}"), for_uploads);
        let cell = self.stores.lock().entry(name).or_default().clone();
        let store = cell.get_or_try_init(connect).await?.clone();
        Ok((store, Path::parse(key).map_err(|_| bad_key())?))
    }
}

pub fn bad_key() -> Error {
    Error::plan("an object's name cannot have control characters, or parts that are empty, . or ..")
}

/// Whether the firmware says that this machine is `vendor`'s. Only then is there a metadata
/// service to ask for credentials.
pub fn is_machine_of(vendor: &str) -> bool {
    ["sys_vendor", "bios_version"].into_iter().any(|name| {
        let text = std::fs::read_to_string(format!("/sys/class/dmi/id/{name}"));
        text.is_ok_and(|text| text.to_ascii_lowercase().contains(vendor))
    })
}
