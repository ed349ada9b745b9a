"""Finding the sounds in an element, and showing each as a spectrogram with a player."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np

from headrace import audio
from headrace._diagnosis import pictures
from headrace._diagnosis.markup import Markup, tag
from headrace._errors import Error
from headrace._sound import as_sound, rate_of

# The page holds the samples, so it plays no more than this.
_SECONDS = 15
_HIGHEST_RATE = 24_000
_MOST_CHANNELS = 8
_HEIGHT, _WIDTH = 128, 320
_RANGE_DB = 80
_COLOURS = np.array([(8, 6, 32), (92, 22, 126), (205, 64, 100), (250, 160, 70), (252, 250, 190)])


def take(row: dict[str, Any]) -> list[Markup]:
    """Removes from `row` its sounds, sound files and features of sounds, and draws them."""
    drawn = {path: _draw(leaf) for path, leaf in row.items()}
    found = {path: figure for path, figure in drawn.items() if figure is not None}
    for path in found:
        del row[path]
    return list(found.values())


def _draw(leaf: Any) -> Markup | None:
    if isinstance(leaf, bytes):
        try:
            return _player(
                audio.decode_audio(leaf, duration=_SECONDS), audio.info(leaf)["duration"]
            )
        except Error:
            return None
    if not (rate := rate_of(leaf)) or leaf.ndim > 2 or not leaf.size:
        return None
    if leaf.ndim == 2 and len(leaf) <= _MOST_CHANNELS < leaf.shape[1]:
        leaf = leaf.T
    if leaf.ndim == 1 or leaf.shape[1] <= _MOST_CHANNELS:
        return _player(leaf[: _SECONDS * rate], len(leaf) / rate)
    is_whispers = leaf.shape in ((80, 3000), (128, 3000))
    return tag("div.sound", _heat_map(np.asarray(leaf if is_whispers else leaf.T, np.float32)))


def _player(sound: Any, seconds: float) -> Markup:
    rate = rate_of(sound) or _HIGHEST_RATE
    samples = np.nan_to_num(np.asarray(sound, np.float32)).reshape(len(sound), -1).mean(axis=1)
    samples /= max(1, np.abs(samples).max())
    played = audio.resample(as_sound(samples, rate), None, min(rate, _HIGHEST_RATE))
    step = max(1, len(played) // _WIDTH)
    levels = 20 * np.log10(np.asarray(audio.stft(played, 256, step, center=True)).T + 1e-6)
    source = "data:audio/wav;base64," + base64.b64encode(audio.encode_wav(played)).decode()
    cut = f", of which {_SECONDS} are shown" if seconds > _SECONDS else ""
    return tag(
        "div.sound",
        _heat_map(np.maximum(levels, levels.max() - _RANGE_DB)),
        tag("audio", controls="", src=source),
        tag("span.faint", f"{seconds:.2f} s at {rate:,} Hz{cut}"),
    )


def _heat_map(levels: pictures.Array) -> Markup:
    """Draws bands by frames, with the lowest band at the bottom."""
    levels = np.nan_to_num(levels, posinf=0, neginf=0)
    rows = np.arange(_HEIGHT)[::-1] * levels.shape[0] // _HEIGHT
    columns = np.arange(_WIDTH) * levels.shape[1] // _WIDTH
    share = (levels[np.ix_(rows, columns)] - levels.min()) / (np.ptp(levels) or 1)
    stops = np.linspace(0, 1, len(_COLOURS))
    picture = np.dstack([np.interp(share, stops, channel) for channel in _COLOURS.T])
    return pictures.draw(picture.astype(np.uint8), [], [], [], "xyxy")
