//! Strided views, and the one copy loop behind slicing, transposing, padding and joining.

use std::ops::Range;

use headrace_engine::{AxisSlice, DType, Error, Result, Shape, shape_text};
use smallvec::SmallVec;

use super::RowCount;

/// Where some of an array's items lie. Offsets and strides count items.
#[derive(Clone)]
pub struct Window {
    item_size: usize,
    offset: isize,
    /// From one element of a column to the next; zero if they share the array.
    row_stride: isize,
    /// The length and stride of each axis.
    pub axes: SmallVec<[(usize, isize); 6]>,
}

impl Window {
    pub fn whole(dtype: DType, shape: &[usize], dense: bool) -> Self {
        let mut axes: SmallVec<[_; 6]> = shape.iter().map(|&len| (len, 0)).collect();
        let mut stride = 1isize;
        for axis in axes.iter_mut().rev() {
            axis.1 = stride;
            stride = stride.wrapping_mul(axis.0 as isize);
        }
        Self {
            item_size: dtype.size(),
            offset: 0,
            row_stride: if dense { stride } else { 0 },
            axes,
        }
    }

    pub fn shape(&self) -> Shape {
        self.axes.iter().map(|axis| axis.0).collect()
    }

    pub fn slice(&mut self, axis: usize, slice: AxisSlice) {
        let stride = self.axes[axis].1;
        self.offset += slice.start as isize * stride;
        self.axes[axis] = (slice.len, stride.wrapping_mul(slice.step));
    }

    pub fn narrow(&mut self, axis: usize, start: usize, len: usize) {
        self.slice(axis, AxisSlice { start, len, step: 1 });
    }

    pub fn broadcast_to(mut self, shape: &[usize]) -> Result<Self> {
        let mut pairs = self.axes.iter().rev().zip(shape.iter().rev());
        if self.axes.len() > shape.len() || pairs.any(|(&(len, _), &to)| len != 1 && len != to) {
            let (from, to) = (shape_text(self.shape()), shape_text(shape));
            return Err(Error::data(format!("cannot broadcast shape {from} to {to}")));
        }
        self.axes.insert_many(0, (self.axes.len()..shape.len()).map(|_| (1, 0)));
        for (axis, &len) in self.axes.iter_mut().zip(shape) {
            if axis.0 != len {
                *axis = (len, 0);
            }
        }
        Ok(self)
    }

    /// The items of one element, if there are some and they follow one another.
    pub fn run(&self) -> Option<Range<usize>> {
        let mut count = 1;
        for &(len, stride) in self.axes.iter().rev() {
            if len == 0 || (len > 1 && stride != count as isize) {
                return None;
            }
            count *= len;
        }
        Some(self.offset as usize..self.offset as usize + count)
    }

    /// Copies this window of `from` to the window `place`, of the same shape, of `to`.
    ///
    /// # Panics
    /// If a window reaches outside its array.
    pub fn copy(&self, rows: RowCount, from: &[u8], place: &Self, to: &mut [u8]) {
        let size = self.item_size as isize;
        let inner = self.axes.iter().zip(&place.axes).map(|(from, to)| (to.0, from.1, to.1));
        let mut steps = SmallVec::<[Step; 8]>::new();
        let outer = (rows.unwrap_or(1), self.row_stride, place.row_stride);
        for (len, from, to) in [outer].into_iter().chain(inner).filter(|axis| axis.0 != 1) {
            if len == 0 {
                return;
            }
            let step = Step { len, from: from * size, to: to * size };
            match steps.last_mut() {
                Some(last) if last.continues(step) => *last = Step { len: last.len * len, ..step },
                _ => steps.push(step),
            }
        }
        let mut run = self.item_size;
        if let Some(last) = steps.last().filter(|last| last.from == size && last.to == size) {
            run *= last.len;
            steps.pop();
        }
        // A short innermost loop, as over colour channels, would be mostly overhead.
        if let [.., outer, inner] = &mut steps[..]
            && inner.len <= 4
            && outer.len > inner.len
        {
            std::mem::swap(outer, inner);
        }
        let (start, place_start) = (self.offset * size, place.offset * size);
        assert!(stays_within(start, steps.iter().map(|s| (s.len, s.from)), run, from.len()));
        assert!(stays_within(place_start, steps.iter().map(|s| (s.len, s.to)), run, to.len()));
        let walk = match run {
            1 => walk::<1, 1>,
            2 => walk::<2, 1>,
            3 => walk::<2, 2>,
            4 => walk::<4, 1>,
            5..8 => walk::<4, 2>,
            8 => walk::<8, 1>,
            9..=16 => walk::<8, 2>,
            17..=32 => walk::<16, 2>,
            33..=64 => walk::<32, 2>,
            65..=128 => walk::<64, 2>,
            _ => walk::<0, 1>,
        };
        // SAFETY: every run lies within its array, as asserted, and the borrows cannot overlap.
        unsafe {
            walk(&steps, run, from.as_ptr().offset(start), to.as_mut_ptr().offset(place_start))
        }
    }
}

