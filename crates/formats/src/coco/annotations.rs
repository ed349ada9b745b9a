//! A COCO file's contents, with the objects grouped by image.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use headrace_engine::{Error, Result, limits};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::blocks::Blocks;
use super::entries::{AnnotationEntry, CategoryEntry, ImageEntry, Key};
use super::masks::Outline;

pub struct AnnotatedImage {
    pub id: Key,
    /// Its path within the folder of images.
    pub name: String,
    pub size: (usize, usize),
    /// Indices into [`Annotations::objects`], in the file's order.
    pub objects: Vec<usize>,
}

pub struct Object {
    pub category: i64,
    /// Left, top, width and height. NaN until it is taken from the outline, if the file has none.
    pub bbox: [f64; 4],
    pub area: Option<f32>,
    pub is_crowd: bool,
    pub keypoints: Box<[f32]>,
    pub outline: Outline,
}

#[derive(Default)]
pub struct Annotations {
    pub images: Vec<AnnotatedImage>,
    pub objects: Vec<Object>,
    /// The name of each id that is listed or used.
    pub categories: BTreeMap<i64, String>,
    /// Those of the category that has the most.
    pub keypoint_names: Vec<String>,
}

impl TryFrom<ImageEntry> for AnnotatedImage {
    type Error = Error;

    fn try_from(entry: ImageEntry) -> Result<Self> {
        let ImageEntry { id, file_name, coco_url, height, width } = entry;
        let from_url = |url: String| {
            let start = url.rmatch_indices('/').nth(1).map_or(0, |(slash, _)| slash + 1);
            url[start..].to_owned()
        };
        let name = file_name.or_else(|| coco_url.map(from_url));
        let name = name.ok_or_else(|| Error::data("the image has no file_name"))?;
        let (Ok(rows), Ok(columns)) = (u32::try_from(height.0), u32::try_from(width.0)) else {
            return Err(Error::data(format!("an image cannot be {} by {}", height.0, width.0)));
        };
        let size = (rows as usize, columns as usize);
        Ok(Self { id, name: name.replace('\\', "/"), size, objects: Vec::new() })
    }
}

impl Annotations {
    /// Without `outlines`, segmentations are passed over.
    pub fn read(text: impl Read, outlines: bool) -> Result<Self> {
        let (mut all, mut owners, mut lists_images) = (Self::default(), Vec::new(), false);
        Blocks::new(text).each_entry(|blocks, key| match key {
            "images" => {
                lists_images = true;
                blocks.each_item(key, |entry: ImageEntry| {
                    entry.try_into().map(|image| all.images.push(image))
                })
            }
            "categories" => blocks.each_item(key, |entry| {
                all.add_category(entry);
                Ok(())
            }),
            "annotations" if outlines => all.read_objects::<Outline>(blocks, &mut owners),
            "annotations" => all.read_objects::<IgnoredAny>(blocks, &mut owners),
            _ => blocks.value::<IgnoredAny>().map(drop),
        })?;
        if !lists_images {
            return Err(Error::data("not COCO annotations: there is no list of \"images\""));
        }
        all.group(owners)?;
        Ok(all)
    }

    fn add_category(&mut self, CategoryEntry { id, name, keypoints }: CategoryEntry) {
        self.categories.insert(id.0, name.unwrap_or(Key::Number(id.0)).to_string());
        if let Some(names) = keypoints.filter(|names| names.len() > self.keypoint_names.len()) {
            self.keypoint_names = names.iter().map(Key::to_string).collect();
        }
    }

    /// Adds the id of each object's image to `owners`.
    fn read_objects<S: DeserializeOwned + Into<Outline>>(
        &mut self,
        blocks: &mut Blocks<impl Read>,
        owners: &mut Vec<Key>,
    ) -> Result<()> {
        blocks.each_item("annotations", |entry: AnnotationEntry<S>| {
            let outline: Outline = entry.segmentation.map(Into::into).unwrap_or_default();
            let bbox = match entry.bbox.unwrap_or_default()[..] {
                [left, top, width, height] => [left, top, width, height],
                [] if outline.is_some() => [f64::NAN; 4],
                ref other => {
                    return Err(Error::data(format!(
                        "its bbox has {} numbers, not 4",
                        other.len()
                    ))
                    .remedy("Give it [x, y, width, height], or a segmentation with masks=True"));
                }
            };
            let keypoints = entry.keypoints.unwrap_or_default();
            if !keypoints.len().is_multiple_of(3) {
                return Err(Error::data(format!("its keypoints have {} numbers", keypoints.len()))
                    .remedy("Give x, y and visibility for each"));
            }
            owners.push(entry.image_id.normalized());
            self.objects.push(Object {
                category: entry.category_id.0,
                bbox,
                area: entry.area,
                is_crowd: entry.iscrowd.is_some_and(|flag| flag.0 != 0),
                keypoints: keypoints.into(),
                outline,
            });
            Ok(())
        })
    }

    /// An image that is listed twice counts once. Objects of images that are not listed are left
    /// out, as happens when a file is cut down by shortening its list of images.
    fn group(&mut self, owners: Vec<Key>) -> Result<()> {
        let mut numbers = HashMap::with_capacity(self.images.len());
        for image in std::mem::take(&mut self.images) {
            let number = *numbers.entry(image.id.clone().normalized()).or_insert(self.images.len());
            match self.images.get(number) {
                None => self.images.push(image),
                Some(first) if first.name == image.name => {}
                Some(first) => {
                    let (id, a, b) = (&image.id, &first.name, &image.name);
                    return Err(Error::data(format!("the images {a} and {b} share the id {id}"))
                        .remedy("Give each image an id of its own, or open merged files apart"));
                }
            }
        }
        for (index, (object, owner)) in self.objects.iter_mut().zip(&owners).enumerate() {
            let Some(&number) = numbers.get(owner) else { continue };
            let image = &mut self.images[number];
            image.objects.push(index);
            self.categories.entry(object.category).or_insert_with_key(i64::to_string);
            if object.bbox[0].is_nan() {
                let fits = limits::PIXELS.check((image.size.0 * image.size.1) as u64);
                let bbox = fits.and_then(|()| object.outline.bounding_box(image.size));
                object.bbox = bbox.map_err(|error| error.at(format!("annotations[{index}]")))?;
            }
        }
        match owners.first() {
            Some(id) if self.images.iter().all(|image| image.objects.is_empty()) => {
                Err(Error::data(format!(
                    "no annotation is of a listed image; the first has the image_id {id}"
                ))
                .remedy("Make each image_id the id of an entry of \"images\""))
            }
            _ => Ok(()),
        }
    }
}
