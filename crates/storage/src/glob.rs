//! Finding files by pattern, in the same way on disk and in buckets.

use std::ops::RangeInclusive;
use std::path::{PathBuf, is_separator};

use globset::{GlobBuilder, GlobSet};
use headrace_engine::cache::Access;
use headrace_engine::runtime::{check_cancelled, pool};
use headrace_engine::{Error, ErrorKind, Result};

use crate::entry::Entry;
use crate::file::File;
use crate::path::{is_http, is_remote, join, redact, split_scheme};
use crate::{local, remote, whole};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];
const MOST_NUMBERED: usize = 1_000_000;

/// What a folder holds, sorted. A folder that does not exist is an error.
pub fn children(folder: &str) -> Result<Vec<Entry>> {
    check_cancelled()?;
    let found = if is_remote(folder) { remote::children(folder) } else { local::children(folder) };
    let mut found = found.map_err(|error| error.in_file(redact(folder)))?;
    found.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(found)
}

/// Every file and folder beneath `folder` that is not hidden, sorted. Links are followed.
pub fn walk(folder: &str) -> Result<Vec<Entry>> {
    fn descend(folder: &str, above: &[PathBuf]) -> Result<Vec<Entry>> {
        let real = (!is_remote(folder)).then(|| local::os_path(folder).canonicalize().ok());
        let real = real.flatten();
        if real.as_ref().is_some_and(|real| above.contains(real)) {
            return Ok(Vec::new());
        }
        let above: Vec<_> = above.iter().cloned().chain(real).collect();
        let mut found = children(folder)?;
        found.retain(|entry| !entry.is_hidden());
        let folders = found.iter().filter(|entry| entry.is_folder).collect();
        let deeper = flatten(pool::map(folders, |entry| descend(&entry.path, &above)))?;
        found.extend(deeper);
        Ok(found)
    }
    let mut found = descend(folder, &[])?;
    found.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(found)
}

/// The paths of the files that a path or pattern names, sorted. No match is an error.
///
/// `*`, `?`, `[a-z]` and `{a,b}` match within one part of a path, and not a leading dot. `**`
/// matches any folders. `{000..127}` stands for each of those numbers, which must all exist. A
/// part that exists as it is written is never taken for a pattern.
pub fn glob(pattern: &str) -> Result<Vec<String>> {
    Ok(find(pattern)?.into_iter().map(|entry| entry.path).collect())
}

/// The files that the patterns name, as [`glob`] finds them, in the order of the patterns.
pub fn files(patterns: &[&str]) -> Result<Vec<File>> {
    find_each(patterns)?.iter().map(File::listed).collect()
}

