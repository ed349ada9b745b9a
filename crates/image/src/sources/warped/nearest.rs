//! Gives each pixel of the result the one that its centre falls in.

use headrace_engine::{Result, Tensor};
use multiversion::multiversion;

use super::points::{Points, RUN, Span};
use crate::pixels::shuffle::Shuffle;
use crate::pixels::{Raster, Rect, Scratch, with_size};
use crate::sources::Mapping;

struct Nearest<'a> {
    mapping: &'a Mapping,
    input: Raster,
    rows: Span,
    columns: Span,
    fill: &'a [u8],
}

pub fn sample(mapping: &Mapping, region: Rect, out: &mut [u8]) -> Result<()> {
    let seen = mapping.seen(region);
    let nearest = Nearest {
        mapping,
        input: mapping.input.clone().crop(seen).render()?,
        rows: Span::new(seen.top + 1, seen.bottom()),
        columns: Span::new(seen.left + 1, seen.right()),
        fill: mapping.stages[0].fill.as_ref().map_or(&[], Tensor::bytes),
    };
    let size = nearest.input.pixel_size;
    let rows = (region.top..).zip(out.chunks_exact_mut(region.width * size));
    if size > 4 || !(4..1 << 31).contains(&nearest.input.bytes().len()) {
        rows.for_each(|(y, to)| copy_pixels(&nearest, y, region.left, to));
        return Ok(());
    }
    let mut words = Scratch::new(4 * region.width.next_multiple_of(RUN))?;
    let pack = Shuffle::new(4, 1, Some(&[0, 1, 2, 3][..size]), false);
    for (y, to) in rows {
        load_words(&nearest, y, region.left, bytemuck::cast_slice_mut(&mut words));
        pack.write(&words[..4 * region.width], to);
    }
    Ok(())
}

/// Loads small pixels as the low bytes of words, with no branch.
#[multiversion(targets = "simd")]
fn load_words(nearest: &Nearest<'_>, y: usize, left: usize, words: &mut [u32]) {
    let Nearest { mapping, ref input, rows, columns, fill } = *nearest;
    let (from, stride, size) = (input.bytes(), input.stride as u32, input.pixel_size as u32);
    let fill = fill.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
    let last = (from.len() - 4) as u32;
    for (first, words) in (left..).step_by(RUN).zip(words.as_chunks_mut::<RUN>().0) {
        let points = Points::new(mapping, y, first, 1.0, &mut [0; RUN]);
        for (i, to) in words.iter_mut().enumerate() {
            let (x, y) = (points.x[i], points.y[i]);
            let offset = rows.split(y).0 * stride + columns.split(x).0 * size;
            // The word of the last pixel starts early, so as to end with the image.
            let start = offset.min(last);
            // SAFETY: four bytes from `last` or before lie within `from`.
            let word = unsafe { from.as_ptr().add(start as usize).cast::<u32>().read_unaligned() };
            let word = u32::from_le(word).wrapping_shr(8 * (offset - start));
            *to = (if rows.holds(y) & columns.holds(x) { word } else { fill }).to_le();
        }
    }
}

#[multiversion(targets = "simd")]
fn copy_pixels(nearest: &Nearest<'_>, y: usize, left: usize, to: &mut [u8]) {
    #[inline(always)]
    fn copy(nearest: &Nearest<'_>, points: &Points, size: usize, to: &mut [u8]) {
        let Nearest { ref input, rows, columns, fill, .. } = *nearest;
        let from = input.bytes();
        for ((to, &x), &y) in to.chunks_exact_mut(size).zip(&points.x).zip(&points.y) {
            let offset =
                rows.split(y).0 as usize * input.stride + columns.split(x).0 as usize * size;
            let pixel = if rows.holds(y) & columns.holds(x) { &from[offset..] } else { fill };
            to.copy_from_slice(&pixel[..size]);
        }
    }
    let size = nearest.input.pixel_size;
    for (first, to) in (left..).step_by(RUN).zip(to.chunks_mut(RUN * size)) {
        let points = Points::new(nearest.mapping, y, first, 1.0, &mut [0; RUN]);
        with_size!(size, N => copy(nearest, &points, N, to), _ => copy(nearest, &points, size, to));
    }
}
