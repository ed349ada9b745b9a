//! Buckets and HTTP. Requests run on a runtime of their own, and callers wait without a compute slot.

mod aws;
mod aws_keys;
mod azure;
mod blocks;
mod client;
mod credentials;
mod download;
mod failure;
mod gcs;
mod google_tokens;
mod hosts;
mod hub;
mod listings;
mod places;
mod redirects;
mod reply;
mod request;
mod runtime;
mod settings;
mod store;
mod transfer;
mod upload;
mod web;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use headrace_engine::{Error, ErrorKind, Result};

pub(super) use download::{Begun, Download};
pub(super) use transfer::Object;
pub(super) use upload::Upload;

use crate::compression::Compression;
use crate::entry::Entry;
use crate::path::{is_http, join};
use crate::stat::Stat;
use failure::{bad_reply, patiently};
use places::{Place, Places};
use runtime::run;
use store::Page;
use transfer::Transfer;

pub(super) fn stat(path: &str) -> Result<Stat> {
    let (places, path) = (Places::current(), path.to_owned());
    run(async move {
        let (Place { store, key, .. }, _permit) =
            (places.find(&path).await?, runtime::permit().await);
        let (url, is_web) = (store.url(&key)?, is_http(&path));
        if key.is_empty() && !is_web {
            return Err(crate::local::not_a_file());
        }
        patiently(places.settings.patience(), || reply::stat(&*store, &url, is_web)).await
    })
}

pub(super) fn read(path: &str) -> Result<Bytes> {
    read_all(&[path]).remove(0)
}

pub(super) fn read_all(paths: &[&str]) -> Vec<Result<Bytes>> {
    if paths.is_empty() {
        return Vec::new();
    }
    let places = Places::current();
    let transfers: Vec<_> =
        paths.iter().map(|&path| Transfer::whole(&places, path.into())).collect();
    let are_zipped: Vec<_> = transfers.iter().map(|transfer| transfer.is_zipped.clone()).collect();
    let all = join_all(transfers.into_iter().map(Transfer::collect));
    let all = run(async { Ok(all.await) }).unwrap_or_else(|error| vec![Err(error); paths.len()]);
    let unzip = |stored: Bytes| Compression::Gzip.expand(&stored).map(Bytes::from);
    let all = all.into_iter().zip(are_zipped);
    all.map(|(stored, zipped)| if zipped.load(Relaxed) { unzip(stored?) } else { stored }).collect()
}

pub(super) fn read_ranges(file: &Object, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
    let places = Places::current();
    let parts = ranges.into_iter().map(|range| blocks::read(places.clone(), file.clone(), range));
    run(try_join_all(parts.collect::<Vec<_>>()))
}

/// The folder's key with its slash, and all the pages of its listing as one.
async fn list(places: &Places, folder: &str) -> Result<(String, Page)> {
    let (Place { store, key, .. }, _permit) = (places.find(folder).await?, runtime::permit().await);
    let (prefix, mut all, mut seen) = (join(&key, ""), Page::default(), HashSet::new());
    loop {
        let page = || store.list(&prefix, all.next.as_deref());
        let Page { folders, files, next } = patiently(places.settings.patience(), page).await?;
        all.folders.extend(folders);
        all.files.extend(files);
        match next {
            None => return Ok((prefix, all)),
            Some(next) if seen.insert(next.clone()) => all.next = Some(next),
            Some(_) => return Err(bad_reply("the pages of the server's listing go in a circle")),
        }
    }
}

pub(super) fn children(folder: &str) -> Result<Vec<Entry>> {
    let (places, path) = (Places::current(), folder.to_owned());
    let (prefix, Page { folders, files, .. }) = run(async move { list(&places, &path).await })?;
    if folders.is_empty() && files.is_empty() {
        return Err(
            Error::new(ErrorKind::NotFound, "there is nothing in it").remedy("Check the path")
        );
    }
    let folders: HashSet<_> = folders.into_iter().collect();
    // Tools mark a folder with an empty object of its name, with or without the slash.
    let is_mark = |(key, stat): &(String, Option<Stat>)| {
        stat.is_some_and(|stat| stat.size == 0) && folders.contains(&format!("{key}/"))
    };
    let files = files.iter().filter(|file| !is_mark(file)).map(|(key, stat)| (key, false, *stat));
    let all = folders.iter().map(|key| (key, true, None)).chain(files);
    let entries = all.filter_map(|(key, is_folder, stat)| {
        let name = key.strip_prefix(&prefix).filter(|name| !name.is_empty())?;
        // A folder without a name, as in `a//b`, keeps its slash.
        let name = name.strip_suffix('/').filter(|name| !name.is_empty()).unwrap_or(name);
        Some(Entry { path: join(folder, name), is_folder, stat })
    });
    Ok(entries.collect())
}
