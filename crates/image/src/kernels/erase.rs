//! `random_erasing`.

use std::sync::Arc;

use headrace_engine::random::Rng;
use headrace_engine::{
    Call, DType, Kernel, Lazy, LeafType, Result, Spec, Tensor, Value, input, parameters,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::arguments::{Interval, POSITIVE, PerChannel, require};
use super::resize::random_part;
use crate::batches::{array_dims, each_image};
use crate::convert::{cast_rounding, full_scale};
use crate::lazy::Image;
use crate::pixels::Rect;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Noise {
    Random,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a number, one for each channel, or 'random'")]
pub enum Paint {
    Flat(PerChannel),
    Noise(Noise),
}

parameters! {
    pub struct RandomErasing as "random_erasing" {
        p: f64 = 0.5,
        scale: Interval = Interval(0.02, 0.33),
        ratio: Interval = Interval(0.3, 3.3),
        value: Paint = Paint::Flat(PerChannel::All(0.0)),
        seed: Option<u64> = None,
    }
}

impl RandomErasing {
    /// The rows of the patch: one that repeats, or all of them.
    fn patch(&self, image: &Image, part: Rect, rng: &mut Rng) -> Result<Tensor> {
        let (dtype, row) = (image.dtype(), part.width * image.channels());
        let items = match &self.value {
            Paint::Flat(value) => Tensor::from_slice(
                &[1, row],
                &value.for_channels("value", image.channels())?.repeat(part.width),
            ),
            Paint::Noise(Noise::Random) => Tensor::build::<f32>(&[part.height, row], |out| {
                let white = full_scale(dtype) as f32;
                out.fill_with(|| match dtype.is_float() {
                    true => rng.sample(rand_distr::StandardNormal),
                    false => rng.random::<f32>() * (white + 1.0) - 0.5,
                });
                Ok(())
            }),
        };
        cast_rounding(&items?, dtype)
    }
}

impl Kernel for RandomErasing {
    fn prepare(&mut self) -> Result<()> {
        require("p", self.p, 0.0..=1.0)?;
        self.scale.check("scale", 0.0..=1.0)?;
        self.ratio.check("ratio", POSITIVE)
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let rng = &mut call.rng("random_erasing", self.seed);
        // As in torchvision, this function's ratio is height over width.
        let ratio = Interval(1.0 / self.ratio.1, 1.0 / self.ratio.0);
        each_image(input(inputs, 0)?, |image| {
            let part =
                rng.random_bool(self.p).then(|| random_part(image.size(), self.scale, ratio, rng));
            let Some(part) = part.flatten() else { return Ok(image.into()) };
            let patch = self.patch(&image, part, rng)?;
            Ok(Value::Lazy(Arc::new(Erased { image, part, patch })))
        })
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        inputs.first().map_or(Spec::Unknown, |image| {
            Spec::Leaf(image.dtype().map(LeafType::Array), array_dims(image))
        })
    }
}

/// The patch is painted over the image where that is written, so erasing costs no copy.
struct Erased {
    image: Image,
    part: Rect,
    patch: Tensor,
}

impl Lazy for Erased {
    fn dtype(&self) -> DType {
        self.image.dtype()
    }

    fn shape(&self) -> &[usize] {
        self.image.shape()
    }

    fn write(&self, out: &mut [u8]) -> Result<()> {
        self.image.write(out)?;
        let (Self { part, patch, .. }, pixel_size) = (self, self.image.pixel_size());
        let rows = out.chunks_exact_mut(self.image.size().1 * pixel_size).skip(part.top);
        for (row, paint) in
            rows.take(part.height).zip(patch.bytes().chunks(patch.row_size()).cycle())
        {
            row[part.left * pixel_size..][..paint.len()].copy_from_slice(paint);
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.image.held_bytes() + self.patch.bytes().len()
    }

    fn stages(&self) -> Vec<String> {
        [self.image.stages(), vec!["erase".into()]].concat()
    }
}
