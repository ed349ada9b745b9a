//! The functions that make one sound of another.

use headrace_engine::{Call, Error, Kernel, Lazy, Result, Spec, Value, input, parameters};
use rand::RngExt;

use super::arguments::{SECONDS, in_samples, known_rate, length_of, require, with_length};
use crate::computed::computed;
use crate::resampling::{resample, stretch};
use crate::sound::{RATES, Sound};

parameters! {
    pub struct Resample as "resample_audio" {
        orig_freq: Option<u32>,
        new_freq: u32,
    }
}

impl Kernel for Resample {
    fn prepare(&mut self) -> Result<()> {
        require("new_freq", self.new_freq, RATES)
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let sound = Sound::of(input(inputs, 0)?)?;
        let rate = known_rate(&sound, "orig_freq", self.orig_freq)?;
        Ok(resample(sound, rate, self.new_freq).into())
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        with_length(inputs, None)
    }
}

parameters! {
    pub struct Speed as "audio_speed" {
        factor: f64,
    }
}

impl Kernel for Speed {
    fn prepare(&mut self) -> Result<()> {
        require("factor", self.factor, 0.1..=10.0)
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        // A finer ratio would need longer transforms.
        const STEPS: u32 = 1000;
        let from = (self.factor * f64::from(STEPS)).round() as u32;
        Ok(stretch(Sound::of(input(inputs, 0)?)?, from, STEPS).into())
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        with_length(inputs, None)
    }
}

parameters! {
    pub struct RandomCrop as "audio_random_crop" {
        num_samples: Option<usize> = None,
        duration: Option<f64> = None,
        seed: Option<u64> = None,
    }
}

impl Kernel for RandomCrop {
    fn prepare(&mut self) -> Result<()> {
        if self.num_samples.is_some() == self.duration.is_some() {
            return Err(Error::plan("give either num_samples, or duration in seconds"));
        }
        require("num_samples", self.num_samples, 1..=1 << 40)?;
        require("duration", self.duration, SECONDS)
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let sound = Sound::of(input(inputs, 0)?)?;
        let len = match (self.num_samples, self.duration.zip(sound.rate)) {
            (Some(len), _) => len,
            (_, Some((duration, rate))) => in_samples(duration, rate),
            _ => {
                return Err(Error::data("the array's sample rate is not known")
                    .remedy("Give num_samples instead of duration"));
            }
        };
        let last = sound.len().saturating_sub(len);
        let start = call.rng("audio_random_crop", self.seed).random_range(0..=last);
        Ok(sound.crop(start, len).into())
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        with_length(inputs, self.num_samples)
    }
}

parameters! {
    pub struct Mix as "audio_mix" {
        snr: Option<f64> = None,
    }
}

fn energy<'a>(samples: impl Iterator<Item = &'a f32>) -> f64 {
    samples.map(|&sample| f64::from(sample).powi(2)).sum()
}

impl Kernel for Mix {
    fn prepare(&mut self) -> Result<()> {
        require("snr", self.snr, -200.0..=200.0)
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let sound = Sound::of(input(inputs, 0)?)?;
        let mut noise = Sound::of(input(inputs, 1)?)?.with_channels(sound.channels())?;
        if let (Some(from), Some(to)) = (noise.rate, sound.rate) {
            noise = resample(noise, from, to);
        }
        let (snr, shape) = (self.snr, sound.shape().to_vec());
        Ok(computed("mix", sound, &shape, move |sound, out| {
            sound.read(0, out)?;
            let noise = noise.samples(0, noise.len().min(sound.len()))?;
            let looped = noise.iter().cycle().take(out.len());
            let gain = snr.map_or(1.0, |snr| match energy(looped.clone()) {
                0.0 => 0.0,
                own => ((energy(out.iter()) / own).sqrt() * 10f64.powf(-snr / 20.0)) as f32,
            });
            out.iter_mut().zip(looped).for_each(|(out, noise)| *out += gain * noise);
            Ok(())
        }))
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        with_length(inputs, length_of(inputs))
    }
}
