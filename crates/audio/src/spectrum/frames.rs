//! Cutting a sound into frames, and transforming them.

use std::cell::RefCell;

use headrace_engine::random::{self, Rng};
use headrace_engine::runtime::check_cancelled;
use headrace_engine::{Error, Result};
use rand::RngExt;
use rand_distr::StandardNormal;
use realfft::RealFftPlanner;
use realfft::num_complex::Complex;
use serde::{Deserialize, Serialize};

use crate::sound::{Samples, Sound};

thread_local! {
    /// It keeps its plans.
    static PLANNER: RefCell<RealFftPlanner<f32>> = RefCell::new(RealFftPlanner::new());
}

/// What lies outside a sound, under NumPy's names.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Edge {
    Constant,
    Reflect,
    Symmetric,
}

impl Edge {
    /// The sample that stands at a position outside the `len` that there are.
    fn source(self, at: isize, len: isize) -> Option<isize> {
        let (period, mirror) = match self {
            Self::Constant => return None,
            Self::Reflect => (2 * len - 2, 2 * len - 2),
            Self::Symmetric => (2 * len, 2 * len - 1),
        };
        let at = at.rem_euclid(period.max(1));
        Some(if at < len { at } else { mirror - at })
    }
}

/// What Kaldi does to each frame before the window.
#[derive(Clone, Copy)]
pub struct Conditioning {
    pub dither: f32,
    pub seed: u64,
    pub removes_mean: bool,
    pub preemphasis: f32,
}

impl Conditioning {
    fn apply(&self, frame: &mut [f32], spare: &mut Vec<f32>, rng: &mut Rng) {
        if self.dither != 0.0 {
            frame.iter_mut().for_each(|x| *x += self.dither * rng.sample::<f32, _>(StandardNormal));
        }
        let mean = if self.removes_mean { sum(frame) / frame.len() as f32 } else { 0.0 };
        spare.clear();
        spare.push(frame[0] - mean);
        spare.extend(frame.iter().map(|x| x - mean));
        for ((out, now), before) in frame.iter_mut().zip(&spare[1..]).zip(&spare[..]) {
            *out = now - self.preemphasis * before;
        }
    }
}

fn sum(items: &[f32]) -> f32 {
    let (groups, rest) = items.as_chunks::<8>();
    let lanes =
        groups.iter().fold(wide::f32x8::ZERO, |sum, &group| sum + wide::f32x8::from_array(group));
    lanes.to_array().iter().chain(rest).sum()
}

pub struct Frames {
    pub count: usize,
    /// The first sample of the first frame.
    pub start: isize,
    pub step: usize,
    /// One weight for each sample of a frame.
    pub window: Vec<f32>,
    pub fft_length: usize,
    /// The zeros ahead of a frame in its transform.
    pub shift: usize,
    pub edge: Edge,
    pub conditioning: Option<Conditioning>,
}

impl Frames {
    pub fn bins(&self) -> usize {
        self.fft_length / 2 + 1
    }

    /// The samples from `start` on, and how many frames hold more than silence.
    fn samples(&self, sound: &Sound) -> Result<(Samples, usize)> {
        let (length, len) = (self.window.len(), sound.len() as isize);
        let before = |end: usize| end.div_ceil(self.step).min(self.count);
        let is_dithered = self.conditioning.is_some_and(|kaldi| kaldi.dither != 0.0);
        let audible = match is_dithered || sound.audible() + length >= sound.len() {
            true => self.count,
            false => before(sound.audible().saturating_add_signed(-self.start)),
        };
        // A mirror may show samples that no frame covers.
        let mut samples =
            sound.samples(self.start, audible.saturating_sub(1) * self.step + 2 * length)?;
        let end = self.start + samples.len() as isize;
        for at in
            (self.start..end.min(0)).chain(len.max(self.start)..end.min(len + length as isize))
        {
            let source =
                self.edge.source(at, len).and_then(|from| usize::try_from(from - self.start).ok());
            samples[(at - self.start) as usize] =
                source.and_then(|from| samples.get(from)).map_or(0.0, |x| *x);
        }
        let last = samples.iter().rposition(|&sample| is_dithered || sample != 0.0);
        Ok((samples, before(last.map_or(0, |last| last + 1)).min(audible)))
    }

    /// Gives `each` the number and the spectrum of the frames of a sound of one channel, but for
    /// the silent ones at its end. It returns how many it gave.
    pub fn transform(
        &self,
        sound: &Sound,
        mut each: impl FnMut(usize, &[Complex<f32>]),
    ) -> Result<usize> {
        let (samples, audible) = self.samples(sound)?;
        let fft = PLANNER.with_borrow_mut(|planner| planner.plan_fft_forward(self.fft_length));
        let (mut input, mut spectrum) = (fft.make_input_vec(), fft.make_output_vec());
        let (mut scratch, mut spare) = (fft.make_scratch_vec(), Vec::new());
        let mut rng = random::rng(self.conditioning.map_or(0, |kaldi| kaldi.seed));
        for number in 0..audible {
            if number % 1024 == 0 {
                check_cancelled()?;
            }
            let samples = &samples[number * self.step..][..self.window.len()];
            // The transform overwrites its input.
            let (before, rest) = input.split_at_mut(self.shift);
            let (frame, after) = rest.split_at_mut(samples.len());
            before.fill(0.0);
            after.fill(0.0);
            frame.copy_from_slice(samples);
            if let Some(kaldi) = &self.conditioning {
                kaldi.apply(frame, &mut spare, &mut rng);
            }
            frame.iter_mut().zip(&self.window).for_each(|(sample, weight)| *sample *= weight);
            fft.process_with_scratch(&mut input, &mut spectrum, &mut scratch)
                .map_err(Error::internal)?;
            each(number, &spectrum);
        }
        Ok(audible)
    }
}
