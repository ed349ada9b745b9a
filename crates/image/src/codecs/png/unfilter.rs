//! Undoes PNG's filters, 16 or 32 rows at a time.
//!
//! A byte is predicted from the pixels to its left and above, so a row cannot be vectorised along
//! its length. But if each row runs one pixel behind the row above, the rows are independent.
//! Tiles of them are transposed, so that each lane of a vector follows one row.

use crate::pixels::transpose::{TILE, load, store, transpose_tile};
use crate::pixels::vector::{Job, MOST_LANES, Vector, with_widest};

/// Bytes that may be read or written beyond either end of a row.
pub fn margin(pixel_size: usize) -> usize {
    MOST_LANES * pixel_size + TILE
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
    macro_rules! for_sizes {
        ($($size:literal)*) => {
            match pixel_size {
                $($size => with_widest(Unfilter::<$size> { from, height, row_size, to, stride }),)*
                _ => false,
            }
        };
    }
    for_sizes!(1 2 3 4 6 8)
}

struct Unfilter<'a, const PIXEL: usize> {
    from: &'a [u8],
    height: usize,
    row_size: usize,
    to: &'a mut [u8],
    stride: usize,
}

impl<const PIXEL: usize> Job for Unfilter<'_, PIXEL> {
    type Output = bool;

    #[inline(always)]
    fn run<V: Vector>(self) -> bool {
        let Self { from, height, row_size, to, stride } = self;
        let (margin, zero) = (margin(PIXEL), V::splat(0));
        let numbers: [u8; MOST_LANES] = std::array::from_fn(|lane| lane as u8);
        let lanes = V::from_parts(|part| load(&numbers, part * TILE));
        to[..stride + margin].fill(0);
        for top in (0..height).step_by(V::LANES) {
            let (mut filters, [mut reads, mut writes]) = ([0; MOST_LANES], [[0; MOST_LANES]; 2]);
            for lane in 0..V::LANES {
                let start = margin + (top + lane).min(height - 1) * (row_size + 1);
                filters[lane] = from[start];
                reads[lane] = start + 1 - lane * PIXEL;
                writes[lane] = margin + ((top + lane).min(height) + 1) * stride - lane * PIXEL;
            }
            if filters.iter().any(|&filter| filter > 4) {
                return false;
            }
            let predictor = Predictor::new(V::from_parts(|part| load(&filters, part * TILE)));
            // The results and the upper neighbours for this tile's columns, after the last pixel's.
            let (mut done, mut above) = ([zero; 2 * TILE], [zero; 2 * TILE]);
            let lag = (V::LANES.min(height - top) - 1) * PIXEL;
            for start in (0..row_size + lag).step_by(TILE) {
                let mut tile = [zero; TILE];
                for lane in 0..TILE {
                    tile[lane] =
                        V::from_parts(|part| load(from, reads[part * TILE + lane] + start));
                }
                tile = transpose_tile(tile);
                if start < lag {
                    // With zeros coming in, rows that have not started give the zeros that PNG wants.
                    for (column, vector) in tile.iter_mut().enumerate() {
                        let started = lanes.is_at_most(V::splat(((start + column) / PIXEL) as u8));
                        *vector = vector.and(started);
                    }
                }
                let row_above = load(to, margin + top * stride + start).to_array();
                for column in 0..TILE {
                    let (left, corner) = (done[column], above[column]);
                    let up = left.shift_in(row_above[column]);
                    tile[column] = tile[column].add(predictor.predict(left, up, corner));
                    (done[column + PIXEL], above[column + PIXEL]) = (tile[column], up);
                }
                for byte in 0..PIXEL {
                    (done[byte], above[byte]) = (done[TILE + byte], above[TILE + byte]);
                }
                tile = transpose_tile(tile);
                for part in 0..V::LANES / TILE {
                    for lane in 0..TILE {
                        store(to, writes[part * TILE + lane] + start, tile[lane].part(part));
                    }
                }
            }
        }
        true
    }
}

/// Masks of the lanes whose filters use each neighbour. With the unused ones zeroed, Paeth's
/// predictor is also that of the filters None, Sub and Up.
struct Predictor<V> {
    left: V,
    up: V,
    corner: V,
    average: V,
}

impl<V: Vector> Predictor<V> {
    #[inline(always)]
    fn new(filters: V) -> Self {
        let (sub, up) = (filters.equals(V::splat(1)), filters.equals(V::splat(2)));
        let (average, paeth) = (filters.equals(V::splat(3)), filters.equals(V::splat(4)));
        Self { left: sub.or(paeth), up: up.or(paeth), corner: paeth, average }
    }

    #[inline(always)]
    fn predict(&self, left: V, up: V, corner: V) -> V {
        let mean = left.and(up).add(left.xor(up).and(V::splat(0xFE)).halve_pairs());
        let (left, up, corner) = (left.and(self.left), up.and(self.up), corner.and(self.corner));
        let (low, high) = (left.min(up), left.max(up));
        // Paeth picks the neighbour opposite to the third of `low..high` that the corner is in.
        let (to_high, to_low) = (high.saturating_sub(corner), corner.saturating_sub(low));
        let near_high = to_high.is_at_most(to_low.saturating_sub(to_high));
        let near_low = to_low.is_at_most(to_high.saturating_sub(to_low));
        near_low.select(high, near_high.select(low, corner)).or(mean.and(self.average))
    }
}
