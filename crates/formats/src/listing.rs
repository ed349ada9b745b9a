//! `list_files`, `class_folders` and `image_folder`: paths as elements. They list once, when made.

use std::collections::{HashMap, HashSet};

use headrace_engine::cache::{self, Access};
use headrace_engine::random::{hash_bytes, mix};
use headrace_engine::runtime::pool;
use headrace_engine::{
    Cardinality, Chunk, Column, DType, Error, ErrorKind, Layout, LeafType, Operator, Parts, Pass,
    Plan, Result, Spec, Tensor, Value, input,
};
use serde::Deserialize;

use crate::source::paths_in;
use crate::storage::{self, Entry, File};

/// The last four cannot be decoded. They are listed so that they are an error, not quietly lost.
pub const IMAGE_EXTENSIONS: [&str; 20] = [
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "avif", "gif", "bmp", "tif", "tiff", "ppm", "pgm",
    "pbm", "pnm", "pfm", "heic", "heif", "jp2", "jxl",
];

/// Decides what a [`Listing`] holds.
pub trait Lister: Send + Sync + 'static {
    /// The paths that `place` names, and their labels if they have any.
    fn list(&self, place: &Value) -> Result<(Vec<String>, Option<Vec<i64>>)>;
}

/// Its one value says where to look, since that may hold credentials.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Listing<L> {
    lister: L,
    #[serde(skip)]
    paths: Vec<std::sync::Arc<str>>,
    #[serde(skip)]
    labels: Option<Tensor>,
    #[serde(skip)]
    identity: std::sync::OnceLock<u64>,
}

pub type ListFiles = Listing<Patterns>;
pub type ClassFolders = Listing<Classes>;

impl<L: Lister> Operator for Listing<L> {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(0, 0)?;
        let (paths, labels) = self.lister.list(input(&parts.values, 0)?)?;
        self.paths = paths.into_iter().map(Into::into).collect();
        self.labels = labels.map(|all| Tensor::from_slice(&[all.len()], &all)).transpose()?;
        Ok(())
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(self.paths.len() as u64))
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, _plan: &Plan, positions: &[u64], _pass: &Pass) -> Result<Chunk> {
        let rows: Vec<_> = positions.iter().map(|&position| position as usize).collect();
        let paths =
            Column::Rows(rows.iter().map(|&row| Value::Str(self.paths[row].clone())).collect());
        let column = match &self.labels {
            Some(all) => {
                Column::Nest(Layout::Tuple, vec![paths, Column::Dense(all.gather(&rows)?)])
            }
            None => paths,
        };
        Ok(Chunk::at(positions, column))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        let path = Spec::scalar(LeafType::Str);
        match self.labels {
            Some(_) => Spec::Nest(Layout::Tuple, vec![path, Spec::array(DType::I64, &[])]),
            None => path,
        }
    }

    fn identity(&self, plan: &Plan) -> Result<String> {
        let names = self.paths.iter().map(|path| hash_bytes(storage::redact(path).as_bytes()));
        Ok(format!("{} {:x}", plan.arguments(), self.identity.get_or_init(|| names.fold(0, mix))))
    }

    /// Covers the files' times of change, since later steps read them.
    fn content_key(&self, plan: &Plan) -> Result<String> {
        Ok(format!("{} {:x}", self.identity(plan)?, stamp_of(&self.paths)?))
    }

    fn held_bytes(&self) -> usize {
        self.paths.iter().map(|path| size_of_val(path) + path.len()).sum()
    }

    fn explain(&self, _plan: &Plan) -> Vec<String> {
        let ends = self.paths.first().zip(self.paths.last());
        let line = |(a, b): (&_, &_)| format!("{} to {}", storage::redact(a), storage::redact(b));
        ends.map(|(first, last)| line((&**first, &**last))).into_iter().collect()
    }
}

