//! Google Cloud Storage, set up as Google's own libraries would be.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use headrace_engine::{Error, Json, Result};
use object_store::ObjectStore;
use object_store::client::HttpRequest;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use url::Url;

use super::client::Client;
use super::credentials::{Credentials, source};
use super::failure::{Failure, explain, refusal};
use super::google_tokens::{Tokens, token};
use super::listings;
use super::settings::{Settings, is_machine_of};
use super::store::{Page, Store, set_authorization, url_of};

pub struct Gcs {
    client: Client,
    endpoint: String,
    bucket: String,
    credentials: Arc<Credentials<GcpCredential>>,
}

/// The contents of the credentials file that is given, or that gcloud wrote.
fn account(settings: &Settings) -> Result<Option<Json>> {
    const VARIABLES: [&str; 3] =
        ["GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH", "GOOGLE_APPLICATION_CREDENTIALS"];
    let named = VARIABLES.iter().find_map(|name| Some((name, settings.get(name)?)));
    let text = match (settings.get("GOOGLE_SERVICE_ACCOUNT_KEY"), named) {
        (Some(key), _) => Some(key.to_owned()),
        // The variable is often given the key itself, in place of its path.
        (_, Some((name, path))) => Some(std::fs::read_to_string(path).map_err(|error| {
            Error::from(error).outage().in_file(format!("the file that {name} names"))
        })?),
        _ => gcloud_login(settings).and_then(|path| std::fs::read_to_string(path).ok()),
    };
    let parse = |text: String| serde_json::from_str(text.trim_start_matches('\u{feff}'));
    text.map(parse).transpose().map_err(|_| refusal("Google's credentials file is not JSON"))
}

fn gcloud_login(settings: &Settings) -> Option<PathBuf> {
    let config =
        if cfg!(windows) { dirs::config_dir()? } else { dirs::home_dir()?.join(".config") };
    let folder = settings.get("CLOUDSDK_CONFIG").map_or(config.join("gcloud"), PathBuf::from);
    Some(folder.join("application_default_credentials.json"))
}

impl Gcs {
    pub fn connect(bucket: &str, settings: &Settings, client: &Client) -> Result<Self> {
        let emulator = settings.get("STORAGE_EMULATOR_HOST");
        let is_unsigned = emulator.is_some() || settings.is_true("GOOGLE_SKIP_SIGNATURE");
        let account = if is_unsigned { None } else { account(settings)? };
        let in_account = account.as_ref().and_then(|account| account["gcs_base_url"].as_str());
        let other = emulator.or(settings.get("GOOGLE_BASE_URL")).or(in_account);
        let host = other.unwrap_or("https://storage.googleapis.com").trim_end_matches('/');
        let endpoint = format!("{}{host}", if host.contains("://") { "" } else { "http://" });
        let has_metadata = settings.get("GCE_METADATA_HOST").is_some()
            || (other.is_none() && is_machine_of("google"));

        let tokens = Tokens { client: client.clone(), settings: settings.clone() };
        let stated = |source| Credentials::stated(source, client.patience);
        let credentials = match (settings.get("GOOGLE_BEARER_TOKEN"), account) {
            _ if is_unsigned => stated(None),
            (Some(bearer), _) => stated(Some(source(bearer.to_owned(), |bearer| async move {
                Ok(Some(token(&bearer, Duration::MAX)))
            }))),
            (_, Some(account)) if account["disable_oauth"] == true => stated(None),
            (_, Some(account)) => stated(Some(source((tokens, account), |both| async move {
                both.0.of_account(&both.1).await.map(Some)
            }))),
            (None, None) => {
                let machine = source(tokens, |it| async move { it.of_machine().await.map(Some) });
                Credentials::guessed(has_metadata.then_some(machine), client.patience)
            }
        };
        Ok(Self { client: client.clone(), endpoint, bucket: bucket.into(), credentials })
    }

    fn base(&self) -> String {
        format!("{}/{}", self.endpoint, self.bucket)
    }
}

#[async_trait::async_trait]
impl Store for Gcs {
    fn client(&self) -> &Client {
        &self.client
    }

    fn url(&self, key: &str) -> Result<Url> {
        url_of(&self.base(), key)
    }

    async fn sign(&self, request: &mut HttpRequest, insist: bool) -> Result<bool> {
        let Some(token) = self.credentials.get(insist).await? else { return Ok(false) };
        set_authorization(request.headers_mut(), "Bearer", &token.bearer).map(|()| true)
    }

    /// Left to itself it would unzip such an object, and ignore the range that is asked for.
    fn unzips(&self) -> bool {
        true
    }

    async fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page, Failure> {
        listings::of_s3(self, &self.base(), prefix, page).await
    }

    async fn uploads(&self) -> Result<Arc<dyn ObjectStore>> {
        let (client, retry) = self.client.for_uploads()?;
        let builder = GoogleCloudStorageBuilder::new()
            .with_bucket_name(&self.bucket)
            .with_base_url(&self.endpoint)
            .with_credentials(self.credentials.clone())
            .with_skip_signature(self.credentials.get(true).await?.is_none());
        Ok(Arc::new(
            builder.with_http_connector(client).with_retry(retry).build().map_err(explain)?,
        ))
    }
}
