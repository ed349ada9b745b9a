//! Steps that give the same bytes as Pillow's or PyTorch's, to stand in for those.
//!
//! Near enough would not do: a step such as solarizing turns a difference of one level into 255.
//! So each follows the other library's arithmetic, in its order and precision.

mod colour;
mod filter;
mod resize;
mod warp;

use std::sync::Arc;

use headrace_engine::{Blob, DType, Error, Lazy, Result, Table, Tensor};
pub use resize::{Kernel, Precision};
pub use warp::Interpolation;

use crate::channels::with_channels;
use crate::codecs::png::Png;
use crate::codecs::{Encoded, check_size, exif_orientation, jpeg};
use crate::colour::statistics::histograms;
use crate::lazy::Image;
use crate::pixels::{Orientation, Rect};
use crate::sources::{pad, share};

type Size = (usize, usize);

/// A lazy image of bytes, grey or with three channels. Sizes and corners are `(down, across)`.
///
/// A step that cannot match the library on its arguments is an error, and never a near result.
#[derive(Clone)]
pub struct Picture(Image);

fn require(holds: bool, what: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::plan(format!("this step needs {what}"))) }
}

impl Picture {
    /// Takes bytes of shape `(height, width)` or `(height, width, channels)`.
    pub fn new(pixels: Tensor) -> Result<Self> {
        let image = Image::of(&pixels.into())?.with_channel_axis();
        require(image.dtype() == DType::U8, "bytes")?;
        require(matches!(image.channels(), 1 | 3), "1 or 3 channels")?;
        Ok(Self(image))
    }

    /// Opens a JPEG or PNG as it is stored, and says whether it is surely upright.
    ///
    /// Gives nothing for a file that another decoder might refuse or read differently, so no
    /// error is left for later. That takes decoding a PNG at once, and a JPEG not at all.
    pub fn open(file: Blob) -> Option<(Self, bool)> {
        let data = file.data.clone();
        let file = Encoded { blob: file, step: "decode_image" };
        if data.starts_with(b"\x89PNG\r\n\x1a\n") {
            let png = Png::open(file).ok().filter(Png::is_simple)?;
            let decoded = png.plain(false)?;
            let picture = Self(decoded.image).computed().ok()?;
            return Some((picture, decoded.orientation == Orientation::UPRIGHT));
        }
        let (image, exif) = jpeg::open_lenient(file)?;
        // Some readers accept the tag as a 32-bit number, which is against the standard.
        let is_wide = memchr::memmem::find(&data[exif.clone()], b"\x12\x01\x04\0").is_some();
        let upright = !is_wide && exif_orientation(&data[exif]) == Orientation::UPRIGHT;
        Some((Self(share(image)), upright))
    }

    pub fn size(&self) -> Size {
        self.0.size()
    }

    pub fn channels(&self) -> usize {
        self.0.channels()
    }

    /// The most memory that the picture keeps from being freed.
    pub fn held_bytes(&self) -> usize {
        self.0.held_bytes()
    }

    /// The same picture in memory, for one that will be read more than once.
    pub fn computed(&self) -> Result<Self> {
        Self::new(self.0.clone().into_tensor()?)
    }

    /// The array that the picture ends as: its bytes, or their items in `table`.
    pub fn finish(&self, table: Option<Arc<Table>>, channels_first: bool) -> Result<Arc<dyn Lazy>> {
        let image = table.map_or_else(|| Ok(self.0.clone()), |table| self.with_table(table))?;
        Ok(Arc::new(if channels_first { image.channels_first() } else { image }))
    }

    fn with_table(&self, table: Arc<Table>) -> Result<Image> {
        let fits = matches!(*table.items().shape(), [n, 256] if n == 1 || n == self.channels());
        require(fits, "a table of 256 items for each channel")?;
        Ok(self.0.clone().looked_up(table))
    }

    /// `levels` has 256 for each channel.
    pub fn look_up(&self, levels: &[u8]) -> Result<Self> {
        let levels = Tensor::from_slice(&[self.channels(), 256], levels)?;
        self.with_table(Arc::new(Table::new(levels))).map(Self)
    }

    /// The part of `size` at `corner`, with the pixel `fill` wherever that lies outside.
    pub fn crop(&self, corner: (isize, isize), size: Size, fill: &[u8]) -> Result<Self> {
        check_size(size)?;
        let overlap = |start: isize, len: usize, all: usize| {
            let end = start.saturating_add_unsigned(len).clamp(0, all as isize);
            (start.max(0) as usize, (end as usize).saturating_sub(start.max(0) as usize))
        };
        let (top, height) = overlap(corner.0, size.0, self.size().0);
        let (left, width) = overlap(corner.1, size.1, self.size().1);
        require(height > 0 && width > 0, "a part that meets the image")?;
        let part = self.0.clone().crop(Rect { top, left, height, width });
        if (height, width) == size {
            return Ok(Self(part));
        }
        let place = (corner.0.min(0).unsigned_abs(), corner.1.min(0).unsigned_abs());
        Ok(Self(pad(part, place, size, Tensor::from_slice(&[self.channels()], fill)?)))
    }

    /// Transposes, and then flips.
    pub fn orient(&self, transposed: bool, up_down: bool, left_right: bool) -> Self {
        Self(self.0.clone().orient(Orientation { transposed, up_down, left_right }))
    }

    /// Makes channel `i` what channel `picks[i]` was.
    pub fn pick(&self, picks: &[usize]) -> Result<Self> {
        let exist = picks.iter().all(|&pick| pick < self.channels());
        require(exist && matches!(picks.len(), 1 | 3), "1 or 3 of the image's channels")?;
        self.0.clone().pick(picks).map(Self)
    }

    pub fn grey(&self) -> Result<Self> {
        with_channels(self.0.clone(), 1).map(Self)
    }

    pub fn histograms(&self) -> Result<Vec<[usize; 256]>> {
        Ok(histograms(self.0.clone().into_tensor()?.bytes(), self.channels()))
    }

    /// A new picture of `size` with these channels, whose bytes `fill` writes.
    fn build(&self, size: Size, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        check_size(size)?;
        Self::new(Tensor::build_bytes(DType::U8, &[size.0, size.1, self.channels()], fill)?)
    }
}
