//! GIF, BMP, PNM and the rarer kinds of PNG, through the `image` crate.

use std::io::Cursor;

use headrace_engine::runtime::activity;
use headrace_engine::{DType, Error, Result, Tensor, catch_decoder_panic};
use image::codecs::{gif::GifDecoder, png::PngDecoder};
use image::{
    AnimationDecoder, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult, Limits,
};

use super::{CONVERT_IT, Decoded, check_size, damaged};
use crate::lazy::Image;
use crate::pixels::Orientation;

fn decoding<T>(format: ImageFormat, work: impl FnOnce() -> ImageResult<T>) -> Result<T> {
    let name = || format!("{format:?}").to_uppercase();
    let outcome = catch_decoder_panic(work).map_err(|reason| damaged(&name(), reason))?;
    outcome.map_err(|error| match error {
        ImageError::Unsupported(error) => {
            Error::data(format!("this kind of {} file is not supported: {error}", name()))
                .remedy(CONVERT_IT)
        }
        error => damaged(&name(), error),
    })
}

/// What a decoder may allocate for an image of so many pixels: copies of it, and its metadata.
fn room_for(pixels: usize) -> Limits {
    let mut room = Limits::no_limits();
    room.max_alloc = Some((pixels as u64).saturating_mul(32).max(1 << 28));
    room
}

/// Checks the image's size, and holds the decoder to it, since a frame states its own.
fn size_of(decoder: &mut impl ImageDecoder, format: ImageFormat) -> Result<(usize, usize)> {
    let (width, height) = decoder.dimensions();
    let (height, width) = (height as usize, width as usize);
    check_size((height, width))?;
    decoding(format, || decoder.set_limits(room_for(height * width)))?;
    Ok((height, width))
}

/// The image, or an animation's first frame.
pub fn decode(file: &[u8], format: ImageFormat) -> Result<Decoded> {
    let _span = activity::span("decode");
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    reader.limits(room_for(0));
    let mut decoder = decoding(format, || reader.into_decoder())?;
    let (height, width) = size_of(&mut decoder, format)?;
    let tag =
        decoding(format, || decoder.orientation()).map_or(1, |orientation| orientation.to_exif());
    let channels = decoder.color_type().channel_count();
    let dtype = match decoder.color_type().bytes_per_pixel() / channels {
        1 => DType::U8,
        2 => DType::U16,
        _ => DType::F32,
    };
    let pixels = Tensor::build_bytes(dtype, &[height, width, channels.into()], |out| {
        // A decoder may leave parts of the canvas unwritten.
        out.fill(0);
        decoding(format, || decoder.read_image(out))
    })?;
    Ok(Decoded { image: Image::of(&pixels.into())?, orientation: Orientation::from_exif(tag) })
}

/// Every frame as RGBA, if the file is an animation. The limit on pixels is for all together.
pub fn frames(file: &[u8], format: ImageFormat) -> Result<Option<Vec<Image>>> {
    let _span = activity::span("decode");
    let file = Cursor::new(file);
    let ((height, width), mut frames) = match format {
        ImageFormat::Gif => {
            let mut decoder = decoding(format, || GifDecoder::new(file))?;
            (size_of(&mut decoder, format)?, decoder.into_frames())
        }
        ImageFormat::Png => {
            match decoding(format, || PngDecoder::with_limits(file, room_for(0)))? {
                mut decoder if decoding(format, || decoder.is_apng())? => (
                    size_of(&mut decoder, format)?,
                    decoding(format, || decoder.apng())?.into_frames(),
                ),
                _ => return Ok(None),
            }
        }
        _ => return Ok(None),
    };
    let mut images = Vec::new();
    while let Some(frame) = decoding(format, || frames.next().transpose())? {
        check_size((height * (images.len() + 1), width))?;
        images.push(Image::of(
            &Tensor::from_bytes(DType::U8, &[height, width, 4], frame.buffer())?.into(),
        )?);
    }
    Ok(Some(images))
}
