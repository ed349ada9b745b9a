//! Image files.

pub mod bmp;
pub mod general;
pub mod jpeg;
pub mod png;
pub mod webp;

use std::fmt::Display;

use headrace_engine::{Blob, Error, Result, limits};
use image::ImageFormat;

use crate::lazy::Image;
use crate::pixels::Orientation;

/// A file that may be decoded long after the step that opened it.
pub struct Encoded {
    pub blob: Blob,
    pub step: &'static str,
}

impl Encoded {
    fn locate(&self, error: Error) -> Error {
        self.blob.file.iter().fold(error.in_step(self.step), Error::in_file)
    }
}

/// An image as it is stored, and what would turn it upright.
pub struct Decoded {
    pub image: Image,
    pub orientation: Orientation,
}

const SKIP_IT: &str = "Replace or remove the file, or skip such files with ignore_errors()";

pub fn format_of(file: &[u8]) -> Result<ImageFormat> {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, Tiff, WebP};
    let found = match image::guess_format(file) {
        Ok(format @ (Jpeg | Png | WebP | Gif | Bmp | Tiff)) => return Ok(format),
        Ok(format) => format!("it is {}", format!("{format:?}").to_uppercase()),
        Err(_) if file.is_empty() => "it is empty".to_owned(),
        Err(_) => format!("it starts with \"{}\"", file[..file.len().min(16)].escape_ascii()),
    };
    Err(Error::data(format!("not a JPEG, PNG, WebP, GIF, BMP or TIFF image: {found}"))
        .remedy(SKIP_IT))
}

fn damaged(format: &str, reason: impl Display) -> Error {
    Error::data(format!("the {format} file is cut or damaged: {reason}")).remedy(SKIP_IT)
}

pub fn check_size((height, width): (usize, usize)) -> Result<()> {
    if height == 0 || width == 0 {
        return Err(Error::data(format!("an image of {height} by {width} has no pixels")));
    }
    limits::PIXELS.check((height as u64).saturating_mul(width as u64))
}

pub fn exif_orientation(exif: &[u8]) -> Orientation {
    let found = image::metadata::Orientation::from_exif_chunk(exif);
    Orientation::from_exif(found.map_or(1, |orientation| orientation.to_exif()))
}
