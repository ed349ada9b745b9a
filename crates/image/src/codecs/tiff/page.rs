//! One image of a TIFF file. Only the strips or tiles that a region touches are decoded.

use std::ops::Range;

use headrace_engine::runtime::activity;
use headrace_engine::{Result, Tensor, limits};
use tiff::tags::Tag;

use super::colour::Colour;
use super::compression::Compression;
use super::directories::Directories;
use super::samples::Samples;
use super::{damaged, unsupported};
use crate::codecs::{Decoded, Encoded, check_size};
use crate::lazy::Image;
use crate::pixels::{Orientation, Raster, Rect, Scratch};
use crate::sources::{Source, stages};

const IMAGE_DEPTH: Tag = Tag::Unknown(32997);

pub struct Page {
    file: Encoded,
    pub size: (usize, usize),
    /// The bytes of all its chunks, once decoded.
    pub decoded_bytes: usize,
    /// The height and width of a chunk, which is a strip or a tile.
    chunk_size: (usize, usize),
    /// Where each lies in the file: plane by plane, then row by row. An empty one is all zeros.
    chunks: Vec<Range<usize>>,
    /// More than one if each channel is stored apart.
    planes: usize,
    samples: Samples,
    compression: Compression,
    colour: Colour,
    orientation: Orientation,
}

impl Page {
    /// Reads the current directory, and checks that the file holds all that it names.
    pub fn open(file: Encoded, tags: &mut Directories, expand_palette: bool) -> Result<Self> {
        let mut side = |tag| tags.number(tag)?.ok_or_else(|| damaged(format!("it has no {tag:?}")));
        let size @ (height, width) = (side(Tag::ImageLength)?, side(Tag::ImageWidth)?);
        check_size(size)?;
        if tags.number(IMAGE_DEPTH)?.is_some_and(|depth| depth > 1) {
            return Err(unsupported("with a volume in one page"));
        }
        let chunk_size = match (tags.number(Tag::TileLength)?, tags.number(Tag::TileWidth)?) {
            (Some(height @ 1..), Some(width @ 1..)) => (height, width),
            _ => {
                let rows = tags.number(Tag::RowsPerStrip)?.filter(|&rows| rows > 0);
                (rows.unwrap_or(height).min(height), width)
            }
        };
        let compression = Compression::read(tags)?;
        let (samples, planes) = Samples::read(tags, &compression)?;
        let count = planes * height.div_ceil(chunk_size.0) * width.div_ceil(chunk_size.1);
        let shape = [count, chunk_size.0, chunk_size.1, samples.per_pixel, samples.dtype.size()];
        let decoded_bytes = shape.into_iter().fold(1, usize::saturating_mul);
        limits::DECOMPRESSED_BYTES.check(decoded_bytes as u64)?;
        let is_ycbcr_undone = compression.is_jpeg() && planes == 1;
        let channels = planes * samples.per_pixel;
        let colour = Colour::read(tags, &samples, channels, is_ycbcr_undone, expand_palette)?;
        let tag = tags.number(Tag::Orientation).ok().flatten().unwrap_or(1);
        let mut page = Self {
            file,
            size,
            decoded_bytes,
            chunk_size,
            chunks: Vec::new(),
            planes,
            samples,
            compression,
            colour,
            orientation: Orientation::from_exif(tag as u8),
        };
        page.chunks = page.find_chunks(tags, count)?;
        Ok(page)
    }

    fn find_chunks(&self, tags: &mut Directories, count: usize) -> Result<Vec<Range<usize>>> {
        let (starts, lens) = match tags.has(Tag::TileOffsets) {
            true => (tags.numbers(Tag::TileOffsets)?, tags.numbers(Tag::TileByteCounts)?),
            false => (tags.numbers(Tag::StripOffsets)?, tags.numbers(Tag::StripByteCounts)?),
        };
        let file = &self.file.blob.data;
        let starts = starts.get(..count).ok_or_else(|| damaged("it lists too few strips"))?;
        if !self.compression.can_start(&file[starts[0].min(file.len())..], count) {
            return Err(unsupported("with old-style JPEG in pieces"));
        }
        let chunk = |(number, &start): (usize, &usize)| {
            let len = match lens.get(number) {
                Some(0) if start == 0 => 0,
                // Many programs state the length of plain data wrongly, or not at all.
                _ if self.compression.is_plain() => self.rows_of(number) * self.row_size(),
                Some(&len @ 1..) => len,
                _ => file.len().saturating_sub(start).max(1),
            };
            let end = start.checked_add(len).filter(|&end| end <= file.len());
            end.map(|end| start..end).ok_or_else(|| damaged("it ends too soon"))
        };
        starts.iter().enumerate().map(chunk).collect()
    }

