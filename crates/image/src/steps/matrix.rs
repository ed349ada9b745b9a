//! Affine maps of the plane.

use super::Size;

/// Takes `(x, y, 1)` to `(x, y)`. The first pixel covers the square from (0, 0) to (1, 1).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrix(pub [[f64; 3]; 2]);

impl Matrix {
    pub const IDENTITY: Self = Self::shift(0.0, 0.0);

    pub const fn shift(x: f64, y: f64) -> Self {
        Self([[1.0, 0.0, x], [0.0, 1.0, y]])
    }

    pub fn scale(x: f64, y: f64) -> Self {
        Self([[x, 0.0, 0.0], [0.0, y, 0.0]])
    }

    /// Anticlockwise as the image is seen.
    pub fn rotation(degrees: f64) -> Self {
        let (sin, cos) = degrees.to_radians().sin_cos();
        Self([[cos, sin, 0.0], [-sin, cos, 0.0]])
    }

    /// Along x and then along y, by angles in degrees, with torchvision's signs.
    pub fn shear(x: f64, y: f64) -> Self {
        let [x, y] = [x, y].map(|degrees| -degrees.to_radians().tan());
        Self([[1.0, x, 0.0], [0.0, 1.0, 0.0]]).then(Self([[1.0, 0.0, 0.0], [y, 1.0, 0.0]]))
    }

    /// The same map with its origin at the middle of an image.
    pub fn about_centre(self, (height, width): Size) -> Self {
        let (x, y) = (width as f64 / 2.0, height as f64 / 2.0);
        Self::shift(-x, -y).then(self).then(Self::shift(x, y))
    }

    pub fn then(self, next: Self) -> Self {
        let [first, second] = self.0;
        Self(next.0.map(|[a, b, c]| {
            [0, 1, 2].map(|i| a * first[i] + b * second[i] + if i == 2 { c } else { 0.0 })
        }))
    }

    pub fn inverse(self) -> Option<Self> {
        let [[a, b, x], [c, d, y]] = self.0;
        let determinant = a * d - b * c;
        let linear =
            Self([[d, -b, 0.0], [-c, a, 0.0]].map(|row| row.map(|item| item / determinant)));
        let inverse = Self::shift(-x, -y).then(linear);
        inverse.0.as_flattened().iter().all(|item| item.is_finite()).then_some(inverse)
    }

    pub fn apply(self, x: f64, y: f64) -> [f64; 2] {
        self.0.map(|[a, b, c]| a * x + b * y + c)
    }

    /// The upright box that holds a moved box. Both are left, top, right, bottom.
    pub fn bounds(self, [left, top, right, bottom]: [f64; 4]) -> [f64; 4] {
        let corners = [(left, top), (right, top), (left, bottom), (right, bottom)];
        let start = [f64::INFINITY, f64::INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY];
        corners.into_iter().fold(start, |[left, top, right, bottom], (x, y)| {
            let [x, y] = self.apply(x, y);
            [left.min(x), top.min(y), right.max(x), bottom.max(y)]
        })
    }
}
