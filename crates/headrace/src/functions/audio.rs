//! Decoding and transforming sounds, which are float32 samples by channels.
//!
//! Results are lazy, so a crop decodes only its part. A decoded sound carries its sample rate.

use headrace_audio::kernels::{
    AudioInfo, DecodeAudio, EncodeWav, Fbank, MelSpectrogram, Mfcc, Mix, RandomCrop, Resample,
    SpecAugment, Speed, Stft, WhisperFeatures,
};
use headrace_engine::BoundKernel;

use super::{apply, run};
use crate::{IntoValue, Result, Value};

/// What a sound file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Info {
    /// In hertz.
    pub sample_rate: u32,
    /// The length of a decoded sound's last axis.
    pub channels: usize,
    /// The length of its first axis.
    pub num_samples: usize,
}

/// The sound in a file's bytes or at a path, with this rate and these channels or else its own.
pub fn decode_audio(
    contents: impl IntoValue,
    sample_rate: impl Into<Option<u32>>,
    channels: impl Into<Option<u8>>,
) -> Result<Value> {
    let kernel = DecodeAudio::new().with_sample_rate(sample_rate.into());
    apply(kernel.with_channels(channels.into().map(usize::from)), contents)
}

/// What the file's headers say. Nothing is decoded.
pub fn info(contents: impl IntoValue) -> Result<Info> {
    let found = apply(AudioInfo::new(), contents)?;
    let number = |key| found.get(key)?.to_i64();
    Ok(Info {
        sample_rate: number("sample_rate")? as u32,
        channels: number("channels")? as usize,
        num_samples: number("num_samples")? as usize,
    })
}

/// The bytes of a 16-bit WAV file. A plain array needs its `sample_rate`.
pub fn encode_wav(sound: impl IntoValue, sample_rate: impl Into<Option<u32>>) -> Result<Value> {
    apply(EncodeWav::new().with_sample_rate(sample_rate.into()), sound)
}

/// The sound at the rate `to`. A plain array needs the rate that it is `from`.
pub fn resample(sound: impl IntoValue, from: impl Into<Option<u32>>, to: u32) -> Result<Value> {
    apply(Resample::new(from.into(), to), sound)
}

/// A random part of this length. A shorter sound is padded with silence.
pub fn random_crop(sound: impl IntoValue, num_samples: usize) -> Result<Value> {
    apply(RandomCrop::new().with_num_samples(Some(num_samples)), sound)
}

/// The sound with `noise` repeated over it, `snr` decibels weaker or else as it is.
pub fn mix(
    sound: impl IntoValue,
    noise: impl IntoValue,
    snr: impl Into<Option<f64>>,
) -> Result<Value> {
    let kernel = BoundKernel::of(Mix::new().with_snr(snr.into()))?;
    run(&kernel, &[sound.into_value()?, noise.into_value()?])
}

/// The sound played `factor` times as fast.
pub fn speed(sound: impl IntoValue, factor: f64) -> Result<Value> {
    apply(Speed::new(factor), sound)
}

/// The magnitudes of `tf.signal.stft`, as frames by bins.
pub fn stft(sound: impl IntoValue, frame_length: usize, frame_step: usize) -> Result<Value> {
    apply(Stft::new().with_frame_length(frame_length).with_frame_step(frame_step), sound)
}

/// Those magnitudes in mel bands, for frames of 400 samples that are 160 apart.
pub fn mel_spectrogram(sound: impl IntoValue, num_mel_bins: usize) -> Result<Value> {
    apply(MelSpectrogram::new().with_num_mel_bins(num_mel_bins), sound)
}

/// The first cepstral coefficients of 80 such bands.
pub fn mfcc(sound: impl IntoValue, num_mfccs: usize) -> Result<Value> {
    apply(Mfcc::new().with_num_mfccs(num_mfccs), sound)
}

/// Kaldi's log mel filter banks, as frames by bands.
pub fn fbank(sound: impl IntoValue, num_mel_bins: usize) -> Result<Value> {
    apply(Fbank::new().with_num_mel_bins(num_mel_bins), sound)
}

/// Whisper's input, as `n_mels` by 3,000 frames.
pub fn whisper_features(sound: impl IntoValue, n_mels: usize) -> Result<Value> {
    apply(WhisperFeatures::new().with_n_mels(n_mels), sound)
}

/// The features with two masks of up to so many `bands`, and two of up to so many `frames`.
pub fn spec_augment(features: impl IntoValue, bands: usize, frames: usize) -> Result<Value> {
    apply(SpecAugment::new().with_freq_mask_param(bands).with_time_mask_param(frames), features)
}
