//! Paths and URLs as text.

use std::borrow::Cow;

/// The scheme of a URL, and what follows its `://`.
pub(crate) fn split_scheme(path: &str) -> Option<(&str, &str)> {
    let length = path.bytes().take_while(u8::is_ascii_alphanumeric).count();
    let rest = path[length..].strip_prefix("://").filter(|_| length > 1)?;
    Some((&path[..length], rest))
}

pub fn is_remote(path: &str) -> bool {
    split_scheme(path).is_some_and(|(scheme, _)| scheme != "file")
}

pub(crate) fn is_http(path: &str) -> bool {
    split_scheme(path).is_some_and(|(scheme, _)| {
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    })
}

/// The path without what may be secret: a URL's user, password and query. A URL that has text
/// before it, or has lost a slash as in `pathlib`, counts too.
pub fn redact(path: &str) -> Cow<'_, str> {
    let after = |mark: &str| path.find(mark).map(|at| at + mark.len());
    let start = ["://", "http:/", "https:/"].into_iter().filter_map(after).min();
    let Some(start) = start.filter(|_| !path.starts_with("file://")) else { return path.into() };
    let (scheme, rest) = path.split_at(start + usize::from(path[start..].starts_with('/')));
    let is_bucket = matches!(scheme, "s3://" | "s3a://" | "gs://" | "gcs://")
        || (matches!(scheme, "az://" | "hf://")
            && rest.split_once('?').is_none_or(|(_, query)| !query.contains('=')));
    let bare = if is_bucket { rest } else { rest.split(['?', '#']).next().unwrap_or(rest) };
    let authority = bare.split('/').next().unwrap_or(bare);
    let host = authority.rfind('@').map_or(0, |at| at + 1);
    // A password may hold a `/`, `?` or `#`, which then seems to end a host with an impossible port.
    let port = authority[host..].split_once(if rest[host..].starts_with('[') { "]:" } else { ":" });
    let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok();
    let is_malformed = port.is_some_and(|(_, port)| !is_port(port)) && rest[host..].contains('@');
    format!("{scheme}{}", if is_malformed { "..." } else { &bare[host..] }).into()
}

/// `name` within `folder`, which is empty for the working folder.
pub fn join(folder: &str, name: &str) -> String {
    let is_open = folder.is_empty() || folder.ends_with(std::path::is_separator);
    [folder, if is_open { "" } else { "/" }, name].concat()
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit(std::path::is_separator).next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn secrets_are_left_out() {
        for (path, shown) in [
            ("https://me:secret@host:81/a@b?sig=secret", "https://host:81/a@b"),
            ("s3://key:sec/ret@bucket/what?.png", "s3://..."),
            ("s3://bucket/what?.png", "s3://bucket/what?.png"),
            ("http://[::1]:81/a@b", "http://[::1]:81/a@b"),
            ("https:/me:secret@host/a?secret", "https:/host/a"),
            ("gs://bucket/data@2", "gs://bucket/data@2"),
            ("az://box/day=1/what?.png", "az://box/day=1/what?.png"),
            ("az://box/a?sig=secret", "az://box/a"),
            ("hf://datasets/me/set@v2/a", "hf://datasets/me/set@v2/a"),
            ("me@home/what?", "me@home/what?"),
        ] {
            assert_eq!(redact(path), shown);
        }
    }
}
