//! Quarter turns of RGB bytes, in one pass.

use super::{Orientation, Raster};

const PIXEL: usize = 3;
/// The side of a tile, in pixels.
const TILE: usize = 4;
/// Input rows that are read together. Their part of each output row is three lines of the cache.
const BAND: usize = 64;

/// Transposes and then flips into packed rows, or declines if it knows no quick way.
pub fn turn(input: &Raster, orientation: Orientation, out: &mut [u8]) -> bool {
    #[cfg(target_arch = "x86_64")]
    if input.pixel_size == PIXEL
        && input.height.min(input.width) >= TILE
        && is_x86_feature_detected!("ssse3")
    {
        // SAFETY: the processor has just been found to support SSSE3.
        unsafe { with_ssse3(input, orientation, out) };
        return true;
    }
    let _ = (input, orientation, out, PIXEL, TILE, BAND);
    false
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "ssse3")]
fn with_ssse3(input: &Raster, orientation: Orientation, out: &mut [u8]) {
    use std::arch::x86_64::*;
    let (from, (rows, columns)) = (input.bytes(), input.size());
    assert!(out.len() == rows * columns * PIXEL && rows >= TILE && columns >= TILE);
    let spread = _mm_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1);
    let pack = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    // Where the first row starts, and the step to the next, which goes back if they are flipped.
    let walk = |count: usize, stride: usize, flipped: bool| match flipped {
        true => (((count - 1) * stride) as isize, -(stride as isize)),
        false => (0, stride as isize),
    };
    let (first_in, step_in) = walk(rows, input.stride, orientation.left_right);
    let (first_out, step_out) = walk(columns, rows * PIXEL, orientation.up_down);
    let (from, to) = (from.as_ptr(), out.as_mut_ptr());
    for band in (0..rows).step_by(BAND) {
        // The last tile of each axis overlaps the one before.
        for column in (0..columns).step_by(TILE).map(|column| column.min(columns - TILE)) {
            // A load of 16 bytes takes 4 more than the tile's: those after it, or those before.
            let has_room = (column + TILE + 2 <= columns, column >= 2);
            for row in (band..rows.min(band + BAND)).step_by(TILE).map(|row| row.min(rows - TILE)) {
                // SAFETY: the tile lies within both images, whose sizes were checked above. Each
                // load and store keeps to the tile's 12 bytes, or to the row that has room for more.
                unsafe {
                    let load = |i: usize| {
                        let at = from.offset(first_in + (row + i) as isize * step_in);
                        let at = at.add(column * PIXEL);
                        let bytes = match has_room {
                            (true, _) => _mm_loadu_si128(at.cast()),
                            (_, true) => _mm_srli_si128::<4>(_mm_loadu_si128(at.sub(4).cast())),
                            _ => _mm_unpacklo_epi64(
                                _mm_loadl_epi64(at.cast()),
                                _mm_cvtsi32_si128(at.add(8).cast::<i32>().read_unaligned()),
                            ),
                        };
                        _mm_shuffle_epi8(bytes, spread)
                    };
                    let store = |i: usize, pixels| {
                        let at = to.offset(first_out + (column + i) as isize * step_out);
                        let (at, bytes) = (at.add(row * PIXEL), _mm_shuffle_epi8(pixels, pack));
                        if row + TILE + 2 <= rows {
                            // The next tile writes over the spare bytes.
                            _mm_storeu_si128(at.cast(), bytes);
                        } else {
                            _mm_storel_epi64(at.cast(), bytes);
                            let last = _mm_cvtsi128_si32(_mm_srli_si128::<8>(bytes));
                            at.add(8).cast::<i32>().write_unaligned(last);
                        }
                    };
                    let (a, b, c, d) = (load(0), load(1), load(2), load(3));
                    let (low, high) = (_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b));
                    let (lower, higher) = (_mm_unpacklo_epi32(c, d), _mm_unpackhi_epi32(c, d));
                    store(0, _mm_unpacklo_epi64(low, lower));
                    store(1, _mm_unpackhi_epi64(low, lower));
                    store(2, _mm_unpacklo_epi64(high, higher));
                    store(3, _mm_unpackhi_epi64(high, higher));
                }
            }
        }
    }
}
