//! The listings of buckets. They are read here, since `object_store` refuses a whole listing for
//! one key such as `a//b`.

use headrace_engine::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::failure::{Failure, bad_reply};
use super::request::get;
use super::store::{Page, Store, version_of, with_query};
use crate::stat::Stat;

async fn xml<T: DeserializeOwned>(store: &dyn Store, url: Url) -> Result<T, Failure> {
    let body = get(store, url).await?.into_body().bytes().await?;
    quick_xml::de::from_reader(&body[..]).map_err(|_| not_a_listing())
}

pub fn not_a_listing() -> Failure {
    bad_reply("the server's answer is not a listing").into()
}

pub fn listed(size: u64, tag: Option<&str>) -> Option<Stat> {
    // Without a tag the file is asked for itself, so that a change is still noticed.
    Some(Stat { size, version: version_of(tag), touched: 0 }).filter(|stat| stat.version != 0)
}

/// A page in S3's form, which Google's store has too.
pub async fn of_s3(
    store: &dyn Store,
    base: &str,
    prefix: &str,
    page: Option<&str>,
) -> Result<Page, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listing {
        #[serde(default)]
        contents: Vec<Object>,
        #[serde(default)]
        common_prefixes: Vec<Folder>,
        is_truncated: Option<bool>,
        next_continuation_token: Option<String>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Object {
        key: String,
        size: u64,
        e_tag: Option<String>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Folder {
        prefix: String,
    }
    let page = ("continuation-token", page.unwrap_or_default());
    let url =
        with_query(base, &[page, ("delimiter", "/"), ("list-type", "2"), ("prefix", prefix)])?;
    let listing: Listing = xml(store, url).await?;
    let next = listing.next_continuation_token.filter(|token| !token.is_empty());
    if listing.is_truncated == Some(true) && next.is_none() {
        return Err(bad_reply("the server cut a listing short, and gave no way to go on").into());
    }
    let file = |object: Object| (object.key, listed(object.size, object.e_tag.as_deref()));
    Ok(Page {
        folders: listing.common_prefixes.into_iter().map(|folder| folder.prefix).collect(),
        files: listing.contents.into_iter().map(file).collect(),
        next,
    })
}

pub async fn of_azure(
    store: &dyn Store,
    base: &str,
    prefix: &str,
    page: Option<&str>,
) -> Result<Page, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listing {
        blobs: Blobs,
        next_marker: Option<String>,
    }
    #[derive(Deserialize)]
    struct Blobs {
        #[serde(default, rename = "$value")]
        items: Vec<Item>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all_fields = "PascalCase")]
    enum Item {
        BlobPrefix { name: String },
        Blob { name: String, properties: Properties },
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Properties {
        #[serde(rename = "Content-Length")]
        size: u64,
        etag: Option<String>,
        resource_type: Option<String>,
    }
    let (kind, page) = (("restype", "container"), ("marker", page.unwrap_or_default()));
    let url =
        with_query(base, &[kind, ("comp", "list"), ("delimiter", "/"), page, ("prefix", prefix)])?;
    let listing: Listing = xml(store, url).await?;
    let next = listing.next_marker.filter(|marker| !marker.is_empty());
    let mut page = Page { next, ..Page::default() };
    for item in listing.blobs.items {
        match item {
            Item::BlobPrefix { name } => page.folders.push(name),
            Item::Blob { name, properties: Properties { size, etag, resource_type } } => {
                if resource_type.as_deref() != Some("directory") {
                    page.files.push((name, listed(size, etag.as_deref())));
                }
            }
        }
    }
    Ok(page)
}
