//! PNG. Files of whole bytes that are not interlaced, as nearly all are, are inflated by libdeflate
//! and unfiltered here. The `png` crate reads the rest, and writes.
//!
//! That is quicker than the crate on photos, though not on pictures of flat colour, which cost
//! little either way. `python -m benchmarks.micro.crates` races them.

mod unfilter;

use std::cell::RefCell;
use std::io::Cursor;
use std::ops::Range;

use bytes::Bytes;
use headrace_engine::runtime::activity;
use headrace_engine::{DType, Error, Lazy, Result, Tensor, catch_decoder_panic};
use smallvec::SmallVec;

use super::{Decoded, Encoded, check_size, damaged, exif_orientation};
use crate::lazy::Image;
use crate::pixels::{Orientation, Raster, Rect, Scratch};
use crate::sources::{Source, stages};

thread_local! {
    static INFLATER: RefCell<libdeflater::Decompressor> = RefCell::default();
}

const GREY: u8 = 0;
const PALETTE: u8 = 3;

pub struct Png {
    file: Encoded,
    size: (usize, usize),
    depth: u8,
    colour_type: u8,
    interlaced: bool,
    /// The chunk that names what is transparent, from its name to the end of its checksum.
    transparency: Option<Range<usize>>,
    pub orientation: Orientation,
    /// The image data chunks, each from its name to the end of its checksum.
    data: SmallVec<[Range<usize>; 4]>,
}

fn number(bytes: &[u8]) -> usize {
    u32::from_be(bytemuck::pod_read_unaligned(&bytes[..4])) as usize
}

/// The contents of a chunk, if its checksum is right.
fn checked(chunk: &[u8]) -> Result<&[u8]> {
    let (covered, checksum) = chunk.split_at(chunk.len() - 4);
    let intact = crc32fast::hash(covered) as usize == number(checksum);
    intact.then(|| &covered[4..]).ok_or_else(|| damaged("PNG", "a checksum is wrong"))
}

impl Png {
    /// Walks the chunks, without decoding any.
    pub fn open(file: Encoded) -> Result<Self> {
        let bytes = file.blob.data.clone();
        let chunk_at = |offset: usize| {
            let len = bytes.get(offset..offset + 4).map(number);
            len.map(|len| offset + 4..(offset + 12).saturating_add(len))
                .filter(|chunk| chunk.end <= bytes.len())
                .ok_or_else(|| damaged("PNG", "it ends too soon"))
        };
        let mut chunk = chunk_at(8)?;
        let header = checked(&bytes[chunk.clone()])?;
        let (b"IHDR", &[_, _, _, _, _, _, _, _, depth, colour_type, 0, 0, interlace]) =
            (&bytes[12..16], header)
        else {
            return Err(damaged("PNG", "it has no valid header"));
        };
        let mut png = Self {
            file,
            size: (number(&header[4..]), number(header)),
            depth,
            colour_type,
            interlaced: interlace != 0,
            transparency: None,
            orientation: Orientation::UPRIGHT,
            data: SmallVec::new(),
        };
        check_size(png.size)?;
        // If only the closing chunk is missing, inflating will show whether the image is whole.
        while chunk.end < bytes.len() {
            chunk = chunk_at(chunk.end)?;
            match &bytes[chunk.start..][..4] {
                b"IDAT" => png.data.push(chunk.clone()),
                b"tRNS" => png.transparency = Some(chunk.clone()),
                b"eXIf" => {
                    png.orientation = exif_orientation(&bytes[chunk.start + 4..chunk.end - 4])
                }
                b"IEND" => break,
                _ => {}
            }
        }
        Ok(png)
    }

    /// Whether the file is opaque grey or RGB bytes, with nothing after them but the closing chunk.
    pub fn is_simple(&self) -> bool {
        let follows = |(a, b): (&Range<usize>, &Range<usize>)| a.end + 4 == b.start;
        let rest = self.data.last().map(|last| &self.file.blob.data[last.end..]);
        matches!((self.depth, self.plain_channels()), (8, Some(1 | 3)))
            && self.transparency.is_none()
            && self.data.iter().zip(self.data.iter().skip(1)).all(follows)
            && rest.is_some_and(|rest| rest.starts_with(b"\0\0\0\0IEND"))
    }

    pub fn has_palette(&self) -> bool {
        self.colour_type == PALETTE
    }

    /// The number of channels, if the rows hold the pixels as they are.
    fn plain_channels(&self) -> Option<usize> {
        let channels = [1, 0, 3, 0, 2, 0, 4].get(usize::from(self.colour_type)).copied();
        channels
            .filter(|&channels| channels > 0 && matches!(self.depth, 8 | 16) && !self.interlaced)
    }

    /// The file as the general decoder needs it. Of a transparent grey level, only the image's own
    /// bits count, but that decoder compares them all.
    pub fn for_general_decoder(&self) -> Bytes {
        let (GREY, ..8, Some(chunk)) = (self.colour_type, self.depth, self.transparency.clone())
        else {
            return self.file.blob.data.clone();
        };
        let mut file = self.file.blob.data.to_vec();
        let (covered, checksum) = file[chunk.clone()].split_at_mut(chunk.len() - 4);
        if covered.len() == 6 {
            covered[5] &= (1 << self.depth) - 1;
            checksum.copy_from_slice(&crc32fast::hash(covered).to_be_bytes());
        }
        file.into()
    }

