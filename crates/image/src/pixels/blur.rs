//! Gaussian blur, with the image mirrored about its outermost pixels, as in torchvision and OpenCV.

use bytemuck::{cast_slice, cast_slice_mut};
use headrace_engine::Result;

use super::convolve::{Sample, sum_rows};
use super::{Raster, Scratch};

/// The filter along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Gaussian {
    pub sigma: f64,
    /// The pixels that it takes to each side.
    pub radius: usize,
}

impl Gaussian {
    /// The weights, which sum to one. Outer ones that would be less than `least` are left out.
    fn shares(self, least: f64) -> Vec<f64> {
        let weight = |distance: usize| (-0.5 * (distance as f64 / self.sigma).powi(2)).exp();
        let half: Vec<_> = (1..=self.radius).map(weight).take_while(|&it| it >= least).collect();
        let total = 1.0 + 2.0 * half.iter().sum::<f64>();
        half.iter().rev().chain(&[1.0]).chain(&half).map(|weight| weight / total).collect()
    }
}

/// The position within `len` that one before or after it mirrors.
pub fn mirrored(position: isize, len: usize) -> usize {
    let period = (2 * len - 2).max(1);
    let position = position.rem_euclid(period as isize) as usize;
    position.min(period - position)
}

fn typed<T: Sample>(shares: &[f64]) -> Vec<T::Weight> {
    let mut weights = Vec::with_capacity(shares.len());
    T::push_weights(shares, &mut weights);
    weights
}

/// Writes packed rows. Each is summed from the rows round it, and then from shifts of itself.
pub fn blur<T: Sample>(
    input: &Raster,
    [down, across]: [Gaussian; 2],
    out: &mut [u8],
) -> Result<()> {
    // For bytes, all that is left out comes to a small part of a level.
    let least = if size_of::<T>() == 1 { 1e-3 } else { 1e-9 };
    let (down, across) = (down.shares(least), typed::<T>(&across.shares(least)));
    let (above, beside, inner) = (down.len() / 2, across.len() / 2, typed::<T>(&down));
    let (from, stride): (&[T], _) = (cast_slice(input.bytes()), input.stride / size_of::<T>());
    let (height, width, channels) = (input.height, input.width, input.pixel_size / size_of::<T>());
    let mut scratch = Scratch::new((width + 2 * beside) * input.pixel_size)?;
    let row: &mut [T] = cast_slice_mut(&mut scratch);
    let margins: Vec<_> = (0..beside)
        .chain(beside + width..2 * beside + width)
        .map(|x| (x, beside + mirrored(x as isize - beside as isize, width)))
        .flat_map(|(to, from)| {
            (0..channels).map(move |at| (to * channels + at, from * channels + at))
        })
        .collect();
    for (y, to) in out.chunks_exact_mut(input.row_size()).enumerate() {
        let rows = y.saturating_sub(above)..(y + above + 1).min(height);
        let folded = (rows.len() < down.len()).then(|| {
            let mut shares = vec![0.0; rows.len()];
            for (at, share) in (y as isize - above as isize..).zip(&down) {
                shares[mirrored(at, height) - rows.start] += share;
            }
            typed::<T>(&shares)
        });
        let middle = &mut row[beside * channels..][..width * channels];
        sum_rows::<T>(from, stride, &[rows], folded.as_ref().unwrap_or(&inner), middle);
        margins.iter().for_each(|&(to, from)| row[to] = row[from]);
        let taps = 0..across.len();
        sum_rows::<T>(row, channels, &[taps], &across, cast_slice_mut(to));
    }
    Ok(())
}
