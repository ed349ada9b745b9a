//! Resizing as in Pillow: one axis and then the other, with bytes between the passes.

use std::f64::consts::PI;
use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use headrace_engine::{Lazy, Result};

use super::{Picture, Size, require};
use crate::codecs::check_size;
use crate::lazy::Image;
use crate::pixels::convolve::{Sample, sum_rows, typed_weights};
use crate::pixels::transpose::transpose;
use crate::pixels::weights::Weights;
use crate::pixels::{Raster, Rect, Scratch};
use crate::sources::{Source, gather, stages};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    Nearest,
    Box,
    Bilinear,
    Bicubic,
    Lanczos,
}

/// How finely weights are rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// To 22 bits, as in Pillow.
    Fixed,
    /// To as many bits as leave the largest weight in an `i16`, as in PyTorch.
    Short,
}

const BITS: i32 = 22;
/// Rows that are filtered across together.
const STRIP: usize = 64;

#[cfg(target_arch = "x86_64")]
type Direct = crate::pixels::across::Across<3, { BITS as u32 }>;

/// A byte that is filtered with weights of [`BITS`] bits.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Level(u8);

// SAFETY: it is a `u8`, for which any bits are valid.
unsafe impl Zeroable for Level {}
// SAFETY: as above.
unsafe impl Pod for Level {}

impl From<Level> for i32 {
    #[inline(always)]
    fn from(level: Level) -> Self {
        level.0.into()
    }
}

/// Halves go away from zero.
fn fixed(share: f64, one: f64) -> i32 {
    (share * one + 0.5f64.copysign(share)) as i32
}

impl Sample for Level {
    type Sum = i32;
    type Weight = i32;
    const START: i32 = 1 << (BITS - 1);

    fn push_weights(shares: &[f64], weights: &mut Vec<i32>) {
        weights.extend(shares.iter().map(|&share| fixed(share, f64::from(1 << BITS))));
    }

    #[inline(always)]
    fn from_sum(sum: i32) -> Self {
        Self((sum >> BITS).clamp(0, 255) as u8)
    }
}

/// An axis of `from` pixels that is resized to `to`.
#[derive(Clone, Copy)]
struct Stretch {
    from: usize,
    to: usize,
}

impl Stretch {
    fn scale(self) -> f64 {
        self.from as f64 / self.to as f64
    }

    /// Pillow adds the steps up, so its rounding errors decide the ties.
    fn nearest(self, wanted: Range<usize>) -> Vec<usize> {
        let step = self.scale();
        let places = std::iter::successors(Some(step * 0.5), |place| Some(place + step));
        let wanted = places.skip(wanted.start).take(wanted.len());
        wanted.map(|place| (place as usize).min(self.from - 1)).collect()
    }

    fn weights(self, wanted: Range<usize>, kernel: Kernel) -> Weights {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (x * PI).sin() / (x * PI) };
        match kernel {
            Kernel::Nearest | Kernel::Box => {
                self.weigh(wanted, 0.5, |x| f64::from(x > -0.5 && x <= 0.5))
            }
            Kernel::Bilinear => self.weigh(wanted, 1.0, |x| (1.0 - x.abs()).max(0.0)),
            Kernel::Bicubic => self.weigh(wanted, 2.0, |x| match x.abs() {
                x @ ..1.0 => (1.5 * x - 2.5) * x * x + 1.0,
                x @ ..2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
                _ => 0.0,
            }),
            Kernel::Lanczos => self.weigh(wanted, 3.0, |x| {
                if (-3.0..3.0).contains(&x) { sinc(x) * sinc(x / 3.0) } else { 0.0 }
            }),
        }
    }

    fn weigh(self, wanted: Range<usize>, radius: f64, weight: impl Fn(f64) -> f64) -> Weights {
        let (scale, width) = (self.scale(), self.scale().max(1.0));
        let (radius, per_pixel) = (radius * width, 1.0 / width);
        let mut weights = Weights::with_capacity(wanted.len(), self.from, radius);
        for position in wanted {
            let centre = (position as f64 + 0.5) * scale;
            let end = ((centre + radius + 0.5) as usize).min(self.from);
            let run = (centre - radius + 0.5) as usize..end;
            weights.push(run, |i| weight((i as f64 - centre + 0.5) * per_pixel));
        }
        weights
    }

    /// The weights of the whole axis decide the precision, so all of them are worked out.
    fn short_weights(self, wanted: Range<usize>, kernel: Kernel) -> Weights {
        let Weights { runs, shares } = self.weights(0..self.to, kernel);
        let largest = shares.iter().copied().fold(0.0, f64::max);
        let overflows = |bits: &i32| fixed(largest, f64::from(2 << bits)) >= 1 << 15;
        let one = f64::from(1 << (0..BITS).find(overflows).unwrap_or(BITS));
        let count = |runs: &[Range<usize>]| runs.iter().map(Range::len).sum::<usize>();
        let shares = &shares[count(&runs[..wanted.start])..count(&runs[..wanted.end])];
        let shares = shares.iter().map(|&share| f64::from(fixed(share, one)) / one).collect();
        Weights { runs: runs[wanted].to_vec(), shares }
    }
}

