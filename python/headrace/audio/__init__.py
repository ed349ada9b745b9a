"""Decoding, augmenting and analysing sound.

A sound is a float32 array of shape `(samples, channels)`, with samples from -1 to 1. The functions
also take `(samples,)`. A sound from `decode_audio` carries its sample rate, so the other functions
need not be told it, and a batch of sounds of different rates is an error.
"""

from headrace.audio._features import (
    fbank,
    mel_spectrogram,
    mfcc,
    spec_augment,
    stft,
    whisper_features,
)
from headrace.audio._files import decode_audio, encode_wav, info
from headrace.audio._waves import mix, random_crop, resample, speed

__all__ = [
    "decode_audio",
    "encode_wav",
    "fbank",
    "info",
    "mel_spectrogram",
    "mfcc",
    "mix",
    "random_crop",
    "resample",
    "spec_augment",
    "speed",
    "stft",
    "whisper_features",
]
