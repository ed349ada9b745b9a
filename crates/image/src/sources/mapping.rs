//! A run of geometric steps as one map, so that its input is resampled once.

use headrace_engine::{Lazy, Tensor};
use smallvec::SmallVec;

use crate::geometry::{Edges, Field, Matrix, Size};
use crate::lazy::Image;
use crate::pixels::Rect;

/// From a step's result to its input.
#[derive(Clone)]
pub enum Back {
    Matrix(Matrix),
    Field(Field),
}

/// One step of a run.
#[derive(Clone)]
pub struct Stage {
    pub back: Back,
    /// The size of its input.
    pub size: Size,
    /// The pixel for whatever lies outside its input. Without one, the edges are repeated.
    pub fill: Option<Tensor>,
}

#[derive(Clone)]
pub struct Mapping {
    pub input: Image,
    /// In the order in which they were asked for.
    pub stages: SmallVec<[Stage; 1]>,
    /// Whether a stage does more than scale the axes.
    pub warps: bool,
}

impl Mapping {
    /// A longer run is resampled in parts.
    pub const MOST_STAGES: usize = 32;

    pub fn of(input: Image) -> Self {
        Self { input, stages: SmallVec::new(), warps: false }
    }

    pub fn then(mut self, back: Back, size: Size, fill: Option<Tensor>) -> Self {
        self.stages.push(Stage { back, size, fill });
        self
    }

    /// A part of the input that holds all that `region` of the result shows, with a margin.
    pub fn seen(&self, region: Rect) -> Rect {
        let mut edges: Edges =
            [region.left, region.top, region.right(), region.bottom()].map(|edge| edge as f64);
        for Stage { back, size: (height, width), .. } in self.stages.iter().rev() {
            let whole = [0.0, 0.0, *width as f64, *height as f64];
            edges = match back {
                Back::Matrix(matrix) => matrix.bounds(edges),
                Back::Field(_) => whole,
            };
            edges = if edges[0].is_nan() {
                whole
            } else {
                let margin = [-2.0, -2.0, 2.0, 2.0];
                [0, 1, 2, 3].map(|i| (edges[i] + margin[i]).clamp(0.0, whole[2 + i % 2]))
            };
        }
        let (height, width) = self.input.size();
        let (left, top) = ((edges[0] as usize).min(width - 1), (edges[1] as usize).min(height - 1));
        let [right, bottom] = [edges[2], edges[3]].map(|edge| edge.ceil() as usize);
        Rect { top, left, height: (bottom - top).max(1), width: (right - left).max(1) }
    }

    pub fn held_bytes(&self) -> usize {
        let field = |stage: &Stage| match &stage.back {
            Back::Field(field) => field.held_bytes(),
            Back::Matrix(_) => 0,
        };
        self.input.held_bytes() + self.stages.iter().map(field).sum::<usize>()
    }
}
