//! Resizing a frame's Y, U and V, and then making them RGB.
//!
//! swscale has vector code only for chroma of half the width, and its filters are not those of
//! `resize`. So the planes go through the image crate's filter, and the loop here does the rest.

use headrace_engine::Result;
use headrace_engine::simd::multiversion;
use headrace_image::custom::{Raster, Rect, Weights, convolve_rows};

use crate::ffmpeg::{Frame, Plane, coefficients};

/// The weights apply to the pixels of `used`.
pub fn resize(
    frame: &Frame,
    planes: [Plane<'_>; 3],
    used: Rect,
    down: &Weights,
    across: &Weights,
) -> Result<Raster> {
    let filter = |plane: &Plane<'_>, down: &Weights, across: &Weights| {
        let (top, left) = (used.top >> plane.halvings.0, used.left >> plane.halvings.1);
        let width = ((used.right() - 1) >> plane.halvings.1) + 1 - left;
        convolve_rows::<u8>(
            &plane.bytes[top * plane.stride + left..],
            plane.stride,
            width,
            1,
            down,
            across,
        )
    };
    let y = filter(&planes[0], down, across)?;
    let halvings = planes[1].halvings;
    let (down, across) =
        (folded(down, used.top, halvings.0), folded(across, used.left, halvings.1));
    let (u, v) = (filter(&planes[1], &down, &across)?, filter(&planes[2], &down, &across)?);
    let matrix = Matrix::of(frame);
    Raster::build(y.size(), 3, |out| {
        convert(y.bytes(), u.bytes(), v.bytes(), matrix, out);
        Ok(())
    })
}

/// The weights for samples that each stand for several pixels, given those for the pixels from
/// `first` on.
fn folded(weights: &Weights, first: usize, halvings: u32) -> Weights {
    let sample = |pixel: usize| ((first + pixel) >> halvings) - (first >> halvings);
    let (mut folded, mut shares) = (Weights::default(), weights.shares.iter());
    for run in &weights.runs {
        let (samples, before) = (sample(run.start)..sample(run.end - 1) + 1, folded.shares.len());
        folded.shares.resize(before + samples.len(), 0.0);
        for (pixel, share) in run.clone().zip(&mut shares) {
            folded.shares[before + sample(pixel) - samples.start] += share;
        }
        folded.runs.push(samples);
    }
    folded
}

/// In 16-bit fixed point.
#[derive(Clone, Copy)]
struct Matrix {
    black: i32,
    gain: i32,
    chroma: [i32; 4],
}

impl Matrix {
    fn of(frame: &Frame) -> Self {
        let chroma = coefficients(frame);
        match frame.colours().is_full_range {
            true => Self { black: 0, gain: 1 << 16, chroma: chroma.map(|it| it * 224 / 255) },
            false => Self { black: 16, gain: (255 << 16) / 219, chroma },
        }
    }
}

#[multiversion]
fn convert(y: &[u8], u: &[u8], v: &[u8], matrix: Matrix, out: &mut [u8]) {
    let Matrix { black, gain, chroma: [red_v, blue_u, green_u, green_v] } = matrix;
    for (((pixel, &y), &u), &v) in out.as_chunks_mut::<3>().0.iter_mut().zip(y).zip(u).zip(v) {
        let y = (i32::from(y) - black) * gain + (1 << 15);
        let (u, v) = (i32::from(u) - 128, i32::from(v) - 128);
        pixel[0] = ((y + red_v * v) >> 16).clamp(0, 255) as u8;
        pixel[1] = ((y - green_u * u - green_v * v) >> 16).clamp(0, 255) as u8;
        pixel[2] = ((y + blue_u * u) >> 16).clamp(0, 255) as u8;
    }
}
