//! Paths and URLs as text.

use std::borrow::Cow;

/// The scheme of a URL, and what follows its `://`.
pub(super) fn split_scheme(path: &str) -> Option<(&str, &str)> {
    let length = path.bytes().take_while(u8::is_ascii_alphanumeric).count();
    let rest = path[length..].strip_prefix("://").filter(|_| length > 1)?;
    Some((&path[..length], rest))
}

pub fn is_remote(path: &str) -> bool {
    split_scheme(path).is_some_and(|(scheme, _)| scheme != "file")
}

pub(super) fn is_http(path: &str) -> bool {
    split_scheme(path).is_some_and(|(scheme, _)| {
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    })
}

/// The path without what may be secret: a URL's user, password and query.
pub fn redact(path: &str) -> Cow<'_, str> {
    let Some((scheme, mut rest)) = split_scheme(path) else { return path.into() };
    if is_http(path) {
        rest = rest.split(['?', '#']).next().unwrap_or(rest);
    }
    // A password may hold a slash, which then seems to end a host with an impossible port.
    let host = rest.split('/').next().unwrap_or(rest);
    let port =
        host.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.contains(['@', ']']));
    let searched = if port.is_some_and(|port| port.parse::<u16>().is_err()) { rest } else { host };
    let start = searched.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[start..]).into()
}

/// `name` within `folder`, which is empty for the working folder.
pub fn join(folder: &str, name: &str) -> String {
    let is_open = folder.is_empty() || folder.ends_with(std::path::is_separator);
    [folder, if is_open { "" } else { "/" }, name].concat()
}

pub(super) fn base_name(path: &str) -> &str {
    path.rsplit(std::path::is_separator).next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn secrets_are_left_out() {
        for (path, shown) in [
            ("https://me:secret@host:81/a@b?sig=secret", "https://host:81/a@b"),
            ("s3://key:sec/ret@bucket/what?.png", "s3://bucket/what?.png"),
            ("gs://bucket/data@2", "gs://bucket/data@2"),
            ("me@home/what?", "me@home/what?"),
        ] {
            assert_eq!(redact(path), shown);
        }
    }
}
