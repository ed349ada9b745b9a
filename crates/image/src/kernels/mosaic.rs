//! `mosaic`, which joins four images at a random point, as YOLO does.

use headrace_engine::{
    Call, DType, Error, Kernel, Lazy, Result, Shape, Spec, Tensor, Value, input, parameters,
    shape_text,
};
use smallvec::smallvec;

use super::arguments::{Interval, PerChannel, require};
use super::resize::Target;
use crate::batches::{self, numbers, split, stack};
use crate::codecs::check_size;
use crate::convert::cast_rounding;
use crate::lazy::Image;
use crate::pixels::Rect;
use crate::sources::collage;
use crate::steps::{
    Fill, Plans, Size, Step, Targets, has_layers_first, move_masks, pixel, result_spec,
};

parameters! {
    /// Its inputs are those of [`Stepwise`](super::Stepwise), with four of the image, the masks,
    /// the boxes and the keypoints.
    pub struct Mosaic as "mosaic" {
        size: Target,
        center_range: Interval = Interval(0.25, 0.75),
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
        seed: Option<u64> = None,
    }
}

/// The part of an image that is shown, and where its top left corner goes.
type Placing = (Rect, Size);

/// The four values of a tuple, or along an array's first axis.
fn four(value: &Value, name: &str) -> Result<Vec<Value>> {
    let parts = match value {
        Value::Nest(layout, items) if layout.keys().is_none() => items.clone(),
        Value::Objects(all) => all.items.clone(),
        _ if value.shape().first() == Some(&4) => split(value, 1)?,
        _ => Vec::new(),
    };
    if parts.len() == 4 { Ok(parts) } else { Err(value.is_not(&format!("four {name}"))) }
}

/// Image `index` of four, from left to right and then down, touches `centre` with a corner.
fn placing(index: usize, image: Size, centre: Size, canvas: Size) -> Placing {
    let along = |is_before: bool, side: usize, centre: usize, whole: usize| {
        let len = side.min(if is_before { centre } else { whole - centre });
        if is_before { (side - len, len, centre - len) } else { (0, len, centre) }
    };
    let (top, height, down) = along(index < 2, image.0, centre.0, canvas.0);
    let (left, width, across) = along(index.is_multiple_of(2), image.1, centre.1, canvas.1);
    (Rect { top, left, height, width }, (down, across))
}

/// Joins arrays along an axis. Empty ones have no say in the dtype or the other axes.
fn concatenate(parts: &[Value], axis: usize, name: &str) -> Result<Value> {
    let all: Vec<_> = parts.iter().map(Value::to_tensor).collect::<Result<_>>()?;
    let full: Vec<_> = all.iter().filter(|part| part.count() > 0).collect();
    let Some(first) = full.first() else { return Ok(parts[0].clone()) };
    let (mut shape, dtype) = (Shape::from(first.shape()), first.dtype());
    let inner = |part: &Tensor| part.shape().get(axis + 1..).map(Shape::from);
    if let Some(odd) = full.iter().find(|part| inner(part).is_none() || inner(part) != inner(first))
    {
        let (first, odd) = (shape_text(&shape), shape_text(odd.shape()));
        return Err(Error::data(format!("{name} of shapes {first} and {odd} cannot be joined")));
    }
    let dtype = full.iter().map(|part| part.dtype()).fold(dtype, DType::promote);
    let full: Vec<_> = full.iter().map(|part| cast_rounding(part, dtype)).collect::<Result<_>>()?;
    shape[axis] = full.iter().map(|part| part.shape()[axis]).sum();
    let outer: usize = shape[..axis].iter().product();
    let joined = Tensor::build_bytes(dtype, &shape, |mut out| {
        for (index, part) in (0..outer).flat_map(|index| full.iter().map(move |it| (index, it))) {
            let len = part.bytes().len() / outer;
            let to = out.split_off_mut(..len).expect("sized for all");
            to.copy_from_slice(&part.bytes()[index * len..][..len]);
        }
        Ok(())
    });
    joined.map(Value::from)
}

