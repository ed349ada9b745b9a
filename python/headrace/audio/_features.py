"""Spectra, and the features that are made of them. Several channels are averaged first."""

from __future__ import annotations

from typing import Any, Literal

from headrace._kernel import apply

Window = Literal["hann", "hanning", "hamming", "blackman", "povey", "rectangular"]
PadMode = Literal["reflect", "constant", "symmetric"]


def stft(
    sound: Any,
    frame_length: int = 400,
    frame_step: int = 160,
    fft_length: int | None = None,
    *,
    window: Window = "hann",
    pad_end: bool = False,
    center: bool = False,
    pad_mode: PadMode = "reflect",
    power: float | None = 1.0,
) -> Any:
    """The magnitudes of `tf.signal.stft`, of shape `(frames, fft_length // 2 + 1)`.

    Args:
        frame_length: The samples of a frame.
        frame_step: The samples from one frame's start to the next.
        fft_length: The samples that a frame is padded to. `None` is the next power of two.
        pad_end: Whether frames go on, over silence, until one starts past the end.
        center: Whether frame `t` has its middle at sample `t * frame_step`, as in `torch.stft` and
            librosa. `pad_mode` then says what lies beyond the ends.
        power: The exponent of the magnitudes. `None` gives the real and the imaginary part, along
            a last axis of 2.
    """
    return apply(
        "stft",
        sound,
        frame_length=frame_length,
        frame_step=frame_step,
        fft_length=fft_length,
        window=window,
        pad_end=pad_end,
        center=center,
        pad_mode=pad_mode,
        power=power,
    )


def mel_spectrogram(
    sound: Any,
    sample_rate: int | None = None,
    frame_length: int = 400,
    frame_step: int = 160,
    fft_length: int | None = None,
    num_mel_bins: int = 80,
    lower_edge_hertz: float = 0.0,
    upper_edge_hertz: float | None = None,
    *,
    window: Window = "hann",
    pad_end: bool = False,
    center: bool = False,
    pad_mode: PadMode = "reflect",
    power: float = 1.0,
    filters: Literal["tensorflow", "torchaudio", "librosa"] = "tensorflow",
    log_offset: float | None = None,
) -> Any:
    """`stft` summed into mel bands, of shape `(frames, num_mel_bins)`.

    Args:
        sample_rate: The rate of a plain array, which is 16,000 if left out.
        upper_edge_hertz: Where the last band ends. `None` is half the sample rate.
        filters: The library whose default bands to use. torchaudio and librosa also use
            `center=True` and `power=2`, and librosa uses `pad_mode="constant"`.
        log_offset: If given, the result is `log(bands + log_offset)`.
    """
    return apply(
        "mel_spectrogram",
        sound,
        sample_rate=sample_rate,
        frame_length=frame_length,
        frame_step=frame_step,
        fft_length=fft_length,
        num_mel_bins=num_mel_bins,
        lower_edge_hertz=lower_edge_hertz,
        upper_edge_hertz=upper_edge_hertz,
        window=window,
        pad_end=pad_end,
        center=center,
        pad_mode=pad_mode,
        power=power,
        filters=filters,
        log_offset=log_offset,
    )


def mfcc(
    sound: Any,
    sample_rate: int | None = None,
    frame_length: int = 400,
    frame_step: int = 160,
    fft_length: int | None = None,
    num_mel_bins: int = 80,
    lower_edge_hertz: float = 0.0,
    upper_edge_hertz: float | None = None,
    *,
    num_mfccs: int = 13,
    pad_end: bool = False,
    log_offset: float = 1e-6,
) -> Any:
    """Mel-frequency cepstral coefficients, of shape `(frames, num_mfccs)`.

    They are `tf.signal.mfccs_from_log_mel_spectrograms` of `mel_spectrogram` with these arguments.
    """
    return apply(
        "mfcc",
        sound,
        sample_rate=sample_rate,
        frame_length=frame_length,
        frame_step=frame_step,
        fft_length=fft_length,
        num_mel_bins=num_mel_bins,
        lower_edge_hertz=lower_edge_hertz,
        upper_edge_hertz=upper_edge_hertz,
        num_mfccs=num_mfccs,
        pad_end=pad_end,
        log_offset=log_offset,
    )


def fbank(
    sound: Any,
    sample_frequency: float | None = None,
    num_mel_bins: int = 23,
    *,
    frame_length: float = 25.0,
    frame_shift: float = 10.0,
    low_freq: float = 20.0,
    high_freq: float = 0.0,
    dither: float = 0.0,
    preemphasis_coefficient: float = 0.97,
    remove_dc_offset: bool = True,
    window_type: Window = "povey",
    round_to_power_of_two: bool = True,
    snip_edges: bool = True,
    seed: int | None = None,
) -> Any:
    """Kaldi's log mel filter banks, of shape `(frames, num_mel_bins)`.

    The arguments are those of `torchaudio.compliance.kaldi.fbank`, and as there the samples are
    taken as they are. Kaldi's own programs read 16-bit numbers: pass `sound * 32768` to match them.

    Args:
        sample_frequency: The rate of a plain array, which is 16,000 if left out.
        frame_length: In milliseconds, as is `frame_shift`.
        high_freq: Where the last band ends. If not positive, it counts from half the sample rate.
        dither: The standard deviation of the noise that is added to each frame.
    """
    return apply(
        "fbank",
        sound,
        sample_frequency=sample_frequency,
        num_mel_bins=num_mel_bins,
        frame_length=frame_length,
        frame_shift=frame_shift,
        low_freq=low_freq,
        high_freq=high_freq,
        dither=dither,
        preemphasis_coefficient=preemphasis_coefficient,
        remove_dc_offset=remove_dc_offset,
        window_type=window_type,
        round_to_power_of_two=round_to_power_of_two,
        snip_edges=snip_edges,
        seed=seed,
    )


def whisper_features(sound: Any, n_mels: int = 80) -> Any:
    """What Whisper's feature extractor gives, of shape `(n_mels, 3000)`.

    The sound is cut or padded to 30 seconds. One from `decode_audio` is resampled to 16 kHz if need
    be, and a plain array is taken to have that rate. `large-v3` and later use `n_mels=128`.
    """
    return apply("whisper_features", sound, n_mels=n_mels)


def spec_augment(
    features: Any,
    freq_mask_param: int = 27,
    time_mask_param: int = 100,
    n_freq_masks: int = 2,
    n_time_masks: int = 2,
    *,
    p: float = 1.0,
    mask_value: float | None = None,
    time_axis: int | None = None,
    seed: int | None = None,
) -> Any:
    """Masks random bands and random stretches of time. Each element of a batch has its own masks.

    Args:
        features: Float32 whose last two axes are time and bands.
        freq_mask_param: The most bands that one mask covers.
        time_mask_param: The most frames that one mask covers.
        p: The greatest share of the frames that one mask covers.
        mask_value: What masked items become. `None` is the mean of the features.
        time_axis: -2 or -1. `None` is -1 for the shape of `whisper_features`, and otherwise -2.
    """
    return apply(
        "spec_augment",
        features,
        freq_mask_param=freq_mask_param,
        time_mask_param=time_mask_param,
        n_freq_masks=n_freq_masks,
        n_time_masks=n_time_masks,
        p=p,
        mask_value=mask_value,
        time_axis=time_axis,
        seed=seed,
    )