    /// How many chunks a plane has, down and across.
    fn grid(&self) -> (usize, usize) {
        (self.size.0.div_ceil(self.chunk_size.0), self.size.1.div_ceil(self.chunk_size.1))
    }

    /// The rows of a chunk that lie within the image.
    fn rows_of(&self, chunk: usize) -> usize {
        let (down, across) = self.grid();
        (self.size.0 - chunk / across % down * self.chunk_size.0).min(self.chunk_size.0)
    }

    fn row_size(&self) -> usize {
        self.samples.stored_size(self.chunk_size.1)
    }

    pub fn into_decoded(self) -> Decoded {
        let (size, orientation) = (self.size, self.orientation);
        let stored = (self.samples.dtype, self.planes * self.samples.per_pixel);
        let (dtype, channels) = self.colour.result(stored);
        Decoded { image: Image::new(self, dtype, size, channels), orientation }
    }

    /// Writes the part of `region` that the chunk at this place in the grid holds.
    fn copy_chunk(&self, place: [usize; 3], region: Rect, out: &mut [u8]) -> Result<()> {
        let ([plane, row, column], (down, across)) = (place, self.grid());
        let number = (plane * down + row) * across + column;
        let (top, left) = (row * self.chunk_size.0, column * self.chunk_size.1);
        let rows = top.max(region.top)..(top + self.chunk_size.0).min(region.bottom());
        let columns = left.max(region.left)..(left + self.chunk_size.1).min(region.right());

        let (stored, row_size) =
            (&self.file.blob.data[self.chunks[number].clone()], self.row_size());
        let mut expanded;
        let data = if self.compression.is_plain() && !stored.is_empty() {
            stored
        } else {
            expanded = Scratch::new(self.chunk_size.0 * row_size)?;
            match stored {
                [] => expanded.fill(0),
                _ => self.compression.expand(
                    stored,
                    (self.rows_of(number), self.chunk_size.1, self.samples.per_pixel),
                    row_size,
                    &mut expanded,
                )?,
            }
            &expanded
        };

        let part = self.samples.per_pixel * self.samples.dtype.size();
        let (pixel_size, mut room) = (part * self.planes, Scratch::new(self.chunk_size.1 * part)?);
        for y in rows {
            let items = self.samples.unpack(&data[(y - top) * row_size..][..row_size], &mut room);
            let from = &items[(columns.start - left) * part..][..columns.len() * part];
            let first = (y - region.top) * region.width + columns.start - region.left;
            let to = &mut out[first * pixel_size..][..columns.len() * pixel_size];
            match part {
                _ if self.planes == 1 => to.copy_from_slice(from),
                1 => spread::<1>(from, &mut to[plane..], self.planes),
                2 => spread::<2>(from, &mut to[2 * plane..], self.planes),
                4 => spread::<4>(from, &mut to[4 * plane..], self.planes),
                _ => spread::<8>(from, &mut to[8 * plane..], self.planes),
            }
        }
        Ok(())
    }

    fn decode(&self, region: Rect) -> Result<Tensor> {
        let shape = [region.height, region.width, self.planes * self.samples.per_pixel];
        let (height, width) = self.chunk_size;
        let stored = Tensor::build_bytes(self.samples.dtype, &shape, |out| {
            for row in region.top / height..region.bottom().div_ceil(height) {
                for column in region.left / width..region.right().div_ceil(width) {
                    let mut planes = 0..self.planes;
                    planes
                        .try_for_each(|plane| self.copy_chunk([plane, row, column], region, out))?;
                }
            }
            Ok(())
        })?;
        self.colour.apply(stored)
    }
}

/// Copies items of `N` bytes to places that are `step` items apart.
fn spread<const N: usize>(from: &[u8], to: &mut [u8], step: usize) {
    let places = to.as_chunks_mut::<N>().0.iter_mut().step_by(step);
    places.zip(from.as_chunks::<N>().0).for_each(|(to, from)| *to = *from);
}

impl Source for Page {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        let _span = activity::span("decode");
        self.decode(region).map(Raster::of).map_err(|error| self.file.locate(error))
    }

    fn held_bytes(&self) -> usize {
        self.file.blob.data.len()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(Vec::new(), Some("decode TIFF"), region, self.size)
    }
}
