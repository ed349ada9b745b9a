//! JPEG, on libjpeg-turbo. Only the region that is asked for is decoded.

mod encode;
mod ffi;
mod huffman;
mod lanes;
mod scan;
mod seek_points;
mod states;
mod unstuffed;
mod zigzag;

use std::cell::RefCell;
use std::iter::successors;
use std::ops::Range;

pub use encode::{Subsampling, encode};
use headrace_engine::runtime::activity;
use headrace_engine::{Blob, DType, Error, Result};
pub use seek_points::share_seek_points;

use super::{Decoded, Encoded, check_size, exif_orientation};
use crate::lazy::Image;
use crate::pixels::{Raster, Rect};
use crate::sources::{Source, stages};

thread_local! {
    static WORKSPACE: RefCell<scan::Workspace> = RefCell::new(scan::Workspace::new());
}

/// The marker that ends an image.
const CLOSE: u8 = 0xD9;

struct Jpeg {
    file: Encoded,
    header: ffi::Header,
    /// What libjpeg is asked for: grey, RGB or CMYK.
    channels: usize,
    /// Whether damage gives made-up pixels, as libjpeg does when left to itself, and no error.
    lenient: bool,
}

/// Reads the header. With `grey`, a colour file gives only its luma.
pub fn open(file: Encoded, grey: bool) -> Result<Decoded> {
    let Blob { data, .. } = &file.blob.clone();
    let header = ffi::read_header(data, false)?;
    let size = (header.height, header.width);
    check_size(size)?;
    if header.precision != 8 || !matches!(header.components, 1 | 3 | 4) {
        let ffi::Header { precision, components, .. } = header;
        let kind = format!("a JPEG with {components} channels of {precision} bits");
        return Err(Error::data(format!("{kind} is not supported")).remedy(super::CONVERT_IT));
    }
    let is_luma = grey && header.components == 3 && header.lossless == 0;
    let channels = if is_luma { 1 } else { header.components };
    let jpeg = Jpeg { file, header, channels, lenient: false };
    if !is_closed(data) {
        // Otherwise a crop above the cut would succeed, and the error would come by chance.
        jpeg.render(Rect { top: size.0 - 1, height: 1, ..Rect::whole(size) }, 1)?;
    }
    let channels = jpeg.channels.min(3);
    Ok(Decoded {
        image: Image::new(jpeg, DType::U8, size, channels),
        orientation: exif_orientation(&data[header.exif_start..][..header.exif_len]),
    })
}

/// Opens a grey or colour file that libjpeg is sure to decode without an error, and gives its EXIF
/// data too. The pixels are those of any program on libjpeg, even if the coded data is damaged.
pub fn open_lenient(file: Encoded) -> Option<(Image, Range<usize>)> {
    let data = &file.blob.data;
    let header = ffi::read_header(data, true).ok()?;
    let (size, channels) = ((header.height, header.width), header.components);
    check_size(size).ok()?;
    if header.only_scan == 0 || header.precision != 8 || !matches!(channels, 1 | 3) {
        return None;
    }
    // Within a scan, only a marker out of its place can stop libjpeg.
    let mut markers =
        successors(next_marker(data, header.only_scan), |&(_, after)| next_marker(data, after));
    let mut restarts = (0xD0..=0xD7).cycle();
    let (last, _) = markers.find(|&(marker, _)| Some(marker) != restarts.next())?;
    let exif = header.exif_start..header.exif_start + header.exif_len;
    let jpeg = Jpeg { file, header, channels, lenient: true };
    (last == CLOSE).then(|| (Image::new(jpeg, DType::U8, size, channels), exif))
}

/// The first marker from `offset` on, and the offset after it.
fn next_marker(file: &[u8], offset: usize) -> Option<(u8, usize)> {
    memchr::memchr_iter(0xFF, file.get(offset..)?).find_map(|at| {
        let marker = *file.get(offset + at + 1)?;
        (marker != 0 && marker != 0xFF).then_some((marker, offset + at + 2))
    })
}

/// Whether the image has its closing marker. Some cameras put more data after that.
fn is_closed(file: &[u8]) -> bool {
    if file.ends_with(&[0xFF, CLOSE]) {
        return true;
    }
    let mut offset = 0;
    while let Some((marker, after)) = next_marker(file, offset) {
        offset = match (marker, &file[after..]) {
            (CLOSE, _) => return true,
            (0x01 | 0xD0..=0xD8, _) => after,
            (_, &[high, low, ..]) => after + usize::from(u16::from_be_bytes([high, low])),
            _ => break,
        };
    }
    false
}

/// Files hold CMYK inverted, as Adobe's programs write it. The rounding is Pillow's.
fn cmyk_to_rgb(inks: &Raster) -> Result<Raster> {
    Raster::build(inks.size(), 3, |out| {
        for (y, row) in out.chunks_exact_mut(inks.width * 3).enumerate() {
            for (rgb, ink) in
                row.as_chunks_mut::<3>().0.iter_mut().zip(inks.row(y).as_chunks::<4>().0)
            {
                *rgb = [0, 1, 2].map(|channel| {
                    let absorbed = u32::from(255 - ink[channel]) * u32::from(ink[3]) + 128;
                    ink[3] - ((absorbed + (absorbed >> 8)) >> 8) as u8
                });
            }
        }
        Ok(())
    })
}

impl Source for Jpeg {
    fn render(&self, region: Rect, reduction: usize) -> Result<Raster> {
        let _span = activity::span("decode");
        let ffi::Header { height, width, lossless, .. } = self.header;
        // libjpeg cannot crop a lossless file.
        let decoded = if lossless == 0 { region } else { Rect::whole((height, width)) };
        let data = &self.file.blob.data;
        let raster = WORKSPACE.with_borrow_mut(|work| {
            let mut reader = scan::Reader::new(data, work)?;
            ffi::decode(data, decoded, reduction, self.channels, Some(&mut reader))
        });
        if raster.is_err() && self.lenient {
            let whole = Rect::whole((height, width));
            let decoded = ffi::decode::<scan::Reader>(data, whole, 1, self.channels, None)?;
            return Ok(decoded.crop(region));
        }
        let raster = raster.map_err(|error| self.file.locate(error))?;
        let raster = if lossless == 0 { raster } else { raster.crop(region) };
        if self.channels == 4 { cmyk_to_rgb(&raster) } else { Ok(raster) }
    }

    fn most_reduction(&self) -> usize {
        if self.header.lossless == 0 && !self.lenient { 8 } else { 1 }
    }

    fn held_bytes(&self) -> usize {
        self.file.blob.data.len()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(Vec::new(), Some("decode JPEG"), region, (self.header.height, self.header.width))
    }
}
