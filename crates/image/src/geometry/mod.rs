//! Maps of the plane. The first pixel covers the square from (0, 0) to (1, 1).

mod field;
mod matrix;

pub use field::Field;
pub use matrix::Matrix;

/// Height and width.
pub type Size = (usize, usize);

/// Left, top, right and bottom.
pub type Edges = [f64; 4];

/// The upright box that holds the points. It is all NaN if any of them is.
pub fn bounds(points: impl IntoIterator<Item = [f64; 2]>) -> Edges {
    let mut edges = [f64::INFINITY, f64::INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY];
    for [x, y] in points {
        if x.is_nan() || y.is_nan() {
            return [f64::NAN; 4];
        }
        edges = [edges[0].min(x), edges[1].min(y), edges[2].max(x), edges[3].max(y)];
    }
    edges
}
