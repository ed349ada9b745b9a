//! From a path to the store that holds it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use headrace_engine::runtime::PerProcess;
use headrace_engine::sync::Mutex;
use headrace_engine::{Error, Result};
use object_store::ObjectStore;
use tokio::sync::OnceCell;

use super::aws::S3;
use super::azure::Azure;
use super::client::Client;
use super::gcs::Gcs;
use super::hub::{self, Hub};
use super::redirects::Redirects;
use super::settings::Settings;
use super::store::Store;
use super::web::Web;
use crate::path::{is_http, split_scheme};

pub struct Place {
    pub store: Arc<dyn Store>,
    pub key: String,
    /// The scheme and the bucket, unless it is a plain URL.
    bucket: Option<String>,
}

/// What has been set up for each bucket.
type ByBucket<T> = Mutex<HashMap<String, Arc<OnceCell<Arc<T>>>>>;

/// The settings, and the clients made under them. They last until the settings change.
#[derive(Default)]
pub struct Places {
    pub settings: Settings,
    pub redirects: Redirects,
    client: OnceLock<Client>,
    stores: ByBucket<dyn Store>,
    uploads: ByBucket<dyn ObjectStore>,
}

impl Places {
    pub fn current() -> Arc<Self> {
        static CURRENT: PerProcess<Mutex<Arc<Places>>> = PerProcess::new();
        let (settings, mut current) = (Settings::read(), CURRENT.get().lock());
        if current.settings != settings {
            *current = Arc::new(Self { settings, ..Self::default() });
        }
        current.clone()
    }

    fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = Client::new(self.settings.patience())?;
        Ok(self.client.get_or_init(|| client))
    }

    pub async fn find(&self, path: &str) -> Result<Place> {
        let (client, settings) = (self.client()?, &self.settings);
        if is_http(path) {
            let web = Web::new(path, client.clone())?;
            return Ok(Place { key: web.key(), store: Arc::new(web), bucket: None });
        }
        let (scheme, rest) = split_scheme(path).unwrap_or_default();
        let (bucket, key) = match scheme {
            "hf" => hub::split(rest)?,
            "s3" | "s3a" | "gs" | "gcs" | "az" => split_bucket(rest)?,
            _ => {
                return Err(Error::plan(format!("{scheme}:// is not a known kind of storage"))
                    .remedy("Use a local path, gs://, s3://, az://, hf://, http:// or https://"));
            }
        };
        let connect = async || {
            Ok::<Arc<dyn Store>, Error>(match scheme {
                "hf" => Arc::new(Hub::connect(bucket, settings, client)),
                "az" => Arc::new(Azure::connect(bucket, settings, client)?),
                "gs" | "gcs" => Arc::new(Gcs::connect(bucket, settings, client)?),
                _ => Arc::new(Box::pin(S3::connect(bucket, settings, client)).await?),
            })
        };
        let name = format!("{scheme}://{bucket}");
        let cell = self.stores.lock().entry(name.clone()).or_default().clone();
        let store = cell.get_or_try_init(connect).await?.clone();
        Ok(Place { store, key: key.into(), bucket: Some(name) })
    }

    pub async fn uploads(&self, place: &Place) -> Result<Arc<dyn ObjectStore>> {
        let Some(bucket) = place.bucket.clone() else { return place.store.uploads().await };
        let cell = self.uploads.lock().entry(bucket).or_default().clone();
        cell.get_or_try_init(|| place.store.uploads()).await.cloned()
    }
}

fn split_bucket(rest: &str) -> Result<(&str, &str)> {
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let is_name = |c: char| c.is_ascii_alphanumeric() || "._-$".contains(c);
    if bucket.starts_with(|c| c != '.') && bucket.chars().all(is_name) {
        return Ok((bucket, key));
    }
    Err(Error::plan("that is not a bucket's name")
        .remedy("Give credentials and endpoints in the environment, not in the path"))
}
