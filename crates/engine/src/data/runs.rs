//! Copying runs of rows into a new array.

use std::ops::Range;

use super::tensor::prefetch;
use crate::{Result, Shape, Tensor};

/// Fills `out` with `pieces`, one after another.
pub(super) fn join<'a>(pieces: impl IntoIterator<Item = &'a [u8]>, mut out: &mut [u8]) {
    for piece in pieces {
        copy(piece, out.split_off_mut(..piece.len()).expect("sized for all pieces"));
    }
}

/// Copies a word or a short string in two moves that may overlap, which cost less than a call.
#[inline(always)]
fn copy(from: &[u8], to: &mut [u8]) {
    #[inline(always)]
    fn ends<const N: usize>(from: &[u8], to: &mut [u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..][..N].copy_from_slice(&from[last..][..N]);
    }
    match from.len() {
        4..8 => ends::<4>(from, to),
        8..16 => ends::<8>(from, to),
        16..=32 => ends::<16>(from, to),
        _ => to.copy_from_slice(from),
    }
}

/// Like [`join`], for `count` pieces that lie in no order that the processor can guess.
pub(super) fn join_scattered<'a>(count: usize, piece: impl Fn(usize) -> &'a [u8], out: &mut [u8]) {
    const AHEAD: usize = 12;
    let pieces = (0..count).map(|at| {
        if at + AHEAD < count {
            let later = piece(at + AHEAD);
            prefetch(&later[..later.len().min(512)]);
        }
        piece(at)
    });
    join(pieces, out);
}

/// Fills `out` with the `runs` of `from`, whose items have `size` bytes.
pub(super) fn copy_runs(from: &[u8], size: usize, runs: &[Range<usize>], out: &mut [u8]) {
    join_scattered(runs.len(), |at| &from[runs[at].start * size..runs[at].end * size], out);
}

impl Tensor {
    /// An array of the same kind in another shape, whose bytes `fill` writes.
    pub fn build_like(&self, shape: &[usize], fill: impl FnOnce(&mut [u8])) -> Result<Self> {
        let built = Self::build_bytes(self.dtype(), shape, |out| {
            fill(out);
            Ok(())
        });
        Ok(built?.with_origin(self.origin()))
    }

    /// Whether the items of both can lie in one array.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.dtype(), self.origin()) == (other.dtype(), other.origin())
    }

    /// Whether the rows of both can lie in one array.
    pub fn has_rows_like(&self, other: &Self) -> bool {
        self.is_like(other) && self.shape()[1..] == other.shape()[1..]
    }

    /// The array's shape with another number of rows.
    pub fn shape_with_rows(&self, rows: usize) -> Shape {
        let mut shape = Shape::from_slice(self.shape());
        shape[0] = rows;
        shape
    }

    /// Copies the given runs of the first axis.
    pub fn gather_runs(&self, runs: &[Range<usize>]) -> Result<Self> {
        let shape = self.shape_with_rows(runs.iter().map(Range::len).sum());
        self.build_like(&shape, |out| copy_runs(self.bytes(), self.row_size(), runs, out))
    }

    /// Joins arrays along their first axis. There is at least one, and their rows are alike.
    pub(super) fn concat(parts: &[&Self]) -> Result<Self> {
        let shape = parts[0].shape_with_rows(parts.iter().map(|part| part.shape()[0]).sum());
        parts[0].build_like(&shape, |out| join(parts.iter().map(|part| part.bytes()), out))
    }
}
