//! TIFF and BigTIFF. The `tiff` crate reads the directories, and each compression has its library.
//!
//! That crate's own decoder is not used. It has no palettes, Group 3 fax, reversed bits or samples
//! of 12 bits, and its JPEG is not libjpeg's.

mod colour;
mod compression;
mod directories;
mod jpeg_chunk;
mod page;
mod samples;

use std::fmt::Display;

use directories::Directories;
use headrace_engine::{Blob, Error, Result, limits};
use page::Page;
use tiff::tags::Tag;

use super::{Decoded, Encoded, no_page};

fn damaged(reason: impl Display) -> Error {
    super::damaged("TIFF", reason)
}

fn unsupported(kind: impl Display) -> Error {
    Error::data(format!("a TIFF {kind} is not supported")).remedy(
        "Save it again with Deflate, which loses nothing, or read it with tifffile inside map",
    )
}

/// The pages of a file, without the smaller copies and the masks that follow some.
pub struct Tiff<'a> {
    blob: &'a Blob,
    step: &'static str,
    directories: Directories,
    expand_palette: bool,
}

impl<'a> Tiff<'a> {
    /// Starts at the first page. Without `expand_palette`, a page with one gives its indices.
    pub fn open(file: &'a Encoded, expand_palette: bool) -> Result<Self> {
        let mut directories = Directories::open(&file.blob.data)?;
        directories.advance()?;
        Ok(Self { blob: &file.blob, step: file.step, directories, expand_palette })
    }

    fn turn_page(&mut self) -> Result<bool> {
        const REDUCED_OR_MASK: usize = 0b101;
        while self.directories.advance()? {
            if self.directories.number(Tag::NewSubfileType)?.unwrap_or(0) & REDUCED_OR_MASK == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn current(&mut self) -> Result<Page> {
        let file = Encoded { blob: self.blob.clone(), step: self.step };
        Page::open(file, &mut self.directories, self.expand_palette)
    }

    pub fn page(mut self, number: usize) -> Result<Decoded> {
        for count in 1..=number {
            if !self.turn_page()? {
                return Err(no_page(number, count));
            }
        }
        self.current().map(Page::into_decoded)
    }

    /// Every page, if there are several. The limits are for all together.
    pub fn pages(mut self) -> Result<Option<Vec<Decoded>>> {
        let (mut pages, mut pixels, mut bytes) = (Vec::new(), 0, 0);
        while pages.is_empty() || self.turn_page()? {
            let page = self.current()?;
            (pixels, bytes) = (pixels + page.size.0 * page.size.1, bytes + page.decoded_bytes);
            limits::PIXELS.check(pixels as u64)?;
            limits::DECOMPRESSED_BYTES.check(bytes as u64)?;
            pages.push(page.into_decoded());
        }
        Ok((pages.len() > 1).then_some(pages))
    }
}
