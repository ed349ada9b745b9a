//! `save` and `load`: a dataset as one file in a folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::disk::local_folder;
use super::filling::{Filling, Recording};
use super::segment::Segment;
use super::spec::{spec_from, spec_to, without_objects};
use super::store::{EXTENSION, Home, Store};
use super::wire::damaged;
use crate::runtime::Empty;
use crate::{
    Cardinality, Chunk, Error, ErrorKind, Id, Iter, Operator, Parts, Pass, Plan, Result, Spec,
    Stream,
};

fn file_in(folder: &Path) -> Result<PathBuf> {
    Ok(local_folder(folder)?.join(format!("dataset.{EXTENSION}")))
}

/// Writes one pass over `plan` into `folder`, in place of any dataset that was saved there.
pub fn save(plan: &Plan, folder: &Path) -> Result<()> {
    Iter::new(saving(plan, folder)?).try_for_each(|element| element.map(drop))
}

/// A plan with no elements, each pass over which saves `plan`. Dropping its iterator stops it.
pub fn saving(plan: &Plan, folder: &Path) -> Result<Plan> {
    let file = file_in(folder).map_err(|error| error.in_step("save"))?;
    Plan::new("save", Save { file }, Parts { inputs: vec![plan.clone()], ..Parts::default() })
}

struct Save {
    file: PathBuf,
}

impl Operator for Save {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        let input = &parts.inputs[0];
        let may_be_endless = !input.is_sequential() || input.any_step(|step| step.repeats);
        if may_be_endless && input.cardinality()? == Cardinality::Infinite {
            return Err(Error::plan("the dataset is endless")
                .remedy("Save it before repeat, or after take"));
        }
        Ok(())
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(0))
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let home = Home::Saved(self.file.clone());
        let filling = Arc::new(Filling::new(home, Arc::default(), false));
        let (mut recording, mut first) = (Recording::open(filling.clone(), plan, pass)?, None);
        while let Some(chunk) = recording.next(usize::MAX)? {
            chunk.column.failures().next().map_or(Ok(()), |(_, error)| Err(error.clone()))?;
            first.get_or_insert_with(|| Spec::of(&chunk.column.get(0)));
        }
        let stated = without_objects(plan.inputs[0].spec());
        filling.store.publish(spec_to(&first.into_iter().fold(stated, Spec::completed_by)))?;
        filling.store.end_progress();
        Ok(Box::new(Empty))
    }
}

/// It keeps the file open, so saving over it does not change a dataset that is already loaded.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    path: PathBuf,
    #[serde(skip)]
    loaded: Option<Loaded>,
}

struct Loaded {
    store: Store,
    spec: Spec,
    digest: u64,
}

impl Load {
    fn loaded(&self) -> &Loaded {
        self.loaded.as_ref().expect("set by prepare")
    }
}

impl Operator for Load {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        let file = if self.path.is_file() { self.path.clone() } else { file_in(&self.path)? };
        let (segment, footer) = Segment::open(&file).map_err(|error| match error.kind() {
            ErrorKind::NotFound if self.path.join("dataset_spec.pb").exists() => Error::data(
                "this dataset was saved by tf.data",
            )
            .in_file(self.path.display())
            .remedy(
                "Load it with tf.data, pass its as_numpy_iterator to from_generator, and save that",
            ),
            ErrorKind::NotFound => Error::new(ErrorKind::NotFound, "no dataset is saved here")
                .in_file(self.path.display())
                .remedy("Give the path that was given to save"),
            _ => error.remedy("Copy or save the dataset again"),
        })?;
        if footer.places.len() as u64 != footer.len {
            return Err(damaged("it lacks some elements").in_file(file.display()));
        }
        let loaded = Loaded {
            store: Store::new(Home::Saved(file)),
            spec: spec_from(&footer.about),
            digest: footer.digest,
        };
        loaded.store.adopt(segment, footer);
        self.loaded = Some(loaded);
        parts.expect(0, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(self.loaded().store.stored()))
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, _plan: &Plan, positions: &[u64], _pass: &Pass) -> Result<Chunk> {
        let store = &self.loaded().store;
        let read = |positions: &[u64]| {
            store
                .read(positions, &store.places(positions))
                .map(|chunk| Chunk::at(positions, chunk.column))
        };
        // Read again one by one, so that a damaged record costs no element but its own.
        read(positions).or_else(|_| {
            let one = |&position: &u64| {
                let value = read(&[position]).map(|chunk| chunk.column.get(0));
                crate::Element {
                    id: Id::at(position),
                    value: value.map_err(|error| error.in_step("load")).into(),
                }
            };
            Ok(positions.iter().map(one).collect())
        })
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        self.loaded().spec.clone()
    }

    fn identity(&self, _plan: &Plan) -> Result<String> {
        Ok(format!("{:x}", self.loaded().digest))
    }

    fn content_key(&self, plan: &Plan) -> Result<String> {
        self.identity(plan)
    }
}
