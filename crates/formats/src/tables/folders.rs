//! Finding a table's files among what its writers leave beside them.

use std::path::is_separator;

use headrace_engine::runtime::pool;
use headrace_engine::{Error, ErrorKind, Result};

use crate::storage::{self, Entry, File};

/// What Spark, Hadoop, Impala and Delta Lake keep beside a table. Some of it holds rows again.
fn is_leftover(name: &str) -> bool {
    const NAMES: [&str; 7] = [
        "_temporary",
        "_SUCCESS",
        "_metadata",
        "_common_metadata",
        "_spark_metadata",
        "_delta_log",
        "_impala_insert_staging",
    ];
    NAMES.contains(&name)
        || ["_started_", "_committed_"].iter().any(|start| name.starts_with(start))
        || name.ends_with("_$folder$")
}

/// The files that `pattern` names, without leftovers that only its wildcards match.
fn matching(pattern: &str) -> Result<Vec<File>> {
    let mut files = storage::files(&[pattern])?;
    let is_named = |name: &str| pattern.split(is_separator).any(|part| part == name);
    let is_wanted = |name: &str| !is_leftover(name) || is_named(name);
    files.retain(|file| file.path().split(is_separator).all(is_wanted));
    if files.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, "it matches only what a job left behind")
            .in_file(storage::redact(pattern))
            .remedy("Check that the job which writes the table has finished"));
    }
    Ok(files)
}

fn each(patterns: &[&str], find: impl Fn(&str) -> Result<Vec<File>> + Sync) -> Result<Vec<File>> {
    let found = pool::map(patterns.to_vec(), find);
    Ok(found.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// The files that paths and patterns name.
pub fn files(patterns: &[&str]) -> Result<Vec<File>> {
    each(patterns, matching)
}

/// Like [`files`], but a path may be a folder. `choose` is given it with all that is beneath it.
pub fn files_or_folders(
    patterns: &[&str],
    choose: impl Fn(&str, &[Entry]) -> Result<Vec<File>> + Sync,
) -> Result<Vec<File>> {
    each(patterns, |pattern| {
        let is_web = ["http://", "https://"].iter().any(|scheme| pattern.starts_with(scheme));
        let error = match matching(pattern) {
            Err(error) if error.is_of_element() && !is_web => error,
            found => return found,
        };
        match storage::walk(pattern) {
            Ok(entries) if !entries.is_empty() => choose(pattern, &entries),
            Err(outage) if !outage.is_of_element() => Err(outage),
            _ => Err(error),
        }
    })
}

/// The part of `path` beneath `folder`.
pub fn beneath<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches(is_separator))?;
    rest.strip_prefix(is_separator)
}

/// The data files among the `entries` of a table's `folder`. A name that starts with `_` is no
/// part of the table, unless it is a partition's. A file that is not named with one of the
/// format's `extensions` must start with one of its `signatures`.
pub fn data_files(
    folder: &str,
    entries: &[Entry],
    extensions: &[&str],
    signatures: &[&[u8]],
) -> Result<Vec<File>> {
    let within = |entry: &Entry| beneath(folder, &entry.path).unwrap_or_default().to_owned();
    let is_log = |path: String| {
        path == "_delta_log" || (path.starts_with("metadata") && path.ends_with(".metadata.json"))
    };
    if entries.iter().map(within).any(is_log) {
        return Err(Error::plan(
            "this is a Delta or Iceberg table, whose folder keeps deleted rows",
        )
        .in_file(storage::redact(folder))
        .remedy("Pass the files of its current version, such as DeltaTable(path).file_uris()"));
    }
    let is_hidden =
        |name: &str| is_leftover(name) || (name.starts_with('_') && !name.contains('='));
    let is_shown =
        |entry: &&Entry| !entry.is_folder && !within(entry).split(is_separator).any(is_hidden);
    let shown = Vec::from_iter(entries.iter().filter(is_shown));
    let is_named = |entry: &Entry| {
        entry
            .name()
            .rsplit_once('.')
            .is_some_and(|(_, end)| extensions.contains(&&*end.to_lowercase()))
    };
    // Hive's files have no extension.
    let are_bare = !shown.iter().any(|entry| is_named(entry));
    let data_file = |entry: &Entry| {
        let file = File::listed(entry)?;
        if is_named(entry)
            || (are_bare
                && entry.name().bytes().any(|b| b.is_ascii_digit())
                && !entry.name().contains('.'))
        {
            return Ok(Some(file));
        }
        let head = file.read_range(0..file.size().min(8))?;
        Ok(signatures.iter().any(|start| head.starts_with(start)).then_some(file))
    };
    let files = pool::map(shown, data_file).into_iter().filter_map(Result::transpose);
    let files: Vec<_> = files.collect::<Result<_>>()?;
    if files.is_empty() {
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("the folder holds no .{} file", extensions[0]),
        )
        .in_file(storage::redact(folder))
        .remedy("Check the path, and that the job which writes the table has finished"));
    }
    Ok(files)
}
