//! What moves along with an image.

use headrace_engine::{DType, Error, Layout, LeafType, Result, Spec, Value};

use super::Plans;
use super::boxes::{Rules, move_boxes};
use super::keypoints::move_keypoints;
use super::masks::move_masks;

const MASKS: usize = 1;
const BOXES: usize = 2;
const BOX_FORMAT: usize = 3;
const KEYPOINTS: usize = 4;
const MIN_SIZE: usize = 5;
const MIN_AREA: usize = 6;
const MIN_VISIBILITY: usize = 7;
const FLIP_PAIRS: usize = 8;

/// The inputs of a kernel after the image. Each may be `None`, or left out.
#[derive(Clone, Copy)]
pub struct Targets<'a> {
    pub masks: Option<&'a Value>,
    pub boxes: Option<&'a Value>,
    pub keypoints: Option<&'a Value>,
    rules: Rules,
    flip_pairs: Option<&'a Value>,
}

impl<'a> Targets<'a> {
    pub fn of(inputs: &'a [Value]) -> Result<Self> {
        let given =
            |index| inputs.get(index).filter(|value: &&Value| !matches!(value, Value::None));
        let least = |index, name: &str, most: f64, range: &str| {
            let least = given(index).map_or(Ok(0.0), Value::to_f64)?;
            let refusal = || Error::plan(format!("{name} must be {range}, not {least}"));
            (0.0..=most).contains(&least).then_some(least).ok_or_else(refusal)
        };
        let rules = Rules {
            format: given(BOX_FORMAT).map_or(Ok("xyxy"), Value::as_str)?.parse()?,
            min_size: least(MIN_SIZE, "min_size", f64::MAX, "at least 0")?,
            min_area: least(MIN_AREA, "min_area", f64::MAX, "at least 0")?,
            min_visibility: least(MIN_VISIBILITY, "min_visibility", 1.0, "from 0 to 1")?,
        };
        let [masks, boxes, keypoints, flip_pairs] =
            [MASKS, BOXES, KEYPOINTS, FLIP_PAIRS].map(given);
        Ok(Self { masks, boxes, keypoints, rules, flip_pairs })
    }

    /// The moved `images` alone, or in a tuple with what has followed them.
    pub fn follow(&self, images: Value, plans: &Plans) -> Result<Value> {
        let mut parts = self.moved(plans)?;
        if parts.is_empty() {
            return Ok(images);
        }
        parts.insert(0, images);
        Ok(Value::tuple(parts))
    }

    /// Whichever were given of the masks, the boxes and which of them remain, and the keypoints.
    pub fn moved(&self, plans: &Plans) -> Result<Vec<Value>> {
        let mut parts = Vec::new();
        if let Some(masks) = self.masks {
            parts.push(masks.clone().map_leaves(&mut |masks| move_masks(&masks, plans))?);
        }
        if let Some(boxes) = self.boxes {
            parts.extend(move_boxes(boxes, self.rules, plans)?);
        }
        if let Some(keypoints) = self.keypoints {
            parts.push(move_keypoints(keypoints, self.flip_pairs, plans)?);
        }
        Ok(parts)
    }
}

/// The spec of what [`Targets::follow`] gives, from that of its image.
pub fn result_spec(image: Spec, inputs: &[Spec]) -> Spec {
    let given = |index| inputs.get(index).filter(|&spec| *spec != Spec::of(&Value::None));
    let mut parts = vec![image];
    parts.extend(given(MASKS).map(|_| Spec::Unknown));
    if given(BOXES).is_some() {
        parts.extend([Spec::Unknown, Spec::Leaf(Some(LeafType::Array(DType::Bool)), None)]);
    }
    parts.extend(given(KEYPOINTS).map(|_| Spec::Unknown));
    if parts.len() == 1 { parts.remove(0) } else { Spec::Nest(Layout::Tuple, parts) }
}