fn flatten<T>(lists: Vec<Result<Vec<T>>>) -> Result<Vec<T>> {
    Ok(lists.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// Many are looked for at once, but not all, so that a mistake in a long range is reported soon.
fn find_each(patterns: &[impl AsRef<str> + Sync]) -> Result<Vec<Entry>> {
    const AT_ONCE: usize = 2048;
    let mut found = Vec::new();
    for some in patterns.chunks(AT_ONCE) {
        found.extend(flatten(pool::map(some.iter().collect(), |it| find(it.as_ref())))?);
    }
    Ok(found)
}

fn find(pattern: &str) -> Result<Vec<Entry>> {
    let literal = || {
        let stat = Some(File::stat(pattern)?.stat);
        Ok(vec![Entry { path: pattern.into(), is_folder: false, stat }])
    };
    if let Some(numbered) = numbered(pattern)? {
        let exists = !is_remote(pattern) && local::os_path(pattern).exists();
        return if exists { literal() } else { find_each(&numbered) };
    }
    // In a web address, only a star before any query makes a pattern.
    let wildcard = match is_http(pattern) {
        true => {
            pattern.find('*').filter(|_| !pattern.contains('?') && redact(pattern).contains('*'))
        }
        false => pattern.find(WILDCARDS),
    };
    let Some(wildcard) = wildcard else { return literal() };
    whole::note(Access::Pattern, pattern);
    let start = pattern[..wildcard].rfind(is_separator).map_or(0, |slash| slash + 1);
    if is_remote(pattern)
        && split_scheme(&pattern[..start]).is_some_and(|(_, rest)| rest.is_empty())
    {
        return Err(Error::plan("a bucket's name cannot be a pattern").in_file(redact(pattern)));
    }
    let mut parts: Vec<_> =
        pattern[start..].split(is_separator).filter(|s| !s.is_empty()).collect();
    parts.dedup_by(|a, b| [*a, *b] == ["**"; 2]);
    let mut found =
        matches(&pattern[..start], &parts).map_err(|error| error.in_file(redact(pattern)))?;
    let had_folders = !found.is_empty();
    found.retain(|entry| !entry.is_folder);
    found.sort_by(|a, b| a.path.cmp(&b.path));
    found.dedup_by(|a, b| a.path == b.path);
    if !found.is_empty() {
        return Ok(found);
    }
    let remedy = match (had_folders, pattern.contains(['[', '{'])) {
        (true, _) => "It matches only folders; add /* for the files in them",
        (_, true) => "Check the pattern; write a bracket that is part of a name as [[] or [{]",
        _ => "Check the pattern, and the folder that it starts from",
    };
    Err(Error::new(ErrorKind::NotFound, "no file matches").in_file(redact(pattern)).remedy(remedy))
}

/// What `parts` match beneath `folder`.
fn matches(folder: &str, parts: &[&str]) -> Result<Vec<Entry>> {
    let or_nothing = |listed: Result<Vec<Entry>>| match listed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed,
    };
    let (part, rest) = (parts[0], &parts[1..]);
    if !rest.is_empty() && !part.contains(WILDCARDS) {
        return matches(&join(folder, part), rest);
    }
    let mut found = or_nothing(if part == "**" { walk(folder) } else { children(folder) })?;
    if part != "**" {
        keep_named(&mut found, part)?;
    }
    if rest.is_empty() {
        return Ok(found);
    }
    let mut folders: Vec<_> =
        found.iter().filter(|entry| entry.is_folder).map(|entry| &*entry.path).collect();
    folders.extend((part == "**").then_some(folder));
    flatten(pool::map(folders, |folder| matches(folder, rest)))
}

fn keep_named(entries: &mut Vec<Entry>, part: &str) -> Result<()> {
    if entries.iter().any(|entry| entry.name() == part) {
        entries.retain(|entry| entry.name() == part);
        return Ok(());
    }
    let glob = GlobBuilder::new(part).backslash_escape(false).allow_unclosed_class(true).build();
    // A set reports a pattern too complex to compile, where a single matcher would panic.
    let matcher = glob.and_then(|glob| GlobSet::new([glob])).map_err(|error| {
        Error::plan(format!("not a valid pattern: {}", error.kind()))
            .remedy("Write a bracket that is part of a name as [[] or [{]")
    })?;
    entries.retain(|entry| {
        (!entry.is_hidden() || part.starts_with('.')) && matcher.is_match(entry.name())
    });
    Ok(())
}

/// The text before the first `{first..last}`, its numbers, their width, and the text after it.
fn first_range(pattern: &str) -> Option<(&str, RangeInclusive<usize>, usize, &str)> {
    pattern.match_indices('{').find_map(|(open, _)| {
        let (inside, after) = pattern[open + 1..].split_once('}')?;
        let (first, last) = inside.split_once("..")?;
        let width = if first.starts_with('0') { u8::try_from(first.len()).ok()? } else { 0 };
        Some((&pattern[..open], first.parse().ok()?..=last.parse().ok()?, width.into(), after))
    })
}

/// The patterns that the `{first..last}` ranges stand for, if there are any.
fn numbered(pattern: &str) -> Result<Option<Vec<String>>> {
    let (mut rest, mut ranges, mut count) = (pattern, Vec::new(), 1usize);
    while let Some((before, numbers, width, after)) = first_range(rest) {
        let span = numbers.end().checked_sub(*numbers.start()).unwrap_or(MOST_NUMBERED);
        count = count.saturating_mul(span.saturating_add(1));
        ranges.push((before, numbers, width));
        rest = after;
    }
    if count > MOST_NUMBERED {
        let message = format!("ranges must count up, through at most {MOST_NUMBERED} in all");
        return Err(Error::plan(message).in_file(redact(pattern)));
    }
    let mut patterns = vec![rest.to_owned()];
    for (before, numbers, width) in ranges.iter().rev() {
        let with =
            |number| patterns.iter().map(move |end| format!("{before}{number:0width$}{end}"));
        patterns = numbers.clone().flat_map(with).collect();
    }
    Ok((!ranges.is_empty()).then_some(patterns))
}
