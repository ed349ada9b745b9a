//! What all geometric and colour functions share. Each only says which [`Step`]s it takes; they
//! are applied here to the image, its masks and its boxes alike.

mod boxes;
mod matrix;
mod step;

use headrace_engine::random::Rng;
use headrace_engine::{
    Call, DType, Error, Kernel, Layout, LeafType, Result, Spec, Value, input, shape_text,
};
pub use matrix::Matrix;
use serde::Deserialize;
use smallvec::SmallVec;
pub use step::{Fill, Step};

use crate::batches::{self, array, array_dims, leading, split, stack};
use crate::lazy::Image;

pub type Size = (usize, usize);
pub type Steps = SmallVec<[Step; 2]>;

/// A function's parameters, and how they choose its steps.
pub trait Recipe: Send + Sync + 'static {
    /// Checks the parameters.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The generator, if the function is random.
    fn rng(&self, _call: &mut Call) -> Option<Rng> {
        None
    }

    /// What to do to one image of this height and width.
    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps>;

    /// What is sure of the result's height and width, given what is of the image's.
    fn result_size(&self, size: [Option<usize>; 2]) -> [Option<usize>; 2] {
        size
    }

    /// The image's new number of channels, if that changes.
    fn channels(&self) -> Option<usize> {
        None
    }

    /// The image's new dtype, if it changes.
    fn dtype(&self) -> Option<DType> {
        None
    }
}

/// The kernel of a [`Recipe`]. Its inputs are the image and, optionally, masks, boxes and the
/// boxes' format. It gives the image alone, or a tuple that goes on with the masks if there are
/// any, and then with the boxes and which of them remain.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Stepwise<G>(pub G);

impl<G: Recipe> Kernel for Stepwise<G> {
    fn prepare(&mut self) -> Result<()> {
        self.0.check()
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let mut rng = self.0.rng(call).unwrap_or_else(|| headrace_engine::random::rng(0));
        transform(input(inputs, 0)?, inputs, call.exact, |size| self.0.steps(size, &mut rng))
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let Some(image) = inputs.first() else { return Spec::Unknown };
        let dims = array_dims(image).filter(|dims| dims.len() >= 2).map(|mut dims| {
            let at = dims.len().saturating_sub(3);
            let size = self.0.result_size([dims[at], dims[at + 1]]);
            dims[at..at + 2].copy_from_slice(&size);
            if let Some(channels) = self.0.channels() {
                dims.truncate(at + 2);
                dims.push(Some(channels));
            }
            dims
        });
        result_spec(Spec::Leaf(self.0.dtype().or(image.dtype()).map(LeafType::Array), dims), inputs)
    }
}

/// The spec of what [`transform`] gives, from that of its image.
pub fn result_spec(image: Spec, inputs: &[Spec]) -> Spec {
    let given = |index| inputs.get(index).filter(|&spec| *spec != Spec::of(&Value::None));
    let mut parts = vec![image];
    parts.extend(given(1).map(|_| Spec::Unknown));
    if given(2).is_some() {
        parts.extend([Spec::Unknown, Spec::Leaf(Some(LeafType::Array(DType::Bool)), None)]);
    }
    if parts.len() == 1 { parts.remove(0) } else { Spec::Nest(Layout::Tuple, parts) }
}

/// Takes each of `images` through the steps that `plan` gives for it, and does the same to the
/// masks and boxes among `inputs`.
pub fn transform(
    images: &Value,
    inputs: &[Value],
    exact: bool,
    mut plan: impl FnMut(Size) -> Result<Steps>,
) -> Result<Value> {
    let images = batches::images(images)?;
    let leading = leading(images.shape());
    let (mut plans, mut results, mut size) = (Vec::new(), Vec::new(), (0, 0));
    for image in split(&images, leading.len())? {
        let image = Image::of(&image)?;
        size = image.size();
        let steps = plan(size)?;
        results.push(steps.iter().try_fold(image, |image, step| step.apply(image, exact))?.into());
        plans.push(steps);
    }
    let images = stack(leading, results)?;
    let given = |index| inputs.get(index).filter(|value: &&Value| !matches!(value, Value::None));
    if given(1).is_none() && given(2).is_none() {
        return Ok(images);
    }
    let mut parts = vec![images];
    if let Some(masks) = given(1) {
        parts.push(
            masks.clone().map_leaves(&mut |masks| move_masks(&masks, leading, size, &plans))?,
        );
    }
    if let Some(boxes) = given(2) {
        let format = given(3).map_or(Ok("xyxy"), Value::as_str)?.parse()?;
        parts.extend(boxes::move_boxes(boxes, format, leading, size, &plans)?);
    }
    Ok(Value::tuple(parts))
}

fn move_masks(masks: &Value, leading: &[usize], size: Size, plans: &[Steps]) -> Result<Value> {
    let masks = array(masks)?;
    let layers = match masks.shape().strip_prefix(leading) {
        Some(&[a, b, c]) if (a, b) == size && (b, c) == size && a > 1 => {
            return Err(Error::data(format!(
                "masks of shape {} could have their layers first or last",
                shape_text(masks.shape())
            ))
            .remedy("Give them as a tuple of masks, each of shape (height, width)"));
        }
        Some(&[height, width] | &[height, width, _]) if (height, width) == size => None,
        Some(&[layers, height, width]) if (height, width) == size => Some(layers),
        _ => {
            let image = shape_text(leading.iter().chain(&[size.0, size.1]));
            let found = shape_text(masks.shape());
            return Err(Error::data(format!(
                "masks of shape {found} do not fit an image of {image}"
            ))
            .remedy("Give masks the image's height and width"));
        }
    };
    let outer = &masks.shape()[..leading.len() + usize::from(layers.is_some())];
    if layers == Some(0) {
        let (height, width) = plans[0].iter().fold(size, |size, step| step.result_size(size));
        return Ok(masks.to_tensor()?.reshape(&[outer, &[height, width]].concat())?.into());
    }
    let parts = split(&masks, outer.len())?;
    let moved = parts.iter().enumerate().map(|(index, mask)| {
        let mut steps = plans[index / layers.unwrap_or(1)].iter();
        steps.try_fold(Image::of(mask)?, |mask, step| step.apply_to_mask(mask)).map(Value::from)
    });
    stack(outer, moved.collect::<Result<_>>()?)
}
