//! Gives each pixel of the result the one that its centre falls in.

use headrace_engine::simd::multiversion;
use headrace_engine::{Result, Tensor};

use super::points::{Points, RUN, Span, offset};
use crate::pixels::{Raster, Rect, with_size};
use crate::sources::Mapping;

pub fn sample(mapping: &Mapping, region: Rect, out: &mut [u8]) -> Result<()> {
    let seen = mapping.seen(region);
    let input = mapping.input.clone().crop(seen).render()?;
    copy_pixels(mapping, &input, seen, region, out);
    Ok(())
}

/// First finds the address of each pixel of a run, which vectorises, and then copies them. Vector
/// instructions that gather are slower than that.
#[multiversion]
fn copy_pixels(mapping: &Mapping, input: &Raster, seen: Rect, region: Rect, out: &mut [u8]) {
    let (from, stride, size) = (input.bytes(), input.stride, input.pixel_size);
    let rows = Span::new(seen.top + 1, seen.bottom());
    let columns = Span::new(seen.left + 1, seen.right());
    // Copies of the fill and of the last pixel, each with a byte after it like all other pixels.
    let (last, fill) = (from.len() - size, mapping.stages[0].fill.as_ref().map(Tensor::bytes));
    let spares = [&fill.unwrap_or(from)[..size], &from[last..], &[0]].concat();
    let (fill, last_pixel) = (spares.as_ptr(), spares[size..].as_ptr());
    let mut pixels = [fill; RUN];
    for (y, row) in (region.top..).zip(out.chunks_exact_mut(region.width * size)) {
        for (first, to) in (region.left..).step_by(RUN).zip(row.chunks_mut(RUN * size)) {
            let points = Points::new(mapping, y, first, 1.0, &mut [0; RUN]);
            // Numbers of 32 bits have a loop of their own, where vectors hold twice as many.
            let (mut down, mut across) = ([0; RUN], [0; RUN]);
            for i in 0..RUN {
                let (x, y) = (points.x[i], points.y[i]);
                down[i] = if rows.holds(y) & columns.holds(x) { rows.split(y).0 } else { u32::MAX };
                across[i] = columns.split(x).0;
            }
            for (i, pixel) in pixels.iter_mut().enumerate() {
                let offset = offset(down[i], across[i], stride, size);
                let inside =
                    if offset < last { from.as_ptr().wrapping_add(offset) } else { last_pixel };
                *pixel = if down[i] == u32::MAX { fill } else { inside };
            }
            // SAFETY: an offset below `last` leaves room in `from` for a pixel and one byte more,
            // and `spares` has that room at both of its addresses.
            unsafe { with_size!(size, N => copy(&pixels, N, to), _ => copy(&pixels, size, to)) }
        }
    }
}

/// # Safety
///
/// Each address must be readable for one byte more than `size`.
#[inline(always)]
unsafe fn copy(pixels: &[*const u8; RUN], size: usize, to: &mut [u8]) {
    let (count, to) = ((to.len() / size).min(RUN), to.as_mut_ptr());
    // Four bytes move at once, where three would not. The next pixel writes over the fourth.
    let wide = if size == 3 { 4 } else { size };
    // SAFETY: the caller vouches for the reads, and only the last pixel ends where `to` does.
    unsafe {
        if let Some((last, others)) = pixels[..count].split_last() {
            for (i, pixel) in others.iter().enumerate() {
                to.add(i * size).copy_from_nonoverlapping(*pixel, wide);
            }
            to.add(others.len() * size).copy_from_nonoverlapping(*last, size);
        }
    }
}
