//! The functions that crop and pad.

use headrace_engine::random::Rng;
use headrace_engine::{
    Call, Error, Kernel, LeafType, Result, Shape, Spec, Tensor, Value, input, parameters,
    shape_text,
};
use rand::RngExt;
use smallvec::smallvec;

use super::arguments::{POSITIVE, PerChannel, require};
use super::resize::Target;
use crate::batches::{array, array_dims, images};
use crate::pixels::Rect;
use crate::steps::{Fill, Plans, Recipe, Size, Step, Steps, Targets, result_spec};

fn check_target(height: usize, width: usize) -> Result<()> {
    require("target_height", height, 1..)?;
    require("target_width", width, 1..)
}

/// Refuses a `part` at `corner` that does not lie within `whole`. Each comes with its name.
fn check_fit(
    corner: Size,
    (name, part): (&str, Size),
    (whole_name, whole): (&str, Size),
) -> Result<()> {
    if corner.0.saturating_add(part.0) <= whole.0 && corner.1.saturating_add(part.1) <= whole.1 {
        return Ok(());
    }
    Err(Error::data(format!(
        "the {name} of {part:?} at {corner:?} does not fit in the {whole_name} of {whole:?}"
    ))
    .remedy("Resize first, or use resize_with_crop_or_pad"))
}

parameters! {
    pub struct CentralCrop as "central_crop" {
        central_fraction: f64,
    }
}

impl CentralCrop {
    fn margin(&self, side: usize) -> usize {
        ((side as f64 - side as f64 * self.central_fraction) / 2.0) as usize
    }
}

impl Recipe for CentralCrop {
    fn check(&self) -> Result<()> {
        require("central_fraction", self.central_fraction, POSITIVE.start..=1.0)
            .map_err(|error| error.remedy("For a size in pixels, use resize_with_crop_or_pad"))
    }

    fn steps(&self, (height, width): Size, _rng: &mut Rng) -> Result<Steps> {
        let (top, left) = (self.margin(height), self.margin(width));
        Ok(smallvec![Step::Crop(Rect {
            top,
            left,
            height: height - 2 * top,
            width: width - 2 * left
        })])
    }

    fn result_size(&self, size: [Option<usize>; 2]) -> [Option<usize>; 2] {
        size.map(|side| side.map(|side| side - 2 * self.margin(side)))
    }
}

parameters! {
    pub struct CropToBoundingBox as "crop_to_bounding_box" {
        offset_height: usize,
        offset_width: usize,
        target_height: usize,
        target_width: usize,
    }
}

impl Recipe for CropToBoundingBox {
    fn check(&self) -> Result<()> {
        check_target(self.target_height, self.target_width)
    }

    fn steps(&self, size: Size, _rng: &mut Rng) -> Result<Steps> {
        let Self {
            offset_height: top,
            offset_width: left,
            target_height: height,
            target_width: width,
        } = *self;
        check_fit((top, left), ("crop", (height, width)), ("image", size))?;
        Ok(smallvec![Step::Crop(Rect { top, left, height, width })])
    }

    fn result_size(&self, _size: [Option<usize>; 2]) -> [Option<usize>; 2] {
        [Some(self.target_height), Some(self.target_width)]
    }
}

parameters! {
    pub struct PadToBoundingBox as "pad_to_bounding_box" {
        offset_height: usize,
        offset_width: usize,
        target_height: usize,
        target_width: usize,
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
    }
}

impl Recipe for PadToBoundingBox {
    fn steps(&self, size: Size, _rng: &mut Rng) -> Result<Steps> {
        let corner = (self.offset_height, self.offset_width);
        let canvas = (self.target_height, self.target_width);
        check_fit(corner, ("image", size), ("target", canvas))?;
        let fill = Fill { image: self.fill.clone(), mask: self.mask_fill };
        Ok(smallvec![Step::Pad { corner, size: canvas, fill }])
    }

    fn result_size(&self, _size: [Option<usize>; 2]) -> [Option<usize>; 2] {
        [Some(self.target_height), Some(self.target_width)]
    }
}

/// Crops or pads each axis about its centre. `margin` says how many spare pixels go at the start.
fn centred(size: Size, target: Size, fill: Fill, margin: fn(usize) -> usize) -> Steps {
    let (height, width) = (size.0.min(target.0), size.1.min(target.1));
    let (top, left) = (margin(size.0 - height), margin(size.1 - width));
    let mut steps: Steps = smallvec![Step::Crop(Rect { top, left, height, width })];
    if (height, width) != target {
        let corner = ((target.0 - height) / 2, (target.1 - width) / 2);
        steps.push(Step::Pad { corner, size: target, fill });
    }
    steps
}

parameters! {
    pub struct CenterCrop as "center_crop" {
        size: Target,
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
    }
}

impl Recipe for CenterCrop {
    fn check(&self) -> Result<()> {
        self.size.check()
    }

    fn steps(&self, size: Size, _rng: &mut Rng) -> Result<Steps> {
        let fill = Fill { image: self.fill.clone(), mask: self.mask_fill };
        // torchvision rounds a half to the even side.
        Ok(centred(size, self.size.size(), fill, |spare| {
            (spare as f64 / 2.0).round_ties_even() as usize
        }))
    }

    fn result_size(&self, _size: [Option<usize>; 2]) -> [Option<usize>; 2] {
        <[usize; 2]>::from(self.size.size()).map(Some)
    }
}

