//! Reductions over axes. Floats are added in NumPy's order for a C-contiguous array.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use headrace_engine::simd::multiversion;
use headrace_engine::{DType, Error, Result, Shape, Spec, input, with_word};
use num_traits::Float;
use serde::Deserialize;

use super::cast::{cast, widen};
use super::elementwise::with_number;
use super::loops::{Integer, maximum, minimum};
use crate::array::{Array, ArrayKernel, dims};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Op {
    Sum,
    Prod,
    Min,
    Max,
    Any,
    All,
}

/// The result has the input's dtype.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reduce {
    op: Op,
    axes: Vec<usize>,
    #[serde(default)]
    keepdims: bool,
}

/// Neighbouring axes that are all reduced, or all kept.
#[derive(Clone, Copy)]
struct Group {
    len: usize,
    reduced: bool,
}

impl Reduce {
    fn result_shape<T: Copy, S: FromIterator<T>>(&self, shape: &[T], one: T) -> S {
        let size = |(axis, &size): (usize, &T)| match self.axes.contains(&axis) {
            true => self.keepdims.then_some(one),
            false => Some(size),
        };
        shape.iter().enumerate().filter_map(size).collect()
    }

    fn groups(&self, array: &Array) -> Vec<Group> {
        let mut groups = vec![Group { len: array.rows().unwrap_or(1), reduced: false }];
        for (axis, &len) in array.shape().iter().enumerate().filter(|(_, len)| **len != 1) {
            let reduced = self.axes.contains(&axis);
            match groups.last_mut() {
                Some(last) if last.reduced == reduced => last.len *= len,
                _ => groups.push(Group { len, reduced }),
            }
        }
        groups
    }
}

impl ArrayKernel for Reduce {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let (op, original) = (self.op, input(inputs, 0)?);
        let array = widen(original)?;
        let dtype = array.dtype();
        for &axis in &self.axes {
            if dims::axis_size(array.shape(), axis)? == 0 && matches!(op, Op::Min | Op::Max) {
                return Err(Error::data("an empty axis has no smallest or largest item"));
            }
        }
        let (groups, shape) =
            (self.groups(&array), self.result_shape::<_, Shape>(array.shape(), 1));
        let result = Array::build(array.rows(), dtype, &shape, &mut |out| {
            let job = Job { groups: &groups, items: array.bytes(), out };
            match (op, dtype) {
                (Op::Any | Op::Sum, DType::Bool) => job.fold(0u8, |a, b| a | b),
                (Op::All | Op::Prod, DType::Bool) => job.fold(1u8, |a, b| a & b),
                (Op::Any | Op::All, _) => return Err(Error::wrong_type("expected a bool array")),
                (Op::Sum | Op::Prod, DType::F32) => job.total_floats::<f32>(op),
                (Op::Sum | Op::Prod, DType::F64) => job.total_floats::<f64>(op),
                (Op::Sum | Op::Prod, _) => {
                    with_word!(dtype.size(), T => job.total_integers::<T>(op))
                }
                (Op::Min, _) => with_number!(dtype, T => job.fold(T::MAX, minimum), {
                    job.fold_in_lanes(T::INFINITY, minimum)
                }),
                (Op::Max, _) => with_number!(dtype, T => job.fold(T::MIN, maximum), {
                    job.fold_in_lanes(T::NEG_INFINITY, maximum)
                }),
            }
            Ok(())
        })?;
        cast(&result, original.dtype())
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::reshaped_spec(inputs, |dims| Some(self.result_shape(dims, Some(1))))
    }
}

struct Job<'a> {
    groups: &'a [Group],
    items: &'a [u8],
    out: &'a mut [u8],
}

