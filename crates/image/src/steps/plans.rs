//! The steps that each image of an array takes. All drawing for images goes through here.

use headrace_engine::{Error, Result, Shape, Value, shape_text};
use smallvec::SmallVec;

use super::{Size, Step, Steps};
use crate::batches::{leading, split, stack};
use crate::lazy::Image;

pub struct Plans {
    /// The axes before an image's own.
    pub leading: Shape,
    /// The images' height and width before the steps.
    pub size: Size,
    /// How many images in a row take the same steps.
    frames: usize,
    steps: SmallVec<[Steps; 1]>,
}

impl Plans {
    /// Calls `plan` once for each clip. Other images each get a call if `per_image`, and are
    /// otherwise taken for the frames of clips.
    pub fn draw(
        images: &Value,
        per_image: bool,
        plan: &mut dyn FnMut(Size) -> Result<Steps>,
    ) -> Result<Self> {
        let (shape, leading) = (images.shape(), leading(images.shape()));
        let &[height, width, ..] = &shape[leading.len()..] else {
            return Err(images.is_not("an image of shape (height, width, channels)"));
        };
        if shape.contains(&0) {
            let shape = shape_text(shape);
            return Err(Error::data(format!("the image of shape {shape} has no pixels")));
        }
        let is_clip = !per_image || images.is_clip();
        let frames = leading.last().copied().filter(|_| is_clip).unwrap_or(1);
        let steps = (0..leading.iter().product::<usize>() / frames).map(|_| plan((height, width)));
        let steps = steps.collect::<Result<_>>()?;
        Ok(Self { leading: leading.into(), size: (height, width), frames, steps })
    }

    /// The steps for part `index` of `count`, which the images have equal shares of, in order.
    pub fn of_part(&self, index: usize, count: usize) -> &[Step] {
        &self.steps[index / (count / self.count()) / self.frames]
    }

    /// How many images there are.
    pub fn count(&self) -> usize {
        self.steps.len() * self.frames
    }

    pub fn result_size(&self) -> Size {
        self.steps[0].iter().fold(self.size, |size, step| step.result_size(size))
    }

    pub fn apply(&self, images: &Value, exact: bool) -> Result<Value> {
        self.apply_with(images, self.leading.len(), &|step, image| step.apply(image, exact))
    }

    /// Takes each image after the first `axes` axes of an array through its steps.
    pub fn apply_with(
        &self,
        array: &Value,
        axes: usize,
        take: &dyn Fn(&Step, Image) -> Result<Image>,
    ) -> Result<Value> {
        let parts = split(array, axes)?;
        let moved = parts.iter().enumerate().map(|(index, part)| {
            let mut steps = self.of_part(index, parts.len()).iter();
            steps.try_fold(Image::of(part)?, |image, step| take(step, image)).map(Value::from)
        });
        stack(&array.shape()[..axes], moved.collect::<Result<_>>()?)
    }
}
