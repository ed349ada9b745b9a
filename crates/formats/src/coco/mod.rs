//! `coco`: the images of a COCO annotation file, each with its objects.

mod annotations;
mod blocks;
mod entries;
mod masks;

use std::sync::Arc;

use annotations::{AnnotatedImage, Annotations, Object};
use entries::Key;
use headrace_engine::random::{hash_bytes, mix};
use headrace_engine::runtime::activity;
use headrace_engine::{
    Cardinality, Chunk, Column, DType, Error, Keys, Layout, Lazy, LeafType, Operator, Parts, Pass,
    Plan, Result, Spec, Tensor, Value, input, limits,
};
use serde::Deserialize;

use crate::listing::stamp_of;
use crate::storage::{self, File, Reader};

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum BoxFormat {
    #[default]
    Xyxy,
    Xywh,
}

/// Its values are the paths of the annotations and of the folder of images. It reads the
/// annotations once, when it is made.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Coco {
    #[serde(default)]
    box_format: BoxFormat,
    /// By default, whether the file has any.
    masks: Option<bool>,
    /// By default, whether the file has any.
    keypoints: Option<bool>,
    #[serde(default)]
    skip_crowds: bool,
    #[serde(default)]
    skip_empty: bool,
    #[serde(default)]
    contiguous_labels: bool,
    #[serde(skip)]
    opened: Opened,
}

#[derive(Default)]
struct Opened {
    all: Arc<Annotations>,
    /// The annotations' path, without credentials, and their time of change.
    file: Arc<str>,
    stamp: u64,
    folder: String,
    /// Sorted.
    category_ids: Vec<i64>,
    has_text_ids: bool,
    /// How many each object is given.
    keypoint_count: usize,
    keys: Keys,
}

impl Coco {
    /// Each category's id and name, in the order of their ids.
    pub fn categories(&self) -> Vec<(i64, String)> {
        self.opened.all.categories.clone().into_iter().collect()
    }

    pub fn keypoint_names(&self) -> &[String] {
        &self.opened.all.keypoint_names
    }

    fn path_of(&self, image: &AnnotatedImage) -> String {
        let is_whole = std::path::Path::new(&image.name).is_absolute();
        storage::join(if is_whole { "" } else { &self.opened.folder }, &image.name)
    }

    /// The keys of an element, in the order in which [`Self::element`] gives their values.
    fn fields(&self) -> Vec<(&'static str, Spec)> {
        let each = |dtype, dims: &[Option<usize>]| {
            Spec::Leaf(Some(LeafType::Array(dtype)), Some([&[None], dims].concat()))
        };
        let (text, number) = (Spec::scalar(LeafType::Str), Spec::array(DType::I64, &[]));
        let mut fields = vec![
            ("path", text.clone()),
            ("image_id", if self.opened.has_text_ids { text } else { number.clone() }),
            ("height", number.clone()),
            ("width", number),
            ("boxes", each(DType::F32, &[Some(4)])),
            ("labels", each(DType::I64, &[])),
            ("iscrowd", each(DType::Bool, &[])),
            ("area", each(DType::F32, &[])),
        ];
        if self.keypoints == Some(true) {
            let count = Some(self.opened.keypoint_count);
            fields.push(("keypoints", each(DType::F32, &[count, Some(3)])));
        }
        if self.masks == Some(true) {
            fields.push(("masks", each(DType::U8, &[None, None])));
        }
        fields
    }

    fn element(&self, number: usize) -> Result<Value> {
        let Opened { all, file, category_ids, keypoint_count, .. } = &self.opened;
        let image = &all.images[number];
        let (count, (height, width)) = (image.objects.len(), image.size);
        let objects = || image.objects.iter().map(|&index| &all.objects[index]);
        let corners = |&Object { bbox: [x, y, w, h], .. }: &Object| match self.box_format {
            BoxFormat::Xyxy => [x, y, x + w, y + h].map(|side| side as f32),
            BoxFormat::Xywh => [x, y, w, h].map(|side| side as f32),
        };
        let label = |object: &Object| match self.contiguous_labels {
            true => category_ids.partition_point(|&id| id < object.category) as i64,
            false => object.category,
        };
        let area = |it: &Object| it.area.unwrap_or((it.bbox[2] * it.bbox[3]) as f32);
        let crowds = Vec::from_iter(objects().map(|object| u8::from(object.is_crowd)));
        let mut values: Vec<Value> = vec![
            self.path_of(image).as_str().into(),
            match image.id {
                Key::Number(id) if !self.opened.has_text_ids => id.into(),
                ref id => id.to_string().as_str().into(),
            },
            (height as i64).into(),
            (width as i64).into(),
            Tensor::from_slice(&[count, 4], &Vec::from_iter(objects().flat_map(corners)))?.into(),
            Tensor::from_slice(&[count], &Vec::from_iter(objects().map(label)))?.into(),
            Tensor::from_bytes(DType::Bool, &[count], &crowds)?.into(),
            Tensor::from_slice(&[count], &Vec::from_iter(objects().map(area)))?.into(),
        ];
        if self.keypoints == Some(true) {
            let keypoints = Tensor::build::<f32>(&[count, *keypoint_count, 3], |out| {
                out.fill(0.0);
                for (row, Object { keypoints, .. }) in objects().enumerate() {
                    out[row * keypoint_count * 3..][..keypoints.len()].copy_from_slice(keypoints);
                }
                Ok(())
            });
            values.push(keypoints?.into());
        }
        if self.masks == Some(true) {
            limits::PIXELS.check((height * width) as u64)?;
            let shape = [count, height, width];
            let masks = Masks { all: all.clone(), file: file.clone(), image: number, shape };
            values.push(Value::Lazy(Arc::new(masks)));
        }
        Ok(Value::Nest(Layout::Dict(self.opened.keys.clone()), values))
    }
}

