//! Maps that shift each pixel by an amount of its own.

use headrace_engine::Tensor;

use super::{Edges, bounds};

/// The result shows at each point what the input has at that point plus its shift.
#[derive(Clone)]
pub struct Field {
    /// Pixels right and pixels down, as `f32` of shape `(height, width)`.
    shifts: [Tensor; 2],
}

impl Field {
    pub fn new(shifts: [Tensor; 2]) -> Self {
        Self { shifts }
    }

    pub fn held_bytes(&self) -> usize {
        2 * self.shifts[0].bytes().len()
    }

    /// The shifts of one row's pixels.
    #[inline(always)]
    pub fn row(&self, y: usize) -> [&[f32]; 2] {
        let size = self.shifts[0].row_size();
        [0, 1].map(|axis| bytemuck::cast_slice(&self.shifts[axis].bytes()[y * size..][..size]))
    }

    /// The shift at any point, between those of the pixels round it.
    pub fn at(&self, x: f64, y: f64) -> [f64; 2] {
        let around = |place: f64, len: usize| {
            let place = (place - 0.5).clamp(0.0, (len - 1) as f64);
            (place as usize, (place as usize + 1).min(len - 1), place.fract())
        };
        let shape = self.shifts[0].shape();
        let ((top, bottom, down), (left, right, across)) =
            (around(y, shape[0]), around(x, shape[1]));
        let along = |row: &[f32]| f64::from(row[left]) + f64::from(row[right] - row[left]) * across;
        let (upper, lower) = (self.row(top).map(along), self.row(bottom).map(along));
        [0, 1].map(|axis| upper[axis] + (lower[axis] - upper[axis]) * down)
    }

    /// Where a point of the input is shown. If the field folds, this is the best place found.
    pub fn apply(&self, x: f64, y: f64) -> [f64; 2] {
        let (mut place, mut best) = ([x, y], (f64::INFINITY, [x, y]));
        for _ in 0..50 {
            let [right, down] = self.at(place[0], place[1]);
            let miss = [place[0] + right - x, place[1] + down - y];
            let distance = miss[0].abs() + miss[1].abs();
            if distance < best.0 {
                best = (distance, place);
            }
            if distance < 1e-3 {
                break;
            }
            // A whole correction would overshoot where the field is steep.
            place = [place[0] - 0.7 * miss[0], place[1] - 0.7 * miss[1]];
        }
        best.1
    }

    /// The upright box that holds a moved box, whose sides no longer are straight.
    pub fn bounds(&self, [left, top, right, bottom]: Edges) -> Edges {
        let along = |start: f64, end: f64| {
            let count = (((end - start) / 3.0) as usize).clamp(1, 64);
            (0..=count).map(move |index| start + (end - start) * index as f64 / count as f64)
        };
        let level = along(left, right).flat_map(|x| [(x, top), (x, bottom)]);
        let upright = along(top, bottom).flat_map(|y| [(left, y), (right, y)]);
        bounds(level.chain(upright).map(|(x, y)| self.apply(x, y)))
    }
}
