//! From a page's stored numbers to grey or RGB, as Pillow converts them.

use headrace_engine::{DType, Result, Scalar, Tensor};
use num_traits::{AsPrimitive, Bounded};
use tiff::tags::Tag;

use super::directories::Directories;
use super::samples::Samples;
use super::{damaged, unsupported};
use crate::convert::map;

const WHITE_IS_ZERO: usize = 0;
const RGB: usize = 2;
const PALETTE: usize = 3;
const CMYK: usize = 5;
pub const YCBCR: usize = 6;
const LAB: usize = 8;

const YCBCR_SUBSAMPLING: Tag = Tag::Unknown(530);
const REFERENCE_BLACK_WHITE: Tag = Tag::Unknown(532);

pub enum Colour {
    AsStored,
    /// The byte for each stored level.
    Levels(Box<[u8; 256]>),
    /// The colour of each index. Alpha may follow the index.
    Palette(Vec<[u8; 3]>),
    /// Only the index of a palette image.
    Indices,
    /// So many channels have been multiplied by the one after them.
    Premultiplied(usize),
    Cmyk,
    /// The stored values of zero and of full scale, for each channel in turn.
    YCbCr([f32; 6]),
    Lab,
}

impl Colour {
    pub fn read(
        tags: &mut Directories,
        samples: &Samples,
        channels: usize,
        is_ycbcr_undone: bool,
        expand_palette: bool,
    ) -> Result<Self> {
        let usual = if channels < 3 { WHITE_IS_ZERO } else { RGB };
        let space = tags.number(Tag::PhotometricInterpretation)?.unwrap_or(usual);
        let is_premultiplied = tags.number(Tag::ExtraSamples)? == Some(1);
        let (bits, is_unsigned) = (samples.bits, matches!(samples.dtype, DType::U8 | DType::U16));
        let is_whole = is_unsigned && bits.is_multiple_of(8);
        Ok(match (space, channels) {
            (PALETTE, _) if !expand_palette => Self::Indices,
            (PALETTE, 1 | 2) if is_unsigned && (channels == 1 || bits == 8) => {
                let map = tags.numbers(Tag::ColorMap)?;
                let count = map.len() / 3;
                let colour = |index| [0, 1, 2].map(|part| (map[part * count + index] >> 8) as u8);
                if count == 0 {
                    return Err(damaged("it has no palette"));
                }
                Self::Palette((0..count).map(colour).collect())
            }
            (CMYK, 4..) if is_whole => Self::Cmyk,
            (YCBCR, 1) => Self::AsStored,
            (YCBCR, 3) if is_ycbcr_undone => Self::AsStored,
            (YCBCR, 3) if is_unsigned && bits == 8 => {
                if tags.numbers(YCBCR_SUBSAMPLING)? != [1, 1] {
                    return Err(unsupported("in subsampled YCbCr that is not JPEG"));
                }
                let stated = tags.fractions(REFERENCE_BLACK_WHITE)?.try_into();
                Self::YCbCr(stated.unwrap_or([0.0, 255.0, 128.0, 255.0, 128.0, 255.0]))
            }
            (LAB, 3) if is_unsigned && bits == 8 => Self::Lab,
            (RGB, 4..) if is_premultiplied && is_whole => Self::Premultiplied(3),
            (1, 2) if is_premultiplied && is_whole => Self::Premultiplied(1),
            (WHITE_IS_ZERO..=RGB | 4, _) => {
                // Deeper numbers are measurements, which Pillow leaves as they are too.
                let inverts = space == WHITE_IS_ZERO && channels == 1;
                if samples.dtype != DType::U8 || bits == 8 && !inverts {
                    return Ok(Self::AsStored);
                }
                let white = (1 << bits) - 1;
                let level = |level: usize| (level.min(white) * 255 / white) as u8;
                let shown = |stored| if inverts { !level(stored) } else { level(stored) };
                Self::Levels(Box::new(std::array::from_fn(shown)))
            }
            _ => {
                let dtype = samples.dtype;
                return Err(unsupported(format!(
                    "in colour space {space} with {channels} channels of {dtype}"
                )));
            }
        })
    }

    /// The dtype and the number of channels that it makes of those stored.
    pub fn result(&self, (dtype, channels): (DType, usize)) -> (DType, usize) {
        match self {
            Self::Palette(_) => (DType::U8, channels + 2),
            Self::Indices => (dtype, 1),
            Self::Cmyk => (dtype, channels - 1),
            _ => (dtype, channels),
        }
    }

