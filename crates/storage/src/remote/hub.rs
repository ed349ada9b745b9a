//! A repository on the Hugging Face Hub, at one revision.

use std::path::PathBuf;
use std::sync::Arc;

use headrace_engine::{Error, Result};
use object_store::ObjectStore;
use object_store::client::HttpRequest;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::client::Client;
use super::failure::Failure;
use super::listings::{listed, not_a_listing};
use super::request::get;
use super::settings::Settings;
use super::store::{Page, Store, bad_url, escape, header, set_authorization, url_of};

pub struct Hub {
    client: Client,
    /// The URLs of the files and of the listings.
    files: String,
    tree: String,
    token: Option<String>,
}

/// Cuts what follows `hf://` into `[KIND/]OWNER/NAME[@REVISION]` and the path in the repository.
pub fn split(rest: &str) -> Result<(&str, &str)> {
    let parts: Vec<_> = rest.split('/').collect();
    let name = 1 + usize::from(matches!(parts[0], "datasets" | "spaces" | "models"));
    let is_name = |part: &str| {
        part.starts_with(|c: char| c != '.')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let (repository, revision) =
        parts.get(name).map_or(("", ""), |it| it.split_once('@').unwrap_or((it, "main")));
    if !is_name(repository) || !is_name(parts[name - 1]) || matches!(revision, "" | "." | "..") {
        return Err(Error::plan("that is not a repository on the Hub")
            .remedy("Write hf://datasets/OWNER/NAME/PATH, or hf://OWNER/NAME/PATH for a model"));
    }
    // The Hub's own revisions, `refs/convert/parquet` and `refs/pr/1`, are written with slashes.
    let is_ref = revision == "refs" && matches!(parts.get(name + 1), Some(&("convert" | "pr")));
    let count = parts.len().min(name + if is_ref { 3 } else { 1 });
    let end = parts[..count].join("/").len();
    Ok((&rest[..end], rest.get(end + 1..).unwrap_or_default()))
}

/// The token in the environment, or that `hf auth login` stored.
fn token(settings: &Settings) -> Option<String> {
    let path = |name| settings.get(name).map(PathBuf::from);
    let stored = || {
        let cache = path("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(cache?.join("huggingface")));
        std::fs::read_to_string(path("HF_TOKEN_PATH").or_else(|| Some(home?.join("token")))?).ok()
    };
    let stated = settings.first(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).map(String::from);
    let token = stated.or_else(stored)?.trim().to_owned();
    (!token.is_empty() && !settings.is_true("HF_HUB_DISABLE_IMPLICIT_TOKEN")).then_some(token)
}

impl Hub {
    /// `repository` is as [`split`] gives it.
    pub fn connect(repository: &str, settings: &Settings, client: &Client) -> Self {
        let endpoint = settings.get("HF_ENDPOINT").unwrap_or("https://huggingface.co");
        let endpoint = endpoint.trim_end_matches('/');
        let (name, revision) = repository.split_once('@').unwrap_or((repository, "main"));
        let revision = match revision {
            "~parquet" => escape("refs/convert/parquet"),
            other => escape(&percent_decode_str(other).decode_utf8_lossy()),
        };
        let name = name.strip_prefix("models/").unwrap_or(name);
        let kind = if name.matches('/').count() == 1 { "models/" } else { "" };
        Self {
            client: client.clone(),
            files: format!("{endpoint}/{name}/resolve/{revision}"),
            tree: format!("{endpoint}/api/{kind}{name}/tree/{revision}"),
            token: token(settings),
        }
    }
}

#[derive(Deserialize)]
struct Item {
    r#type: String,
    path: String,
    #[serde(default)]
    size: u64,
    oid: Option<String>,
    lfs: Option<Large>,
}

#[derive(Deserialize)]
struct Large {
    oid: String,
}

#[async_trait::async_trait]
impl Store for Hub {
    fn client(&self) -> &Client {
        &self.client
    }

    fn url(&self, key: &str) -> Result<Url> {
        url_of(&self.files, key)
    }

    async fn sign(&self, request: &mut HttpRequest, _insist: bool) -> Result<bool> {
        let Some(token) = &self.token else { return Ok(false) };
        set_authorization(request.headers_mut(), "Bearer", token).map(|()| true)
    }

    fn linked_version(&self) -> Option<&'static str> {
        Some("x-linked-etag")
    }

    /// A page is known by its query.
    async fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page, Failure> {
        let mut url = match prefix.trim_end_matches('/') {
            "" => Url::parse(&self.tree).map_err(bad_url)?,
            folder => url_of(&self.tree, folder)?,
        };
        url.set_query(page);
        let (parts, body) = get(self, url).await?.into_parts();
        let items: Vec<Item> =
            serde_json::from_slice(&body.bytes().await?).map_err(|_| not_a_listing())?;
        let mut links = header(&parts.headers, "link").unwrap_or_default().split('<');
        let next = links.find(|link| link.contains("rel=\"next\"")).map(|link| {
            let query = link.split_once('>').and_then(|(url, _)| url.split_once('?'));
            query.map(|(_, query)| query.to_owned()).ok_or_else(not_a_listing)
        });
        let mut page = Page { next: next.transpose()?, ..Page::default() };
        for Item { r#type, path, size, oid, lfs } in items {
            if r#type == "directory" {
                page.folders.push(path + "/");
            } else {
                page.files.push((path, listed(size, lfs.map(|lfs| lfs.oid).or(oid).as_deref())));
            }
        }
        Ok(page)
    }

    async fn uploads(&self) -> Result<Arc<dyn ObjectStore>> {
        Err(Error::plan("hf:// can only be read")
            .remedy("Write to a folder, and commit that with `hf upload`"))
    }
}
