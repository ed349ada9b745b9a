//! Spectra as `tf.signal` defines them, or with `center` as PyTorch and librosa do.

use std::f64::consts::PI;

use headrace_engine::{Call, Kernel, Result, Spec, Value, input, parameters};

use super::arguments::{BANDS, FRAME_LENGTHS, USUAL_RATE, floats, length_of, rate_of, require};
use crate::computed::computed;
use crate::sound::{Samples, Sound};
use crate::spectrum::{Bank, Edge, Filters, Frames, Levels, Window};

parameters! {
    pub struct Stft as "stft" {
        frame_length: usize = 400,
        frame_step: usize = 160,
        fft_length: Option<usize> = None,
        window: Window = Window::Hann,
        pad_end: bool = false,
        center: bool = false,
        pad_mode: Edge = Edge::Reflect,
        power: Option<f32> = Some(1.0),
    }
}

impl Stft {
    fn fft_length(&self) -> usize {
        self.fft_length.unwrap_or(self.frame_length.next_power_of_two())
    }

    fn count(&self, samples: usize) -> usize {
        let within = |samples: usize, length| {
            samples.checked_sub(length).map_or(0, |spare| 1 + spare / self.frame_step)
        };
        match (self.center, self.pad_end) {
            (true, _) => within(samples + self.fft_length() / 2 * 2, self.fft_length()),
            (_, true) => samples.div_ceil(self.frame_step),
            _ => within(samples, self.frame_length),
        }
    }

    fn frames(&self, sound: &Sound) -> Frames {
        let (length, fft_length) = (self.frame_length, self.fft_length());
        let shift = if self.center { (fft_length - length) / 2 } else { 0 };
        // TensorFlow's window of an odd length is symmetric.
        let period = if self.center { length } else { length - length % 2 };
        Frames {
            count: self.count(sound.len()),
            start: if self.center { shift as isize - (fft_length / 2) as isize } else { 0 },
            step: self.frame_step,
            window: self.window.weights(length, period),
            fft_length,
            shift,
            edge: if self.center { self.pad_mode } else { Edge::Constant },
            conditioning: None,
        }
    }

    fn spec_of(&self, inputs: &[Spec], width: usize) -> Spec {
        floats(vec![length_of(inputs).map(|samples| self.count(samples)), Some(width)])
    }
}

impl Kernel for Stft {
    fn prepare(&mut self) -> Result<()> {
        require("frame_length", self.frame_length, FRAME_LENGTHS)?;
        require("frame_step", self.frame_step, 1..=*FRAME_LENGTHS.end())?;
        require("fft_length", self.fft_length, self.frame_length..=*FRAME_LENGTHS.end())?;
        require("power", self.power, 0.01..=8.0)
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let sound = Sound::of(input(inputs, 0)?)?.with_channels(1)?;
        let (frames, power) = (self.frames(&sound), self.power);
        let shape = [frames.count, frames.bins(), 2];
        let shape = &shape[..if power.is_some() { 2 } else { 3 }];
        let width: usize = shape[1..].iter().product();
        Ok(computed("stft", sound, shape, move |sound, out| {
            let count = frames.transform(sound, |number, spectrum| {
                let row = &mut out[number * width..][..width];
                let Some(power) = power else {
                    let pairs = row.as_chunks_mut().0.iter_mut().zip(spectrum);
                    return pairs.for_each(|(out, value)| *out = [value.re, value.im]);
                };
                row.iter_mut().zip(spectrum).for_each(|(out, value)| *out = value.norm_sqr());
                match power {
                    2.0 => {}
                    1.0 => row.iter_mut().for_each(|square| *square = square.sqrt()),
                    _ => row.iter_mut().for_each(|square| *square = square.powf(power / 2.0)),
                }
            })?;
            out[count * width..].fill(0.0);
            Ok(())
        }))
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let parts = |dims: &mut Vec<_>| dims.extend(self.power.is_none().then_some(Some(2)));
        self.spec_of(inputs, self.fft_length() / 2 + 1).map_dims(&parts)
    }
}

/// Declares a kernel whose first parameters say how to cut frames and lay out mel bands.
macro_rules! mel_parameters {
    (pub struct $name:ident as $registered:literal { $($own:tt)* }) => {
        parameters! {
            pub struct $name as $registered {
                sample_rate: Option<u32> = None,
                frame_length: usize = 400,
                frame_step: usize = 160,
                fft_length: Option<usize> = None,
                num_mel_bins: usize = 80,
                lower_edge_hertz: f64 = 0.0,
                upper_edge_hertz: Option<f64> = None,
                $($own)*
            }
        }
    };
}

