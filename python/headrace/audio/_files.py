"""Decoding and encoding."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Literal

from headrace._kernel import apply

Contents = bytes | str | os.PathLike[str] | Mapping[str, Any]


def _plain(contents: Contents) -> Any:
    return os.fspath(contents) if isinstance(contents, os.PathLike) else contents


def decode_audio(
    contents: Contents,
    sample_rate: int | None = None,
    channels: int | None = None,
    offset: float = 0,
    duration: float | None = None,
) -> Any:
    """Decodes a sound file, or a video's sound, to float32 of shape `(samples, channels)`.

    It reads WAV, AIFF, SPHERE, FLAC, MP3, Ogg Vorbis, Opus, AAC, MP4, Matroska and WebM. The format
    is told by the contents. A cut or damaged file is an error.

    Args:
        contents: The file's bytes, its path or URL, or a cell of a Hugging Face audio column.
        sample_rate: The rate to resample to. `None` keeps the file's own.
        channels: 1 averages the channels, and a greater number repeats a single one. `None`
            keeps the file's own.
        offset: The seconds to skip. An offset past the end is an error.
        duration: The most seconds to give.
    """
    return apply(
        "decode_audio",
        _plain(contents),
        sample_rate=sample_rate,
        channels=channels,
        offset=offset,
        duration=duration,
    )


def info(contents: Contents) -> Any:
    """What a file holds, found without decoding it.

    Returns:
        A dict of `sample_rate`, `channels`, `num_samples`, `duration` in seconds, `format` and
        `codec`. The length is exactly that of what `decode_audio` gives.
    """
    return apply("audio_info", _plain(contents))


def encode_wav(
    sound: Any,
    sample_rate: int | None = None,
    subtype: Literal["PCM_16", "PCM_24", "PCM_32", "FLOAT"] = "PCM_16",
) -> bytes:
    """Encodes a WAV file. Integers clip at -1 and 1. A plain array needs its `sample_rate`."""
    return apply("encode_wav", sound, sample_rate=sample_rate, subtype=subtype)
