//! Affine and perspective maps as in Pillow, which works in `f64` and drops the fraction.

use std::array::from_fn;

use bytemuck::pod_read_unaligned;
use headrace_engine::Result;
use headrace_engine::simd::multiversion;

use super::{Picture, Size, require};
use crate::pixels::Raster;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    Nearest,
    Bilinear,
    Bicubic,
}

/// Pixels that are worked on together, so that each stage is a loop that vectorises.
const RUN: usize = 32;
/// How far a filter reaches past the image.
const FRAME: usize = 2;

impl Picture {
    /// `map` takes the result's `(x, y)` to `(a x + b y + c, d x + e y + f)` in this picture. With
    /// eight numbers, both are divided by `g x + h y + 1`. `fill` is a pixel.
    pub fn warp(&self, size: Size, map: &[f64], how: Interpolation, fill: &[u8]) -> Result<Self> {
        require(matches!(map.len(), 6 | 8), "6 or 8 numbers")?;
        require(map.iter().all(|x| x.is_finite()), "finite numbers")?;
        require(fill.len() == self.channels(), "a fill for each channel")?;
        let input = self.0.render()?;
        require(input.height.max(input.width) < 1 << 15, "sides below 32,768")?;
        self.build(size, |out| {
            if how == Interpolation::Nearest {
                return match fill.len() {
                    1 => nearest::<1>(&input, size, map, fill, out),
                    _ => nearest::<3>(&input, size, map, fill, out),
                };
            }
            let warp = Warp {
                framed: framed(&input)?,
                size: input.size(),
                map: from_fn(|i| map.get(i).copied().unwrap_or(0.0)),
                fill,
            };
            interpolate(&warp, how, size.1, out);
            Ok(())
        })
    }
}

/// Pillow finds the nearest pixel in a different way for each kind of map.
fn nearest<const C: usize>(
    input: &Raster,
    (height, width): Size,
    map: &[f64],
    fill: &[u8],
    out: &mut [u8],
) -> Result<()> {
    let (from, fill): (_, [u8; C]) = (input.bytes(), from_fn(|i| fill[i]));
    let pixel = |x: i64, y: i64| {
        let inside = (x as usize) < input.width && (y as usize) < input.height;
        if inside {
            from_fn(|i| from[y as usize * input.stride + x as usize * C + i])
        } else {
            fill
        }
    };
    let whole = |place: f64| if place < 0.0 { -1 } else { place as i64 };
    let mut write = |place: &dyn Fn(usize, &mut [[u8; C]])| {
        let rows = out.as_chunks_mut::<C>().0.chunks_exact_mut(width);
        rows.enumerate().for_each(|(y, row)| place(y, row));
    };
    match *map {
        [a, 0.0, c, 0.0, e, f] => {
            let places = |start: f64, step: f64, count| -> Vec<i64> {
                let all = std::iter::successors(Some(start + step * 0.5), |at| Some(at + step));
                all.take(count).map(whole).collect()
            };
            let (columns, rows) = (places(c, a, width), places(f, e, height));
            write(&|y, row| {
                row.iter_mut().zip(&columns).for_each(|(to, &x)| *to = pixel(x, rows[y]))
            });
        }
        [a, b, c, d, e, f] => {
            let fits = |(x, y): (usize, usize)| {
                let (x, y) = (x as f64, y as f64);
                (x * a + y * b + c).abs().max((x * d + y * e + f).abs()) < 16384.0
            };
            let corners = [(0, 0), (width, 0), (0, height), (width, height)];
            require(corners.into_iter().all(fits), "a map that stays near the image")?;
            let [a, b, c, d, e, f] = [a, b, c + a * 0.5 + b * 0.5, d, e, f + d * 0.5 + e * 0.5]
                .map(|number| (number * 65536.0 + 0.5).floor() as i64);
            write(&|y, row| {
                let (left, top) = (c + y as i64 * b, f + y as i64 * e);
                for (x, to) in (0..).zip(row) {
                    *to = pixel((left + x * a) >> 16, (top + x * d) >> 16);
                }
            });
        }
        _ => write(&|y, row| {
            let map = from_fn(|i| map[i]);
            for (x, to) in (0..).zip(row) {
                let (x, y) = place::<true>(&map, x, y as i32);
                *to = pixel(whole(x), whole(y));
            }
        }),
    }
    Ok(())
}

/// Where the centre of the result's pixel lies in the input.
#[inline(always)]
fn place<const DIVIDES: bool>(&[a, b, c, d, e, f, g, h]: &[f64; 8], x: i32, y: i32) -> (f64, f64) {
    let (x, y) = (f64::from(x) + 0.5, f64::from(y) + 0.5);
    let depth = if DIVIDES { g * x + h * y + 1.0 } else { 1.0 };
    ((a * x + b * y + c) / depth, (d * x + e * y + f) / depth)
}

/// The image with its edges repeated, and a spare pixel after each row for loads that overshoot.
fn framed(input: &Raster) -> Result<Raster> {
    let (size, width) = (input.pixel_size, input.width + 2 * FRAME + 1);
    Raster::build((input.height + 2 * FRAME, width), size, |out| {
        for (y, to) in out.chunks_exact_mut(width * size).enumerate() {
            let from = input.row(y.saturating_sub(FRAME).min(input.height - 1));
            let (before, rest) = to.split_at_mut(FRAME * size);
            let (middle, after) = rest.split_at_mut(from.len());
            middle.copy_from_slice(from);
            for (side, edge) in [(before, &from[..size]), (after, &from[from.len() - size..])] {
                side.chunks_exact_mut(size).for_each(|to| to.copy_from_slice(edge));
            }
        }
        Ok(())
    })
}

