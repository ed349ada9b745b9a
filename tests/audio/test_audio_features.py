"""Resampling and features, against the libraries whose results they give."""

import kaldi_native_fbank as kaldi
import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose, assert_array_equal

import headrace as hr
from headrace import audio
from sounds import by_soundfile, tones

WAVE = tones(9_123)[:, 0]
RATES = [(44_100, 16_000), (48_000, 16_000), (8000, 16_000), (22_050, 24_000), (16_001, 8000)]


def sine(hertz, rate, samples):
    return np.sin(2 * np.pi * hertz * np.arange(samples) / rate)


def decibels(error):
    middle = error[len(error) // 4 : -len(error) // 4]
    return 10 * np.log10(2 * np.mean(np.square(middle, dtype=np.float64)) + 1e-30)


@pytest.mark.parametrize(("old", "new"), RATES)
def test_resampling_is_as_clean_as_soxrs_high_quality(old, new):
    # Rates without a large common divisor need a long filter, whose rounding adds up.
    band, floor = min(old, new) / 2, -85 if old % 2 else -120
    for share in (0.05, 0.5, 0.85):
        wave = sine(share * band, old, 2 * old).astype(np.float32)
        found = audio.resample(wave, old, new)
        assert decibels(found - sine(share * band, new, 2 * new)) < floor
        assert decibels(found - soxr.resample(wave, old, new, "HQ")) < -55
    for share in (1.005, 1.3) if new < old else ():
        assert decibels(audio.resample(sine(share * band, old, 2 * old), old, new)) < floor


def test_resampling_gives_every_length():
    for samples in (0, 1, 2, 441, 1000):
        assert audio.resample(tones(samples, 2), 44_100, 16_000).shape == (
            -(-samples * 160 // 441),
            2,
        )


def test_speed_changes_length_and_pitch():
    found = audio.speed(sine(440, 16_000, 22_000), 1.1)
    assert decibels(found - sine(484, 16_000, 20_000)) < -120


def test_mix_reaches_the_ratio():
    sound, noise = tones(5000, 2), tones(1200, 1, seed=1)
    added = audio.mix(sound, noise, snr=10) - sound
    assert 10 * np.log10(np.sum(sound**2) / np.sum(added**2)) == pytest.approx(10, abs=1e-3)
    assert_array_equal(audio.mix(sound, noise), sound + np.tile(noise, (5, 1))[:5000])
    assert_array_equal(audio.mix(sound, 0 * noise, snr=0), sound)


def test_mix_resamples_the_noise():
    sound = audio.decode_audio(by_soundfile(np.zeros(4000), 16_000))
    noise = by_soundfile(tones(), 8000)
    expected = audio.decode_audio(noise, 16_000)[:4000]
    assert_array_equal(audio.mix(sound, audio.decode_audio(noise)), expected)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
@pytest.mark.parametrize("snip_edges", [True, False])
@pytest.mark.parametrize("window", ["povey", "hamming", "hanning", "blackman"])
def test_fbank_is_kaldis(rate, snip_edges, window):
    options = kaldi.FbankOptions()
    frame = options.frame_opts
    frame.dither, frame.samp_freq, frame.snip_edges, frame.window_type = 0, rate, snip_edges, window
    options.mel_opts.num_bins, options.mel_opts.high_freq = 40, -400
    theirs = kaldi.OnlineFbank(options)
    theirs.accept_waveform(rate, (wave := 32768 * WAVE + 100).tolist())
    theirs.input_finished()
    expected = [theirs.get_frame(at) for at in range(theirs.num_frames_ready)]
    found = audio.fbank(wave, rate, 40, high_freq=-400, snip_edges=snip_edges, window_type=window)
    assert_allclose(found, expected, atol=2e-3, rtol=0)


def test_dither_lifts_silence():
    assert np.ptp(audio.fbank(np.zeros(800))) == 0
    assert audio.fbank(np.zeros(800), dither=1.0).min() > -10
    assert audio.fbank(np.zeros(399)).shape == (0, 23)


@pytest.mark.framework
@pytest.mark.parametrize("n_mels", [80, 128])
@pytest.mark.parametrize("samples", [1, 150, 20_000, 479_900, 500_000])
def test_whisper_features_are_the_extractors(samples, n_mels):
    from transformers import WhisperFeatureExtractor

    wave = tones(samples)[:, 0]
    expected = WhisperFeatureExtractor(n_mels)(wave, sampling_rate=16_000).input_features[0]
    assert_allclose(audio.whisper_features(wave, n_mels), expected, atol=2e-4, rtol=0)


def test_whisper_features_resample_and_average():
    contents = by_soundfile(tones(20_000, 2), 44_100)
    expected = audio.whisper_features(audio.decode_audio(contents, 16_000, 1))
    assert_array_equal(audio.whisper_features(audio.decode_audio(contents)), expected)


@pytest.mark.framework
@pytest.mark.parametrize(
    ("length", "step", "fft_length", "pad_end"),
    [(400, 160, None, False), (255, 128, None, True), (300, 500, 401, True)],
)
def test_spectra_are_tensorflows(length, step, fft_length, pad_end):
    from tensorflow import signal

    spectrum = signal.stft(WAVE, length, step, fft_length, pad_end=pad_end).numpy()
    parts = audio.stft(WAVE, length, step, fft_length, pad_end=pad_end, power=None)
    assert_allclose(parts[..., 0] + 1j * parts[..., 1], spectrum, atol=1e-4, rtol=0)
    found = audio.stft(WAVE, length, step, fft_length, pad_end=pad_end)
    assert_allclose(found, abs(spectrum), atol=1e-4, rtol=0)
    weights = signal.linear_to_mel_weight_matrix(40, spectrum.shape[1], 8000, 80, 3800).numpy()
    arguments = (WAVE, 8000, length, step, fft_length, 40, 80, 3800)
    bands = abs(spectrum) @ weights
    assert_allclose(audio.mel_spectrogram(*arguments, pad_end=pad_end), bands, atol=1e-3, rtol=1e-4)
    expected = signal.mfccs_from_log_mel_spectrograms(np.log(bands + 1e-6))[:, :13]
    assert_allclose(audio.mfcc(*arguments, pad_end=pad_end), expected, atol=1e-3, rtol=0)


@pytest.mark.framework
@pytest.mark.parametrize(("length", "fft_length"), [(400, 400), (301, 512)])
@pytest.mark.parametrize("pad_mode", ["reflect", "constant"])
def test_centred_spectra_are_pytorchs(length, fft_length, pad_mode):
    import torch
    from transformers.audio_utils import mel_filter_bank

    window, wave = torch.hann_window(length), torch.from_numpy(WAVE.copy())
    spectrum = torch.stft(
        wave, fft_length, 100, length, window, pad_mode=pad_mode, return_complex=True
    )
    options = {"center": True, "pad_mode": pad_mode}
    parts = audio.stft(WAVE, length, 100, fft_length, power=None, **options)
    assert_allclose(parts, torch.view_as_real(spectrum.T), atol=1e-4, rtol=0)
    for filters, style in [("librosa", ("slaney", "slaney")), ("torchaudio", (None, "htk"))]:
        weights = mel_filter_bank(len(spectrum), 40, 0, 8000, 16_000, *style)
        arguments = (WAVE, None, length, 100, fft_length, 40)
        found = audio.mel_spectrogram(*arguments, power=2, filters=filters, **options)
        assert_allclose(found, spectrum.T.abs().square().numpy() @ weights, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("shape", "time_axis"), [((200, 40), 0), ((80, 3000), 1)])
def test_spec_augment_masks_whole_bands_and_frames(shape, time_axis):
    features = hr.Dataset.from_tensors(np.ones(shape, np.float32)).repeat(60)
    widths = []
    for masked in features.map(
        lambda x: hr.audio.spec_augment(x, 5, 20, 1, 1, mask_value=0), seed=0
    ):
        frames, bands = (~masked.any(axis, keepdims=True) for axis in (1 - time_axis, time_axis))
        assert_array_equal(masked == 0, frames | bands)
        widths.append((frames.sum(), bands.sum()))
    assert 15 < max(w for w, _ in widths) <= 20
    assert {w for _, w in widths} == set(range(6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: audio.stft(np.zeros(999, np.int16)), "Divide 16-bit samples"),
        (lambda: audio.stft(np.zeros((2, 999))), "Put the channels last"),
        (lambda: audio.stft(b"RIFF"), "Decode it"),
        (lambda: audio.stft(WAVE, 400, 0), "frame_step must be from 1"),
        (lambda: audio.mel_spectrogram(WAVE, 8000, upper_edge_hertz=7600), "do not lie within"),
        (lambda: audio.random_crop(WAVE), "either num_samples"),
        (lambda: audio.resample(WAVE, None, 8000), "Give it as orig_freq"),
        (lambda: audio.fbank(audio.decode_audio(by_soundfile(WAVE, 8000)), 16_000), "at 8000 Hz"),
    ],
)
def test_a_wrong_argument_is_explained(call, message):
    with pytest.raises(hr.Error, match=message):
        call()
