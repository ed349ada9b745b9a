//! Mel bands. They are summed for eight frames at once, with a frame in each lane.

use headrace_engine::{Error, Result};
use serde::{Deserialize, Serialize};
use wide::f32x8;

use super::Frames;
use crate::sound::Sound;

const LANES: usize = 8;

/// Whose triangles to use.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Filters {
    /// HTK's scale, with sides that are straight in mels. Kaldi's are the same.
    Tensorflow,
    /// HTK's scale, with sides that are straight in hertz.
    Torchaudio,
    /// Slaney's scale, with sides that are straight in hertz, and equal areas.
    Librosa,
}

impl Filters {
    fn mels(self, hertz: f64) -> f64 {
        match self {
            Self::Librosa if hertz < 1000.0 => hertz * 0.015,
            Self::Librosa => 15.0 + 27.0 * (hertz / 1000.0).log(6.4),
            _ => (hertz / 700.0).ln_1p(),
        }
    }

    fn hertz(self, mels: f64) -> f64 {
        match self {
            Self::Librosa if mels < 15.0 => mels / 0.015,
            Self::Librosa => 1000.0 * 6.4f64.powf((mels - 15.0) / 27.0),
            _ => 700.0 * mels.exp_m1(),
        }
    }
}

/// What is made of a band's sum.
#[derive(Clone, Copy)]
pub enum Levels {
    Linear,
    /// The natural logarithm, after `offset` is added and the result raised to `floor`.
    Log {
        offset: f32,
        floor: f32,
    },
}

impl Levels {
    fn of(self, sums: f32x8) -> f32x8 {
        match self {
            Self::Linear => sums,
            Self::Log { offset, floor } => f32x8::splat(floor).fast_max(sums + offset).ln(),
        }
    }

    pub fn of_silence(self) -> f32 {
        self.of(f32x8::ZERO).to_array()[0]
    }
}

/// How far apart the results of neighbouring frames are, and those of neighbouring bands.
#[derive(Clone, Copy)]
pub struct Strides {
    pub frame: usize,
    pub band: usize,
}

/// For each band, its first bin and the weights from there.
pub struct Bank(Vec<(usize, Vec<f32>)>);

impl Bank {
    pub fn new(
        filters: Filters,
        bands: usize,
        (lower, upper): (f64, f64),
        rate: u32,
        fft_length: usize,
    ) -> Result<Self> {
        let nyquist = f64::from(rate) / 2.0;
        if !(0.0 <= lower && lower < upper && upper <= nyquist) {
            return Err(Error::data(format!(
                "the bands from {lower} to {upper} Hz do not lie within the sound's 0 to {nyquist}"
            )));
        }
        let is_in_mels = filters == Filters::Tensorflow;
        let (lower, upper) = (filters.mels(lower), filters.mels(upper));
        let edge = |at: usize| lower + (upper - lower) * at as f64 / (bands + 1) as f64;
        let edges =
            (0..bands + 2).map(|at| if is_in_mels { edge(at) } else { filters.hertz(edge(at)) });
        // Only librosa knows that the last bin of an odd length is below half the rate.
        let top = if filters == Filters::Librosa {
            fft_length as f64 / 2.0
        } else {
            (fft_length / 2) as f64
        };
        let bins = (0..=fft_length / 2).map(|bin| nyquist * bin as f64 / top);
        let bins: Vec<_> =
            bins.map(|hertz| if is_in_mels { filters.mels(hertz) } else { hertz }).collect();
        let band = |edges: &[f64]| {
            let (left, peak, right) = (edges[0], edges[1], edges[2]);
            let height = if filters == Filters::Librosa { 2.0 / (right - left) } else { 1.0 };
            let weight =
                |at: &f64| ((at - left) / (peak - left)).min((right - at) / (right - peak));
            let first = bins.partition_point(|&at| at <= left);
            let within = bins[first..].iter().take_while(|&&at| at < right);
            (first, within.map(|at| (height * weight(at)) as f32).collect())
        };
        Ok(Self(edges.collect::<Vec<_>>().windows(3).map(band).collect()))
    }

    pub fn bands(&self) -> usize {
        self.0.len()
    }

    /// Writes the levels of the frames that [`Frames::transform`] gives, and returns their number.
    pub fn write(
        &self,
        (frames, sound): (&Frames, &Sound),
        power: f32,
        levels: Levels,
        out: &mut [f32],
        strides: Strides,
    ) -> Result<usize> {
        let mut flush = |first: usize, count: usize, squares: &mut [[f32; LANES]]| {
            if power != 2.0 {
                let raise = |x: f32x8| {
                    if power == 1.0 {
                        x.sqrt().to_array()
                    } else {
                        x.to_array().map(|x| x.powf(power / 2.0))
                    }
                };
                squares.iter_mut().for_each(|bin| *bin = raise(f32x8::from_array(*bin)));
            }
            for (band, (start, weights)) in self.0.iter().enumerate() {
                let terms = weights.iter().zip(&squares[*start..]);
                let sums = terms.fold(f32x8::ZERO, |sum, (&weight, &bin)| {
                    sum + f32x8::from_array(bin) * weight
                });
                let (levels, out) = (
                    levels.of(sums).to_array(),
                    &mut out[band * strides.band + first * strides.frame..],
                );
                match (strides.frame, count) {
                    (1, LANES) => out[..LANES].copy_from_slice(&levels),
                    _ => (0..count).for_each(|lane| out[lane * strides.frame] = levels[lane]),
                }
            }
        };
        let mut squares = vec![[0.0; LANES]; frames.bins()];
        let count = frames.transform(sound, |number, spectrum| {
            let lane = number % LANES;
            squares.iter_mut().zip(spectrum).for_each(|(bin, value)| bin[lane] = value.norm_sqr());
            if lane == LANES - 1 {
                flush(number - lane, LANES, &mut squares);
            }
        })?;
        if let rest @ 1.. = count % LANES {
            flush(count - rest, rest, &mut squares);
        }
        Ok(count)
    }

    /// Writes all the frames, one after the other.
    pub fn write_frames(
        &self,
        source: (&Frames, &Sound),
        power: f32,
        levels: Levels,
        out: &mut [f32],
    ) -> Result<()> {
        let count =
            self.write(source, power, levels, out, Strides { frame: self.bands(), band: 1 })?;
        out[count * self.bands()..].fill(levels.of_silence());
        Ok(())
    }
}
