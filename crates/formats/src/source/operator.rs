//! The operator that reads a [`Format`] from many files.

use std::sync::Arc;

use headrace_engine::random::{hash_bytes, mix};
use headrace_engine::ranks::Portion;
use headrace_engine::runtime::Elements;
use headrace_engine::{
    Cardinality, Chunk, Error, ErrorKind, Json, Operator, Parts, Pass, Plan, Properties, Result,
    Spec, Stream, Value,
};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::files::{Files, Shard, paths_in};
use super::streams::{Reading, Upcoming, shards_named_by};
use super::witness::Witness;
use super::{Format, IndexStore, portions};
use crate::storage;

/// The parts of a source that reads the files that `patterns` name.
pub fn parts(patterns: &[&str], params: Json) -> Parts {
    let patterns = Value::objects(patterns.iter().copied().map(Value::from).collect());
    Parts { params, values: vec![patterns], ..Parts::default() }
}

/// Its parameters are the format's, and `index`, which is a boolean or null.
///
/// Paths may hold credentials, so they are values and not parameters. The first value is the
/// paths and patterns, unless an input dataset gives them. The second, if any, is a folder for
/// the indexes. The third, if any, has a row for each file: the start and the end of the records
/// to read, which metadata says are there.
pub struct FileSource<F> {
    format: Arc<F>,
    index: Option<bool>,
    /// Absent if the paths come from a dataset that may differ between passes.
    files: Option<Arc<Files<F>>>,
}

impl<'de, F: Format> Deserialize<'de> for FileSource<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut params = serde_json::Map::deserialize(deserializer)?;
        let index = Option::deserialize(params.remove("index").unwrap_or_default())
            .map_err(|error| D::Error::custom(format!("index: {error}")))?;
        let format =
            serde_path_to_error::deserialize(Json::Object(params)).map_err(D::Error::custom)?;
        Ok(Self { format: Arc::new(format), index, files: None })
    }
}

fn named_shards<F: Format>(patterns: &Value, parts: Option<&Value>) -> Result<Vec<Arc<Shard>>> {
    let files = F::find(&paths_in(patterns)?)?;
    if files.is_empty() {
        return Err(Error::plan("the list of files is empty")
            .remedy("Check the pattern or the folder that it was made from"));
    }
    let bounds = parts.map(|parts| parts.to_tensor()?.to_i64s()).transpose()?;
    let parts = bounds.as_ref().map(|bounds| bounds.as_chunks::<2>().0);
    let is_sound = |&[start, end]: &[i64; 2]| (0..=end).contains(&start);
    if parts.is_some_and(|parts| parts.len() != files.len() || !parts.iter().all(is_sound)) {
        return Err(Error::plan("needs one range of records for each file"));
    }
    let part = |number: usize| parts.map(|parts| parts[number][0] as u64..parts[number][1] as u64);
    Ok(files.into_iter().zip(0..).map(|(file, n)| Shard::new(F::NAME, file, n, part(n))).collect())
}

/// The files that a dataset of paths names, if they are the same in every pass.
fn fixed_shards<F: Format>(paths: &Plan) -> Result<Option<Vec<Arc<Shard>>>> {
    let varies = paths.steps().iter().any(|step| {
        step.properties.random || step.properties.permutes || !step.functions.is_empty()
    });
    let Some(len) = (if varies { None } else { paths.indexed_len()? }) else { return Ok(None) };
    let chunk = paths.look(|pass| paths.fetch(&Vec::from_iter(0..len), pass))?;
    let find = |element: headrace_engine::Element| {
        let files = F::find(&paths_in(&element.value)?)?;
        Ok(shards_named_by(element.id.key, files, F::NAME).collect::<Vec<_>>())
    };
    let found = headrace_engine::runtime::pool::map(chunk.into_elements().collect(), find);
    Ok(Some(found.into_iter().collect::<Result<Vec<_>>>()?.concat()))
}

impl<F: Format> FileSource<F> {
    pub fn format(&self) -> &F {
        &self.format
    }

    /// The files, unless they may differ between passes.
    pub fn files(&self) -> Option<impl Iterator<Item = &storage::File>> {
        Some(self.files.as_ref()?.shards.iter().map(|shard| &shard.file))
    }

    /// Like [`FileSource::files`], each after the number that its records' ids have.
    pub fn numbered_files(&self) -> Option<impl Iterator<Item = (usize, &storage::File)>> {
        Some(self.files.as_ref()?.shards.iter().map(|shard| (shard.origin.number, &shard.file)))
    }

    /// See [`Operator::with_files`].
    pub fn part(&self, numbers: &[usize]) -> Result<Self> {
        let files = self.files.as_ref().map(|files| files.part(numbers)).transpose()?;
        Ok(Self { format: self.format.clone(), index: self.index, files: files.map(Arc::new) })
    }

    fn indexed(&self) -> Result<Option<&Files<F>>> {
        let Some(files) = &self.files else { return Ok(None) };
        Ok(files.why_not_indexed()?.is_none().then_some(files))
    }

    fn upcoming(&self, plan: &Plan, key: Option<u64>, pass: &Pass) -> Result<Upcoming<F>> {
        let format = self.format.clone();
        Ok(match &self.files {
            Some(files) => Upcoming::fixed(format, files.clone(), key),
            None => Upcoming::named_by(format, Elements::open(plan, pass)?, F::NAME),
        })
    }

