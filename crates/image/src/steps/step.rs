//! The few moves that every geometric or colour function is made of.

use headrace_engine::random::Rng;
use headrace_engine::{DType, Error, Lazy, Result, Tensor, Value};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Matrix, Size};
use crate::codecs::check_size;
use crate::colour::Change;
use crate::convert::{cast, cast_rounding, full_scale};
use crate::geometry::{Edges, Field};
use crate::kernels::PerChannel;
use crate::lazy::Image;
use crate::matching::{Interpolation, Picture};
use crate::pixels::weights::{Filter, Method};
use crate::pixels::{Orientation, Rect};
use crate::sources::{Back, pad, paint, resize, warp};

pub enum Step {
    Crop(Rect),
    Orient(Orientation),
    /// With a dtype, the values are cast to it and not scaled.
    Resize {
        size: Size,
        filter: Filter,
        dtype: Option<DType>,
    },
    /// Puts the image's top left corner at `corner` of a canvas.
    Pad {
        corner: Size,
        size: Size,
        fill: Fill,
    },
    Warp {
        matrix: Matrix,
        size: Size,
        sampling: Sampling,
        fill: Fill,
    },
    Displace {
        field: Field,
        sampling: Sampling,
        fill: Fill,
    },
    /// Masks are painted only if there is a `mask_fill`.
    Erase {
        parts: Vec<Rect>,
        paint: Paint,
        mask_fill: Option<f64>,
        noise: Rng,
    },
    Recolour(Change),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sampling {
    Nearest,
    Bilinear,
    /// Pillow's, for grey or RGB bytes.
    Bicubic,
}

/// What goes where the image does not reach.
#[derive(Clone)]
pub struct Fill {
    pub image: PerChannel,
    pub mask: f64,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Noise {
    Random,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a number, one for each channel, or 'random'")]
pub enum Paint {
    Flat(PerChannel),
    Noise(Noise),
}

impl Paint {
    fn over(&self, image: Image, parts: &[Rect], rng: &mut Rng) -> Result<Image> {
        let patches = parts.iter().map(|&part| Ok((part, self.patch(&image, part, rng)?)));
        let patches = patches.collect::<Result<_>>()?;
        Ok(paint(image, patches))
    }

    /// The rows of the patch: one that repeats, or all of them.
    fn patch(&self, image: &Image, part: Rect, rng: &mut Rng) -> Result<Tensor> {
        let (dtype, row) = (image.dtype(), part.width * image.channels());
        let items = match self {
            Self::Flat(value) => Tensor::from_slice(
                &[1, row],
                &value.for_channels("value", image.channels())?.repeat(part.width),
            ),
            Self::Noise(Noise::Random) => Tensor::build::<f32>(&[part.height, row], |out| {
                let white = full_scale(dtype) as f32;
                out.fill_with(|| match dtype.is_float() {
                    true => rng.sample(rand_distr::StandardNormal),
                    false => rng.random::<f32>() * (white + 1.0) - 0.5,
                });
                Ok(())
            }),
        };
        cast_rounding(&items?, dtype)
    }
}

/// The values as one of the image's pixels.
pub fn pixel(values: &PerChannel, image: &Image) -> Result<Tensor> {
    let values = values.for_channels("fill", image.channels())?;
    cast_rounding(&Tensor::from_slice(&[values.len()], &values)?, image.dtype())
}

fn warp_by(
    image: Image,
    back: Back,
    size: Size,
    sampling: Sampling,
    fill: &PerChannel,
    exact: bool,
) -> Result<Image> {
    check_size(size)?;
    let fill = pixel(fill, &image)?;
    if sampling != Sampling::Bicubic {
        return warp(image, back, size, fill, sampling == Sampling::Bilinear, exact);
    }
    let (Back::Matrix(Matrix(back)), DType::U8, 1 | 3) = (back, image.dtype(), image.channels())
    else {
        return Err(Error::data(
            "only affine and perspective maps of grey or RGB uint8 are bicubic",
        )
        .remedy("Use method='bilinear'"));
    };
    let map: Vec<_> = back.as_flattened()[..8].iter().map(|item| item / back[2][2]).collect();
    let picture = Picture::new(image.clone().into_tensor()?)?;
    let warped = picture.warp(size, &map, Interpolation::Bicubic, fill.bytes())?;
    let shape = [&[size.0, size.1], &image.shape()[2..]].concat();
    Image::of(&Value::Lazy(warped.finish(None, false)?).to_tensor()?.reshape(&shape)?.into())
}

impl Step {
    pub fn apply(&self, image: Image, exact: bool) -> Result<Image> {
        match *self {
            Self::Crop(part) => Ok(image.crop(part)),
            Self::Orient(orientation) => Ok(image.orient(orientation)),
            Self::Resize { size, filter, dtype } => {
                check_size(size)?;
                let dtype = dtype.unwrap_or(image.dtype());
                // Filtering in the finer dtype keeps the fractions.
                let image = if dtype.is_float() && !image.dtype().is_float() {
                    cast(image, dtype)?
                } else {
                    image
                };
                cast(resize(image, size, filter, exact)?, dtype)
            }
            Self::Pad { corner, size, ref fill } => {
                check_size(size)?;
                let fill = pixel(&fill.image, &image)?;
                Ok(pad(image, corner, size, fill))
            }
            Self::Warp { matrix, size, sampling, ref fill } => {
                let back =
                    matrix.inverse().ok_or_else(|| Error::plan("the map flattens the image"))?;
                warp_by(image, Back::Matrix(back), size, sampling, &fill.image, exact)
            }
            Self::Displace { ref field, sampling, ref fill } => {
                let size = image.size();
                warp_by(image, Back::Field(field.clone()), size, sampling, &fill.image, exact)
            }
            Self::Erase { ref parts, ref paint, ref noise, .. } => {
                paint.over(image, parts, &mut noise.clone())
            }
            Self::Recolour(change) => change.apply(image),
        }
    }

    /// Every pixel of the result is one of the mask's, or the fill.
    pub fn apply_to_mask(&self, mask: Image) -> Result<Image> {
        let for_mask = |fill: &Fill| Fill { image: PerChannel::All(fill.mask), mask: fill.mask };
        let sampling = Sampling::Nearest;
        match *self {
            Self::Crop(_) | Self::Orient(_) => self.apply(mask, true),
            Self::Resize { size, .. } => {
                resize(mask, size, Filter { method: Method::Nearest, antialias: false }, true)
            }
            Self::Pad { corner, size, ref fill } => {
                Self::Pad { corner, size, fill: for_mask(fill) }.apply(mask, true)
            }
            Self::Warp { matrix, size, ref fill, .. } => {
                Self::Warp { matrix, size, sampling, fill: for_mask(fill) }.apply(mask, true)
            }
            Self::Displace { ref field, ref fill, .. } => {
                let (field, fill) = (field.clone(), for_mask(fill));
                Self::Displace { field, sampling, fill }.apply(mask, true)
            }
            Self::Erase { ref parts, mask_fill: Some(fill), ref noise, .. } => {
                Paint::Flat(PerChannel::All(fill)).over(mask, parts, &mut noise.clone())
            }
            Self::Erase { .. } | Self::Recolour(_) => Ok(mask),
        }
    }

    pub fn result_size(&self, size: Size) -> Size {
        match *self {
            Self::Crop(part) => part.size(),
            Self::Orient(orientation) => orientation.swap(size),
            Self::Resize { size, .. } | Self::Pad { size, .. } | Self::Warp { size, .. } => size,
            Self::Displace { .. } | Self::Erase { .. } | Self::Recolour(_) => size,
        }
    }

    /// Where the points of an image of `size` go, leaving out any field.
    fn matrix(&self, size: Size) -> Matrix {
        match *self {
            Self::Crop(part) => Matrix::shift(-(part.left as f64), -(part.top as f64)),
            Self::Orient(orientation) => orientation.matrix(size),
            Self::Resize { size: to, .. } => Matrix::resizing(size, to),
            Self::Pad { corner, .. } => Matrix::shift(corner.1 as f64, corner.0 as f64),
            Self::Warp { matrix, .. } => matrix,
            Self::Displace { .. } | Self::Erase { .. } | Self::Recolour(_) => Matrix::IDENTITY,
        }
    }

    /// Where a point of an image of `size` goes.
    pub fn move_point(&self, [x, y]: [f64; 2], size: Size) -> [f64; 2] {
        match self {
            Self::Displace { field, .. } => field.apply(x, y),
            _ => self.matrix(size).apply(x, y),
        }
    }

    /// The upright box that holds what becomes of a box in an image of `size`.
    pub fn move_box(&self, edges: Edges, size: Size) -> Edges {
        match self {
            Self::Displace { field, .. } => field.bounds(edges),
            _ => self.matrix(size).bounds(edges),
        }
    }

    /// Whether it turns a left hand into a right one.
    pub fn mirrors(&self) -> bool {
        self.matrix((1, 1)).mirrors()
    }

    fn erased(&self) -> impl Iterator<Item = Edges> + Clone {
        let parts = if let Self::Erase { parts, .. } = self { &parts[..] } else { &[] };
        parts.iter().map(|it| [it.left, it.top, it.right(), it.bottom()].map(|edge| edge as f64))
    }

    /// Whether it paints over the point.
    pub fn covers(&self, [x, y]: [f64; 2]) -> bool {
        self.erased().any(|it| (it[0]..it[2]).contains(&x) && (it[1]..it[3]).contains(&y))
    }

    /// How much of the box it paints over.
    pub fn covered_area(&self, [left, top, right, bottom]: Edges) -> f64 {
        let cut =
            |it: Edges| [it[0].max(left), it[1].max(top), it[2].min(right), it[3].min(bottom)];
        let mut parts: Vec<_> =
            self.erased().map(cut).filter(|it| it[0] < it[2] && it[1] < it[3]).collect();
        parts.sort_by(|a, b| a[0].total_cmp(&b[0]));
        // Between one top or bottom and the next, the same stretches are covered in every row.
        let mut levels: Vec<_> = parts.iter().flat_map(|it| [it[1], it[3]]).collect();
        levels.sort_by(f64::total_cmp);
        let band = |pair: &[f64]| {
            let crossing = parts.iter().filter(|it| it[1] <= pair[0] && it[3] >= pair[1]);
            let (width, _) = crossing.fold((0.0, left), |(width, end): (f64, f64), it| {
                (width + (it[2] - it[0].max(end)).max(0.0), end.max(it[2]))
            });
            width * (pair[1] - pair[0])
        };
        levels.windows(2).map(band).sum()
    }
}
