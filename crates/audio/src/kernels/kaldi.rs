//! Kaldi's log mel filter banks.

use headrace_engine::{Call, Kernel, Result, Spec, Value, input, parameters};
use rand::RngExt;

use super::arguments::{BANDS, FRAME_LENGTHS, USUAL_RATE, floats, rate_of, require};
use crate::computed::computed;
use crate::sound::Sound;
use crate::spectrum::{Bank, Conditioning, Edge, Filters, Frames, Levels, Window};

parameters! {
    pub struct Fbank as "fbank" {
        sample_frequency: Option<f64> = None,
        num_mel_bins: usize = 23,
        frame_length: f64 = 25.0,
        frame_shift: f64 = 10.0,
        low_freq: f64 = 20.0,
        high_freq: f64 = 0.0,
        dither: f64 = 0.0,
        preemphasis_coefficient: f64 = 0.97,
        remove_dc_offset: bool = true,
        window_type: Window = Window::Povey,
        round_to_power_of_two: bool = true,
        snip_edges: bool = true,
        seed: Option<u64> = None,
    }
}

impl Fbank {
    fn frames(&self, samples: usize, rate: u32, seed: u64) -> Result<Frames> {
        let in_samples = |milliseconds: f64| (f64::from(rate) * milliseconds / 1000.0) as usize;
        let (length, step) = (in_samples(self.frame_length), in_samples(self.frame_shift));
        require("frame_length, in samples,", length, FRAME_LENGTHS)?;
        require("frame_shift, in samples,", step, 1..=*FRAME_LENGTHS.end())?;
        let (count, start) = match self.snip_edges {
            true => (samples.checked_sub(length).map_or(0, |spare| 1 + spare / step), 0),
            false => ((samples + step / 2) / step, (step / 2) as isize - (length / 2) as isize),
        };
        Ok(Frames {
            count,
            start,
            step,
            window: self.window_type.weights(length, length - 1),
            fft_length: if self.round_to_power_of_two {
                length.next_power_of_two()
            } else {
                length
            },
            shift: 0,
            edge: if self.snip_edges { Edge::Constant } else { Edge::Symmetric },
            conditioning: Some(Conditioning {
                dither: self.dither as f32,
                seed,
                removes_mean: self.remove_dc_offset,
                preemphasis: self.preemphasis_coefficient as f32,
            }),
        })
    }
}

impl Kernel for Fbank {
    fn prepare(&mut self) -> Result<()> {
        require("num_mel_bins", self.num_mel_bins, BANDS)?;
        require("dither", self.dither, 0.0..=1e9)?;
        require("preemphasis_coefficient", self.preemphasis_coefficient, 0.0..=1.0)
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let sound = Sound::of(input(inputs, 0)?)?.with_channels(1)?;
        let stated = self.sample_frequency.map(|rate| rate.round() as u32);
        let rate = rate_of(&sound, "sample_frequency", stated)?.unwrap_or(USUAL_RATE);
        let seed = if self.dither > 0.0 { call.rng("fbank", self.seed).random() } else { 0 };
        let frames = self.frames(sound.len(), rate, seed)?;
        let upper = self.high_freq + if self.high_freq > 0.0 { 0.0 } else { f64::from(rate) / 2.0 };
        let (bands, edges) = (self.num_mel_bins, (self.low_freq, upper));
        let bank = Bank::new(Filters::Tensorflow, bands, edges, rate, frames.fft_length)?;
        let levels = Levels::Log { offset: 0.0, floor: f32::EPSILON };
        Ok(computed("fbank", sound, &[frames.count, bands], move |sound, out| {
            bank.write_frames((&frames, sound), 2.0, levels, out)
        }))
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        floats(vec![None, Some(self.num_mel_bins)])
    }
}