/// One loop of a copy, with its strides in bytes.
#[derive(Clone, Copy)]
struct Step {
    len: usize,
    from: isize,
    to: isize,
}

impl Step {
    fn continues(self, inner: Self) -> bool {
        self.from == inner.from * inner.len as isize && self.to == inner.to * inner.len as isize
    }
}

fn stays_within(
    start: isize,
    loops: impl Iterator<Item = (usize, isize)>,
    run: usize,
    size: usize,
) -> bool {
    let (mut lowest, mut highest) = (start as i128, start as i128);
    for (len, stride) in loops {
        let reach = (len as i128 - 1) * stride as i128;
        *(if reach < 0 { &mut lowest } else { &mut highest }) += reach;
    }
    lowest >= 0 && highest + run as i128 <= size as i128
}

/// Copies `run` bytes at each position of the loops, in `MOVES` moves of `SIZE` bytes. Two moves
/// cover any run of up to twice their size, without a call. A `SIZE` of zero stands for `run`.
///
/// # Safety
/// All those runs must be valid, for reading at `from` and for writing at `to`, and must not overlap.
unsafe fn walk<const SIZE: usize, const MOVES: usize>(
    steps: &[Step],
    run: usize,
    from: *const u8,
    to: *mut u8,
) {
    let size = if SIZE == 0 { run } else { SIZE };
    // SAFETY: only positions of the loops are reached, and the caller vouches for those.
    unsafe {
        match steps {
            [] => from.copy_to_nonoverlapping(to, run),
            [step] if step.from == 0 && step.to == run as isize && step.len > 32 => repeat_into(
                std::slice::from_raw_parts(from, run),
                std::slice::from_raw_parts_mut(to, run * step.len),
            ),
            &[step] => (0..step.len as isize).for_each(|i| {
                let (from, to) = (from.offset(i * step.from), to.offset(i * step.to));
                from.copy_to_nonoverlapping(to, size);
                if MOVES == 2 {
                    from.add(run - size).copy_to_nonoverlapping(to.add(run - size), size);
                }
            }),
            [step, rest @ ..] => (0..step.len as isize).for_each(|i| {
                walk::<SIZE, MOVES>(rest, run, from.offset(i * step.from), to.offset(i * step.to));
            }),
        }
    }
}

/// Fills `out` with whole copies of `pattern`.
pub fn repeat_into(pattern: &[u8], out: &mut [u8]) {
    /// The source stops growing here, so that it stays in the nearest cache.
    const LARGEST_SOURCE: usize = 8 << 10;
    if pattern.len() <= 8 && pattern.iter().all(|byte| *byte == pattern[0]) {
        return out.fill(pattern.first().copied().unwrap_or(0));
    }
    out[..pattern.len()].copy_from_slice(pattern);
    let (mut source, mut filled) = (pattern.len(), pattern.len());
    while filled < out.len() {
        let len = source.min(out.len() - filled);
        out.copy_within(..len, filled);
        filled += len;
        if source < LARGEST_SOURCE {
            source = filled;
        }
    }
}
