//! From an archive's members to samples.

use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{Column, Error, ErrorKind, Keys, Layout, Result, Value};
use serde::Deserialize;

use super::members::{Member, Next, member_at};
use crate::storage::Compression;
use crate::tables::cells;
use crate::tables::fields::{first_repeat, listed, quoted};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Dot {
    #[default]
    First,
    Last,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebDataset {
    /// Extensions that every sample must have. `jpg;png` is either, under the name `jpg`.
    pub(super) columns: Option<Vec<String>>,
    /// The keys that the next step looks up, so that a near miss can be explained.
    looked_up: Vec<String>,
    pub(super) split_at: Dot,
    pub(super) compression_type: Option<Compression>,
}

impl WebDataset {
    /// A member's key and extension, unless it belongs to no sample.
    pub(super) fn split<'a>(&self, member: &'a Member) -> Option<(&'a [u8], &'a [u8])> {
        let path = &*member.path;
        let start = memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1);
        let top = path.split(|&byte| byte == b'/').next()?;
        let is_metadata = top.starts_with(b"__") && (top.ends_with(b"__") || top == b"__MACOSX");
        if member.kind.is_dir() || is_metadata || path[start..].starts_with(b".") {
            return None;
        }
        let find = if self.split_at == Dot::First { memchr::memchr } else { memchr::memrchr };
        let dot = start + find(b'.', &path[start..])?;
        Some((&path[..dot], &path[dot + 1..]))
    }

    /// The first member and the end of the sample that `data` starts with. It is known to be whole
    /// once the next has begun, or the archive has ended. `note` is shown each key and extension.
    pub(super) fn sample_end<'a>(
        &self,
        data: &'a [u8],
        is_last: bool,
        mut note: impl FnMut(&[u8], &[u8]),
    ) -> Result<Option<(Member<'a>, usize)>> {
        let (mut at, mut first, mut end) = (0, None::<Member>, 0);
        loop {
            let member = match member_at(data, at)? {
                Next::Member(member) => member,
                _ if !is_last => return Ok(None),
                Next::End => break,
                Next::Short => {
                    return Err(Error::data("the archive stops without its end marker")
                        .remedy("The file is cut, or is not a tar archive; copy it again"));
                }
            };
            at = member.end;
            let Some((key, extension)) = self.split(&member) else { continue };
            let ours = first.as_ref().and_then(|first| self.split(first));
            if ours.is_some_and(|(ours, _)| ours != key) {
                break;
            }
            note(key, extension);
            first.get_or_insert(member);
            end = at;
        }
        Ok(first.map(|first| (first, end)))
    }

    /// One row for the members in each span. Rows may fail.
    pub(super) fn samples(&self, shard: &Arc<str>, spans: &[Bytes]) -> Column {
        let mut layout = Keys::default();
        let sample = |span| self.sample(shard, span, &mut layout).into();
        Column::from_rows(spans.iter().map(sample).collect())
    }

    /// `layout` is that of the sample before, which this one probably shares.
    fn sample(&self, shard: &Arc<str>, span: &Bytes, layout: &mut Keys) -> Result<Value> {
        let mut names = vec![String::from("__key__"), String::from("__url__")];
        let (mut values, mut at) = (vec![Value::None, Value::Str(shard.clone())], 0);
        while let Next::Member(member) = member_at(span, at)? {
            at = member.end;
            let Some((key, extension)) = self.split(&member) else { continue };
            let contents = span.get(member.contents.clone());
            let contents =
                contents.filter(|_| member.kind.is_file() || member.kind.is_contiguous());
            let contents = contents.ok_or_else(|| {
                Error::data(format!("the member {} is not a plain file", quoted(&member.path)))
                    .remedy("Make the archive with tar --dereference --hard-dereference")
            })?;
            if values.len() == 2 {
                values[0] = cells::text(key).map_err(|_| not_text(&member))?.into();
            }
            names.push(cells::text(extension).map_err(|_| not_text(&member))?.to_lowercase());
            values.push(Value::bytes(span.slice_ref(contents)));
        }
        let is_known = layout.iter().map(|key| &**key).eq(&names);
        if let Some(name) = (!is_known).then(|| first_repeat(&names)).flatten() {
            let (key, name) = (quoted(values[0].as_bytes()?), quoted(name));
            return Err(Error::data(format!("the sample {key} has two members for {name}"))
                .remedy("Give each sample a name of its own"));
        }
        for wanted in self.looked_up.iter().filter(|wanted| !names.contains(wanted)) {
            self.near_miss(wanted, &values[0], &names).map_or(Ok(()), Err)?;
        }
        if let Some(columns) = &self.columns {
            (names, values) = self.choose(columns, &names, &values)?;
        }
        if !layout.iter().map(|key| &**key).eq(&names) {
            *layout = names.into_iter().map(Arc::from).collect();
        }
        Ok(Value::Nest(Layout::Dict(layout.clone()), values))
    }

    fn choose(
        &self,
        columns: &[String],
        names: &[String],
        values: &[Value],
    ) -> Result<(Vec<String>, Vec<Value>)> {
        let choose = |column: &String| {
            let position = |wanted: &str| names.iter().position(|n| n.eq_ignore_ascii_case(wanted));
            let Some(found) = column.split(';').find_map(position) else {
                let near = column.split(';').find_map(|w| self.near_miss(w, &values[0], names));
                let (key, column) = (quoted(values[0].as_bytes()?), quoted(column));
                let message =
                    format!("the sample {key} has no {column}, only {}", listed(&names[2..]));
                return Err(near.unwrap_or_else(|| {
                    Error::new(ErrorKind::Key, message).remedy(
                        "Name alternatives, as in 'jpg;png', and keep a sample's members together",
                    )
                }));
            };
            Ok((column_name(column).to_owned(), values[found].clone()))
        };
        columns.iter().map(choose).collect()
    }

    /// The error for asking for `jpg` of a sample that has `1.jpg`.
    fn near_miss(&self, wanted: &str, key: &Value, names: &[String]) -> Option<Error> {
        let name =
            names.iter().find(|name| name.rsplit_once('.').is_some_and(|(_, e)| e == wanted))?;
        let (key, wanted) = (key.as_str().ok()?, quoted(wanted));
        let (member, key, name) = (quoted(format!("{key}.{name}")), quoted(key), quoted(name));
        let message = format!(
            "there is no {wanted}: names are split at their first dot, \
             so the member {member} is {name} of the sample {key}"
        );
        Some(
            Error::new(ErrorKind::Key, message)
                .remedy("Pass split_at='last', or rename the members"),
        )
    }
}

pub(super) fn column_name(column: &str) -> &str {
    column.split(';').next().unwrap_or(column)
}

fn not_text(member: &Member) -> Error {
    Error::data(format!("the name {} is not UTF-8", quoted(&member.path))).remedy("Rename it")
}