    pub fn apply(&self, stored: Tensor) -> Result<Tensor> {
        let (is_bytes, channels) = (stored.dtype() == DType::U8, stored.shape()[2]);
        match self {
            Self::AsStored => Ok(stored),
            Self::Indices if channels == 1 => Ok(stored),
            Self::Indices => {
                let (size, shape) = (stored.dtype().size(), stored.shape());
                let pixels = stored.bytes().chunks_exact(size * channels);
                let first = Vec::from_iter(pixels.flat_map(|pixel| &pixel[..size]).copied());
                Tensor::from_bytes(stored.dtype(), &[shape[0], shape[1], 1], &first)
            }
            Self::Levels(levels) => map(&stored, |level: u8| levels[usize::from(level)]),
            Self::Palette(colours) if is_bytes => look_up::<u8>(&stored, colours),
            Self::Palette(colours) => look_up::<u16>(&stored, colours),
            &Self::Premultiplied(colours) if is_bytes => divide_by_alpha::<u8>(&stored, colours),
            &Self::Premultiplied(colours) => divide_by_alpha::<u16>(&stored, colours),
            Self::Cmyk if is_bytes => from_cmyk::<u8>(&stored),
            Self::Cmyk => from_cmyk::<u16>(&stored),
            Self::YCbCr(reference) => each_pixel(&stored, 3, |from, to| {
                to.copy_from_slice(&from_ycbcr(from, reference));
            }),
            Self::Lab => each_pixel(&stored, 3, |from, to| to.copy_from_slice(&from_lab(from))),
        }
    }
}

fn each_pixel<A: Scalar, B: Scalar>(
    stored: &Tensor,
    channels: usize,
    convert: impl Fn(&[A], &mut [B]),
) -> Result<Tensor> {
    let shape = stored.shape();
    Tensor::build(&[shape[0], shape[1], channels], |out| {
        let pixels = stored.items()?.chunks_exact(shape[2]);
        pixels.zip(out.chunks_exact_mut(channels)).for_each(|(from, to)| convert(from, to));
        Ok(())
    })
}

fn look_up<T: Scalar + AsPrimitive<usize>>(stored: &Tensor, colours: &[[u8; 3]]) -> Result<Tensor> {
    each_pixel(stored, stored.shape()[2] + 2, |from: &[T], to: &mut [u8]| {
        let index: usize = from[0].as_();
        to[..3].copy_from_slice(colours.get(index).unwrap_or(&[0; 3]));
        if let [_, alpha] = from {
            to[3] = alpha.as_() as u8;
        }
    })
}

fn divide_by_alpha<T>(stored: &Tensor, colours: usize) -> Result<Tensor>
where
    T: Scalar + Bounded + Into<u32>,
    u32: AsPrimitive<T>,
{
    let full: u32 = T::max_value().into();
    each_pixel(stored, stored.shape()[2], |from: &[T], to: &mut [T]| {
        to.copy_from_slice(from);
        for item in &mut to[..colours] {
            let (dimmed, alpha): (u32, u32) = ((*item).into(), from[colours].into());
            *item = (dimmed * full).checked_div(alpha).unwrap_or(0).min(full).as_();
        }
    })
}

fn from_cmyk<T>(stored: &Tensor) -> Result<Tensor>
where
    T: Scalar + Bounded + Into<u32>,
    u32: AsPrimitive<T>,
{
    each_pixel(stored, stored.shape()[2] - 1, |from: &[T], to: &mut [T]| {
        let [full, black]: [u32; 2] = [T::max_value(), from[3]].map(Into::into);
        for (to, &ink) in to[..3].iter_mut().zip(from) {
            let (ink, light): (u32, u32) = (ink.into(), full - black);
            *to = (light - (ink * light + full / 2) / full).as_();
        }
        to[3..].copy_from_slice(&from[4..]);
    })
}

fn from_ycbcr(pixel: &[u8], reference: &[f32; 6]) -> [u8; 3] {
    let [luma, blue, red] = [(0, 255.0), (1, 127.0), (2, 127.0)].map(|(channel, full)| {
        let (zero, top) = (reference[2 * channel], reference[2 * channel + 1]);
        (f32::from(pixel[channel]) - zero) * full / (top - zero)
    });
    [luma + 1.402 * red, luma - 0.344_136 * blue - 0.714_136 * red, luma + 1.772 * blue]
        .map(|value| (value + 0.5) as u8)
}

/// From CIE L*a*b* under the white D50 to sRGB.
fn from_lab(pixel: &[u8]) -> [u8; 3] {
    const WHITE: [f32; 3] = [0.9642, 1.0, 0.8249];
    const PRIMARIES: [[f32; 3]; 3] =
        [[3.1339, -1.6169, -0.4906], [-0.9788, 1.9161, 0.0335], [0.0719, -0.229, 1.4052]];
    let middle = (f32::from(pixel[0]) * (100.0 / 255.0) + 16.0) / 116.0;
    let (a, b) = (f32::from(pixel[1] as i8), f32::from(pixel[2] as i8));
    let xyz = [middle + a / 500.0, middle, middle - b / 200.0]
        .map(|t| if t > 6.0 / 29.0 { t * t * t } else { (t - 4.0 / 29.0) * (108.0 / 841.0) });
    PRIMARIES.map(|row| {
        let light: f32 = (0..3).map(|axis| row[axis] * xyz[axis] * WHITE[axis]).sum();
        let shown =
            if light > 0.003_130_8 { 1.055 * light.powf(1.0 / 2.4) - 0.055 } else { 12.92 * light };
        (shown * 255.0 + 0.5) as u8
    })
}
