//! Masks from polygons and run lengths, equal to those of pycocotools.
//!
//! COCO numbers the pixels of a mask down each column in turn, and so do the runs here.

use std::ops::Range;

use headrace_engine::{Error, Result};

/// A polygon's corners lie on a grid this much finer than the pixels.
const FINER: i64 = 5;

#[derive(Default)]
pub enum Outline {
    #[default]
    None,
    /// Each holds x and y in turn, [on the grid](on_grid). The mask is their union.
    Polygons(Box<[Box<[i32]>]>),
    /// A height and a width, and the lengths of background and of object in turn.
    Runs([u32; 2], Box<[u32]>),
}

pub fn on_grid(coordinate: f64) -> i32 {
    (FINER as f64 * coordinate + 0.5) as i32
}

/// The run lengths in COCO's compressed string. Each is signed, in groups of five bits from the
/// lowest, and from the fourth on is a difference from the last run of its kind.
pub fn expand_counts(text: &str) -> Option<Vec<u32>> {
    let (mut counts, mut number, mut bits) = (Vec::<u32>::new(), 0i64, 0);
    for letter in text.bytes() {
        let group = letter.checked_sub(b'0').filter(|&group| group < 64 && bits < 40)?;
        number |= i64::from(group & 31) << bits;
        bits += 5;
        if group < 32 {
            let signed = number << (64 - bits) >> (64 - bits);
            let base = if counts.len() > 2 { counts[counts.len() - 2] } else { 0 };
            counts.push((signed + i64::from(base)).try_into().ok()?);
            (number, bits) = (0, 0);
        }
    }
    (bits == 0).then_some(counts)
}

/// Adds the pixel at which the edge crosses the middle of each column.
///
/// An edge is a chain of grid points, one for each step along its longer axis. Only the links that
/// cross a middle are worked out, so the cost does not grow with corners far outside the image.
fn cross_columns(ends: [[i64; 2]; 2], (height, width): (usize, usize), into: &mut Vec<usize>) {
    let [a, b] = ends;
    let axis = usize::from((a[0] - b[0]).abs() < (a[1] - b[1]).abs());
    let (from, to) = if a[axis] > b[axis] { (b, a) } else { (a, b) };
    let steps = to[axis] - from[axis];
    let slope = (to[1 - axis] - from[1 - axis]) as f64 / steps as f64;
    let across = |step: i64| (from[1 - axis] as f64 + slope * step as f64 + 0.5) as i64;
    let (left, right) = (a[0].min(b[0]), a[0].max(b[0]));
    // The middle of a column lies just after this grid line.
    let middle = |column: i64| FINER * column + FINER / 2;
    let columns = (left / FINER).max(0)..(right / FINER + 1).min(width as i64);
    for column in columns.filter(|&column| (left..right).contains(&middle(column))) {
        let line = middle(column);
        let y = if axis == 0 {
            across(line - from[0]).min(across(line - from[0] + 1))
        } else {
            let (mut before, mut after) = (0, steps);
            while after - before > 1 {
                let step = (before + after) / 2;
                if (across(step) > line) == (from[0] > line) { before = step } else { after = step }
            }
            from[1] + before
        };
        let row = (y + FINER / 2).div_euclid(FINER).clamp(0, height as i64);
        into.push(column as usize * height + row as usize);
    }
}

impl Outline {
    pub fn is_some(&self) -> bool {
        !matches!(self, Self::None)
    }

    /// The pixels of the object in an image of `size`. Runs may overlap, and none is empty.
    pub fn runs(&self, size: (usize, usize)) -> Result<Vec<Range<usize>>> {
        let mut bounds = Vec::new();
        match self {
            Self::None => {}
            Self::Polygons(polygons) => {
                for polygon in polygons {
                    let start = bounds.len();
                    let corners = polygon.as_chunks::<2>().0.iter().map(|xy| xy.map(i64::from));
                    for (a, b) in corners.clone().zip(corners.cycle().skip(1)) {
                        cross_columns([a, b], size, &mut bounds);
                    }
                    bounds[start..].sort_unstable();
                }
            }
            Self::Runs([height, width], counts) => {
                bounds.extend(counts.iter().scan(0, |end, &count| {
                    *end += count as usize;
                    Some(*end)
                }));
                let covered = bounds.last().copied().unwrap_or(0);
                if (*height as usize, *width as usize) != size || covered > size.0 * size.1 {
                    return Err(Error::data(format!(
                        "a mask of {height} by {width}, whose runs cover {covered} pixels, does \
                         not fit its image of {} by {}",
                        size.0, size.1
                    ))
                    .remedy("Correct the annotation, or pass masks=False"));
                }
            }
        }
        let runs = bounds.as_chunks::<2>().0.iter().map(|&[start, end]| start..end);
        Ok(runs.filter(|run| !run.is_empty()).collect())
    }

    /// Sets the object's pixels to 1 in a mask that is laid out row by row.
    pub fn draw(&self, (height, width): (usize, usize), mask: &mut [u8]) -> Result<()> {
        for mut run in self.runs((height, width))? {
            while !run.is_empty() {
                let (column, top) = (run.start / height, run.start % height);
                let len = run.len().min(height - top);
                let down = mask[top * width + column..].iter_mut().step_by(width);
                down.take(len).for_each(|pixel| *pixel = 1);
                run.start += len;
            }
        }
        Ok(())
    }

    /// The left, top, width and height of the object's pixels.
    pub fn bounding_box(&self, size: (usize, usize)) -> Result<[f64; 4]> {
        let corners = self.runs(size)?.into_iter().map(|run| {
            let (first, last, height) = (run.start, run.end - 1, size.0);
            let (left, right) = (first / height, last / height + 1);
            if right - left == 1 {
                [left, first % height, right, last % height + 1]
            } else {
                [left, 0, right, height]
            }
        });
        let around =
            corners.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]);
        let [left, top, right, bottom] = around.unwrap_or_default();
        Ok([left, top, right - left, bottom - top].map(|number| number as f64))
    }
}