    /// The lazy image, unless the file needs the general decoder.
    pub fn plain(self, wants_alpha: bool) -> Option<Decoded> {
        let channels =
            self.plain_channels().filter(|_| self.transparency.is_none() || !wants_alpha)?;
        let dtype = if self.depth == 8 { DType::U8 } else { DType::U16 };
        let (size, orientation) = (self.size, self.orientation);
        Some(Decoded { image: Image::new(self, dtype, size, channels), orientation })
    }

    /// The numbers that a palette file holds, in place of their colours.
    pub fn indices(&self) -> Result<Decoded> {
        let _span = activity::span("decode");
        let ((height, width), depth) = (self.size, usize::from(self.depth));
        let row_size = (width * depth).div_ceil(8);
        let mut packed = Scratch::new(height * row_size)?;
        let decoder = png::Decoder::new(Cursor::new(&self.file.blob.data));
        catch_decoder_panic(|| decoder.read_info()?.next_frame(&mut packed))
            .map_err(|reason| damaged("PNG", reason))?
            .map_err(|error| damaged("PNG", error))?;
        let indices = Tensor::build::<u8>(&[height, width, 1], |out| {
            for (out, row) in out.chunks_exact_mut(width).zip(packed.chunks_exact(row_size)) {
                if depth == 8 {
                    out.copy_from_slice(row);
                    continue;
                }
                for (x, index) in out.iter_mut().enumerate() {
                    *index = row[x * depth / 8] << (x * depth % 8) >> (8 - depth);
                }
            }
            Ok(())
        })?;
        Ok(Decoded { image: Image::of(&indices.into())?, orientation: self.orientation })
    }

    fn inflate(&self, out: &mut [u8]) -> Result<usize> {
        let contents = |chunk: &Range<usize>| checked(&self.file.blob.data[chunk.clone()]);
        let mut inflate = |data: &[u8]| {
            let inflated = INFLATER.with_borrow_mut(|inflater| inflater.zlib_decompress(data, out));
            inflated.map_err(|_| damaged("PNG", "its data does not inflate to the stated size"))
        };
        if let [only] = &self.data[..] {
            return inflate(contents(only)?);
        }
        let mut joined = Scratch::new(self.data.iter().map(|chunk| chunk.len() - 8).sum())?;
        let mut len = 0;
        for chunk in &self.data {
            joined[len..][..chunk.len() - 8].copy_from_slice(contents(chunk)?);
            len += chunk.len() - 8;
        }
        inflate(&joined)
    }

    /// Decodes the first `rows` rows.
    fn decode(&self, rows: usize) -> Result<Raster> {
        let (height, width) = self.size;
        let pixel_size = self.plain_channels().unwrap_or(1) * usize::from(self.depth / 8);
        let (row_size, margin) = (width * pixel_size, unfilter::margin(pixel_size));
        let len = height * (row_size + 1);
        // Some encoders leave a little more data than the image needs.
        let mut filtered = Scratch::new(margin + len + margin + row_size)?;
        if self.inflate(&mut filtered[margin..])? < len {
            return Err(damaged("PNG", "it has too little data"));
        }
        let stride = (2 * margin + row_size).next_multiple_of(16);
        let mut out = Scratch::new((rows + 2) * stride)?;
        if !unfilter::unfilter(&filtered, (rows, row_size), pixel_size, &mut out, stride) {
            return Err(damaged("PNG", "a row has an unknown filter"));
        }
        if self.depth == 16 {
            let items: &mut [u16] = bytemuck::cast_slice_mut(&mut out);
            items.iter_mut().for_each(|item| *item = u16::from_be(*item));
        }
        Ok(Raster::within(out, stride + margin, stride, (rows, width), pixel_size))
    }
}

impl Source for Png {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        let _span = activity::span("decode");
        let raster = self.decode(region.bottom()).map_err(|error| self.file.locate(error))?;
        Ok(raster.crop(region))
    }

    fn held_bytes(&self) -> usize {
        self.file.blob.data.len()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(Vec::new(), Some("decode PNG"), region, self.size)
    }
}

/// `level` is zlib's, from 0 to 9; without one, a quick encoder is used.
pub fn encode(image: &Image, level: Option<u8>) -> Result<Vec<u8>> {
    use png::ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
    let Some(&colour) = [Grayscale, GrayscaleAlpha, Rgb, Rgba].get(image.channels() - 1) else {
        return Err(Error::data(format!("a PNG has 1 to 4 channels, not {}", image.channels())));
    };
    let (height, width) = image.size();
    let (Ok(rows), Ok(columns)) = (height.try_into(), width.try_into()) else {
        return Err(Error::data("the image is too large for a PNG"));
    };
    let mut pixels = Scratch::new(height * width * image.pixel_size())?;
    image.write(&mut pixels)?;
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, columns, rows);
    encoder.set_color(colour);
    if image.dtype() == DType::U16 {
        encoder.set_depth(png::BitDepth::Sixteen);
        let items: &mut [u16] = bytemuck::cast_slice_mut(&mut pixels);
        items.iter_mut().for_each(|item| *item = item.to_be());
    }
    match level {
        None => encoder.set_compression(png::Compression::Fast),
        Some(0) => encoder.set_compression(png::Compression::NoCompression),
        Some(level) => encoder.set_deflate_compression(png::DeflateCompression::Level(level)),
    }
    let mut writer = encoder.write_header().map_err(Error::data)?;
    writer.write_image_data(&pixels).and_then(|()| writer.finish()).map_err(Error::data)?;
    Ok(file)
}