parameters! {
    pub struct ResizeWithCropOrPad as "resize_with_crop_or_pad" {
        target_height: usize,
        target_width: usize,
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
    }
}

impl Recipe for ResizeWithCropOrPad {
    fn check(&self) -> Result<()> {
        check_target(self.target_height, self.target_width)
    }

    fn steps(&self, size: Size, _rng: &mut Rng) -> Result<Steps> {
        let fill = Fill { image: self.fill.clone(), mask: self.mask_fill };
        Ok(centred(size, (self.target_height, self.target_width), fill, |spare| spare / 2))
    }

    fn result_size(&self, _size: [Option<usize>; 2]) -> [Option<usize>; 2] {
        [Some(self.target_height), Some(self.target_width)]
    }
}

parameters! {
    /// Takes one offset along each axis, so images that are stacked are all cut alike. With
    /// `per_image`, each has its own top and left.
    pub struct RandomCrop as "random_crop" {
        size: Vec<usize>,
        seed: Option<u64> = None,
        per_image: bool = false,
    }
}

impl RandomCrop {
    /// The result's shape. A size of two numbers is a height and a width, whatever the rank.
    fn shape<T: Copy + From<usize>>(&self, input: &[T]) -> Option<Vec<T>> {
        let (mut shape, is_planar) = (input.to_vec(), self.size.len() == 2 && input.len() > 2);
        let start = if is_planar { input.len() - 3 } else { 0 };
        shape.iter_mut().skip(start).zip(&self.size).for_each(|(len, &size)| *len = size.into());
        (is_planar || input.len() == self.size.len()).then_some(shape)
    }
}

/// Copies `len` positions of one axis.
fn narrow(tensor: &Tensor, axis: usize, start: usize, len: usize) -> Result<Tensor> {
    let mut shape = Shape::from_slice(tensor.shape());
    let step = shape[axis + 1..].iter().product::<usize>() * tensor.dtype().size();
    let whole = std::mem::replace(&mut shape[axis], len);
    Tensor::build_bytes(tensor.dtype(), &shape, |out| {
        for (to, from) in
            out.chunks_exact_mut(len * step).zip(tensor.bytes().chunks_exact(whole * step))
        {
            to.copy_from_slice(&from[start * step..][..len * step]);
        }
        Ok(())
    })
}

impl Kernel for RandomCrop {
    fn prepare(&mut self) -> Result<()> {
        self.size.iter().try_for_each(|&len| require("size", len, 1..))
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let (value, targets) = (array(input(inputs, 0)?)?, Targets::of(inputs)?);
        // A size for every axis leaves no doubt about what the axes are.
        let value = if self.size.len() == value.shape().len() { value } else { images(&value)? };
        let whole = Shape::from_slice(value.shape());
        let fits = |shape: &Vec<usize>| {
            shape.iter().zip(&whole).all(|(len, whole)| (1..=*whole).contains(len))
        };
        let shape = self.shape(&whole).filter(fits).ok_or_else(|| {
            let (size, whole) = (shape_text(&self.size), shape_text(&whole));
            Error::data(format!("a crop of {size} does not fit in an array of shape {whole}"))
                .remedy("Give a size for every axis or just (height, width), and resize or pad smaller images first")
        })?;
        let mut rng = call.rng("random_crop", self.seed);
        let mut draw = |axis: usize| rng.random_range(0..=whole[axis] - shape[axis]);
        let (down, is_image) = (whole.len().saturating_sub(3), whole.len() >= 2);
        // These two are drawn first, so that a seed gives an image and its mask the same crop.
        let corner = is_image.then(|| (draw(down), draw(down + 1)));
        let others = (0..whole.len()).filter(|&axis| !is_image || axis < down || axis > down + 1);
        let cuts: Vec<_> = others
            .filter(|&axis| shape[axis] < whole[axis])
            .map(|axis| (axis, draw(axis)))
            .collect();
        // A mask that has one of these axes is cut along it too.
        let mut cut = |array: Value| {
            let mut shared =
                cuts.iter().filter(|(axis, _)| array.shape().starts_with(&whole[..=*axis]));
            shared.try_fold(array.clone(), |array, &(axis, start)| {
                narrow(&array.to_tensor()?, axis, start, shape[axis]).map(Value::from)
            })
        };
        let value = cut(value)?;
        let Some(corner) = corner else {
            let is_alone = targets.masks.or(targets.boxes).or(targets.keypoints).is_none();
            return if is_alone {
                Ok(value)
            } else {
                Err(value.is_not("an image to go with the masks or boxes"))
            };
        };
        let mut unused = Some(corner);
        let plans = Plans::draw(&value, self.per_image, &mut |_| {
            let own = || if self.per_image { (draw(down), draw(down + 1)) } else { corner };
            let (top, left) = unused.take().unwrap_or_else(own);
            Ok(smallvec![Step::Crop(Rect {
                top,
                left,
                height: shape[down],
                width: shape[down + 1]
            })])
        })?;
        let masks = targets.masks.map(|masks| masks.clone().map_leaves(&mut cut)).transpose()?;
        let mut targets = targets;
        targets.masks = masks.as_ref();
        targets.follow(plans.apply(&value, call.exact)?, &plans)
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let Some(value) = inputs.first() else { return Spec::Unknown };
        let dims = array_dims(value).and_then(|dims| self.shape(&dims));
        result_spec(Spec::Leaf(value.dtype().map(LeafType::Array), dims), inputs)
    }
}
