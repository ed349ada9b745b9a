//! Undoes PNG's filters, sixteen rows at a time.
//!
//! A byte is predicted from the pixels to its left and above, so a row cannot be vectorised along
//! its length. But if each row runs one pixel behind the row above, sixteen rows are independent.
//! Tiles of them are transposed, so that each lane of a vector follows one row.

use headrace_engine::simd::multiversion;
use wide::u8x16;

use crate::pixels::transpose::{TILE, load, store, transpose_tile};
use crate::pixels::with_size;

/// Bytes that may be read or written beyond either end of a row.
pub fn margin(pixel_size: usize) -> usize {
    TILE * (pixel_size + 1)
}

/// `from` holds a margin, `height` rows that each start with their filter's number, and a margin.
/// `to` has `height + 2` rows of `stride` bytes: one above the image, the image, and a spare one.
/// Each has its pixels between two margins.
///
/// Returns false if a filter is unknown.
pub fn unfilter(
    from: &[u8],
    (height, row_size): (usize, usize),
    pixel_size: usize,
    to: &mut [u8],
    stride: usize,
) -> bool {
    with_size!(pixel_size, N => unfilter_rows::<N>(from, height, row_size, to, stride), _ => false)
}

#[multiversion]
fn unfilter_rows<const PIXEL: usize>(
    from: &[u8],
    height: usize,
    row_size: usize,
    to: &mut [u8],
    stride: usize,
) -> bool {
    let (margin, zero) = (margin(PIXEL), u8x16::splat(0));
    let lanes = u8x16::from_array(std::array::from_fn(|lane| lane as u8));
    to[..stride + margin].fill(0);
    for top in (0..height).step_by(TILE) {
        let (mut filters, mut reads, mut writes) = ([0; TILE], [0; TILE], [0; TILE]);
        for lane in 0..TILE {
            let start = margin + (top + lane).min(height - 1) * (row_size + 1);
            filters[lane] = from[start];
            reads[lane] = start + 1 - lane * PIXEL;
            writes[lane] = margin + ((top + lane).min(height) + 1) * stride - lane * PIXEL;
        }
        if filters.iter().any(|&filter| filter > 4) {
            return false;
        }
        let predictor = Predictor::new(u8x16::from_array(filters));
        // The results and the upper neighbours for this tile's columns, after the last pixel's.
        let (mut done, mut above) = ([zero; 2 * TILE], [zero; 2 * TILE]);
        for start in (0..row_size + (TILE - 1) * PIXEL).step_by(TILE) {
            let mut tile = [zero; TILE];
            for lane in 0..TILE {
                tile[lane] = load(from, reads[lane] + start);
            }
            tile = transpose_tile(tile);
            if start < (TILE - 1) * PIXEL {
                // With zeros coming in, rows that have not started give the zeros that PNG wants.
                for (column, vector) in tile.iter_mut().enumerate() {
                    *vector &= lanes.simd_le(u8x16::splat(((start + column) / PIXEL) as u8));
                }
            }
            let row_above = load(to, margin + top * stride + start).to_array();
            for column in 0..TILE {
                let (left, corner) = (done[column], above[column]);
                let up = shift_in(left, row_above[column]);
                tile[column] += predictor.predict(left, up, corner);
                (done[column + PIXEL], above[column + PIXEL]) = (tile[column], up);
            }
            for byte in 0..PIXEL {
                (done[byte], above[byte]) = (done[TILE + byte], above[TILE + byte]);
            }
            tile = transpose_tile(tile);
            for lane in 0..TILE {
                store(to, writes[lane] + start, tile[lane]);
            }
        }
    }
    true
}

/// Moves each byte to the next lane, and puts `first` in the first.
#[inline(always)]
fn shift_in(vector: u8x16, first: u8) -> u8x16 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2.
    let shifted = unsafe { std::arch::x86_64::_mm_slli_si128::<1>(bytemuck::cast(vector)) };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every 64-bit Arm processor has NEON.
    let shifted = unsafe {
        std::arch::aarch64::vextq_u8::<15>(bytemuck::cast([0u8; TILE]), bytemuck::cast(vector))
    };
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let shifted: [u8; TILE] =
        std::array::from_fn(|lane| lane.checked_sub(1).map_or(0, |lane| vector.to_array()[lane]));
    bytemuck::cast::<_, u8x16>(shifted)
        | bytemuck::cast::<_, u8x16>([u32::from(first).to_le(), 0, 0, 0])
}

/// Masks of the lanes whose filters use each neighbour. With the unused ones zeroed, Paeth's
/// predictor is also that of the filters None, Sub and Up.
struct Predictor {
    left: u8x16,
    up: u8x16,
    corner: u8x16,
    average: u8x16,
}

impl Predictor {
    #[inline(always)]
    fn new(filters: u8x16) -> Self {
        let [sub, up, average, paeth] =
            [1, 2, 3, 4].map(|filter| filters.simd_eq(u8x16::splat(filter)));
        Self { left: sub | paeth, up: up | paeth, corner: paeth, average }
    }

    #[inline(always)]
    fn predict(&self, left: u8x16, up: u8x16, corner: u8x16) -> u8x16 {
        let halves = bytemuck::cast::<_, wide::u16x8>((left ^ up) & u8x16::splat(0xFE)) >> 1;
        let mean = (left & up) + bytemuck::cast::<wide::u16x8, u8x16>(halves);
        let (left, up, corner) = (left & self.left, up & self.up, corner & self.corner);
        let (low, high) = (left.min(up), left.max(up));
        // Paeth picks the neighbour opposite to the third of `low..high` that the corner is in.
        let (to_high, to_low) = (high.saturating_sub(corner), corner.saturating_sub(low));
        let near_high = to_high.simd_le(to_low.saturating_sub(to_high));
        let near_low = to_low.simd_le(to_high.saturating_sub(to_low));
        near_low.select(high, near_high.select(low, corner)) | (mean & self.average)
    }
}
