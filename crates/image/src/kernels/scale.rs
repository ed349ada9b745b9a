//! `convert_image_dtype` and `normalize`.

use headrace_engine::{
    Call, Column, DType, Error, Kernel, LeafType, Result, Spec, Tensor, Value, input,
};
use multiversion::multiversion;
use serde::Deserialize;

use super::arguments::{POSITIVE, PerChannel, require};
use crate::batches::{array, array_dims, small_images};
use crate::convert::{cast_rounding, convert, full_scale, map_items, rescale};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConvertImageDtype {
    dtype: DType,
}

impl Kernel for ConvertImageDtype {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        convert(input(inputs, 0)?, self.dtype)
    }

    fn call_columns(&self, inputs: &[Column], _calls: &mut [Call]) -> Option<Column> {
        rescale(small_images(inputs)?, self.dtype).ok().map(Column::Dense)
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        Spec::Leaf(Some(LeafType::Array(self.dtype)), inputs.first().and_then(array_dims))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Normalize {
    mean: PerChannel,
    std: PerChannel,
}

impl Normalize {
    /// How many channels an image of this shape is treated as having.
    fn channels(&self, shape: &[usize]) -> Result<usize> {
        if self.mean.values().len() == 1 && self.std.values().len() == 1 {
            return Ok(1);
        }
        let channels = if let [_, _, .., channels] = *shape { channels } else { 1 };
        self.mean.for_channels("mean", channels)?;
        self.std.for_channels("std", channels).map(|_| channels)
    }

    fn apply(&self, image: &Tensor, channels: usize) -> Result<Tensor> {
        let dtype = image.dtype();
        if let Some(mean) = self.mean.values().iter().find(|&&mean| mean > 1.0 && !dtype.is_float())
        {
            return Err(Error::data(format!(
                "{dtype} images are scaled to 0..1 first, so a mean of {mean} is a mistake"
            ))
            .remedy(format!("Divide mean and std by {}", full_scale(dtype))));
        }
        // Long enough for whole vectors, and a whole number of pixels.
        let repeated = |name, values: &PerChannel| -> Result<Vec<f32>> {
            let pixel: Vec<_> =
                values.for_channels(name, channels)?.iter().map(|&x| x as f32).collect();
            Ok(pixel.repeat(64))
        };
        let (mean, std) = (repeated("mean", &self.mean)?, repeated("std", &self.std)?);
        let floats = cast_rounding(image, DType::F32)?;
        Tensor::build(image.shape(), |out| {
            standardize(floats.items()?, full_scale(dtype) as f32, &mean, &std, out);
            Ok(())
        })
    }
}

#[multiversion(targets = "simd")]
fn standardize(from: &[f32], white: f32, mean: &[f32], std: &[f32], to: &mut [f32]) {
    for (to, from) in to.chunks_mut(mean.len()).zip(from.chunks(mean.len())) {
        for ((to, from), (mean, std)) in to.iter_mut().zip(from).zip(mean.iter().zip(std)) {
            *to = (from / white - mean) / std;
        }
    }
}

impl Kernel for Normalize {
    fn prepare(&mut self) -> Result<()> {
        require("the length of mean", self.mean.values().len(), 1..)?;
        require("the length of std", self.std.values().len(), 1..)?;
        self.std.values().iter().try_for_each(|&std| require("std", std, POSITIVE))
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let image = array(input(inputs, 0)?)?;
        let channels = self.channels(image.shape())?;
        map_items(&image, channels, &|items| self.apply(&items, channels))
    }

    fn call_columns(&self, inputs: &[Column], _calls: &mut [Call]) -> Option<Column> {
        let images = small_images(inputs)?;
        self.apply(images, self.channels(&images.shape()[1..]).ok()?).ok().map(Column::Dense)
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        Spec::Leaf(Some(LeafType::Array(DType::F32)), inputs.first().and_then(array_dims))
    }
}
