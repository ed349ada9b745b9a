//! The functions of `hr.image`: their parameters, their draws and their registered names.

mod affine;
mod arguments;
mod colour;
mod crop;
mod decode;
mod encode;
mod erase;
mod flip;
mod mix;
mod rand_augment;
mod resize;
mod scale;

pub use arguments::PerChannel;
use headrace_engine::Registry;

use crate::steps::Stepwise;

pub fn register(registry: &mut Registry) {
    registry.add_kernel::<decode::DecodeImage>("decode_image");
    registry.add_kernel::<encode::EncodeJpeg>("encode_jpeg");
    registry.add_kernel::<encode::EncodePng>("encode_png");
    registry.add_kernel::<scale::ConvertImageDtype>("convert_image_dtype");
    registry.add_kernel::<scale::Normalize>("normalize");

    registry.add_kernel::<Stepwise<resize::Resize>>("resize");
    registry.add_kernel::<Stepwise<resize::ResizeWithPad>>("resize_with_pad");
    registry.add_kernel::<Stepwise<resize::RandomResizedCrop>>("random_resized_crop");
    registry.add_kernel::<Stepwise<crop::CentralCrop>>("central_crop");
    registry.add_kernel::<Stepwise<crop::CropToBoundingBox>>("crop_to_bounding_box");
    registry.add_kernel::<Stepwise<crop::PadToBoundingBox>>("pad_to_bounding_box");
    registry.add_kernel::<Stepwise<crop::ResizeWithCropOrPad>>("resize_with_crop_or_pad");
    registry.add_kernel::<crop::RandomCrop>("random_crop");
    registry.add_kernel::<Stepwise<flip::Flip<true>>>("flip_left_right");
    registry.add_kernel::<Stepwise<flip::Flip<false>>>("flip_up_down");
    registry.add_kernel::<Stepwise<flip::RandomFlip<true>>>("random_flip_left_right");
    registry.add_kernel::<Stepwise<flip::RandomFlip<false>>>("random_flip_up_down");
    registry.add_kernel::<Stepwise<flip::Rot90>>("rot90");
    registry.add_kernel::<Stepwise<flip::Transpose>>("transpose_image");
    registry.add_kernel::<Stepwise<affine::Affine>>("affine");
    registry.add_kernel::<Stepwise<affine::RandomAffine>>("random_affine");

    registry.add_kernel::<Stepwise<colour::AdjustBrightness>>("adjust_brightness");
    registry.add_kernel::<Stepwise<colour::AdjustContrast>>("adjust_contrast");
    registry.add_kernel::<Stepwise<colour::AdjustSaturation>>("adjust_saturation");
    registry.add_kernel::<Stepwise<colour::AdjustHue>>("adjust_hue");
    registry.add_kernel::<Stepwise<colour::AdjustGamma>>("adjust_gamma");
    registry.add_kernel::<Stepwise<colour::AdjustSharpness>>("adjust_sharpness");
    registry.add_kernel::<Stepwise<colour::Posterize>>("posterize");
    registry.add_kernel::<Stepwise<colour::Solarize>>("solarize");
    registry.add_kernel::<Stepwise<colour::Autocontrast>>("autocontrast");
    registry.add_kernel::<Stepwise<colour::Equalize>>("equalize");
    registry.add_kernel::<Stepwise<colour::RgbToGrayscale>>("rgb_to_grayscale");
    registry.add_kernel::<Stepwise<colour::GrayscaleToRgb>>("grayscale_to_rgb");
    registry.add_kernel::<Stepwise<colour::PerImageStandardization>>("per_image_standardization");
    registry.add_kernel::<Stepwise<colour::RandomBrightness>>("random_brightness");
    registry.add_kernel::<Stepwise<colour::RandomContrast>>("random_contrast");
    registry.add_kernel::<Stepwise<colour::RandomSaturation>>("random_saturation");
    registry.add_kernel::<Stepwise<colour::RandomHue>>("random_hue");
    registry.add_kernel::<Stepwise<colour::ColorJitter>>("color_jitter");
    registry.add_kernel::<Stepwise<colour::RandomGrayscale>>("random_grayscale");

    registry.add_kernel::<Stepwise<rand_augment::RandAugment>>("rand_augment");
    registry.add_kernel::<erase::RandomErasing>("random_erasing");
    registry.add_kernel::<mix::Mix<false>>("mixup");
    registry.add_kernel::<mix::Mix<true>>("cutmix");
}
