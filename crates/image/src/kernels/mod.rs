//! The functions of `hr.image`: their parameters, their draws and their registered names.

mod arguments;
mod crop;
mod decode;
mod encode;
mod flip;
mod resize;
mod scale;

pub use arguments::PerChannel;
use headrace_engine::Registry;

use crate::geometry::Geometric;

pub fn register(registry: &mut Registry) {
    registry.add_kernel::<decode::DecodeImage>("decode_image");
    registry.add_kernel::<encode::EncodeJpeg>("encode_jpeg");
    registry.add_kernel::<encode::EncodePng>("encode_png");
    registry.add_kernel::<scale::ConvertImageDtype>("convert_image_dtype");
    registry.add_kernel::<scale::Normalize>("normalize");

    registry.add_kernel::<Geometric<resize::Resize>>("resize");
    registry.add_kernel::<Geometric<resize::ResizeWithPad>>("resize_with_pad");
    registry.add_kernel::<Geometric<resize::RandomResizedCrop>>("random_resized_crop");
    registry.add_kernel::<Geometric<crop::CentralCrop>>("central_crop");
    registry.add_kernel::<Geometric<crop::CropToBoundingBox>>("crop_to_bounding_box");
    registry.add_kernel::<Geometric<crop::PadToBoundingBox>>("pad_to_bounding_box");
    registry.add_kernel::<Geometric<crop::ResizeWithCropOrPad>>("resize_with_crop_or_pad");
    registry.add_kernel::<crop::RandomCrop>("random_crop");
    registry.add_kernel::<Geometric<flip::Flip<true>>>("flip_left_right");
    registry.add_kernel::<Geometric<flip::Flip<false>>>("flip_up_down");
    registry.add_kernel::<Geometric<flip::RandomFlip<true>>>("random_flip_left_right");
    registry.add_kernel::<Geometric<flip::RandomFlip<false>>>("random_flip_up_down");
    registry.add_kernel::<Geometric<flip::Rot90>>("rot90");
    registry.add_kernel::<Geometric<flip::Transpose>>("transpose_image");
}
