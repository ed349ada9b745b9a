//! Plain web servers. Reads use the URL exactly as it is given, since it may be signed. Listing
//! and writing need WebDAV.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use headrace_engine::Result;
use http::HeaderMap;
use object_store::client::HttpRequest;
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use percent_encoding::percent_decode_str;
use url::Url;

use super::client::Client;
use super::failure::{Failure, explain};
use super::store::{Page, Store, bad_url, set_authorization};

/// The store of one URL.
pub struct Web {
    client: Client,
    /// Without the user and password, which are in `headers`.
    url: Url,
    headers: HeaderMap,
}

impl Web {
    pub fn new(text: &str, client: Client) -> Result<Self> {
        let (mut url, mut headers) = (Url::parse(text).map_err(bad_url)?, HeaderMap::new());
        if !url.username().is_empty() || url.password().is_some() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let login = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
            set_authorization(&mut headers, "Basic", &login)?;
            _ = (url.set_username(""), url.set_password(None));
        }
        Ok(Self { client, url, headers })
    }

    pub fn key(&self) -> String {
        percent_decode_str(self.url.path().trim_start_matches('/')).decode_utf8_lossy().into()
    }

    fn web_dav(&self, (client, retry): (Client, RetryConfig)) -> Result<impl ObjectStore + use<>> {
        let mut root = self.url.clone();
        root.set_path("");
        let options = ClientOptions::new().with_default_headers(self.headers.clone());
        let builder = HttpBuilder::new().with_url(root).with_client_options(options);
        builder.with_http_connector(client).with_retry(retry).build().map_err(explain)
    }
}

#[async_trait::async_trait]
impl Store for Web {
    fn client(&self) -> &Client {
        &self.client
    }

    fn url(&self, _key: &str) -> Result<Url> {
        Ok(self.url.clone())
    }

    async fn sign(&self, request: &mut HttpRequest, _insist: bool) -> Result<bool> {
        request.headers_mut().extend(self.headers.clone());
        Ok(true)
    }

    fn is_guarded(&self) -> bool {
        let is_signature = |name: &str| name == "sig" || name.ends_with("signature");
        !self.headers.is_empty()
            || self.url.query_pairs().any(|(name, _)| is_signature(&name.to_ascii_lowercase()))
    }

    async fn list(&self, prefix: &str, _page: Option<&str>) -> Result<Page, Failure> {
        let client = self.client.following(self.client.patience / 2)?;
        let server = self.web_dav((client, self.client.retries(Duration::ZERO)))?;
        let folder = Path::parse(prefix).map_err(|_| bad_url("a part of its path is empty"))?;
        let listed = server.list_with_delimiter(Some(&folder).filter(|it| !it.is_root())).await?;
        Ok(Page {
            folders: listed.common_prefixes.iter().map(|folder| format!("{folder}/")).collect(),
            files: listed.objects.iter().map(|file| (file.location.to_string(), None)).collect(),
            next: None,
        })
    }

    async fn uploads(&self) -> Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(self.web_dav(self.client.for_uploads()?)?))
    }
}
