//! The entries of a COCO file's lists, as labelling tools and converters really write them.

use std::fmt;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::masks::{Outline, expand_counts, on_grid};

#[derive(Deserialize)]
pub struct ImageEntry {
    pub id: Key,
    pub file_name: Option<String>,
    /// LVIS names its images only by this.
    pub coco_url: Option<String>,
    pub height: Whole,
    pub width: Whole,
}

#[derive(Deserialize)]
pub struct CategoryEntry {
    pub id: Whole,
    pub name: Option<Key>,
    pub keypoints: Option<Vec<Key>>,
}

/// `S` is an [`Outline`], or [`IgnoredAny`] to pass over it quickly.
#[derive(Deserialize)]
pub struct AnnotationEntry<S> {
    pub image_id: Key,
    pub category_id: Whole,
    pub bbox: Option<Vec<f64>>,
    pub area: Option<f32>,
    pub iscrowd: Option<Whole>,
    pub keypoints: Option<Vec<f32>>,
    pub segmentation: Option<S>,
}

/// An id or a name, which may be a number or text.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Number(i64),
    Text(Box<str>),
}

impl Key {
    /// The same for `7` and `"7"`.
    pub fn normalized(self) -> Self {
        match &self {
            Self::Text(text) if let Ok(number) = text.parse::<i64>() => {
                if number.to_string() == **text { Self::Number(number) } else { self }
            }
            _ => self,
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// An integer, however it is spelled: `1`, `1.0`, `"1"` or `true`.
#[derive(Deserialize)]
#[serde(try_from = "Key")]
pub struct Whole(pub i64);

impl TryFrom<Key> for Whole {
    type Error = String;

    fn try_from(key: Key) -> Result<Self, String> {
        match key.normalized() {
            Key::Number(number) => Ok(Self(number)),
            Key::Text(text) => Err(format!("expected a whole number, found {text:?}")),
        }
    }
}

/// Implements `Deserialize` by the methods of a visitor that takes whatever the JSON holds.
macro_rules! read_any {
    ($type:ident, $expecting:literal, $($methods:tt)*) => {
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Any;

                impl<'de> Visitor<'de> for Any {
                    type Value = $type;

                    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                        f.write_str($expecting)
                    }

                    $($methods)*
                }
                deserializer.deserialize_any(Any)
            }
        }
    };
}

read_any! {
    Key,
    "a whole number or a string",
    fn visit_bool<E: Error>(self, truth: bool) -> Result<Key, E> {
        Ok(Key::Number(truth.into()))
    }
    fn visit_i64<E: Error>(self, number: i64) -> Result<Key, E> {
        Ok(Key::Number(number))
    }
    fn visit_u64<E: Error>(self, number: u64) -> Result<Key, E> {
        Ok(number.try_into().map_or_else(|_| Key::Text(number.to_string().into()), Key::Number))
    }
    fn visit_f64<E: Error>(self, number: f64) -> Result<Key, E> {
        Ok(Key::Text(number.to_string().into()).normalized())
    }
    fn visit_str<E: Error>(self, text: &str) -> Result<Key, E> {
        Ok(Key::Text(text.into()))
    }
}

/// An item of a segmentation's list. Some tools leave out the inner list of a lone polygon.
enum Part {
    Polygon(Box<[i32]>),
    Coordinate(f64),
}

read_any! {
    Part,
    "a polygon, as a list of x and y in turn",
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Part, A::Error> {
        let mut corners = Vec::with_capacity(128);
        while let Some(coordinate) = items.next_element()? {
            corners.push(on_grid(coordinate));
        }
        Ok(Part::Polygon(corners[..].into()))
    }
    fn visit_i64<E: Error>(self, number: i64) -> Result<Part, E> {
        Ok(Part::Coordinate(number as f64))
    }
    fn visit_u64<E: Error>(self, number: u64) -> Result<Part, E> {
        Ok(Part::Coordinate(number as f64))
    }
    fn visit_f64<E: Error>(self, number: f64) -> Result<Part, E> {
        Ok(Part::Coordinate(number))
    }
}

struct Counts(Vec<u32>);

read_any! {
    Counts,
    "run lengths, as a list or a compressed string",
    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Counts, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Counts)
    }
    fn visit_str<E: Error>(self, text: &str) -> Result<Counts, E> {
        expand_counts(text).map(Counts).ok_or_else(|| E::custom("its run lengths are damaged"))
    }
}

#[derive(Deserialize)]
struct RunLengths {
    size: Option<[u32; 2]>,
    counts: Option<Counts>,
}

read_any! {
    Outline,
    "a list of polygons, or an object with size and counts",
    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Outline, A::Error> {
        let (mut polygons, mut lone) = (Vec::with_capacity(1), Vec::new());
        while let Some(part) = parts.next_element()? {
            match part {
                Part::Polygon(corners) => polygons.push(corners),
                Part::Coordinate(coordinate) => lone.push(on_grid(coordinate)),
            }
        }
        polygons.push(lone.into_boxed_slice());
        polygons.retain(|corners| !corners.is_empty());
        Ok(if polygons.is_empty() { Outline::None } else { Outline::Polygons(polygons.into()) })
    }
    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Outline, A::Error> {
        match RunLengths::deserialize(MapAccessDeserializer::new(entries))? {
            RunLengths { counts: None, size: None } => Ok(Outline::None),
            RunLengths { counts: None, .. } => Err(A::Error::missing_field("counts")),
            RunLengths { size: None, .. } => Err(A::Error::missing_field("size")),
            RunLengths { size: Some(size), counts: Some(Counts(counts)) } => {
                Ok(Outline::Runs(size, counts.into()))
            }
        }
    }
}

impl From<IgnoredAny> for Outline {
    fn from(_: IgnoredAny) -> Self {
        Self::None
    }
}
