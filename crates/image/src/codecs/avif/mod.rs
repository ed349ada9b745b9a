//! AVIF, through libavif and dav1d.

mod yuv;

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ptr::NonNull;

use headrace_engine::runtime::activity;
use headrace_engine::{DType, Error, Result, Tensor, limits};
use libavif_sys as sys;
use yuv::{Matrix, Plane};

use super::{Decoded, check_size, damaged};
use crate::lazy::Image;
use crate::pixels::Orientation;

/// A file whose boxes have been read.
pub struct Avif<'a> {
    decoder: NonNull<sys::avifDecoder>,
    file: PhantomData<&'a [u8]>,
}

impl Drop for Avif<'_> {
    fn drop(&mut self) {
        // SAFETY: the decoder is alive, and is not used again.
        unsafe { sys::avifDecoderDestroy(self.decoder.as_ptr()) }
    }
}

impl<'a> Avif<'a> {
    pub fn open(file: &'a [u8]) -> Result<Self> {
        // SAFETY: it has no conditions.
        let decoder = NonNull::new(unsafe { sys::avifDecoderCreate() });
        let decoder = decoder.ok_or_else(|| Error::internal("libavif could not start"))?;
        let (avif, decoder) = (Self { decoder, file: PhantomData }, decoder.as_ptr());
        // SAFETY: the decoder is alive and only ours, and `file` outlives it.
        unsafe {
            // As in browsers: early encoders left out boxes that are now required.
            (*decoder).strictFlags = 0;
            ((*decoder).ignoreExif, (*decoder).ignoreXMP) = (1, 1);
            (*decoder).imageDimensionLimit = 0;
            avif.check(sys::avifDecoderSetIOMemory(decoder, file.as_ptr(), file.len()))?;
            avif.check(sys::avifDecoderParse(decoder))?;
            // The coded frames state sizes of their own.
            let most = limits::PIXELS.get().min((*decoder).imageSizeLimit.into());
            (*decoder).imageSizeLimit = most.max(1) as u32;
        }
        check_size(avif.size())?;
        Ok(avif)
    }

    fn state(&self) -> &sys::avifDecoder {
        // SAFETY: the decoder is alive, and changes only in calls during which this is not held.
        unsafe { self.decoder.as_ref() }
    }

    fn image(&self) -> &sys::avifImage {
        // SAFETY: once a file is parsed, the decoder has an image for as long as it lives.
        unsafe { &*self.state().image }
    }

    fn size(&self) -> (usize, usize) {
        (self.image().height as usize, self.image().width as usize)
    }

    fn check(&self, result: sys::avifResult) -> Result<()> {
        if result == sys::AVIF_RESULT_OK {
            return Ok(());
        }
        let detail = bytemuck::cast_slice(&self.state().diag.error[..]);
        let reason = match CStr::from_bytes_until_nul(detail) {
            Ok(detail) if !detail.is_empty() => detail,
            // SAFETY: every result has a name, which is a constant.
            _ => unsafe { CStr::from_ptr(sys::avifResultToString(result)) },
        };
        Err(damaged("AVIF", reason.to_string_lossy()))
    }

    /// The turn comes first, and then the mirror.
    fn orientation(&self) -> Orientation {
        let image = self.image();
        let has = |flag: sys::avifTransformFlag| image.transformFlags & flag != 0;
        let turns = if has(sys::AVIF_TRANSFORM_IROT) { image.irot.angle } else { 0 };
        let axis = has(sys::AVIF_TRANSFORM_IMIR).then_some(image.imir.axis);
        let mirror = Orientation {
            transposed: false,
            up_down: axis == Some(0),
            left_right: axis == Some(1),
        };
        Orientation::turns(turns.into()).then(mirror)
    }

    /// The plane `channel` of the latest frame, if it has one. The frame must be of 8 bits.
    fn plane(&self, channel: c_int) -> Option<Plane<'_>> {
        let image = self.image();
        // SAFETY: a plane that is there has so many rows of that width, a stride apart. They last
        // until the next frame is decoded, which takes `&mut self`.
        unsafe {
            let start = NonNull::new(sys::avifImagePlane(image, channel))?;
            let height = sys::avifImagePlaneHeight(image, channel) as usize;
            let width = sys::avifImagePlaneWidth(image, channel) as usize;
            let stride = sys::avifImagePlaneRowBytes(image, channel) as usize;
            let bytes = std::slice::from_raw_parts(start.as_ptr(), (height - 1) * stride + width);
            Some(Plane { bytes, stride, size: (height, width) })
        }
    }

    /// `out` has the latest frame's size, with items of one byte or, if it is deeper, of two.
    fn write_rgb(&self, has_alpha: bool, out: &mut [u8]) -> Result<()> {
        let image = self.image();
        if (image.depth, image.alphaPremultiplied) == (8, 0)
            && let Some(matrix) = Matrix::of(image)
            && let [Some(y), Some(u), Some(v), alpha] = [0, 1, 2, 3].map(|at| self.plane(at))
        {
            yuv::to_rgb(matrix, [y, u, v], alpha, out);
            return Ok(());
        }
        // SAFETY: the struct is plain numbers and a pointer. `out` has the image's rows, at the
        // depth and with the channels that are asked for.
        self.check(unsafe {
            let mut rgb: sys::avifRGBImage = std::mem::zeroed();
            sys::avifRGBImageSetDefaults(&mut rgb, image);
            rgb.depth = image.depth.next_multiple_of(8);
            rgb.format =
                if has_alpha { sys::AVIF_RGB_FORMAT_RGBA } else { sys::AVIF_RGB_FORMAT_RGB };
            (rgb.pixels, rgb.rowBytes) = (out.as_mut_ptr(), (out.len() / self.size().0) as u32);
            sys::avifImageYUVToRGB(image, &mut rgb)
        })
    }

    /// The image, or an animation's next frame. More than 8 bits are scaled to 16.
    pub fn decode(&mut self) -> Result<Decoded> {
        let _span = activity::span("decode");
        // SAFETY: the decoder is alive, and so is its file.
        self.check(unsafe { sys::avifDecoderNextImage(self.decoder.as_ptr()) })?;
        let (image, (height, width)) = (self.image(), self.size());
        check_size((height, width))?;
        let has_alpha = !image.alphaPlane.is_null();
        let dtype = if image.depth > 8 { DType::U16 } else { DType::U8 };
        let shape = [height, width, 3 + usize::from(has_alpha)];
        let pixels = Tensor::build_bytes(dtype, &shape, |out| self.write_rgb(has_alpha, out))?;
        let mut pixels = Image::of(&pixels.into())?;
        if image.yuvFormat == sys::AVIF_PIXEL_FORMAT_YUV400 {
            pixels = pixels.pick(if has_alpha { &[0, 3] } else { &[0] })?;
        }
        Ok(Decoded { image: pixels, orientation: self.orientation() })
    }

    /// Every frame, if the file is an animation. The limit on pixels is for all together.
    pub fn frames(mut self) -> Result<Option<Vec<Decoded>>> {
        let (count, (height, width)) = (self.state().imageCount as usize, self.size());
        check_size((height * count, width))?;
        (count > 1).then(|| (0..count).map(|_| self.decode()).collect()).transpose()
    }
}
