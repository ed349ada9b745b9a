//! Changing a sound's rate, with Rubato.

use std::cell::RefCell;

use headrace_engine::runtime::activity;
use headrace_engine::{Error, Lazy, Result};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler, WindowFunction};

use crate::sound::{Signal, Sound};

/// The filter's least length, in samples of the lower rate. It then passes 91% of the band, and
/// stops all that would alias, as soxr's high quality does.
const TAPS: usize = 320;
/// How many resamplers each thread keeps, as they take longer to build than a short sound takes.
const KEPT: usize = 8;

/// A block's samples before and after, and the channels.
type Sizes = (usize, usize, usize);

thread_local! {
    static RECENT: RefCell<Vec<(Sizes, Fft<f32>)>> = const { RefCell::new(Vec::new()) };
}

struct Resampled {
    sound: Sound,
    /// A block's samples before and after. Both are even, so that the delay is a whole sample.
    from: usize,
    to: usize,
}

pub fn resample(sound: Sound, from: u32, to: u32) -> Sound {
    let mut sound = stretch(sound, from, to);
    sound.rate = Some(to);
    sound
}

/// `sound` with `to` samples for every `from`. Its stated rate is left as it is.
pub fn stretch(sound: Sound, from: u32, to: u32) -> Sound {
    if from == to {
        return sound;
    }
    let (mut common, mut rest) = (from as usize, to as usize);
    while rest > 0 {
        (common, rest) = (rest, common % rest);
    }
    let (from, to) = (from as usize / common, to as usize / common);
    let times = TAPS.div_ceil(from.min(to)).next_multiple_of(2);
    let len = sound.len().saturating_mul(to).div_ceil(from);
    sound.like(Resampled { sound: sound.clone(), from: from * times, to: to * times }, len)
}

fn with_resampler(sizes: Sizes, work: impl FnOnce(&mut Fft<f32>) -> Result<()>) -> Result<()> {
    RECENT.with_borrow_mut(|recent| {
        let (from, to, channels) = sizes;
        let window = WindowFunction::BlackmanHarris2;
        let mut resampler = match recent.iter().position(|(known, _)| *known == sizes) {
            Some(at) => recent.remove(at).1,
            None => Fft::new_custom(from, to, from, 1, channels, window, FixedSync::Both)
                .map_err(Error::internal)?,
        };
        resampler.reset();
        let done = work(&mut resampler);
        recent.insert(0, (sizes, resampler));
        recent.truncate(KEPT);
        done
    })
}

impl Signal for Resampled {
    /// Blocks lie at fixed places, so a part has the same bits as that part of the whole.
    fn read(&self, start: usize, mut out: &mut [f32]) -> Result<()> {
        let (&Self { from, to, .. }, channels) = (self, self.sound.channels());
        // The filter delays by half a block, and each block needs the one before it.
        let start = start + to / 2;
        let (first, end) = (start / to, (start + out.len() / channels).div_ceil(to));
        let samples = self
            .sound
            .samples((first * from) as isize - from as isize, (end - first + 1) * from)?;
        let _span = activity::span("resample");
        let (mut made, mut unwanted) = (vec![0.0; to * channels], (to + start % to) * channels);
        with_resampler((from, to, channels), |resampler| {
            for block in samples.chunks_exact(from * channels) {
                let block =
                    InterleavedSlice::new(block, channels, from).map_err(Error::internal)?;
                let mut room =
                    InterleavedSlice::new_mut(&mut made, channels, to).map_err(Error::internal)?;
                resampler.process_into_buffer(&block, &mut room, None).map_err(Error::internal)?;
                let wanted = &made[unwanted.min(made.len())..];
                unwanted = unwanted.saturating_sub(made.len());
                let count = wanted.len().min(out.len());
                let (part, rest) = std::mem::take(&mut out).split_at_mut(count);
                part.copy_from_slice(&wanted[..count]);
                out = rest;
            }
            Ok(())
        })
    }

    fn held_bytes(&self) -> usize {
        self.sound.held_bytes()
    }

    fn stages(&self) -> Vec<String> {
        self.sound.stages_and("resample")
    }
}
