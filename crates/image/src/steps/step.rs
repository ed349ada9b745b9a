//! The few moves that every geometric or colour function is made of.

use headrace_engine::{DType, Error, Lazy, Result, Tensor};

use super::{Matrix, Size};
use crate::codecs::check_size;
use crate::colour::Change;
use crate::convert::{cast, cast_rounding};
use crate::kernels::PerChannel;
use crate::lazy::Image;
use crate::pixels::weights::{Filter, Method};
use crate::pixels::{Orientation, Rect};
use crate::sources::{Sampling, pad, resize, warp};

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
    Recolour(Change),
}

/// What goes where the image does not reach.
#[derive(Clone)]
pub struct Fill {
    pub image: PerChannel,
    pub mask: f64,
}

fn pixel(values: &PerChannel, image: &Image) -> Result<Tensor> {
    let values = values.for_channels("fill", image.channels())?;
    cast_rounding(&Tensor::from_slice(&[values.len()], &values)?, image.dtype())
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
                check_size(size)?;
                let back =
                    matrix.inverse().ok_or_else(|| Error::plan("the map flattens the image"))?;
                let fill = pixel(&fill.image, &image)?;
                warp(image, back, size, sampling, fill)
            }
            Self::Recolour(change) => change.apply(image),
        }
    }

    /// Every pixel of the result is one of the mask's, or the fill.
    pub fn apply_to_mask(&self, mask: Image) -> Result<Image> {
        let for_mask = |fill: &Fill| Fill { image: PerChannel::All(fill.mask), mask: fill.mask };
        match *self {
            Self::Crop(_) | Self::Orient(_) => self.apply(mask, true),
            Self::Resize { size, .. } => {
                resize(mask, size, Filter { method: Method::Nearest, antialias: false }, true)
            }
            Self::Pad { corner, size, ref fill } => {
                Self::Pad { corner, size, fill: for_mask(fill) }.apply(mask, true)
            }
            Self::Warp { matrix, size, ref fill, .. } => {
                Self::Warp { matrix, size, sampling: Sampling::Nearest, fill: for_mask(fill) }
                    .apply(mask, true)
            }
            Self::Recolour(_) => Ok(mask),
        }
    }

    pub fn result_size(&self, size: Size) -> Size {
        match *self {
            Self::Crop(part) => part.size(),
            Self::Orient(orientation) => orientation.swap(size),
            Self::Resize { size, .. } | Self::Pad { size, .. } | Self::Warp { size, .. } => size,
            Self::Recolour(_) => size,
        }
    }

    /// Where the points of an image of `size` go.
    pub fn matrix(&self, size: Size) -> Matrix {
        let (height, width) = self.result_size(size);
        let (height, width) = (height as f64, width as f64);
        match *self {
            Self::Crop(part) => Matrix::shift(-(part.left as f64), -(part.top as f64)),
            Self::Orient(Orientation { transposed, up_down, left_right }) => {
                let (x, y) = ([1.0, 0.0, 0.0], [0.0, 1.0, 0.0]);
                let (x, y) = if transposed { (y, x) } else { (x, y) };
                let flip = |[a, b, _]: [f64; 3], end| [-a, -b, end];
                Matrix([
                    if left_right { flip(x, width) } else { x },
                    if up_down { flip(y, height) } else { y },
                ])
            }
            Self::Resize { .. } => Matrix::scale(width / size.1 as f64, height / size.0 as f64),
            Self::Pad { corner, .. } => Matrix::shift(corner.1 as f64, corner.0 as f64),
            Self::Warp { matrix, .. } => matrix,
            Self::Recolour(_) => Matrix::IDENTITY,
        }
    }
}
