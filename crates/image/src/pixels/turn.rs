//! Quarter turns of RGB bytes, in one pass.

use bytemuck::cast;
use headrace_engine::simd::Level;
use wide::{u8x16, u32x4};

use super::{Orientation, Raster};

const PIXEL: usize = 3;
/// The side of a tile, in pixels.
const TILE: usize = 4;
/// Input rows that are read together. Their part of each output row is three lines of the cache.
const BAND: usize = 64;

/// Transposes and then flips into packed rows, or declines if it knows no quick way.
pub fn turn(input: &Raster, orientation: Orientation, out: &mut [u8]) -> bool {
    if input.pixel_size != PIXEL || input.height.min(input.width) < TILE {
        return false;
    }
    #[cfg(target_arch = "x86_64")]
    if Level::Sse4.is_allowed() {
        // SAFETY: that level has SSSE3.
        unsafe { with_ssse3(input, orientation, out) };
        return true;
    }
    #[cfg(target_arch = "aarch64")]
    if Level::Neon.is_allowed() {
        each_tile(input, orientation, out, u8x16::shuffle);
        return true;
    }
    false
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "ssse3")]
fn with_ssse3(input: &Raster, orientation: Orientation, out: &mut [u8]) {
    each_tile(input, orientation, out, |bytes, pattern| {
        cast(std::arch::x86_64::_mm_shuffle_epi8(cast(bytes), cast(pattern)))
    });
}

/// Spreads each pixel to a word, transposes tiles of words, and packs them again.
#[inline(always)]
fn each_tile(
    input: &Raster,
    orientation: Orientation,
    out: &mut [u8],
    shuffle: impl Fn(u8x16, u8x16) -> u8x16,
) {
    let (from, (rows, columns)) = (input.bytes(), input.size());
    assert!(out.len() == rows * columns * PIXEL && rows >= TILE && columns >= TILE);
    let spread = u8x16::from_array([0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0]);
    let pack = u8x16::from_array([0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0]);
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
                let mut tile = [u32x4::splat(0); TILE];
                for (i, words) in tile.iter_mut().enumerate() {
                    // SAFETY: the tile lies within the input. Each load keeps to the tile's 12
                    // bytes, or to the row that has room for more.
                    let (bytes, skipped) = unsafe {
                        let at = from.offset(first_in + (row + i) as isize * step_in);
                        let at = at.add(column * PIXEL);
                        match has_room {
                            (true, _) => (at.cast::<u8x16>().read_unaligned(), 0),
                            (_, true) => (at.sub(4).cast::<u8x16>().read_unaligned(), 4),
                            _ => {
                                let [a, b, c] = at.cast::<[u32; 3]>().read_unaligned();
                                (cast([a, b, c, 0]), 0)
                            }
                        }
                    };
                    *words = cast(shuffle(bytes, spread + u8x16::splat(skipped)));
                }
                for (i, words) in u32x4::transpose(tile).into_iter().enumerate() {
                    let bytes = shuffle(cast(words), pack);
                    // SAFETY: likewise for the output, whose size was checked above.
                    unsafe {
                        let at = to.offset(first_out + (column + i) as isize * step_out);
                        let at = at.add(row * PIXEL);
                        if row + TILE + 2 <= rows {
                            // The next tile writes over the spare bytes.
                            at.cast::<u8x16>().write_unaligned(bytes);
                        } else {
                            let [a, b, c, _]: [u32; 4] = cast(bytes);
                            at.cast::<[u32; 3]>().write_unaligned([a, b, c]);
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use headrace_engine::random::mix;

    use super::*;

    #[test]
    fn each_pixel_goes_to_its_place() {
        for (rows, columns) in [(4, 4), (5, 6), (7, 5), (9, 13), (BAND + 1, 7), (2 * BAND + 6, 4)] {
            let input = Raster::build((rows, columns), PIXEL, |bytes| {
                (0..).zip(bytes).for_each(|(at, byte)| *byte = mix(1, at) as u8);
                Ok(())
            });
            let input = input.unwrap();
            for orientation in (5..=8).map(Orientation::from_exif) {
                let mut out = vec![0; rows * columns * PIXEL];
                let is_turned = turn(&input, orientation, &mut out);
                assert_eq!(is_turned, Level::in_use() > Level::Baseline);
                for (at, pixel) in out.chunks(PIXEL).enumerate().filter(|_| is_turned) {
                    let (x, y) = (at / rows, at % rows);
                    let x = if orientation.up_down { columns - 1 - x } else { x };
                    let y = if orientation.left_right { rows - 1 - y } else { y };
                    assert_eq!(pixel, &input.row(y)[x * PIXEL..][..PIXEL], "{rows} by {columns}");
                }
            }
        }
    }
}
