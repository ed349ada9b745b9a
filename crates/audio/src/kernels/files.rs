//! Reading and writing sound files.

use headrace_engine::{
    Call, Error, Kernel, LeafType, Origin, Result, Spec, Value, input, parameters,
};
use serde::{Deserialize, Serialize};

use super::arguments::{SECONDS, floats, in_samples, known_rate, require};
use crate::codecs::Codec;
use crate::contents::Contents;
use crate::formats::{self, wav};
use crate::resampling::resample;
use crate::sound::{CHANNELS, RATES, Sound};

parameters! {
    pub struct DecodeAudio as "decode_audio" {
        sample_rate: Option<u32> = None,
        channels: Option<usize> = None,
        offset: f64 = 0.0,
        duration: Option<f64> = None,
    }
}

impl DecodeAudio {
    fn convert(&self, sound: Sound, own_rate: u32) -> Result<Value> {
        let rate = self.sample_rate.unwrap_or(own_rate);
        let channels = self.channels.unwrap_or(sound.channels());
        // Resampling is the costly part, so it gets the fewer channels.
        let fewer = channels.min(sound.channels());
        let sound =
            resample(sound.with_channels(fewer)?, own_rate, rate).with_channels(channels)?;
        let (start, len) = (in_samples(self.offset, rate), sound.len());
        if start >= len {
            let (offset, end) = (self.offset, len as f64 / f64::from(rate));
            return Err(Error::data(format!("offset {offset} s is past the end, at {end:.3} s"))
                .remedy("Give the offset in seconds; info tells a file's duration"));
        }
        let wanted = self.duration.map_or(len, |duration| in_samples(duration, rate));
        Ok(sound.crop(start, wanted.min(len - start)).into())
    }
}

impl Kernel for DecodeAudio {
    fn prepare(&mut self) -> Result<()> {
        require("sample_rate", self.sample_rate, RATES)?;
        require("channels", self.channels, CHANNELS)?;
        require("offset", self.offset, SECONDS)?;
        require("duration", self.duration, SECONDS)
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let contents = Contents::of(input(inputs, 0)?)?;
        let sound = formats::open(&contents, call.exact).and_then(|recording| {
            let (len, &Codec { rate, channels, .. }) =
                (recording.samples(), &recording.stream.codec);
            self.convert(Sound::new(recording, len, channels, rate), rate)
        });
        sound.map_err(|error| contents.name_in(error))
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        floats(vec![None, self.channels])
    }
}

parameters! {
    pub struct AudioInfo as "audio_info" {}
}

impl Kernel for AudioInfo {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let contents = Contents::of(input(inputs, 0)?)?;
        let recording = formats::open(&contents, false).map_err(|error| contents.name_in(error))?;
        let (samples, codec) = (recording.samples(), &recording.stream.codec);
        let own = |number: Value| number.with_origin(Origin::Python);
        Ok(Value::dict([
            ("sample_rate", own(i64::from(codec.rate).into())),
            ("channels", own((codec.channels as i64).into())),
            ("num_samples", own((samples as i64).into())),
            ("duration", own((samples as f64 / f64::from(codec.rate)).into())),
            ("format", recording.format.name().into()),
            ("codec", codec.name.into()),
        ]))
    }
}

/// How a WAV file stores its samples, under soundfile's names.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Subtype {
    #[serde(rename = "PCM_16")]
    Pcm16,
    #[serde(rename = "PCM_24")]
    Pcm24,
    #[serde(rename = "PCM_32")]
    Pcm32,
    #[serde(rename = "FLOAT")]
    Float,
}

parameters! {
    pub struct EncodeWav as "encode_wav" {
        sample_rate: Option<u32> = None,
        subtype: Subtype = Subtype::Pcm16,
    }
}

impl Kernel for EncodeWav {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let sound = Sound::of(input(inputs, 0)?)?;
        let rate = known_rate(&sound, "sample_rate", self.sample_rate)?;
        let bits = match self.subtype {
            Subtype::Pcm16 => Some(16),
            Subtype::Pcm24 => Some(24),
            Subtype::Pcm32 => Some(32),
            Subtype::Float => None,
        };
        wav::encode(&sound.samples(0, sound.len())?, rate, sound.channels(), bits).map(Value::bytes)
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        Spec::scalar(LeafType::Bytes)
    }
}