    fn hash_files(&self, hash: impl Fn(&Shard) -> Result<u64>) -> Result<u64> {
        let mut shards = self.files.iter().flat_map(|files| &files.shards);
        shards.try_fold(0, |all, shard| Ok(mix(mix(all, shard.bounds()), hash(shard)?)))
    }
}

impl<F: Format> Operator for FileSource<F> {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        let store = match parts.values.get(1) {
            None | Some(Value::None) => IndexStore::Cache,
            Some(folder) => {
                self.index = Some(true);
                IndexStore::Folder(folder.as_str()?.into())
            }
        };
        let shards = match (&parts.inputs[..], parts.values.first()) {
            ([paths], _) => fixed_shards::<F>(paths)?,
            ([], Some(patterns)) => Some(named_shards::<F>(patterns, parts.values.get(2))?),
            _ => return Err(Error::plan("needs paths, or one dataset of paths")),
        };
        if shards.is_none() && self.index == Some(true) {
            return Err(Error::plan("paths that are shuffled or computed cannot be indexed")
                .remedy("Pass them as a list, and shuffle the records instead"));
        }
        let files = shards.iter().flatten().map(|shard| &shard.file);
        let format =
            Arc::get_mut(&mut self.format).expect("it is not shared before it is prepared");
        format.prepare_from_all(&Vec::from_iter(files.filter(|file| file.size() > 0)))?;
        self.files = shards
            .map(|shards| Arc::new(Files::new(self.format.clone(), shards, self.index, store)));
        Ok(())
    }

    fn properties(&self) -> Properties {
        Properties { sequential: true, opens: self.files.is_none(), ..Properties::default() }
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        match &self.files {
            Some(files) if files.are_counted() || files.why_not_indexed()?.is_none() => {
                files.len().map(Cardinality::Known)
            }
            _ => Ok(Cardinality::Unknown),
        }
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(self.indexed()?.is_some())
    }

    fn fetch(&self, _plan: &Plan, positions: &[u64], _pass: &Pass) -> Result<Chunk> {
        self.indexed()?.ok_or_else(|| Error::internal("a stream was fetched"))?.fetch(positions)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Reading::new(self.upcoming(plan, None, pass)?, None)))
    }

    fn stream_mixed(&self, plan: &Plan, key: u64, pass: &Pass) -> Result<Option<Box<dyn Stream>>> {
        Ok(Some(Box::new(Reading::new(self.upcoming(plan, Some(key), pass)?, Some(mix(key, 0))))))
    }

    fn file_count(&self) -> Option<usize> {
        self.files.as_ref().map(|files| files.shards.len())
    }

    fn with_files(&self, numbers: &[usize]) -> Result<Arc<dyn Operator>> {
        Ok(Arc::new(self.part(numbers)?))
    }

    fn with_portion(&self, portion: Portion) -> Result<Arc<dyn Operator>> {
        let files = self.files.as_ref().map(|files| portions::of(&self.format, files, portion));
        let files = files.transpose()?.map(Arc::new);
        Ok(Arc::new(Self { format: self.format.clone(), index: self.index, files }))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        self.format.spec()
    }

    /// Folders do not count, so that a job can resume on a copy of its data.
    fn identity(&self, plan: &Plan) -> Result<String> {
        let name = |shard: &Shard| hash_bytes(shard.file.base_name().as_bytes());
        let files = self.hash_files(|shard| Ok(mix(name(shard), shard.identity()?)))?;
        Ok(format!("{} {files:x}", plan.arguments()))
    }

    fn witness(&self, _plan: &Plan) -> Result<Json> {
        let witness = self.files.as_ref().map(|files| files.witness()).transpose()?;
        serde_json::to_value(witness).map_err(Error::internal)
    }

    fn expect_witness(&self, _plan: &Plan, saved: &Json) -> Result<()> {
        let saved = Option::<Witness>::deserialize(saved).map_err(|error| {
            Error::new(ErrorKind::State, format!("the state is damaged: {error}"))
                .remedy("Pass what state_dict returned")
        })?;
        self.files.as_ref().zip(saved).map_or(Ok(()), |(files, saved)| files.check(&saved))
    }

    fn content_key(&self, plan: &Plan) -> Result<String> {
        // A listing's own key covers its files.
        let is_listing = |step: &&Plan| step.operator_as::<crate::listing::ListFiles>().is_some();
        let mut sources = plan.steps().into_iter().filter(|step| step.inputs.is_empty());
        if self.files.is_none() && !sources.all(|step| is_listing(&step)) {
            return Err(Error::plan(format!("cannot tell when the files of {} change", plan.name)));
        }
        Ok(format!("{} {:x}", plan.params, self.hash_files(Shard::content_key)?))
    }

    fn explain(&self, _plan: &Plan) -> Vec<String> {
        let mut lines = self.format.explain();
        let Some(files) = &self.files else {
            lines.push("a stream, since its paths may differ between passes".into());
            return lines;
        };
        lines.insert(0, format!("{} bytes in {}", files.bytes(), files.names()));
        lines.extend(files.why_not_indexed().ok().flatten().map(|why| format!("a stream: {why}")));
        lines
    }
}
