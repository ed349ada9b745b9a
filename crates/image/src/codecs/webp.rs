//! WebP, through libwebp. It is twice as quick as the `image` crate, and checks every size that a
//! file states against the file and the canvas.

use std::ptr::{NonNull, null, null_mut};

use headrace_engine::runtime::activity;
use headrace_engine::{DType, Error, Result, Tensor};
use libwebp_sys as sys;
use libwebp_sys::WebPFormatFeature::{
    WEBP_FF_CANVAS_HEIGHT, WEBP_FF_CANVAS_WIDTH, WEBP_FF_FORMAT_FLAGS, WEBP_FF_FRAME_COUNT,
};

use super::{Decoded, check_size, damaged, exif_orientation};
use crate::channels::with_channels;
use crate::lazy::Image;
use crate::pixels::Orientation;

/// A file whose chunks have been found whole.
pub struct WebP<'a> {
    file: &'a [u8],
    size: (usize, usize),
    has_alpha: bool,
    /// Unless it is a still image.
    frame_count: Option<usize>,
    orientation: Orientation,
}

/// An object of libwebp's, and the function that frees it.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object is freed once, by the function that goes with it.
        unsafe { (self.1)(self.0.as_ptr()) }
    }
}

fn data_of(file: &[u8]) -> sys::WebPData {
    sys::WebPData { bytes: file.as_ptr(), size: file.len() }
}

fn bad_pixels() -> Error {
    damaged("WEBP", "its pixels cannot be decoded")
}

impl<'a> WebP<'a> {
    pub fn open(file: &'a [u8]) -> Result<Self> {
        let version = sys::WEBP_DEMUX_ABI_VERSION as _;
        // SAFETY: the data is a slice, which outlives the demuxer.
        let demuxer = unsafe { sys::WebPDemuxInternal(&data_of(file), 0, null_mut(), version) };
        let demuxer = NonNull::new(demuxer).ok_or_else(|| damaged("WEBP", "its chunks do not fit"));
        let demuxer = Owned(demuxer?, sys::WebPDemuxDelete);
        // SAFETY: the demuxer is alive.
        let get = |feature| unsafe { sys::WebPDemuxGetI(demuxer.0.as_ptr(), feature) as usize };
        let has = |flag: sys::WebPFeatureFlags| get(WEBP_FF_FORMAT_FLAGS) & flag as usize != 0;
        let size = (get(WEBP_FF_CANVAS_HEIGHT), get(WEBP_FF_CANVAS_WIDTH));
        check_size(size)?;
        // SAFETY: the struct is plain numbers and pointers. A chunk that is found lies in the file.
        let exif = unsafe {
            let mut found: sys::WebPChunkIterator = std::mem::zeroed();
            (sys::WebPDemuxGetChunk(demuxer.0.as_ptr(), c"EXIF".as_ptr(), 1, &mut found) != 0)
                .then(|| std::slice::from_raw_parts(found.chunk.bytes, found.chunk.size))
        };
        // Some programs keep the heading that the same data has in a JPEG.
        let exif = exif.map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif));
        Ok(Self {
            file,
            size,
            has_alpha: has(sys::WebPFeatureFlags::ALPHA_FLAG),
            frame_count: has(sys::WebPFeatureFlags::ANIMATION_FLAG)
                .then(|| get(WEBP_FF_FRAME_COUNT)),
            orientation: exif.map_or(Orientation::UPRIGHT, exif_orientation),
        })
    }

    /// The image, or an animation's first frame.
    pub fn decode(&self) -> Result<Decoded> {
        let channels = 3 + usize::from(self.has_alpha);
        let image = match self.frame_count {
            Some(_) => with_channels(self.first_frames(1)?.remove(0), channels)?,
            None => self.still(channels)?,
        };
        Ok(Decoded { image, orientation: self.orientation })
    }

    /// Every frame as RGBA, if the file is an animation. The limit on pixels is for all together.
    pub fn frames(&self) -> Result<Option<Vec<Image>>> {
        self.frame_count.map(|count| self.first_frames(count)).transpose()
    }

    fn still(&self, channels: usize) -> Result<Image> {
        let (_span, (height, width), file) = (activity::span("decode"), self.size, self.file);
        let decode = if channels == 4 { sys::WebPDecodeRGBAInto } else { sys::WebPDecodeRGBInto };
        let pixels = Tensor::build::<u8>(&[height, width, channels], |out| {
            // A side has 24 bits at most.
            let stride = (width * channels) as i32;
            // SAFETY: both slices are given with their lengths, and too small an output is refused.
            let written =
                unsafe { decode(file.as_ptr(), file.len(), out.as_mut_ptr(), out.len(), stride) };
            if written.is_null() { Err(bad_pixels()) } else { Ok(()) }
        })?;
        Image::of(&pixels.into())
    }

    fn first_frames(&self, count: usize) -> Result<Vec<Image>> {
        let (_span, (height, width)) = (activity::span("decode"), self.size);
        check_size((height * count, width))?;
        // SAFETY: the data is a slice, which outlives the decoder. With no options it gives RGBA.
        let decoder = unsafe { sys::WebPAnimDecoderNew(&data_of(self.file), null()) };
        let decoder =
            Owned(NonNull::new(decoder).ok_or_else(bad_pixels)?, sys::WebPAnimDecoderDelete);
        let next_frame = |_| {
            let mut canvas = null_mut();
            // SAFETY: the decoder is alive.
            if unsafe { sys::WebPAnimDecoderGetNext(decoder.0.as_ptr(), &mut canvas, &mut 0) } == 0
            {
                return Err(bad_pixels());
            }
            // SAFETY: it has drawn on a canvas of the file's size, which lasts until the next call.
            let canvas = unsafe { std::slice::from_raw_parts(canvas, height * width * 4) };
            Image::of(&Tensor::from_bytes(DType::U8, &[height, width, 4], canvas)?.into())
        };
        (0..count).map(next_frame).collect()
    }
}
