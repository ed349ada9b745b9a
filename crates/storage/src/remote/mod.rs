//! Buckets and HTTP. Requests run on a runtime of their own, and callers wait without a compute slot.

mod aws;
mod connector;
mod download;
mod failure;
mod gcs;
mod http;
mod places;
mod runtime;
mod transfer;
mod upload;

use std::ops::Range;

use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use headrace_engine::{Error, ErrorKind, Result};
use object_store::{ObjectMeta, ObjectStoreExt};

pub(super) use download::{Begun, Download};
pub(super) use transfer::Object;
pub(super) use upload::Upload;

use crate::entry::Entry;
use crate::path::join;
use crate::stat::Stat;
use places::{Place, Settings};
use runtime::run;
use transfer::Transfer;

/// A version of zero is not known.
fn version_of(tag: Option<&str>) -> u64 {
    let bare = tag.map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
    bare.filter(|tag| !tag.is_empty())
        .map_or(0, |tag| headrace_engine::random::hash_bytes(tag.as_bytes()))
}

fn stat_of(object: &ObjectMeta) -> Stat {
    let version = version_of(object.e_tag.as_deref());
    let touched = if version == 0 { object.last_modified.timestamp() as u64 } else { 0 };
    Stat { size: object.size, version, touched }
}

pub(super) fn stat(path: &str) -> Result<Stat> {
    let (settings, path) = (Settings::current(), path.to_owned());
    run(async move {
        let _permit = runtime::permit().await;
        match settings.place(&path).await? {
            Place::Object(store, key) => {
                Ok(stat_of(&store.head(&key).await.map_err(failure::explain)?))
            }
            Place::Url(url) => url.stat(&settings).await,
        }
    })
}

pub(super) fn read(path: &str) -> Result<Bytes> {
    read_all(&[path]).remove(0)
}

pub(super) fn read_all(paths: &[&str]) -> Vec<Result<Bytes>> {
    if paths.is_empty() {
        return Vec::new();
    }
    let settings = Settings::current();
    let transfers = paths.iter().map(|path| Transfer::whole(&settings, path).collect());
    let all = join_all(transfers.collect::<Vec<_>>());
    run(async { Ok(all.await) }).unwrap_or_else(|error| vec![Err(error); paths.len()])
}

pub(super) fn read_ranges(file: &Object, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
    let settings = Settings::current();
    let transfers =
        ranges.into_iter().map(|range| Transfer::part(&settings, file, range).collect());
    run(try_join_all(transfers.collect::<Vec<_>>()))
}

pub(super) fn children(folder: &str) -> Result<Vec<Entry>> {
    let (settings, path) = (Settings::current(), folder.to_owned());
    let (prefix, listed) = run(async move {
        let ((store, prefix), _permit) = (settings.object(&path).await?, runtime::permit().await);
        let listed = store.list_with_delimiter(Some(&prefix).filter(|prefix| !prefix.is_root()));
        let listed = listed.await.map_err(failure::explain)?;
        Ok((prefix, listed))
    })?;
    if listed.objects.is_empty() && listed.common_prefixes.is_empty() {
        return Err(
            Error::new(ErrorKind::NotFound, "there is nothing in it").remedy("Check the path")
        );
    }
    let folders = listed.common_prefixes.iter().map(|folder| (folder, None));
    let files = listed.objects.iter().map(|object| (&object.location, Some(stat_of(object))));
    // Consoles mark a folder with an empty object of its own name.
    let entries = folders.chain(files).filter(|(key, _)| **key != prefix).map(|(key, stat)| {
        let path = join(folder, key.filename().unwrap_or_default());
        Entry {
            path,
            is_folder: stat.is_none(),
            stat: stat.filter(|_| !super::path::is_http(folder)),
        }
    });
    Ok(entries.collect())
}