impl Mosaic {
    /// Puts the arrays on one canvas, or on one for each position of the `leading` axes.
    fn compose(
        &self,
        arrays: &[Value],
        placings: &[Placing],
        leading: &[usize],
        fill: &PerChannel,
    ) -> Result<Value> {
        let frames = arrays.iter().map(|array| split(array, leading.len()));
        let frames: Vec<_> = frames.collect::<Result<_>>()?;
        let compose = |frame: usize| {
            let pieces = frames.iter().zip(placings).map(|(frames, &(part, corner))| {
                Ok((Image::of(&frames[frame])?.crop(part), corner))
            });
            let pieces: Vec<_> = pieces.collect::<Result<_>>()?;
            let (first, kind) = (&pieces[0].0, |image: &Image| (image.dtype(), image.channels()));
            if pieces.iter().any(|(image, _)| kind(image) != kind(first)) {
                return Err(Error::data("the four differ in their dtype or their channels")
                    .remedy("Decode them all with channels=3"));
            }
            let fill = pixel(fill, first)?;
            Ok(collage(pieces, self.size.size(), fill).into())
        };
        stack(leading, (0..frames[0].len()).map(compose).collect::<Result<_>>()?)
    }

    /// Stacks of instances are joined, and any other masks are composed like the images.
    fn masks(&self, masks: &[Value], placings: &[Placing], plans: &[Plans]) -> Result<Value> {
        if let Value::Nest(layout, first) = &masks[0] {
            let item = |masks: &Value, index: usize| match masks {
                Value::Nest(own, items) if own == layout && items.len() == first.len() => {
                    Ok(items[index].clone())
                }
                other => Err(other.is_not("masks with the same parts as the first image's")),
            };
            let joined = (0..first.len()).map(|index| {
                let parts: Vec<_> =
                    masks.iter().map(|it| item(it, index)).collect::<Result<_>>()?;
                self.masks(&parts, placings, plans)
            });
            return Ok(Value::Nest(layout.clone(), joined.collect::<Result<_>>()?));
        }
        let masks = masks.iter().map(|masks| numbers(masks).map(Value::from));
        let (masks, leading) = (masks.collect::<Result<Vec<_>>>()?, &plans[0].leading);
        let layered = masks.iter().zip(plans).map(|(masks, plans)| has_layers_first(masks, plans));
        if !layered.collect::<Result<Vec<_>>>()?.contains(&true) {
            return self.compose(&masks, placings, leading, &PerChannel::All(self.mask_fill));
        }
        let moved = masks.iter().zip(plans).map(|(masks, plans)| move_masks(masks, plans));
        concatenate(&moved.collect::<Result<Vec<_>>>()?, leading.len(), "masks")
    }
}

impl Kernel for Mosaic {
    fn prepare(&mut self) -> Result<()> {
        require("size", self.size.size().0.min(self.size.size().1), 2..)?;
        self.center_range.check("center_range", 0.0..=1.0)?;
        check_size(self.size.size())
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let (size, mut rng) = (self.size.size(), call.rng("mosaic", self.seed));
        let mut draw = |side: usize| {
            ((self.center_range.draw(&mut rng) * side as f64).round() as usize).clamp(1, side - 1)
        };
        let centre = (draw(size.0), draw(size.1));
        let images = four(input(inputs, 0)?, "images")?;
        let images: Vec<_> = images.iter().map(batches::images).collect::<Result<_>>()?;
        let (mut plans, mut placings) = (Vec::new(), Vec::new());
        for (index, image) in images.iter().enumerate() {
            let drawn = Plans::draw(image, false, &mut |own| {
                let (part, corner) = placing(index, own, centre, size);
                let fill = Fill { image: self.fill.clone(), mask: self.mask_fill };
                Ok(smallvec![Step::Crop(part), Step::Pad { corner, size, fill }])
            })?;
            placings.push(placing(index, drawn.size, centre, size));
            plans.push(drawn);
        }
        let (leading, targets) = (&plans[0].leading, Targets::of(inputs)?);
        if plans.iter().any(|plans| plans.leading != *leading) {
            return Err(Error::data("the four images differ in their leading axes"));
        }
        let mut parts = vec![self.compose(&images, &placings, leading, &self.fill)?];
        if let Some(masks) = targets.masks {
            parts.push(self.masks(&four(masks, "masks")?, &placings, &plans)?);
        }
        let boxes = targets.boxes.map(|all| four(all, "arrays of boxes")).transpose()?;
        let points = targets.keypoints.map(|all| four(all, "arrays of keypoints")).transpose()?;
        let moved = plans.iter().enumerate().map(|(index, plans)| {
            let mut own = targets;
            own.masks = None;
            own.boxes = boxes.as_ref().map(|all| &all[index]);
            own.keypoints = points.as_ref().map(|all| &all[index]);
            own.moved(plans)
        });
        let moved: Vec<_> = moved.collect::<Result<_>>()?;
        for kind in 0..moved[0].len() {
            let alike: Vec<_> = moved.iter().map(|own| own[kind].clone()).collect();
            parts.push(concatenate(&alike, leading.len(), "boxes or keypoints")?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Value::tuple(parts) })
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        result_spec(Spec::Unknown, inputs)
    }
}
