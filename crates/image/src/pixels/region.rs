//! Rectangles, and the eight ways to turn one.

use crate::geometry::{Matrix, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Rect {
    pub top: usize,
    pub left: usize,
    pub height: usize,
    pub width: usize,
}

impl Rect {
    pub fn whole((height, width): (usize, usize)) -> Self {
        Self { top: 0, left: 0, height, width }
    }

    pub fn size(self) -> (usize, usize) {
        (self.height, self.width)
    }

    pub fn bottom(self) -> usize {
        self.top + self.height
    }

    pub fn right(self) -> usize {
        self.left + self.width
    }

    pub fn is_empty(self) -> bool {
        self.height == 0 || self.width == 0
    }

    /// The pixels that both have, if there are any.
    pub fn overlap(self, other: Self) -> Option<Self> {
        let (top, left) = (self.top.max(other.top), self.left.max(other.left));
        let height = self.bottom().min(other.bottom()).saturating_sub(top);
        let width = self.right().min(other.right()).saturating_sub(left);
        Some(Self { top, left, height, width }).filter(|part| !part.is_empty())
    }

    /// The same pixels, counted from the corner of a rectangle that holds them.
    pub fn within(self, outer: Self) -> Self {
        Self { top: self.top - outer.top, left: self.left - outer.left, ..self }
    }
}

/// A transposition, and then flips of its result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    pub transposed: bool,
    pub up_down: bool,
    pub left_right: bool,
}

impl Orientation {
    pub const UPRIGHT: Self = Self { transposed: false, up_down: false, left_right: false };
    pub const TRANSPOSED: Self = Self { transposed: true, ..Self::UPRIGHT };

    /// What turns an image upright, from its EXIF tag.
    pub fn from_exif(tag: u8) -> Self {
        Self {
            transposed: matches!(tag, 5..=8),
            up_down: matches!(tag, 3 | 4 | 7 | 8),
            left_right: matches!(tag, 2 | 3 | 6 | 7),
        }
    }

    /// Quarter turns anticlockwise.
    pub fn turns(turns: i64) -> Self {
        Self::from_exif([1, 8, 3, 6][turns.rem_euclid(4) as usize])
    }

    pub fn then(self, next: Self) -> Self {
        let (up_down, left_right) = next.swap((self.up_down, self.left_right));
        Self {
            transposed: self.transposed != next.transposed,
            up_down: up_down != next.up_down,
            left_right: left_right != next.left_right,
        }
    }

    /// A vertical and a horizontal thing, exchanged if this transposes.
    pub fn swap<T>(self, (down, across): (T, T)) -> (T, T) {
        if self.transposed { (across, down) } else { (down, across) }
    }

    /// Where the points of an image of `size` go.
    pub fn matrix(self, size: Size) -> Matrix {
        let (height, width) = self.swap(size);
        let (y, x) = self.swap(([0.0, 1.0, 0.0], [1.0, 0.0, 0.0]));
        let flip = |[a, b, _]: [f64; 3], end: usize| [-a, -b, end as f64];
        Matrix::affine([
            if self.left_right { flip(x, width) } else { x },
            if self.up_down { flip(y, height) } else { y },
        ])
    }

    /// The part of `region` that ends up at `part` when the region is turned.
    pub fn source_of(self, part: Rect, region: Rect) -> Rect {
        let (height, width) = self.swap(region.size());
        let top = if self.up_down { height - part.bottom() } else { part.top };
        let left = if self.left_right { width - part.right() } else { part.left };
        let ((top, left), (height, width)) = (self.swap((top, left)), self.swap(part.size()));
        Rect { top: region.top + top, left: region.left + left, height, width }
    }
}