struct Resized {
    input: Image,
    size: Size,
    kernel: Kernel,
    precision: Precision,
    down_first: bool,
}

impl Picture {
    pub fn resize(
        &self,
        size: Size,
        kernel: Kernel,
        precision: Precision,
        down_first: bool,
    ) -> Result<Self> {
        check_size(size)?;
        let (height, width) = self.size();
        // Pillow holds the sides as `f32`, and some versions treat a very tall image apart.
        require(height.max(width) <= 1 << 24 && height <= 100 * width, "a usual shape")?;
        if size == (height, width) {
            return Ok(self.clone());
        }
        if let Some(grey) = self.0.repeated_channel() {
            return Self(grey).resize(size, kernel, precision, down_first)?.pick(&[0; 3]);
        }
        let resized = Resized { input: self.0.clone(), size, kernel, precision, down_first };
        Ok(Self(self.0.derive(resized, size)))
    }
}

fn filter_across(input: &Raster, across: &Weights) -> Result<Raster> {
    let (wide, narrow) = (input.row_size(), across.runs.len() * input.pixel_size);
    let (rows, weights) = (STRIP.min(input.height), typed_weights::<Level>(across));
    Raster::build((input.height, across.runs.len()), input.pixel_size, |out| {
        #[cfg(target_arch = "x86_64")]
        if let Some(direct) = Direct::new(&across.runs, &weights, input.pixel_size) {
            direct.filter(input.bytes(), input.stride, out);
            return Ok(());
        }
        // Whole rows suit vector instructions, so each strip is transposed there and back.
        let (mut turned, mut sums) = (Scratch::new(rows * wide)?, Scratch::new(rows * narrow)?);
        for first in (0..input.height).step_by(rows) {
            // The last strip overlaps the one before, so that it is whole vectors high.
            let rows = (input.height - first).next_multiple_of(16).min(rows);
            let first = first.min(input.height - rows);
            let from = &input.bytes()[first * input.stride..];
            transpose(from, input.stride, (rows, wide), 1, &mut turned);
            let (from, to) = (cast_slice(&turned), cast_slice_mut(&mut sums[..rows * narrow]));
            sum_rows::<Level>(from, rows * input.pixel_size, &across.runs, &weights, to);
            transpose(&sums, rows, (narrow, rows), 1, &mut out[first * narrow..]);
        }
        Ok(())
    })
}

fn filter_down(input: &Raster, down: &Weights) -> Result<Raster> {
    Raster::build((down.runs.len(), input.width), input.pixel_size, |out| {
        let (from, weights) = (cast_slice(input.bytes()), typed_weights::<Level>(down));
        sum_rows::<Level>(from, input.stride, &down.runs, &weights, cast_slice_mut(out));
        Ok(())
    })
}

impl Source for Resized {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        let (height, width) = self.input.size();
        let down = (Stretch { from: height, to: self.size.0 }, region.top..region.bottom());
        let across = (Stretch { from: width, to: self.size.1 }, region.left..region.right());
        if self.kernel == Kernel::Nearest {
            return gather(&self.input, &down.0.nearest(down.1), &across.0.nearest(across.1));
        }
        // An axis that keeps its size is not filtered.
        let [(down, rows), (across, columns)] = [down, across].map(|(stretch, wanted)| {
            let mut weights = match self.precision {
                _ if stretch.from == stretch.to => return (None, wanted),
                Precision::Fixed => stretch.weights(wanted, self.kernel),
                Precision::Short => stretch.short_weights(wanted, self.kernel),
            };
            let used = weights.trim();
            (Some(weights), used)
        });
        let used =
            Rect { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() };
        let mut raster = self.input.clone().crop(used).render()?;
        for is_down in [self.down_first, !self.down_first] {
            raster = match (is_down, &down, &across) {
                (true, Some(down), _) => filter_down(&raster, down)?,
                (false, _, Some(across)) => filter_across(&raster, across)?,
                _ => raster,
            };
        }
        Ok(raster)
    }

    fn held_bytes(&self) -> usize {
        self.input.held_bytes()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(self.input.stages(), Some("resize"), region, self.size)
    }
}
