//! Image files.

pub mod avif;
pub mod bmp;
pub mod depth;
pub mod general;
pub mod header;
pub mod jpeg;
pub mod png;
pub mod pnm;
pub mod tiff;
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

impl Decoded {
    pub fn upright(image: Image) -> Self {
        Self { image, orientation: Orientation::UPRIGHT }
    }
}

const SKIP_IT: &str = "Replace or remove the file, or skip such files with ignore_errors()";

const CONVERT_IT: &str =
    "Convert it to PNG or TIFF, which loses nothing, or read it with another library inside map";

/// The brands that an ISO media file says it keeps to.
fn brands(file: &[u8]) -> &[[u8; 4]] {
    match file {
        [0, 0, 0, len, b'f', b't', b'y', b'p', ..] => file.get(8..usize::from(*len)),
        _ => None,
    }
    .map_or(&[], |brands| brands.as_chunks().0)
}

pub fn format_of(file: &[u8]) -> Result<ImageFormat> {
    use ImageFormat::{Avif, Bmp, Gif, Jpeg, Png, Pnm, Tiff, WebP};
    let has_brand = |any: &[&[u8; 4]]| brands(file).iter().any(|brand| any.contains(&brand));
    let other = match (file, image::guess_format(file)) {
        (_, Ok(format @ (Jpeg | Png | WebP | Gif | Bmp | Tiff | Avif))) => return Ok(format),
        ([b'I', b'I', 43, 0, ..] | [b'M', b'M', 0, 43, ..], _) => return Ok(Tiff),
        ([b'P', b'1'..=b'7' | b'f' | b'F', b' ' | b'\t'..=b'\r' | b'#', ..], _) => return Ok(Pnm),
        _ if has_brand(&[b"avif", b"avis"]) => return Ok(Avif),
        _ if has_brand(&[b"heic", b"heix", b"hevc", b"mif1", b"msf1"]) => "HEIC".into(),
        ([0, 0, 0, 12, b'j', b'P', b' ', b' ', ..] | [0xFF, 0x4F, 0xFF, 0x51, ..], _) => {
            "JPEG 2000".into()
        }
        ([0, 0, 0, 12, b'J', b'X', b'L', b' ', ..] | [0xFF, 0x0A, ..], _) => "JPEG XL".into(),
        _ if file.get(128..132) == Some(b"DICM") => "DICOM".into(),
        (_, Ok(format)) if format != Pnm => format!("{format:?}").to_uppercase(),
        _ => {
            let start = file[..file.len().min(16)].escape_ascii();
            let found =
                if file.is_empty() { "is empty" } else { &format!("starts with \"{start}\"") };
            let known = "JPEG, PNG, WebP, AVIF, GIF, BMP, TIFF or PNM";
            return Err(Error::data(format!("not a {known} image: it {found}")).remedy(SKIP_IT));
        }
    };
    Err(Error::data(format!("the image is {other}, which is not supported")).remedy(CONVERT_IT))
}

pub fn no_page(page: usize, count: usize) -> Error {
    Error::data(format!("there is no page {page} in a file of {count}"))
        .remedy("Pages count from 0")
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
