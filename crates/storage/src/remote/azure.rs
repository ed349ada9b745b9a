//! Azure's blob storage, set up from the variables that Azure's own tools read.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use headrace_engine::{Error, Result};
use http::HeaderValue;
use object_store::ObjectStore;
use object_store::azure::{
    AzureAuthorizer, AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder as Builder,
};
use object_store::client::HttpRequest;
use url::Url;

use super::client::Client;
use super::credentials::{Credentials, provided};
use super::failure::{Failure, explain};
use super::listings;
use super::settings::{Settings, is_machine_of};
use super::store::{Page, Store, url_of};

/// The asset tag of every machine in Azure.
const AZURE_MARK: &str = "7783-7084-3265-9085-8269-3286-77";
/// Without a version, an unsigned request is answered by the rules of 2009.
const VERSION: &str = "2023-11-03";

pub struct Azure {
    client: Client,
    account: String,
    /// The container's URL.
    base: String,
    credentials: Arc<Credentials<AzureCredential>>,
    uploads: Builder,
}

/// The settings, with the account's name and endpoint among them. A connection string has the last word.
fn configured(settings: &Settings) -> Result<Builder> {
    let text = settings.get("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let fields = text.split(';').filter_map(|field| field.trim().split_once('='));
    let fields: HashMap<_, _> = fields.map(|(name, it)| (name.to_ascii_lowercase(), it)).collect();
    let field = |name: &str| fields.get(name).copied();
    let is_emulator = field("usedevelopmentstorage")
        .is_some_and(|it| it.eq_ignore_ascii_case("true"))
        || settings.is_true("AZURE_STORAGE_USE_EMULATOR");
    let endpoint = settings.first(&["AZURE_STORAGE_ENDPOINT", "AZURE_STORAGE_SERVICE_ENDPOINT"]);
    let endpoint = field("blobendpoint").or(endpoint);
    let account = field("accountname")
        .or(settings.first(&["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"]))
        .or(is_emulator.then_some("devstoreaccount1"))
        // Only a key needs the name, beside an endpoint.
        .or(endpoint.map(|_| ""))
        .ok_or_else(|| {
            Error::plan("az:// does not say which storage account the container is in")
                .remedy("Set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING")
        })?;
    let endpoint = match endpoint {
        Some(endpoint) => endpoint.trim_end_matches('/').into(),
        None if is_emulator => {
            let host = settings.get("AZURITE_BLOB_STORAGE_URL").unwrap_or("http://127.0.0.1:10000");
            format!("{}/{account}", host.trim_end_matches('/'))
        }
        None => {
            let scheme = field("defaultendpointsprotocol").unwrap_or("https");
            let suffix = field("endpointsuffix").unwrap_or("core.windows.net");
            format!("{scheme}://{account}.blob.{suffix}")
        }
    };
    let others = [
        (Key::AccessKey, field("accountkey").or(settings.get("AZURE_STORAGE_KEY"))),
        (Key::SasKey, field("sharedaccesssignature")),
        (Key::MsiEndpoint, settings.get("IDENTITY_ENDPOINT")),
    ];
    let others = others.into_iter().filter_map(|(key, value)| Some((key, value?)));
    let options = settings.options::<Key>("AZURE_").chain(others);
    let builder = options.fold(Builder::new(), |builder, (key, it)| builder.with_config(key, it));
    Ok(builder.with_account(account).with_endpoint(endpoint).with_use_emulator(is_emulator))
}

fn has_logged_in(settings: &Settings) -> bool {
    let folder = settings.get("AZURE_CONFIG_DIR").map(PathBuf::from);
    let folder = folder.or_else(|| Some(dirs::home_dir()?.join(".azure")));
    folder.is_some_and(|folder| folder.join("azureProfile.json").exists())
}

impl Azure {
    pub fn connect(container: &str, settings: &Settings, client: &Client) -> Result<Self> {
        let builder = configured(settings)?.with_container_name(container);
        let value = |key| builder.get_config_value(&key).unwrap_or_default();
        let has = |key| !matches!(&*value(key), "" | "false");
        let (account, endpoint) = (value(Key::AccountName), value(Key::Endpoint));
        let keys = [Key::AccessKey, Key::SasKey, Key::Token, Key::UseAzureCli, Key::UseEmulator];
        let is_stated = keys.into_iter().any(has)
            || (has(Key::ClientId)
                && has(Key::AuthorityId)
                && (has(Key::ClientSecret) || has(Key::FederatedTokenFile)));
        let is_azures = endpoint.contains(".core.");
        let source = |builder: Builder| {
            let builder = builder.with_retry(client.retries(Duration::ZERO));
            let store = builder.with_http_connector(client.clone()).build().map_err(explain)?;
            Ok::<_, Error>(Some(provided(store.credentials().clone())))
        };
        let credentials = if settings.is_true("AZURE_SKIP_SIGNATURE") {
            Credentials::stated(None, client.patience)
        } else if is_stated {
            Credentials::stated(source(builder.clone())?, client.patience)
        } else if is_azures && !has(Key::MsiEndpoint) && has_logged_in(settings) {
            Credentials::guessed(source(builder.clone().with_use_azure_cli(true))?, client.patience)
        } else if has(Key::MsiEndpoint) || (is_azures && is_machine_of(AZURE_MARK)) {
            Credentials::guessed(source(builder.clone())?, client.patience)
        } else {
            Credentials::stated(None, client.patience)
        };
        let uploads = builder.with_use_emulator(false).with_credentials(credentials.clone());
        let base = format!("{endpoint}/{container}");
        Ok(Self { client: client.clone(), account, base, credentials, uploads })
    }
}

#[async_trait::async_trait]
impl Store for Azure {
    fn client(&self) -> &Client {
        &self.client
    }

    fn url(&self, key: &str) -> Result<Url> {
        url_of(&self.base, key)
    }

    async fn sign(&self, request: &mut HttpRequest, insist: bool) -> Result<bool> {
        request.headers_mut().insert("x-ms-version", HeaderValue::from_static(VERSION));
        let Some(credential) = self.credentials.get(insist).await? else { return Ok(false) };
        let signed = AzureAuthorizer::new(&credential, &self.account).try_authorize(request);
        signed.map(|()| true).map_err(explain)
    }

    async fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page, Failure> {
        listings::of_azure(self, &self.base, prefix, page).await
    }

    async fn uploads(&self) -> Result<Arc<dyn ObjectStore>> {
        let is_unsigned = self.credentials.get(true).await?.is_none();
        let (client, retry) = self.client.for_uploads()?;
        let builder = self.uploads.clone().with_http_connector(client).with_retry(retry);
        Ok(Arc::new(builder.with_skip_signature(is_unsigned).build().map_err(explain)?))
    }
}
