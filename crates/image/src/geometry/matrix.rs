//! Affine and perspective maps.

use super::{Edges, Size, bounds};

/// Takes `(x, y, 1)` to `(x, y, depth)`, and divides by the depth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrix(pub [[f64; 3]; 3]);

impl Matrix {
    pub const IDENTITY: Self = Self::shift(0.0, 0.0);

    pub const fn affine([x, y]: [[f64; 3]; 2]) -> Self {
        Self([x, y, [0.0, 0.0, 1.0]])
    }

    pub const fn shift(x: f64, y: f64) -> Self {
        Self::affine([[1.0, 0.0, x], [0.0, 1.0, y]])
    }

    pub fn scale(x: f64, y: f64) -> Self {
        Self::affine([[x, 0.0, 0.0], [0.0, y, 0.0]])
    }

    /// Stretches an image of one size over another.
    pub fn resizing(from: Size, to: Size) -> Self {
        Self::scale(to.1 as f64 / from.1 as f64, to.0 as f64 / from.0 as f64)
    }

    /// Anticlockwise as the image is seen.
    pub fn rotation(degrees: f64) -> Self {
        let (sin, cos) = degrees.to_radians().sin_cos();
        Self::affine([[cos, sin, 0.0], [-sin, cos, 0.0]])
    }

    /// Along x and then along y, by angles in degrees, with torchvision's signs.
    pub fn shear(x: f64, y: f64) -> Self {
        let [x, y] = [x, y].map(|degrees| -degrees.to_radians().tan());
        let along_x = Self::affine([[1.0, x, 0.0], [0.0, 1.0, 0.0]]);
        along_x.then(Self::affine([[1.0, 0.0, 0.0], [y, 1.0, 0.0]]))
    }

    /// Takes four corners to four others, unless three of either lie on one line.
    pub fn perspective(from: [[f64; 2]; 4], to: [[f64; 2]; 4]) -> Option<Self> {
        let matrix = Self::from_square(from).inverse()?.then(Self::from_square(to));
        matrix.inverse().map(|_| matrix)
    }

    /// Takes (0, 0), (1, 0), (1, 1) and (0, 1) to the corners.
    fn from_square([a, b, c, d]: [[f64; 2]; 4]) -> Self {
        let cross = |u: [f64; 2], v: [f64; 2]| u[0] * v[1] - u[1] * v[0];
        let (side, other) = ([0, 1].map(|i| b[i] - c[i]), [0, 1].map(|i| d[i] - c[i]));
        // Zero for a parallelogram, which an affine map reaches.
        let skew = [0, 1].map(|i| a[i] - b[i] + c[i] - d[i]);
        let [g, h] = [cross(skew, other), cross(side, skew)].map(|it| it / cross(side, other));
        let row = |i: usize| [b[i] * (1.0 + g) - a[i], d[i] * (1.0 + h) - a[i], a[i]];
        Self([row(0), row(1), [g, h, 1.0]])
    }

    /// The same map with its origin at the middle of an image.
    pub fn about_centre(self, (height, width): Size) -> Self {
        let (x, y) = (width as f64 / 2.0, height as f64 / 2.0);
        Self::shift(-x, -y).then(self).then(Self::shift(x, y))
    }

    pub fn is_affine(self) -> bool {
        self.0[2] == [0.0, 0.0, 1.0]
    }

    /// Whether it turns a left hand into a right one.
    pub fn mirrors(self) -> bool {
        self.determinant() < 0.0
    }

    pub fn then(self, next: Self) -> Self {
        let [x, y, depth] = self.0;
        Self(next.0.map(|[a, b, c]| [0, 1, 2].map(|i| a * x[i] + b * y[i] + c * depth[i])))
    }

    fn cofactor(self, row: usize, column: usize) -> f64 {
        let item = |down: usize, across: usize| self.0[(row + down) % 3][(column + across) % 3];
        item(1, 1) * item(2, 2) - item(1, 2) * item(2, 1)
    }

    fn determinant(self) -> f64 {
        (0..3).map(|column| self.0[2][column] * self.cofactor(2, column)).sum()
    }

    pub fn inverse(self) -> Option<Self> {
        let item = |row, column| self.cofactor(column, row) / self.determinant();
        let inverse = Self([0, 1, 2].map(|row| [0, 1, 2].map(|column| item(row, column))));
        inverse.0.as_flattened().iter().all(|item| item.is_finite()).then_some(inverse)
    }

    /// A point beyond the horizon gives NaN.
    pub fn apply(self, x: f64, y: f64) -> [f64; 2] {
        let [x, y, depth] = self.0.map(|[a, b, c]| a * x + b * y + c);
        if depth > 0.0 { [x / depth, y / depth] } else { [f64::NAN; 2] }
    }

    /// The upright box that holds a moved box.
    pub fn bounds(self, [left, top, right, bottom]: Edges) -> Edges {
        let corners = [(left, top), (right, top), (left, bottom), (right, bottom)];
        bounds(corners.map(|(x, y)| self.apply(x, y)))
    }
}