impl Job<'_> {
    fn total_integers<T: Integer>(self, op: Op) {
        match op {
            Op::Sum => self.fold(T::zero(), |a, b| a.wrapping_add(&b)),
            _ => self.fold(T::one(), |a, b| a.wrapping_mul(&b)),
        }
    }

    fn total_floats<T: Pod + Float>(self, op: Op) {
        match op {
            Op::Sum => self.run(T::zero(), |a, b| a + b, |sum, items| sum + pairwise_sum(items)),
            _ => self.fold(T::one(), |a, b| a * b),
        }
    }

    fn fold<T: Pod>(self, start: T, combine: impl Fn(T, T) -> T + Copy) {
        self.run(start, combine, move |so_far, items| items.iter().copied().fold(so_far, combine));
    }

    /// For a `combine` whose order is free, though the compiler cannot know it.
    fn fold_in_lanes<T: Pod>(self, start: T, combine: impl Fn(T, T) -> T + Copy) {
        self.run(start, combine, move |so_far, items| match items.len() {
            ..64 => items.iter().copied().fold(so_far, combine),
            _ => fold_in_lanes(so_far, items, combine),
        });
    }

    /// `absorb` does to a run of items what `combine` does to one.
    fn run<T: Pod>(
        self,
        start: T,
        combine: impl Fn(T, T) -> T + Copy,
        absorb: impl Fn(T, &[T]) -> T + Copy,
    ) {
        cast_slice_mut(self.out).fill(start);
        if self.items.is_empty() {
            return;
        }
        let inner = self.groups[self.groups.len() - 1];
        walk(self.groups, self.items, self.out, &|items, out| {
            reduce_matrix(inner, cast_slice(items), cast_slice_mut(out), combine, absorb);
        });
    }
}

/// Calls `matrix` on each block of the last two groups, with the results that it adds to.
fn walk(groups: &[Group], items: &[u8], out: &mut [u8], matrix: &dyn Fn(&[u8], &mut [u8])) {
    if groups.len() <= 2 {
        return matrix(items, out);
    }
    let Group { len, reduced } = groups[0];
    let size = if reduced { out.len() } else { out.len() / len };
    for (index, items) in items.chunks_exact(items.len() / len).enumerate() {
        let start = if reduced { 0 } else { index * size };
        walk(&groups[1..], items, &mut out[start..][..size], matrix);
    }
}

#[multiversion(Avx2)]
fn reduce_matrix<T: Copy>(
    inner: Group,
    items: &[T],
    out: &mut [T],
    combine: impl Fn(T, T) -> T,
    absorb: impl Fn(T, &[T]) -> T,
) {
    if inner.reduced {
        for (out, row) in out.iter_mut().zip(items.chunks_exact(inner.len)) {
            *out = absorb(*out, row);
        }
    } else if let Ok(channels) = <&mut [T; 3]>::try_from(&mut *out) {
        // The totals of an image's colours stay in registers.
        *channels = items.as_chunks::<3>().0.iter().fold(*channels, |[a, b, c], pixel| {
            [combine(a, pixel[0]), combine(b, pixel[1]), combine(c, pixel[2])]
        });
    } else {
        for row in items.chunks_exact(inner.len) {
            out.iter_mut().zip(row).for_each(|(out, &item)| *out = combine(*out, item));
        }
    }
}

#[multiversion(Avx2)]
fn fold_in_lanes<T: Copy>(start: T, items: &[T], combine: impl Fn(T, T) -> T) -> T {
    let (blocks, rest) = items.as_chunks::<32>();
    let mut lanes = [start; 32];
    for block in blocks {
        lanes.iter_mut().zip(block).for_each(|(lane, &item)| *lane = combine(*lane, item));
    }
    lanes.iter().chain(rest).copied().fold(start, combine)
}

/// Halves the items until at most 128 are left, and adds those in eight lanes.
fn pairwise_sum<T: Float>(items: &[T]) -> T {
    if items.len() > 128 {
        let (left, right) = items.split_at(items.len() / 16 * 8);
        return pairwise_sum(left) + pairwise_sum(right);
    }
    let (blocks, rest) = items.as_chunks::<8>();
    let mut sum = T::neg_zero();
    if let [first, blocks @ ..] = blocks {
        let mut lanes = *first;
        for block in blocks {
            lanes.iter_mut().zip(block).for_each(|(lane, &item)| *lane = *lane + item);
        }
        // Left to itself, the optimizer shuffles every block into the order of the sum below.
        let [a, b, c, d, e, f, g, h] = std::hint::black_box(lanes);
        sum = ((a + b) + (c + d)) + ((e + f) + (g + h));
    }
    rest.iter().fold(sum, |sum, &item| sum + item)
}
