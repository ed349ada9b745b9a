//! Filters of three by three pixels, and Gaussian blur, as in Pillow.

use headrace_engine::Result;
use headrace_engine::simd::multiversion;

use super::{Picture, require};
use crate::convert::truncate_to_byte;
use crate::pixels::Scratch;
use crate::pixels::transpose::transpose;

/// A Gaussian is taken to be this many box filters.
const BOXES: usize = 3;

impl Picture {
    /// `weights` start with the bottom row. The image's outermost pixels stay as they are.
    pub fn filter(&self, weights: [f32; 9], offset: f32) -> Result<Self> {
        let input = self.0.render()?;
        require(input.height.min(input.width) >= 3, "3 by 3 pixels")?;
        self.build(self.size(), |out| {
            for (y, to) in out.chunks_exact_mut(input.row_size()).enumerate() {
                to.copy_from_slice(input.row(y));
                if y > 0 && y + 1 < input.height {
                    let rows = [y + 1, y, y - 1].map(|y| input.row(y));
                    filter_row(rows, input.pixel_size, &weights, offset + 0.5, to);
                }
            }
            Ok(())
        })
    }

    /// Blurs with this standard deviation, in pixels. The edges are repeated outwards.
    pub fn blur(&self, deviation: f32) -> Result<Self> {
        require(deviation > 0.0 && deviation < 1000.0, "a deviation between 0 and 1000")?;
        let (input, filter) = (self.0.render()?, BoxFilter::new(deviation));
        let (height, row_size) = (input.height, input.row_size());
        let (mut a, mut b) = (Scratch::new(height * row_size)?, Scratch::new(height * row_size)?);
        self.build(self.size(), |out| {
            // Across comes first, on the transposed image, since only whole rows vectorise.
            transpose(input.bytes(), input.stride, (height, row_size), 1, &mut a);
            filter.thrice(&mut a, height * input.pixel_size, &mut b);
            transpose(&b, height, (row_size, height), 1, &mut a);
            filter.thrice(&mut a, row_size, out);
            Ok(())
        })
    }
}

#[multiversion]
fn filter_row(rows: [&[u8]; 3], step: usize, weights: &[f32; 9], start: f32, to: &mut [u8]) {
    let len = to.len() - 2 * step;
    let to = &mut to[step..][..len];
    let taps: [&[u8]; 9] = std::array::from_fn(|tap| &rows[tap / 3][tap % 3 * step..][..len]);
    let taps = taps.map(|tap| &tap[..len]);
    for (x, to) in to.iter_mut().enumerate() {
        let term = |tap: usize| f32::from(taps[tap][x]) * weights[tap];
        let row = |first: usize| term(first) + term(first + 1) + term(first + 2);
        *to = truncate_to_byte(start + row(0) + row(3) + row(6));
    }
}

/// A mean over `radius` pixels each way, and a part of the next. Weights have 24 bits.
struct BoxFilter {
    radius: usize,
    weight: u32,
    outer_weight: u32,
}

impl BoxFilter {
    fn new(deviation: f32) -> Self {
        let variance = deviation * deviation / BOXES as f32;
        let side = (12.0 * f64::from(variance) + 1.0).sqrt() as f32;
        let whole = ((side - 1.0) / 2.0).floor();
        let part = (2.0 * whole + 1.0) * (whole * (whole + 1.0) - 3.0 * variance)
            / (6.0 * (variance - (whole + 1.0) * (whole + 1.0)));
        let (radius, one) = (whole + part, 1u32 << 24);
        let weight = (one as f32 / (radius * 2.0 + 1.0)) as u32;
        let outer_weight = one.wrapping_sub((radius as u32 * 2 + 1) * weight) / 2;
        Self { radius: radius as usize, weight, outer_weight }
    }

    /// Filters downwards [`BOXES`] times, and overwrites `from` on the way.
    fn thrice(&self, from: &mut [u8], row_size: usize, to: &mut [u8]) {
        box_down(self, from, row_size, to);
        box_down(self, to, row_size, from);
        box_down(self, from, row_size, to);
    }
}

#[multiversion]
fn box_down(filter: &BoxFilter, from: &[u8], row_size: usize, to: &mut [u8]) {
    let BoxFilter { radius, weight, outer_weight } = *filter;
    let last = from.len() / row_size - 1;
    let row = |y: usize| &from[y.min(last) * row_size..][..row_size];
    let mut sums = vec![0u32; row_size];
    for y in 0..=2 * radius {
        let items = row(y.saturating_sub(radius));
        sums.iter_mut().zip(items).for_each(|(sum, &item)| *sum += u32::from(item));
    }
    for (y, to) in to.chunks_exact_mut(row_size).enumerate() {
        let (above, top) = (row(y.saturating_sub(radius + 1)), row(y.saturating_sub(radius)));
        let (below, sums) = (row(y + radius + 1), &mut sums[..row_size]);
        for x in 0..row_size {
            let outer = (u32::from(above[x]) + u32::from(below[x])).wrapping_mul(outer_weight);
            let total = sums[x].wrapping_mul(weight).wrapping_add(outer).wrapping_add(1 << 23);
            to[x] = (total >> 24) as u8;
            sums[x] = sums[x] + u32::from(below[x]) - u32::from(top[x]);
        }
    }
}