mel_parameters! {
    pub struct MelSpectrogram as "mel_spectrogram" {
        window: Window = Window::Hann,
        pad_end: bool = false,
        center: bool = false,
        pad_mode: Edge = Edge::Reflect,
        power: f32 = 1.0,
        filters: Filters = Filters::Tensorflow,
        log_offset: Option<f64> = None,
    }
}

impl MelSpectrogram {
    fn stft(&self) -> Stft {
        let Self {
            frame_length, frame_step, fft_length, window, pad_end, center, pad_mode, ..
        } = *self;
        let power = Some(self.power);
        Stft { frame_length, frame_step, fft_length, window, pad_end, center, pad_mode, power }
    }

    fn plan(&self, inputs: &[Value]) -> Result<(Sound, Frames, Bank)> {
        let sound = Sound::of(input(inputs, 0)?)?.with_channels(1)?;
        let rate = rate_of(&sound, "sample_rate", self.sample_rate)?.unwrap_or(USUAL_RATE);
        let edges = (self.lower_edge_hertz, self.upper_edge_hertz.unwrap_or(f64::from(rate) / 2.0));
        let frames = self.stft().frames(&sound);
        let bank = Bank::new(self.filters, self.num_mel_bins, edges, rate, frames.fft_length)?;
        Ok((sound, frames, bank))
    }
}

fn logarithm(offset: f64) -> Levels {
    Levels::Log { offset: offset as f32, floor: f32::MIN_POSITIVE }
}

impl Kernel for MelSpectrogram {
    fn prepare(&mut self) -> Result<()> {
        require("num_mel_bins", self.num_mel_bins, BANDS)?;
        require("log_offset", self.log_offset, 0.0..=1e9)?;
        self.stft().prepare()
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let (sound, frames, bank) = self.plan(inputs)?;
        let (power, levels) = (self.power, self.log_offset.map_or(Levels::Linear, logarithm));
        Ok(computed("mel_spectrogram", sound, &[frames.count, bank.bands()], move |sound, out| {
            bank.write_frames((&frames, sound), power, levels, out)
        }))
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        self.stft().spec_of(inputs, self.num_mel_bins)
    }
}

mel_parameters! {
    pub struct Mfcc as "mfcc" {
        num_mfccs: usize = 13,
        pad_end: bool = false,
        log_offset: f64 = 1e-6,
    }
}

impl Mfcc {
    fn bands(&self) -> MelSpectrogram {
        MelSpectrogram {
            sample_rate: self.sample_rate,
            frame_length: self.frame_length,
            frame_step: self.frame_step,
            fft_length: self.fft_length,
            num_mel_bins: self.num_mel_bins,
            lower_edge_hertz: self.lower_edge_hertz,
            upper_edge_hertz: self.upper_edge_hertz,
            pad_end: self.pad_end,
            log_offset: Some(self.log_offset),
            ..MelSpectrogram::new()
        }
    }
}

impl Kernel for Mfcc {
    fn prepare(&mut self) -> Result<()> {
        self.bands().prepare()?;
        require("num_mfccs", self.num_mfccs, 1..=self.num_mel_bins)
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let (sound, frames, bank) = self.bands().plan(inputs)?;
        let (bands, width, log) = (self.num_mel_bins, self.num_mfccs, logarithm(self.log_offset));
        Ok(computed("mfcc", sound, &[frames.count, width], move |sound, out| {
            let mut levels = Samples::new(frames.count, bands)?;
            bank.write_frames((&frames, sound), 1.0, log, &mut levels)?;
            // The cosine transform of type II with HTK's scale, as a row for each band.
            let weight = |at: usize| {
                let angle = PI * (at % width) as f64 * ((at / width) as f64 + 0.5) / bands as f64;
                (angle.cos() * (2.0 / bands as f64).sqrt()) as f32
            };
            let matrix: Vec<_> = (0..bands * width).map(weight).collect();
            out.fill(0.0);
            for (out, levels) in out.chunks_exact_mut(width).zip(levels.chunks_exact(bands)) {
                for (level, weights) in levels.iter().zip(matrix.chunks_exact(width)) {
                    out.iter_mut().zip(weights).for_each(|(out, weight)| *out += level * weight);
                }
            }
            Ok(())
        }))
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        self.bands().stft().spec_of(inputs, self.num_mfccs)
    }
}
