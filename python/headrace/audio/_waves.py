"""The functions that make one sound of another."""

from __future__ import annotations

from typing import Any

from headrace._kernel import apply


def resample(sound: Any, orig_freq: int | None, new_freq: int) -> Any:
    """The sound at another sample rate, with `ceil(samples * new_freq / orig_freq)` samples.

    `orig_freq` may be `None` for a sound from `decode_audio`, which knows its rate.
    """
    return apply("resample_audio", sound, orig_freq=orig_freq, new_freq=new_freq)


def random_crop(
    sound: Any,
    num_samples: int | None = None,
    *,
    duration: float | None = None,
    seed: int | None = None,
) -> Any:
    """A random part of `num_samples` samples, or of `duration` seconds.

    Only that part of a file is decoded. A shorter sound is padded with silence at its end. With a
    `seed`, two sounds of one length in one element are cut at the same place.
    """
    return apply("audio_random_crop", sound, num_samples=num_samples, duration=duration, seed=seed)


def mix(sound: Any, noise: Any, snr: float | None = None) -> Any:
    """Adds `noise`, repeated or cut to the sound's length, and with its rate and channels.

    Args:
        snr: How many decibels the noise is to be weaker than the sound. `None` adds it as it is.
    """
    return apply("audio_mix", sound, noise, snr=snr)


def speed(sound: Any, factor: float) -> Any:
    """Plays the sound `factor` times as fast, which raises its pitch too, as SoX's `speed` does.

    The factor is from 0.1 to 10, and is rounded to three decimals.
    """
    return apply("audio_speed", sound, factor=factor)