impl Operator for Coco {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(0, 0)?;
        let (path, folder) = (input(&parts.values, 0)?.as_str()?, input(&parts.values, 1)?);
        let (file, name) = (File::stat(path)?, storage::redact(path));
        let text = Reader::open(&file, None)?.into_utf8(None)?;
        let all = Annotations::read(text, self.masks != Some(false));
        let mut all = all.map_err(|error| error.in_file(&name))?;
        let Annotations { images, objects, .. } = &mut all;
        images.retain_mut(|image| {
            image.objects.retain(|&index| !(self.skip_crowds && objects[index].is_crowd));
            !(self.skip_empty && image.objects.is_empty())
        });
        let most_points = objects.iter().map(|object| object.keypoints.len() / 3).max();
        let most_points = most_points.unwrap_or(0);
        self.masks.get_or_insert_with(|| objects.iter().any(|object| object.outline.is_some()));
        self.keypoints.get_or_insert(most_points > 0);
        self.opened = Opened {
            file: name.into(),
            stamp: file.stamp(),
            folder: folder.as_str()?.to_owned(),
            category_ids: all.categories.keys().copied().collect(),
            has_text_ids: all.images.iter().any(|image| matches!(image.id, Key::Text(_))),
            keypoint_count: most_points.max(all.keypoint_names.len()),
            keys: Keys::default(),
            all: Arc::new(all),
        };
        self.opened.keys = self.fields().into_iter().map(|(key, _)| Arc::from(key)).collect();
        Ok(())
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Known(self.opened.all.images.len() as u64))
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, _plan: &Plan, positions: &[u64], _pass: &Pass) -> Result<Chunk> {
        let rows = positions.iter().map(|&position| {
            let (number, Opened { all, file, .. }) = (position as usize, &self.opened);
            self.element(number).map_err(|error| locate(error, file, &all.images[number])).into()
        });
        Ok(Chunk::at(positions, Column::Rows(rows.collect())))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        let specs = self.fields().into_iter().map(|(_, spec)| spec).collect();
        Spec::Nest(Layout::Dict(self.opened.keys.clone()), specs)
    }

    /// Covers the images' names, but not their folder, so that the data may move.
    fn identity(&self, plan: &Plan) -> Result<String> {
        let names = self.opened.all.images.iter().map(|image| hash_bytes(image.name.as_bytes()));
        Ok(format!("{} {:x}", plan.arguments(), names.fold(0, mix)))
    }

    fn content_key(&self, plan: &Plan) -> Result<String> {
        let Opened { all, stamp, folder, .. } = &self.opened;
        let paths = Vec::from_iter(all.images.iter().map(|image| self.path_of(image).into()));
        let (folder, images) = (storage::redact(folder), stamp_of(&paths)?);
        Ok(format!("{} {stamp:x} {folder} {images:x}", self.identity(plan)?))
    }

    fn held_bytes(&self) -> usize {
        size_of_val(&self.opened.all.objects[..]) + size_of_val(&self.opened.all.images[..])
    }

    fn explain(&self, _plan: &Plan) -> Vec<String> {
        let objects: usize = self.opened.all.images.iter().map(|image| image.objects.len()).sum();
        vec![format!("{objects} objects in {}", self.opened.file)]
    }
}

fn locate(error: Error, file: &str, image: &AnnotatedImage) -> Error {
    error.in_step("coco").in_file(file).at(format_args!("the image with id {}", image.id))
}

/// The masks of one image's objects, which are drawn only if they are used.
struct Masks {
    all: Arc<Annotations>,
    file: Arc<str>,
    image: usize,
    shape: [usize; 3],
}

impl Lazy for Masks {
    fn dtype(&self) -> DType {
        DType::U8
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn write(&self, out: &mut [u8]) -> Result<()> {
        let (_span, image) = (activity::span("draw masks"), &self.all.images[self.image]);
        let pixels = image.size.0 * image.size.1;
        for (mask, &index) in out.chunks_exact_mut(pixels.max(1)).zip(&image.objects) {
            mask.fill(0);
            let drawn = self.all.objects[index].outline.draw(image.size, mask);
            drawn.map_err(|error| locate(error, &self.file, image))?;
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn stages(&self) -> Vec<String> {
        vec!["draw masks".into()]
    }
}
