//! A packed row: the segments that it holds, and the arrays that they make.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::operators::padding::fill;
use crate::{Id, Keys, Layout, Result, Tensor, Value};

/// What all rows share. The first element with any tokens sets it.
pub struct Form {
    pub layout: Layout,
    pub row_keys: Keys,
    pub described: usize,
    pub features: Vec<Feature>,
}

#[derive(Clone)]
pub struct Feature {
    /// The shape of the packed array.
    pub shape: Vec<usize>,
    pub filler: Tensor,
    /// Whether only empty sequences have come, which have no type of their own.
    pub is_guess: bool,
}

/// For each feature, a run of its array's first axis.
pub type Runs = SmallVec<[Range<usize>; 2]>;

/// An element's sequences, or a part of them.
pub struct Segment {
    /// An array for each feature, which other segments may share.
    pub arrays: Arc<[Tensor]>,
    pub runs: Runs,
    /// The element's position in the input, and how many parts and tokens of it come before.
    pub position: u64,
    pub piece: u64,
    pub offset: usize,
}

#[derive(Default)]
pub struct Row {
    pub id: Option<Id>,
    pub segments: Vec<Segment>,
    /// For each feature, the places taken.
    pub used: Vec<usize>,
}

impl Feature {
    pub fn holds(&self, sequence: &Tensor) -> bool {
        sequence.dtype() == self.filler.dtype() && sequence.shape()[1..] == self.shape[1..]
    }
}

impl Segment {
    pub fn whole(arrays: Arc<[Tensor]>, runs: Runs, position: u64) -> Self {
        Self { arrays, runs, position, piece: 0, offset: 0 }
    }

    /// Takes the first `len` tokens of each sequence away.
    pub fn cut(&mut self, len: usize) -> Self {
        let runs = self.runs.iter().map(|run| run.start..run.start + len).collect();
        self.runs.iter_mut().for_each(|run| run.start += len);
        let first = Self { arrays: self.arrays.clone(), runs, ..*self };
        (self.piece, self.offset) = (self.piece + 1, self.offset + len);
        first
    }
}

impl Form {
    /// The places that `row` has left for each feature.
    pub fn room<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = usize> + 'a {
        let used = row.used.iter().chain(std::iter::repeat(&0));
        self.features.iter().zip(used).map(|(feature, used)| feature.shape[0] - used)
    }

    pub fn fits(&self, row: &Row, segment: &Segment) -> bool {
        self.room(row).zip(&segment.runs).all(|(room, run)| run.len() <= room)
    }

    pub fn assemble(&self, row: &Row) -> Result<Value> {
        let mut arrays = Vec::new();
        for (index, Feature { shape, filler, .. }) in self.features.iter().enumerate() {
            arrays.push(Tensor::build_bytes(filler.dtype(), shape, |mut out| {
                for Segment { arrays, runs, .. } in &row.segments {
                    let (array, run) = (&arrays[index], &runs[index]);
                    let size = array.row_size();
                    out.split_off_mut(..run.len() * size)
                        .expect("the segments fit")
                        .copy_from_slice(&array.bytes()[run.start * size..run.end * size]);
                }
                fill(out, filler.bytes());
                Ok(())
            })?);
        }
        for (index, feature) in self.features[..self.described].iter().enumerate() {
            for is_positions in [false, true] {
                arrays.push(Tensor::build(&feature.shape[..1], |mut out: &mut [i32]| {
                    for (segment, part) in (1..).zip(&row.segments) {
                        let places =
                            out.split_off_mut(..part.runs[index].len()).expect("the segments fit");
                        (0..).zip(places).for_each(|(position, place)| {
                            *place = if is_positions { position } else { segment }
                        });
                    }
                    out.fill(0);
                    Ok(())
                })?);
            }
        }
        Ok(Value::Nest(
            Layout::Dict(self.row_keys.clone()),
            arrays.into_iter().map(Value::from).collect(),
        ))
    }
}
