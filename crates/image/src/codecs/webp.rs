//! The pixels of a still WebP image, through libwebp, which is twice as quick as the `image` crate.

use headrace_engine::Result;
use libwebp_sys::{WebPDecodeRGBAInto, WebPDecodeRGBInto};

use super::damaged;

/// Whether the extended header's flag for an animation is clear.
pub fn is_still(file: &[u8]) -> bool {
    !matches!(file.get(12..21), Some([b'V', b'P', b'8', b'X', .., flags]) if flags & 2 != 0)
}

/// `out` has the image's size, with three channels or four.
pub fn decode_into(file: &[u8], width: usize, channels: usize, out: &mut [u8]) -> Result<()> {
    let decode = if channels == 4 { WebPDecodeRGBAInto } else { WebPDecodeRGBInto };
    let stride = i32::try_from(width * channels).map_err(|error| damaged("WEBP", error))?;
    // SAFETY: both slices are given with their lengths, and libwebp refuses an output too small.
    let written = unsafe { decode(file.as_ptr(), file.len(), out.as_mut_ptr(), out.len(), stride) };
    if written.is_null() { Err(damaged("WEBP", "its pixels cannot be decoded")) } else { Ok(()) }
}