/// A number that changes when any of the files does.
pub(crate) fn stamp_of(paths: &[std::sync::Arc<str>]) -> Result<u64> {
    let is_remote = paths.iter().any(|path| storage::is_remote(path));
    let stamps = |paths: &[std::sync::Arc<str>]| {
        paths.iter().try_fold(0, |all, path| Ok(mix(all, File::stat(path)?.stamp())))
    };
    let pieces = paths.chunks(if is_remote { 16 } else { 1024 }).collect();
    let stamps = pool::map(pieces, stamps).into_iter().collect::<Result<Vec<u64>>>()?;
    Ok(stamps.into_iter().fold(0, mix))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patterns {}

impl Lister for Patterns {
    fn list(&self, place: &Value) -> Result<(Vec<String>, Option<Vec<i64>>)> {
        let found = pool::map(paths_in(place)?, storage::glob);
        let mut paths = found.into_iter().collect::<Result<Vec<_>>>()?.concat();
        if paths.is_empty() {
            return Err(Error::plan("the list of patterns is empty"));
        }
        paths.sort();
        paths.dedup();
        Ok((paths, None))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Classes {
    /// The folders to read, in the order of their labels. By default, [`class_names`].
    class_names: Option<Vec<String>>,
    /// How the files' names end, with or without the dot, in either case. By default, as images'.
    extensions: Option<Vec<String>>,
}

impl Classes {
    fn extensions(&self) -> Vec<&str> {
        match &self.extensions {
            Some(given) => given.iter().map(|ending| ending.trim_start_matches('.')).collect(),
            None => IMAGE_EXTENSIONS.to_vec(),
        }
    }
}

/// The folders in `folder`, sorted, without those that tools and operating systems leave.
pub fn class_names(folder: &str) -> Result<Vec<String>> {
    let is_litter = |name| ["", "__MACOSX", "__pycache__", "lost+found", "@eaDir"].contains(&name);
    let entries = storage::children(folder)?;
    let names =
        entries.iter().filter(|entry| entry.is_folder && !entry.is_hidden()).map(Entry::name);
    let names: Vec<_> = names.filter(|name| !is_litter(name)).map(String::from).collect();
    if names.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, "there are no class folders in it")
            .in_file(storage::redact(folder))
            .remedy("Put each class's files in a folder of its own, or use list_files"));
    }
    Ok(names)
}

/// An extension may have dots of its own, as `nii.gz` has.
fn is_file_with(extensions: &[&str], entry: &Entry) -> bool {
    let name = entry.name();
    let mut endings = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]);
    !entry.is_folder
        && endings.any(|ending| extensions.iter().any(|known| known.eq_ignore_ascii_case(ending)))
}

/// A class may have no folder, as in a small validation set, unless it seems to be misspelt.
fn check_absent(folder: &str, absent: &[&String], classes: &[String]) -> Result<()> {
    if absent.is_empty() {
        return Ok(());
    }
    let stem = |name: &str| {
        let letters = name.to_lowercase().replace([' ', '_', '-'], "");
        letters.trim_end_matches('s').to_owned()
    };
    let named: HashSet<_> = classes.iter().collect();
    let absent: HashMap<_, _> = absent.iter().map(|class| (stem(class), class)).collect();
    for other in class_names(folder)?.iter().filter(|name| !named.contains(name)) {
        if let Some(class) = absent.get(&stem(other)) {
            let message = format!("the class '{class}' has no folder, but there is '{other}'");
            return Err(Error::new(ErrorKind::NotFound, message)
                .in_file(storage::redact(folder))
                .remedy("Spell class_names as the folders are spelt"));
        }
    }
    Ok(())
}

impl Lister for Classes {
    fn list(&self, place: &Value) -> Result<(Vec<String>, Option<Vec<i64>>)> {
        let folder = place.as_str()?;
        cache::note(Access::Pattern, &storage::join(&storage::redact(folder), "**"));
        let classes = self.class_names.clone().map_or_else(|| class_names(folder), Ok)?;
        let walk = |class: &String| match storage::walk(&storage::join(folder, class)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            walked => walked.map(Some),
        };
        let found = pool::map(classes.iter().collect(), walk);
        let found = found.into_iter().collect::<Result<Vec<_>>>()?;
        let absent = classes.iter().zip(&found).filter(|(_, entries)| entries.is_none());
        check_absent(folder, &Vec::from_iter(absent.map(|(class, _)| class)), &classes)?;
        let (mut paths, mut labels, extensions) = (Vec::new(), Vec::new(), self.extensions());
        for (entries, label) in found.into_iter().zip(0..) {
            let entries = entries.into_iter().flatten();
            let files = entries.filter(|entry| is_file_with(&extensions, entry));
            paths.extend(files.map(|entry| entry.path));
            labels.resize(paths.len(), label);
        }
        if paths.is_empty() {
            let kind = if self.extensions.is_some() { "files of the right kind" } else { "images" };
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("its class folders hold no {kind}"),
            )
            .in_file(storage::redact(folder))
            .remedy(format!("Their names must end in one of: {}", extensions.join(", "))));
        }
        Ok((paths, Some(labels)))
    }
}
