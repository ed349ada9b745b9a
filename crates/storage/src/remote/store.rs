//! What a kind of store has to provide. Everything that is read, is read by plain HTTP.

use std::sync::Arc;

use headrace_engine::random::hash_bytes;
use headrace_engine::{Error, Result};
use http::{HeaderMap, HeaderValue};
use object_store::ObjectStore;
use object_store::client::HttpRequest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::client::Client;
use super::failure::{Failure, refusal};
use crate::stat::Stat;

#[async_trait::async_trait]
pub trait Store: Send + Sync {
    fn client(&self) -> &Client;

    fn url(&self, key: &str) -> Result<Url>;

    /// Adds the credentials, and says whether there were any. For `insist`, see
    /// [`Credentials::get`](super::credentials::Credentials::get).
    async fn sign(&self, request: &mut HttpRequest, insist: bool) -> Result<bool>;

    /// Whether a refusal is down to the credentials, and so no fault of one file.
    fn is_guarded(&self) -> bool {
        true
    }

    /// Whether `Content-Encoding: gzip` stands for the file that the stored bytes expand to.
    fn unzips(&self) -> bool {
        false
    }

    /// The header of a redirect that gives the version, where the final reply's may not.
    fn linked_version(&self) -> Option<&'static str> {
        None
    }

    /// A page of what lies directly under `prefix`, which is empty or ends in a slash.
    async fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page, Failure>;

    /// The client that writes to the store.
    async fn uploads(&self) -> Result<Arc<dyn ObjectStore>>;
}

#[derive(Default)]
pub struct Page {
    /// Whole keys. A folder's ends in a slash.
    pub folders: Vec<String>,
    pub files: Vec<(String, Option<Stat>)>,
    pub next: Option<String>,
}

/// A version of zero is not known.
pub fn version_of(tag: Option<&str>) -> u64 {
    let bare = tag.map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
    bare.filter(|tag| !tag.is_empty()).map_or(0, |tag| hash_bytes(tag.as_bytes()))
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

pub fn set_authorization(headers: &mut HeaderMap, scheme: &str, secret: &str) -> Result<()> {
    let mut value = HeaderValue::try_from(format!("{scheme} {secret}"))
        .map_err(|_| refusal("a token has characters that cannot be sent"))?;
    value.set_sensitive(true);
    headers.insert("authorization", value);
    Ok(())
}

pub fn bad_url(why: impl std::fmt::Display) -> Error {
    Error::plan(format!("not a valid URL: {why}"))
}

/// Text for one part of a URL's path or query.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The URL of `key` beneath `base`, with every slash of the key kept.
pub fn url_of(base: &str, key: &str) -> Result<Url> {
    if key.split('/').any(|part| matches!(part, "." | "..")) {
        return Err(Error::plan("an object's name cannot have . or .. as a part"));
    }
    let parts: Vec<_> = key.split('/').map(escape).collect();
    Url::parse(&format!("{base}/{}", parts.join("/"))).map_err(bad_url)
}

/// `base` with those of `fields` that have a value as its query.
pub fn with_query(base: &str, fields: &[(&str, &str)]) -> Result<Url> {
    let fields = fields.iter().filter(|(_, value)| !value.is_empty());
    let fields: Vec<_> = fields.map(|(name, value)| format!("{name}={}", escape(value))).collect();
    Url::parse(&format!("{base}?{}", fields.join("&"))).map_err(bad_url)
}
