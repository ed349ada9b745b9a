//! An image under any map of the plane.

mod bilinear;
mod nearest;
mod points;

use headrace_engine::runtime::activity;
use headrace_engine::{DType, Error, Lazy, Result, Tensor};

use super::{Back, Mapping, Source, stages};
use crate::convert::{cast, cast_rounding};
use crate::geometry::Size;
use crate::lazy::Image;
use crate::pixels::{Raster, Rect};

struct Warped {
    mapping: Mapping,
    size: Size,
    /// Whether it is bilinear. If not it takes the nearest pixel, and has one stage.
    blends: bool,
}

/// The image of `size` whose points `back` takes to the input's. `fill` is one pixel, for whatever
/// lies outside that. Unless `exact`, a warp that `blends` joins the run that made its input.
pub fn warp(
    input: Image,
    back: Back,
    size: Size,
    fill: Tensor,
    blends: bool,
    exact: bool,
) -> Result<Image> {
    // Offsets take a row's bytes as 32 bits, and `f32` tells columns apart up to here.
    let (dtype, (height, width)) = (input.dtype(), input.size());
    if height.max(width) > 1 << 24 || (width + 16) * input.pixel_size() >= 1 << 32 {
        return Err(Error::data(format!("an image of {height} by {width} is too long to warp")));
    }
    let is_native = dtype == DType::F32 || dtype == DType::U8 && input.channels() <= 4;
    if blends && !is_native {
        let (floats, fill) = (cast(input, DType::F32)?, cast_rounding(&fill, DType::F32)?);
        return cast(warp(floats, back, size, fill, blends, true)?, dtype);
    }
    let earlier = if blends && !exact { input.mapping() } else { None };
    let mapping = earlier.unwrap_or_else(|| Mapping::of(input.clone()));
    let mapping = Mapping { warps: true, ..mapping.then(back, input.size(), Some(fill)) };
    Ok(input.derive(Warped { mapping, size, blends }, size))
}

/// `input` at `size`, as the end of a run that [warps](Mapping::warps).
pub fn resample(input: &Image, mapping: Mapping, size: Size) -> Image {
    input.derive(Warped { mapping, size, blends: true }, size)
}

impl Source for Warped {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        Raster::build(region.size(), self.mapping.input.pixel_size(), |out| self.write(region, out))
    }

    fn write(&self, region: Rect, out: &mut [u8]) -> Result<()> {
        let _span = activity::span("warp");
        let sample = if self.blends { bilinear::sample } else { nearest::sample };
        sample(&self.mapping, region, out)
    }

    fn mapping(&self) -> Option<Mapping> {
        self.blends.then(|| self.mapping.clone())
    }

    fn held_bytes(&self) -> usize {
        self.mapping.held_bytes()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(self.mapping.input.stages(), Some("warp"), region, self.size)
    }
}
