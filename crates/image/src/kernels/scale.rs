//! `convert_image_dtype` and `normalize`.

use headrace_engine::{
    Call, Column, DType, Error, ItemUse, Kernel, LeafType, Result, Spec, Tensor, Value, input,
    parameters,
};

use super::arguments::{POSITIVE, PerChannel, require};
use crate::batches::{array, array_dims, small_images};
use crate::convert::{convert, full_scale, map_items, map_per_channel, rescale};

parameters! {
    pub struct ConvertImageDtype as "convert_image_dtype" {
        dtype: DType,
    }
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

    fn item_use(&self) -> ItemUse {
        ItemUse::MapsChannels
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        Spec::Leaf(Some(LeafType::Array(self.dtype)), inputs.first().and_then(array_dims))
    }
}

parameters! {
    pub struct Normalize as "normalize" {
        mean: PerChannel,
        std: PerChannel,
    }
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
        let means = self.mean.for_channels("mean", channels)?.into_iter();
        let settings = means.zip(self.std.for_channels("std", channels)?);
        let settings: Vec<_> = settings.map(|(mean, std)| (mean as f32, std as f32)).collect();
        let white = full_scale(dtype) as f32;
        map_per_channel(image, &settings, |x, (mean, std)| (x / white - mean) / std)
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

    fn item_use(&self) -> ItemUse {
        ItemUse::MapsChannels
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        Spec::Leaf(Some(LeafType::Array(DType::F32)), inputs.first().and_then(array_dims))
    }
}
