//! PBM, PGM, PPM and PAM through the `image` crate, and their kin of floats, PFM.

use std::io::Cursor;

use headrace_engine::runtime::activity;
use headrace_engine::{DType, Lazy, Result, Tensor};
use image::ImageFormat;
use image::codecs::pnm::PnmDecoder;

use super::{Decoded, check_size, damaged, general};
use crate::convert::{full_scale, map};
use crate::lazy::Image;
use crate::pixels::Orientation;

/// A file states its own white. Its numbers are scaled to the dtype's, unless `keeps_levels`.
pub fn decode(file: &[u8], keeps_levels: bool) -> Result<Decoded> {
    match file[1] {
        b'f' => return decode_floats(file, 1),
        b'F' => return decode_floats(file, 3),
        _ => {}
    }
    let decoded = general::decode(file, ImageFormat::Pnm)?;
    let is_bitmap = matches!(file[1], b'1' | b'4');
    if !keeps_levels || is_bitmap {
        return Ok(decoded);
    }
    let header = PnmDecoder::new(Cursor::new(file)).map_err(|error| damaged("PNM", error))?;
    let dtype = decoded.image.dtype();
    let step = f64::from(header.header().maximal_sample()) / full_scale(dtype);
    let (scaled, level) = (decoded.image.into_tensor()?, |x: u16| f64::from(x) * step + 0.5);
    let levels = match dtype {
        DType::U8 => map(&scaled, |x: u8| level(x.into()) as u8),
        _ => map(&scaled, |x: u16| level(x) as u16),
    };
    Ok(Decoded { image: Image::of(&levels?.into())?, ..decoded })
}

/// After the size comes a number whose sign gives the byte order. Rows run from the bottom up.
fn decode_floats(file: &[u8], channels: usize) -> Result<Decoded> {
    let (_span, mut rest) = (activity::span("decode"), &file[2..]);
    let mut word = || {
        rest = rest.trim_ascii_start();
        let (word, after) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
        rest = &after[1..];
        str::from_utf8(word).ok()
    };
    let mut header = || -> Option<(usize, usize, f64)> {
        Some((word()?.parse().ok()?, word()?.parse().ok()?, word()?.parse().ok()?))
    };
    let (width, height, scale) = header().ok_or_else(|| damaged("PFM", "its header is bad"))?;
    check_size((height, width))?;
    let len = 4 * height * width * channels;
    // On Windows, the header's last line may end in two bytes.
    let rest = if rest.len() == len + 1 { rest.strip_prefix(b"\n").unwrap_or(rest) } else { rest };
    let data = rest.get(..len).ok_or_else(|| damaged("PFM", "it ends too soon"))?;
    let pixels = Tensor::build::<f32>(&[height, width, channels], |out| {
        let rows = data.chunks_exact(len / height).rev();
        for (to, row) in out.chunks_exact_mut(width * channels).zip(rows) {
            for (to, &bytes) in to.iter_mut().zip(row.as_chunks().0) {
                *to =
                    if scale < 0.0 { f32::from_le_bytes(bytes) } else { f32::from_be_bytes(bytes) };
            }
        }
        Ok(())
    })?;
    Ok(Decoded { image: Image::of(&pixels.into())?, orientation: Orientation::UPRIGHT })
}
