//! Changes that mix a pixel's channels, or its neighbours.

use bytemuck::cast_slice;
use headrace_engine::simd::multiversion;
use headrace_engine::{DType, Lazy, Result, Scalar, Tensor};

use crate::channels::LUMA;
use crate::convert::{cast, full_scale, truncate_to_byte};
use crate::lazy::Image;

/// A type whose images are worked on directly. The others go through `f32`.
trait Level: Scalar + Into<f32> {
    fn nearest(value: f32) -> Self;
}

impl Level for u8 {
    #[inline(always)]
    fn nearest(value: f32) -> Self {
        truncate_to_byte(value + 0.5)
    }
}

impl Level for f32 {
    #[inline(always)]
    fn nearest(value: f32) -> Self {
        value
    }
}

/// Unlike `f32::min` and `f32::max`, these are one instruction.
#[inline(always)]
fn least(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
fn most(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// Makes a row from the rows above, at and below it. At an edge, one of those is missing.
trait RowChange {
    fn row<T: Level>(&self, above: Option<&[T]>, row: &[T], below: Option<&[T]>, to: &mut [T]);
}

fn change_rows(image: Image, change: &impl RowChange) -> Result<Image> {
    fn typed<T: Level>(image: &Image, change: &impl RowChange) -> Result<Image> {
        let pixels = image.render()?;
        let row = |y: usize| (y < pixels.height).then(|| cast_slice(pixels.row(y)));
        let changed = Tensor::build::<T>(image.shape(), |out| {
            for (y, to) in out.chunks_exact_mut(pixels.width * image.channels()).enumerate() {
                change.row(row(y.wrapping_sub(1)), cast_slice(pixels.row(y)), row(y + 1), to);
            }
            Ok(())
        });
        Image::of(&changed?.into())
    }
    match image.dtype() {
        DType::U8 => typed::<u8>(&image, change),
        dtype => cast(typed::<f32>(&cast(image, DType::F32)?, change)?, dtype),
    }
}

trait PixelChange {
    fn pixel(&self, rgb: [f32; 3]) -> [f32; 3];
}

impl<C: PixelChange> RowChange for C {
    fn row<T: Level>(&self, _: Option<&[T]>, row: &[T], _: Option<&[T]>, to: &mut [T]) {
        change_pixels(self, row, to);
    }
}

#[multiversion]
fn change_pixels<C: PixelChange, T: Level>(change: &C, from: &[T], to: &mut [T]) {
    for (to, from) in to.as_chunks_mut::<3>().0.iter_mut().zip(from.as_chunks::<3>().0) {
        let [red, green, blue] = change.pixel([from[0].into(), from[1].into(), from[2].into()]);
        (to[0], to[1], to[2]) = (T::nearest(red), T::nearest(green), T::nearest(blue));
    }
}

/// `factor` of the way from `from` to `to`, kept between black and white.
#[derive(Clone, Copy)]
struct Blend {
    factor: f32,
    white: f32,
}

impl Blend {
    fn new(factor: f32, image: &Image) -> Self {
        Self { factor, white: full_scale(image.dtype()) as f32 }
    }

    #[inline(always)]
    fn of(self, from: f32, to: f32) -> f32 {
        least(most(from + (to - from) * self.factor, 0.0), self.white)
    }
}

struct Saturation(Blend);

impl PixelChange for Saturation {
    #[inline(always)]
    fn pixel(&self, [red, green, blue]: [f32; 3]) -> [f32; 3] {
        let grey = red * LUMA[0] + green * LUMA[1] + blue * LUMA[2];
        [self.0.of(grey, red), self.0.of(grey, green), self.0.of(grey, blue)]
    }
}

pub fn saturation(image: Image, factor: f32) -> Result<Image> {
    let blend = Blend::new(factor, &image);
    change_rows(image, &Saturation(blend))
}

struct HsvSaturation(f32);

impl PixelChange for HsvSaturation {
    #[inline(always)]
    fn pixel(&self, [red, green, blue]: [f32; 3]) -> [f32; 3] {
        let value = most(most(red, green), blue);
        let range = most(value - least(least(red, green), blue), f32::MIN_POSITIVE);
        // Saturation stops at 1, where the weakest channel reaches zero.
        let factor = least(most(value, 0.0) / range, self.0);
        [
            value - (value - red) * factor,
            value - (value - green) * factor,
            value - (value - blue) * factor,
        ]
    }
}

pub fn hsv_saturation(image: Image, factor: f32) -> Result<Image> {
    change_rows(image, &HsvSaturation(factor))
}

/// A turn of the colour wheel, in sixths from 0 to 6.
struct Hue(f32);

impl PixelChange for Hue {
    #[inline(always)]
    fn pixel(&self, [red, green, blue]: [f32; 3]) -> [f32; 3] {
        let value = most(most(red, green), blue);
        let range = value - least(least(red, green), blue);
        // The hue in sixths is kept multiplied by the range, which saves dividing by it.
        let hue = if value == green { 2.0 * range + blue - red } else { 4.0 * range + red - green };
        let hue = if value == red { green - blue } else { hue } + self.0 * range;
        let wrap = |angle: f32| if angle >= 6.0 * range { angle - 6.0 * range } else { angle };
        let channel = |offset: f32| {
            let angle = wrap(wrap(hue) + offset * range);
            value - most(least(least(angle, 4.0 * range - angle), range), 0.0)
        };
        [channel(5.0), channel(3.0), channel(1.0)]
    }
}

pub fn hue(image: Image, turns: f32) -> Result<Image> {
    change_rows(image, &Hue(turns.rem_euclid(1.0) * 6.0))
}

/// The pixels of the border stay as they are.
struct Sharpness {
    blend: Blend,
    channels: usize,
}

impl RowChange for Sharpness {
    fn row<T: Level>(&self, above: Option<&[T]>, row: &[T], below: Option<&[T]>, to: &mut [T]) {
        to.copy_from_slice(row);
        if let (Some(above), Some(below)) = (above, below)
            && row.len() > 2 * self.channels
        {
            let inner = &mut to[self.channels..row.len() - self.channels];
            sharpen(self.blend, self.channels, [above, row, below], inner);
        }
    }
}

#[multiversion]
fn sharpen<T: Level>(blend: Blend, step: usize, rows: [&[T]; 3], to: &mut [T]) {
    let len = to.len();
    let shifts =
        |row: usize| [&rows[row][..len], &rows[row][step..][..len], &rows[row][2 * step..][..len]];
    let (above, level, below) = (shifts(0), shifts(1), shifts(2));
    for (i, to) in to.iter_mut().enumerate() {
        let sum = |row: [&[T]; 3]| row[0][i].into() + row[1][i].into() + row[2][i].into();
        let centre: f32 = level[1][i].into();
        let smooth = (sum(above) + sum(level) + sum(below) + 4.0 * centre) * (1.0 / 13.0);
        *to = T::nearest(blend.of(smooth, centre));
    }
}

pub fn sharpness(image: Image, factor: f32) -> Result<Image> {
    let change = Sharpness { blend: Blend::new(factor, &image), channels: image.channels() };
    change_rows(image, &change)
}
