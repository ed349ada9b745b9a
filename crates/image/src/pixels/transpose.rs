//! Exchanges rows and columns.

use headrace_engine::simd::multiversion;
use wide::u8x16;

use super::vector::Vector;
use super::with_size;

/// The side of a tile.
pub const TILE: usize = 16;

#[inline(always)]
pub fn load(bytes: &[u8], at: usize) -> u8x16 {
    bytemuck::pod_read_unaligned(&bytes[at..at + TILE])
}

#[inline(always)]
pub fn store(bytes: &mut [u8], at: usize, vector: u8x16) {
    bytes[at..at + TILE].copy_from_slice(bytemuck::bytes_of(&vector));
}

/// A vector with two parts holds two tiles.
#[inline(always)]
pub fn transpose_tile<V: Vector>(rows: [V; TILE]) -> [V; TILE] {
    #[inline(always)]
    fn riffle<V: Vector>(rows: [V; TILE]) -> [V; TILE] {
        let mut out = rows;
        for i in 0..TILE / 2 {
            out[2 * i] = rows[i].interleave_low(rows[i + TILE / 2]);
            out[2 * i + 1] = rows[i].interleave_high(rows[i + TILE / 2]);
        }
        out
    }
    riffle(riffle(riffle(riffle(rows))))
}

/// Transposes `rows` by `columns` items of `size` bytes. `from` has `stride` bytes to a row, and
/// `to` is packed.
pub fn transpose(
    from: &[u8],
    stride: usize,
    (rows, columns): (usize, usize),
    size: usize,
    to: &mut [u8],
) {
    if size == 1 && rows >= TILE && columns >= TILE {
        return transpose_bytes(from, stride, rows, columns, to);
    }
    with_size!(
        size,
        N => transpose_items(from, stride, rows, columns, N, to),
        _ => transpose_items(from, stride, rows, columns, size, to)
    )
}

#[multiversion]
fn transpose_bytes(from: &[u8], stride: usize, rows: usize, columns: usize, to: &mut [u8]) {
    // The last tile of each axis overlaps the one before.
    for column in (0..columns).step_by(TILE).map(|column| column.min(columns - TILE)) {
        for row in (0..rows).step_by(TILE).map(|row| row.min(rows - TILE)) {
            let mut tile = [u8x16::splat(0); TILE];
            for (i, vector) in tile.iter_mut().enumerate() {
                *vector = load(from, (row + i) * stride + column);
            }
            for (i, vector) in transpose_tile(tile).iter().enumerate() {
                store(to, (column + i) * rows + row, *vector);
            }
        }
    }
}

#[inline(always)]
fn transpose_items(
    from: &[u8],
    stride: usize,
    rows: usize,
    columns: usize,
    size: usize,
    to: &mut [u8],
) {
    const BAND: usize = 32;
    for first in (0..rows).step_by(BAND) {
        let count = BAND.min(rows - first);
        for column in 0..columns {
            let to = &mut to[(column * rows + first) * size..][..count * size];
            let mut at = first * stride + column * size;
            for item in to.chunks_exact_mut(size) {
                item.copy_from_slice(&from[at..at + size]);
                at += stride;
            }
        }
    }
}
