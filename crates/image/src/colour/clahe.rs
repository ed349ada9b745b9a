//! Contrast-limited adaptive histogram equalisation, as in OpenCV.

use headrace_engine::simd::multiversion;
use headrace_engine::{DType, Lazy, Result, Scalar, Tensor};
use num_traits::AsPrimitive;

use super::lightness::Lab;
use crate::convert::convert;
use crate::geometry::Size;
use crate::lazy::Image;
use crate::pixels::blur::mirrored;

#[derive(Clone, Copy, Debug)]
pub struct Tiles {
    /// How many there are, down and across.
    pub grid: Size,
    /// The most that a level may count, as a multiple of the mean. Zero is no limit.
    pub clip_limit: f64,
}

/// Takes a grey or RGB image. All but grey ones of 16 bits are equalised at 256 levels.
pub fn clahe(image: Image, tiles: Tiles) -> Result<Image> {
    let (dtype, size) = (image.dtype(), image.size());
    if (dtype, image.channels()) == (DType::U16, 1) {
        return Image::of(&tiles.equalize::<u16>(&image.into_tensor()?, size)?.into());
    }
    let bytes = Image::of(&convert(&image.into(), DType::U8)?)?;
    let equalized = if bytes.channels() == 1 {
        tiles.equalize::<u8>(&bytes.into_tensor()?, size)?
    } else {
        let lab = Lab::of(&bytes.into_tensor()?)?;
        lab.to_rgb(&tiles.equalize::<u8>(&lab.lightness, size)?)?
    };
    Image::of(&convert(&equalized.into(), dtype)?)
}

trait Level: Scalar + Into<usize> + Into<f32> {
    fn from_whole(whole: u32) -> Self;
}

impl<T: Scalar + Into<usize> + Into<f32> + 'static> Level for T
where
    u32: AsPrimitive<T>,
{
    #[inline(always)]
    fn from_whole(whole: u32) -> Self {
        whole.as_()
    }
}

/// Adding 2^23 leaves a small number's nearest integer in the low bits, with ties to even.
#[inline(always)]
fn nearest<T: Level>(value: f32) -> T {
    T::from_whole((value + 8388608.0).to_bits())
}

/// For a position, the tiles whose centres are to its sides, and how far it is towards the second.
fn between(position: usize, side: usize, count: usize) -> (usize, usize, f32) {
    let place = position as f32 * (1.0 / side as f32) - 0.5;
    let first = place.floor();
    ((first as usize).min(count - 1), ((first + 1.0) as usize).min(count - 1), place - first)
}

impl Tiles {
    fn equalize<T: Level>(self, plane: &Tensor, (height, width): Size) -> Result<Tensor> {
        let (items, levels, (rows, columns)) =
            (plane.items::<T>()?, 1 << (8 * size_of::<T>()), self.grid);
        // Unless the grid divides both sides, OpenCV extends both, even the one that it divides.
        let extra = usize::from(height % rows != 0 || width % columns != 0);
        let tile = (height / rows + extra, width / columns + extra);
        let mut counts = vec![0; levels];
        let tables = Tensor::build::<T>(&[rows, columns, levels], |out| {
            for (index, table) in out.chunks_exact_mut(levels).enumerate() {
                counts.fill(0);
                let (top, left) = (index / columns * tile.0, index % columns * tile.1);
                for y in top..top + tile.0 {
                    let row = &items[mirrored(y as isize, height) * width..][..width];
                    let mut count = |item: T| counts[Into::<usize>::into(item)] += 1;
                    let inside = left.min(width)..width.min(left + tile.1);
                    row[inside].iter().for_each(|&item| count(item));
                    (width.max(left)..left + tile.1)
                        .for_each(|x| count(row[mirrored(x as isize, width)]));
                }
                self.flatten(&mut counts, tile.0 * tile.1, table);
            }
            Ok(())
        })?;
        let across: Vec<_> = (0..width).map(|x| between(x, tile.1, columns)).collect();
        let shares: Vec<_> = across.iter().map(|it| it.2).collect();
        let starts: Vec<_> = across.iter().map(|it| [it.0 * levels, it.1 * levels]).collect();
        let (tables, len) = (tables.items::<T>()?, columns * levels);
        let mut corners = vec![[items[0]; 4]; width];
        Tensor::build::<T>(plane.shape(), |out| {
            for (y, (to, from)) in
                out.chunks_exact_mut(width).zip(items.chunks_exact(width)).enumerate()
            {
                let (upper, lower, down) = between(y, tile.0, rows);
                let (upper, lower) = (&tables[upper * len..][..len], &tables[lower * len..][..len]);
                for ((to, &item), [left, right]) in corners.iter_mut().zip(from).zip(&starts) {
                    let level: usize = item.into();
                    let (left, right) = (left + level, right + level);
                    *to = [upper[left], upper[right], lower[left], lower[right]];
                }
                blend(&corners, &shares, down, to);
            }
            Ok(())
        })
    }

    /// Clips the histogram, spreads what was cut off over all levels, and writes its running total.
    fn flatten<T: Level>(self, counts: &mut [u32], pixels: usize, table: &mut [T]) {
        let levels = counts.len();
        if self.clip_limit > 0.0 {
            let limit = ((self.clip_limit * pixels as f64 / levels as f64) as u32).max(1);
            let excess =
                counts.iter().map(|count| count.saturating_sub(limit)).sum::<u32>() as usize;
            counts
                .iter_mut()
                .for_each(|count| *count = limit.min(*count) + (excess / levels) as u32);
            let rest = excess % levels;
            counts
                .iter_mut()
                .step_by(levels / rest.max(1))
                .take(rest)
                .for_each(|count| *count += 1);
        }
        let (scale, mut total) = ((levels - 1) as f32 / pixels as f32, 0);
        for (to, count) in table.iter_mut().zip(counts) {
            total += *count;
            *to = nearest(total as f32 * scale);
        }
    }
}

#[multiversion]
fn blend<T: Level>(corners: &[[T; 4]], across: &[f32], down: f32, to: &mut [T]) {
    for ((to, corners), &across) in to.iter_mut().zip(corners).zip(across) {
        let level = |corner: usize| Into::<f32>::into(corners[corner]);
        let along = |left: usize| level(left) * (1.0 - across) + level(left + 1) * across;
        *to = nearest(along(0) * (1.0 - down) + along(2) * down);
    }
}
