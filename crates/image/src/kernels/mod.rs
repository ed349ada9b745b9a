//! The functions of `hr.image`: their parameters, their draws and their registered names.

mod affine;
mod arguments;
mod colour;
mod crop;
mod decode;
mod degrade;
mod distort;
mod encode;
mod erase;
mod flip;
mod mix;
mod mosaic;
mod policies;
mod resize;
mod scale;

pub use affine::*;
pub use arguments::{Amount, Interval, PerChannel, Spread};
pub use colour::*;
pub use crop::*;
pub use decode::*;
pub use degrade::*;
pub use distort::*;
pub use encode::*;
pub use erase::*;
pub use flip::*;
use headrace_engine::{Registry, forward_parameters};
pub use mix::*;
pub use mosaic::*;
pub use policies::*;
pub use resize::*;
pub use scale::*;

pub use crate::pixels::weights::Method;
pub use crate::steps::{Noise, Paint, Recipe, Sampling, Stepwise};

forward_parameters!(Stepwise);

pub fn register(registry: &mut Registry) {
    registry.declare_kernel::<DecodeImage>();
    registry.declare_kernel::<EncodeJpeg>();
    registry.declare_kernel::<EncodePng>();
    registry.declare_kernel::<ConvertImageDtype>();
    registry.declare_kernel::<Normalize>();

    registry.declare_kernel::<Stepwise<Resize>>();
    registry.declare_kernel::<Stepwise<ResizeWithPad>>();
    registry.declare_kernel::<Stepwise<RandomResizedCrop>>();
    registry.declare_kernel::<Stepwise<CentralCrop>>();
    registry.declare_kernel::<Stepwise<CenterCrop>>();
    registry.declare_kernel::<Stepwise<CropToBoundingBox>>();
    registry.declare_kernel::<Stepwise<PadToBoundingBox>>();
    registry.declare_kernel::<Stepwise<ResizeWithCropOrPad>>();
    registry.declare_kernel::<RandomCrop>();
    registry.declare_kernel::<Stepwise<FlipLeftRight>>();
    registry.declare_kernel::<Stepwise<FlipUpDown>>();
    registry.declare_kernel::<Stepwise<RandomFlipLeftRight>>();
    registry.declare_kernel::<Stepwise<RandomFlipUpDown>>();
    registry.declare_kernel::<Stepwise<Rot90>>();
    registry.declare_kernel::<Stepwise<Transpose>>();
    registry.declare_kernel::<Stepwise<Affine>>();
    registry.declare_kernel::<Stepwise<RandomAffine>>();
    registry.declare_kernel::<Stepwise<Perspective>>();
    registry.declare_kernel::<Stepwise<Elastic>>();

    registry.declare_kernel::<Stepwise<AdjustBrightness>>();
    registry.declare_kernel::<Stepwise<AdjustContrast>>();
    registry.declare_kernel::<Stepwise<AdjustSaturation>>();
    registry.declare_kernel::<Stepwise<AdjustHue>>();
    registry.declare_kernel::<Stepwise<AdjustGamma>>();
    registry.declare_kernel::<Stepwise<AdjustSharpness>>();
    registry.declare_kernel::<Stepwise<Posterize>>();
    registry.declare_kernel::<Stepwise<Solarize>>();
    registry.declare_kernel::<Stepwise<Autocontrast>>();
    registry.declare_kernel::<Stepwise<Equalize>>();
    registry.declare_kernel::<Stepwise<Clahe>>();
    registry.declare_kernel::<Stepwise<Invert>>();
    registry.declare_kernel::<Stepwise<RgbToGrayscale>>();
    registry.declare_kernel::<Stepwise<GrayscaleToRgb>>();
    registry.declare_kernel::<Stepwise<PerImageStandardization>>();
    registry.declare_kernel::<Stepwise<RandomBrightness>>();
    registry.declare_kernel::<Stepwise<RandomContrast>>();
    registry.declare_kernel::<Stepwise<RandomSaturation>>();
    registry.declare_kernel::<Stepwise<RandomHue>>();
    registry.declare_kernel::<Stepwise<ColorJitter>>();
    registry.declare_kernel::<Stepwise<RandomGrayscale>>();

    registry.declare_kernel::<Stepwise<RandAugment>>();
    registry.declare_kernel::<Stepwise<RandomErasing>>();
    registry.declare_kernel::<Stepwise<CoarseDropout>>();
    registry.declare_kernel::<Stepwise<TrivialAugment>>();
    registry.declare_kernel::<Stepwise<AutoAugment>>();
    registry.declare_kernel::<Stepwise<GaussianBlur>>();
    registry.declare_kernel::<Stepwise<GaussianNoise>>();
    registry.declare_kernel::<Stepwise<JpegQuality>>();
    registry.declare_kernel::<Mosaic>();
    registry.declare_kernel::<Mixup>();
    registry.declare_kernel::<Cutmix>();
}
