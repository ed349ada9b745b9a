//! Measures of a whole image.

use headrace_engine::simd::multiversion;
use headrace_engine::{DType, Result, Scalar, Tensor};

use crate::channels::LUMA;
use crate::convert::cast_rounding;

/// Folds each channel's items, in many lanes so that it vectorises, and gives each lane's result.
/// Lane `i` belongs to channel `i % channels`.
#[multiversion]
fn fold_lanes<T: Scalar, A: Copy, F: Fn(A, T) -> A>(
    items: &[T],
    channels: usize,
    start: A,
    fold: F,
) -> Vec<A> {
    let mut lanes = vec![start; channels * 256];
    for chunk in items.chunks(lanes.len()) {
        lanes.iter_mut().zip(chunk).for_each(|(lane, &item)| *lane = fold(*lane, item));
    }
    lanes
}

fn by_channel<A: Copy, B: Copy>(
    lanes: Vec<A>,
    channels: usize,
    start: B,
    join: impl Fn(B, A) -> B,
) -> Vec<B> {
    let mut results = vec![start; channels];
    for pixel in lanes.chunks_exact(channels) {
        results.iter_mut().zip(pixel).for_each(|(result, &lane)| *result = join(*result, lane));
    }
    results
}

pub fn means(pixels: &Tensor, channels: usize) -> Result<Vec<f32>> {
    let sums = if pixels.dtype() == DType::U8 && pixels.count() < 1 << 31 {
        let lanes = fold_lanes(pixels.bytes(), channels, 0, |sum, x| sum + u32::from(x));
        by_channel(lanes, channels, 0.0, |sum, lane| sum + f64::from(lane))
    } else {
        let floats = cast_rounding(pixels, DType::F32)?;
        let lanes = fold_lanes(floats.items::<f32>()?, channels, 0.0, |sum, x| sum + f64::from(x));
        by_channel(lanes, channels, 0.0, |sum, lane| sum + lane)
    };
    Ok(sums.iter().map(|sum| (sum / (pixels.count() / channels) as f64) as f32).collect())
}

pub fn mean_grey(pixels: &Tensor, is_rgb: bool) -> Result<f32> {
    let shares: &[f32] = if is_rgb { &LUMA } else { &[1.0] };
    Ok(means(pixels, shares.len())?.iter().zip(shares).map(|(mean, share)| mean * share).sum())
}

pub fn mean_and_deviation(pixels: &Tensor) -> Result<(f32, f32)> {
    let (mean, floats) = (means(pixels, 1)?[0], cast_rounding(pixels, DType::F32)?);
    let square = |sum, x: f32| sum + f64::from((x - mean) * (x - mean));
    let total: f64 = fold_lanes(floats.items()?, 1, 0.0, square).iter().sum();
    Ok((mean, (total / pixels.count() as f64).sqrt() as f32))
}

/// Each channel's lowest and highest value.
pub fn ranges(pixels: &Tensor, channels: usize) -> Result<Vec<(f32, f32)>> {
    fn typed<T: Scalar + Into<f32>>(
        items: &[T],
        channels: usize,
        [least, most]: [T; 2],
    ) -> Vec<(f32, f32)> {
        let (lower, higher) = (|a, b| if b < a { b } else { a }, |a, b| if b > a { b } else { a });
        let lows = by_channel(fold_lanes(items, channels, most, lower), channels, most, lower);
        let highs = by_channel(fold_lanes(items, channels, least, higher), channels, least, higher);
        lows.into_iter().zip(highs).map(|(low, high)| (low.into(), high.into())).collect()
    }
    if pixels.dtype() == DType::U8 {
        return Ok(typed(pixels.bytes(), channels, [0, 255]));
    }
    Ok(typed(cast_rounding(pixels, DType::F32)?.items()?, channels, [f32::MIN, f32::MAX]))
}

/// For each channel, how many items have each level.
pub fn histograms(bytes: &[u8], channels: usize) -> Vec<[usize; 256]> {
    #[inline(always)]
    fn count(bytes: &[u8], counts: &mut [[usize; 256]]) {
        let groups = bytes.chunks_exact(counts.len());
        let rest = groups.remainder();
        let mut add = |group: &[u8]| {
            counts.iter_mut().zip(group).for_each(|(counts, &x)| counts[usize::from(x)] += 1)
        };
        groups.for_each(&mut add);
        add(rest);
    }
    // Neighbours are often equal, so they count in separate histograms and need not wait.
    let mut counts = vec![[0; 256]; if matches!(channels, 1..=3) { 6 } else { channels }];
    if counts.len() == 6 {
        count(bytes, &mut counts[..6])
    } else {
        count(bytes, &mut counts)
    }
    let joined = |channel| {
        let ours = || counts.iter().skip(channel).step_by(channels);
        std::array::from_fn(|level| ours().map(|counts| counts[level]).sum())
    };
    (0..channels).map(joined).collect()
}

/// For each channel, the levels that make its histogram flat, by Pillow's rule.
pub fn equalizing_table(bytes: &[u8], channels: usize) -> Result<Tensor> {
    Tensor::build::<u8>(&[channels, 256], |out| {
        for (counts, table) in histograms(bytes, channels).iter().zip(out.chunks_exact_mut(256)) {
            let brightest = counts.iter().rfind(|&&count| count > 0).unwrap_or(&0);
            let step = (bytes.len() / channels - brightest) / 255;
            let mut darker = step / 2;
            for (level, to) in table.iter_mut().enumerate() {
                *to = darker.checked_div(step).unwrap_or(level).min(255) as u8;
                darker += counts[level];
            }
        }
        Ok(())
    })
}