struct Warp<'a> {
    framed: Raster,
    size: Size,
    map: [f64; 8],
    fill: &'a [u8],
}

/// For each pixel of a run, the input pixel at or before it, and how far it is towards the next.
struct Places {
    inside: [bool; RUN],
    offsets: [usize; RUN],
    across: [f64; RUN],
    down: [f64; RUN],
}

impl Places {
    #[inline(always)]
    fn new<const DIVIDES: bool>(warp: &Warp<'_>, first: usize, y: usize) -> Self {
        let (height, width) = (warp.size.0 as f64, warp.size.1 as f64);
        let (inside, offsets) = ([false; RUN], [0; RUN]);
        let mut places = Self { inside, offsets, across: [0.0; RUN], down: [0.0; RUN] };
        for i in 0..RUN {
            let (x, y) = place::<DIVIDES>(&warp.map, (first + i) as i32, y as i32);
            let inside = (x >= 0.0) & (x < width) & (y >= 0.0) & (y < height);
            let split = |place: f64| {
                let place = if inside { place - 0.5 } else { 0.0 };
                // SAFETY: a place inside the image is from -0.5 to 2^15.
                let whole = unsafe { place.floor().to_int_unchecked::<i32>() };
                ((whole + FRAME as i32) as u32 as usize, place - place.floor())
            };
            let ((column, across), (row, down)) = (split(x), split(y));
            places.offsets[i] = row * warp.framed.stride + column * warp.framed.pixel_size;
            (places.inside[i], places.across[i], places.down[i]) = (inside, across, down);
        }
        places
    }

    /// Filters each channel along one row of the input, `shift` bytes on from each place.
    #[inline(always)]
    fn along<const C: usize, const TAPS: usize>(
        &self,
        from: &[u8],
        shift: usize,
    ) -> [[f64; RUN]; C] {
        // The taps' bytes are loaded as words, and taken apart in vectors.
        let (mut words, count) = ([[0u32; RUN]; 3], (TAPS * C).div_ceil(4));
        for i in 0..RUN {
            let bytes = &from[self.offsets[i].wrapping_add(shift)..][..4 * count];
            for (word, words) in words[..count].iter_mut().enumerate() {
                words[i] = u32::from_le(pod_read_unaligned(&bytes[4 * word..][..4]));
            }
        }
        let mut levels = [[0.0; RUN]; C];
        for (channel, levels) in levels.iter_mut().enumerate() {
            for i in 0..RUN {
                let tap = |tap: usize| {
                    let at = tap * C + channel;
                    (words[at / 4][i] >> (at % 4 * 8) & 255) as i32
                };
                levels[i] = mix::<_, TAPS>(tap, self.across[i]);
            }
        }
        levels
    }
}

/// The value at `share` of the way between the middle two of 2 or 4 taps.
#[inline(always)]
fn mix<T, const TAPS: usize>(tap: impl Fn(usize) -> T, share: f64) -> f64
where
    T: Copy + Into<f64> + std::ops::Add<Output = T> + std::ops::Sub<Output = T>,
{
    let (a, b) = (tap(0), tap(1));
    if TAPS == 2 {
        return a.into() + (b - a).into() * share;
    }
    let (c, d) = (tap(2), tap(3));
    let (slope, bend, twist) = (c - a, (a - b) + (a - b) + c - d, b - a - c + d);
    b.into() + share * (slope.into() + share * (bend.into() + share * twist.into()))
}

#[inline(always)]
fn write_run<const C: usize, const TAPS: usize>(warp: &Warp<'_>, places: &Places, to: &mut [u8]) {
    let (from, stride, before) = (warp.framed.bytes(), warp.framed.stride, TAPS / 2 - 1);
    // A map that moves pixels only along their rows needs just one row.
    let on_row = places.down.iter().fold(true, |all, &share| all & (share == 0.0));
    let mut rows = [[[0.0; RUN]; C]; TAPS];
    for (row, levels) in rows.iter_mut().enumerate() {
        if row == before || !on_row {
            let shift = (row * stride).wrapping_sub(before * (stride + C));
            *levels = places.along::<C, TAPS>(from, shift);
        }
    }
    let (mut pixels, fill): (_, [u8; C]) = ([[0; C]; RUN], from_fn(|i| warp.fill[i]));
    for (i, pixel) in pixels.iter_mut().enumerate() {
        for (channel, to) in pixel.iter_mut().enumerate() {
            let level = mix::<_, TAPS>(|row| rows[row][channel][i], places.down[i]);
            // SAFETY: a few bytes mixed in shares from 0 to 1 are far within the range of `i32`.
            let level = unsafe { level.to_int_unchecked::<i32>() }.clamp(0, 255) as u8;
            *to = if places.inside[i] { level } else { fill[channel] };
        }
    }
    to.copy_from_slice(&pixels.as_flattened()[..to.len()]);
}

#[multiversion]
fn interpolate(warp: &Warp<'_>, how: Interpolation, width: usize, out: &mut [u8]) {
    let size = warp.fill.len();
    for (y, row) in out.chunks_exact_mut(width * size).enumerate() {
        for (first, to) in (0..).step_by(RUN).zip(row.chunks_mut(RUN * size)) {
            let places = match warp.map {
                [.., 0.0, 0.0] => Places::new::<false>(warp, first, y),
                _ => Places::new::<true>(warp, first, y),
            };
            match (size, how) {
                (1, Interpolation::Bicubic) => write_run::<1, 4>(warp, &places, to),
                (1, _) => write_run::<1, 2>(warp, &places, to),
                (_, Interpolation::Bicubic) => write_run::<3, 4>(warp, &places, to),
                _ => write_run::<3, 2>(warp, &places, to),
            }
        }
    }
}
