//! Where in the input the pixels of the result lie.

use crate::sources::{Back, Mapping, Stage};

/// Pixels that are worked on together, so that each stage is a loop that vectorises.
pub const RUN: usize = 64;

/// The centres of a run of pixels.
pub struct Points {
    pub x: [f32; RUN],
    pub y: [f32; RUN],
}

/// For each point, the last stage whose input it misses, or else zero. A miss of the first stage's
/// input is left to the sampling.
pub type Misses = [u8; RUN];

impl Points {
    /// The run from pixel `first` of row `y`, in the input's coordinates plus `shift`.
    #[inline(always)]
    pub fn new(mapping: &Mapping, y: usize, first: usize, shift: f64, misses: &mut Misses) -> Self {
        let mut points = Self { x: [0.0; RUN], y: [0.0; RUN] };
        if let [Stage { back: Back::Matrix(back), .. }] = &mapping.stages[..]
            && back.is_affine()
        {
            let start = |[a, b, c]: [f64; 3]| (a * 0.5 + b * (y as f64 + 0.5) + c + shift) as f32;
            let (x0, y0) = (start(back.0[0]), start(back.0[1]));
            let (dx, dy) = (back.0[0][0] as f32, back.0[1][0] as f32);
            for i in 0..RUN {
                let x = (first as i32 + i as i32) as f32;
                (points.x[i], points.y[i]) = (x0 + dx * x, y0 + dy * x);
            }
            return points;
        }
        if let [Stage { back: Back::Matrix(back), .. }] = &mapping.stages[..] {
            let start = |[a, b, c]: [f64; 3]| (a * 0.5 + b * (y as f64 + 0.5) + c) as f32;
            let [x, y, depth] = back.0;
            let (x0, y0, depth0) = (start(x), start(y), start(depth));
            let (dx, dy, away) = (x[0] as f32, y[0] as f32, depth[0] as f32);
            for i in 0..RUN {
                let x = (first as i32 + i as i32) as f32;
                let scale = inverse(depth0 + away * x);
                points.x[i] = (x0 + dx * x) * scale + shift as f32;
                points.y[i] = (y0 + dy * x) * scale + shift as f32;
            }
            return points;
        }
        for i in 0..RUN {
            (points.x[i], points.y[i]) = ((first as i32 + i as i32) as f32 + 0.5, y as f32 + 0.5);
        }
        *misses = [0; RUN];
        for (number, stage) in mapping.stages.iter().enumerate().rev() {
            let pixels = (number + 1 == mapping.stages.len()).then_some((y, first));
            points.go_back(&stage.back, pixels);
            let (height, width) = (stage.size.0 as f32, stage.size.1 as f32);
            if stage.fill.is_none() {
                points.keep_within(height, width);
            } else if number > 0 {
                for (i, miss) in misses.iter_mut().enumerate() {
                    let (x, y) = (points.x[i], points.y[i]);
                    let is_inside = (x >= 0.0) & (x < width) & (y >= 0.0) & (y < height);
                    *miss = (*miss).max(if is_inside { 0 } else { number as u8 });
                }
            }
        }
        for i in 0..RUN {
            (points.x[i], points.y[i]) = (points.x[i] + shift as f32, points.y[i] + shift as f32);
        }
        points
    }

    /// Whether any point lies within both spans.
    #[inline(always)]
    pub fn any_within(&self, rows: Span, columns: Span) -> bool {
        (0..RUN).fold(false, |any, i| any | (rows.holds(self.y[i]) & columns.holds(self.x[i])))
    }

    /// `pixels` is the row and first column, if the points still are the centres of pixels.
    #[inline(always)]
    fn go_back(&mut self, back: &Back, pixels: Option<(usize, usize)>) {
        match (back, pixels) {
            (Back::Matrix(matrix), _) => {
                let [across, down, away] = matrix.0.map(|row| row.map(|item| item as f32));
                for i in 0..RUN {
                    let (x, y) = (self.x[i], self.y[i]);
                    let scale = inverse(away[0] * x + away[1] * y + away[2]);
                    self.x[i] = (across[0] * x + across[1] * y + across[2]) * scale;
                    self.y[i] = (down[0] * x + down[1] * y + down[2]) * scale;
                }
            }
            (Back::Field(field), Some((y, first))) => {
                let [right, down] = field.row(y);
                self.x.iter_mut().zip(&right[first..]).for_each(|(x, shift)| *x += shift);
                self.y.iter_mut().zip(&down[first..]).for_each(|(y, shift)| *y += shift);
            }
            (Back::Field(field), None) => {
                for (x, y) in self.x.iter_mut().zip(&mut self.y) {
                    let [right, down] = field.at((*x).into(), (*y).into());
                    (*x, *y) = (*x + right as f32, *y + down as f32);
                }
            }
        }
    }

    #[inline(always)]
    fn keep_within(&mut self, height: f32, width: f32) {
        for i in 0..RUN {
            self.x[i] = clamp(self.x[i], 0.5, width - 0.5);
            self.y[i] = clamp(self.y[i], 0.5, height - 0.5);
        }
    }
}

/// Where a pixel starts, in bytes. Rows must be shorter than 4 GB, which makes the products cheap.
#[inline(always)]
pub fn offset(row: u32, column: u32, stride: usize, pixel_size: usize) -> usize {
    let product = |count: u32, size: usize| u64::from(count) * u64::from(size as u32);
    product(row, stride).wrapping_add(product(column, pixel_size)) as usize
}

/// A point beyond the horizon becomes NaN.
#[inline(always)]
fn inverse(depth: f32) -> f32 {
    if depth > 0.0 { 1.0 / depth } else { f32::NAN }
}

/// Unlike `f32::clamp`, this turns NaN into `low`.
#[inline(always)]
fn clamp(place: f32, low: f32, high: f32) -> f32 {
    let place = if place > low { place } else { low };
    if place < high { place } else { high }
}

/// The whole numbers along one axis that a place may be rounded down to.
#[derive(Clone, Copy)]
pub struct Span {
    first: f32,
    last: f32,
}

impl Span {
    pub fn new(first: usize, last: usize) -> Self {
        // Up to here `f32` holds every whole number.
        Self { first: first.min(1 << 24) as f32, last: last.min(1 << 24) as f32 }
    }

    #[inline(always)]
    pub fn holds(self, place: f32) -> bool {
        (place >= self.first) & (place < self.last + 1.0)
    }

    /// The number, counted from the first, and how far the place is towards the next.
    #[inline(always)]
    pub fn split(self, place: f32) -> (u32, f32) {
        let place = clamp(place, self.first, self.last);
        // SAFETY: `clamp` leaves a number from 0 to 2^24, and no NaN.
        let (whole, first) =
            unsafe { (place.to_int_unchecked::<i32>(), self.first.to_int_unchecked::<i32>()) };
        ((whole - first) as u32, place - whole as f32)
    }
}
