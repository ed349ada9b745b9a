//! WebP, GIF, BMP, TIFF and the rarer kinds of PNG, through the `image` crate.

use std::io::Cursor;

use headrace_engine::runtime::activity;
use headrace_engine::{DType, Error, Result, Tensor, catch_decoder_panic, limits};
use image::codecs::{gif::GifDecoder, png::PngDecoder, webp::WebPDecoder};
use image::{AnimationDecoder, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult};

use super::{Decoded, check_size, damaged, webp};
use crate::lazy::Image;
use crate::pixels::Orientation;

fn decoding<T>(format: ImageFormat, work: impl FnOnce() -> ImageResult<T>) -> Result<T> {
    let name = || format!("{format:?}").to_uppercase();
    let outcome = catch_decoder_panic(work).map_err(|reason| damaged(&name(), reason))?;
    outcome.map_err(|error| match error {
        ImageError::Unsupported(error) => {
            Error::data(format!("this kind of {} file is not supported: {error}", name()))
                .remedy("Convert it to PNG or JPEG")
        }
        error => damaged(&name(), error),
    })
}

fn size_of(decoder: &impl ImageDecoder) -> Result<(usize, usize)> {
    let (width, height) = decoder.dimensions();
    let size = (height as usize, width as usize);
    check_size(size).map(|()| size)
}

/// The image, or an animation's first frame.
pub fn decode(file: &[u8], format: ImageFormat) -> Result<Decoded> {
    let _span = activity::span("decode");
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    // Room for the largest image that the limit on pixels allows, and for a copy of it.
    let mut room = image::Limits::no_limits();
    room.max_alloc = Some(limits::PIXELS.get().saturating_mul(32).max(1 << 28));
    reader.limits(room);
    let mut decoder = decoding(format, || reader.into_decoder())?;
    let (height, width) = size_of(&decoder)?;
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
        if format == ImageFormat::WebP && webp::is_still(file) {
            return webp::decode_into(file, width, channels.into(), out);
        }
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
            let decoder = decoding(format, || GifDecoder::new(file))?;
            (size_of(&decoder)?, decoder.into_frames())
        }
        ImageFormat::WebP => match decoding(format, || WebPDecoder::new(file))? {
            decoder if decoder.has_animation() => (size_of(&decoder)?, decoder.into_frames()),
            _ => return Ok(None),
        },
        ImageFormat::Png => match decoding(format, || PngDecoder::new(file))? {
            decoder if decoding(format, || decoder.is_apng())? => {
                (size_of(&decoder)?, decoding(format, || decoder.apng())?.into_frames())
            }
            _ => return Ok(None),
        },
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
