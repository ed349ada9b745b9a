"""Reading frames of videos. It needs FFmpeg: `pip install 'headrace[video]'`.

A clip is RGB uint8 of shape `(frames, height, width, 3)`, turned upright. The functions of
`hr.image` take clips, and the random ones draw once for all the frames.

`source` is a path, a URL or a file's bytes. Frames are numbered from 0 in the order in which they
are shown, and times are seconds from the first frame. `stream` chooses among the video streams of
a file that has several.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

from headrace import _native
from headrace._kernel import apply

__all__ = ["frame_times", "info", "random_clip", "read_clip", "read_frames"]

Source = str | bytes | os.PathLike[str]

# PyAV's wheels keep FFmpeg in one of these two folders, and conda in one of the last two.
_native.set_ffmpeg_folders(
    [
        *(os.path.join(str(root), name) for root in sys.path for name in ("av.libs", "av/.dylibs")),
        *(os.path.join(sys.base_prefix, name) for name in ("lib", "Library/bin")),
    ]
)


def _plain(source: Source) -> str | bytes:
    return os.fspath(source) if isinstance(source, os.PathLike) else source


def read_clip(
    source: Source,
    num_frames: int,
    start: int = 0,
    stride: int = 1,
    *,
    pad: bool = False,
    stream: int = 0,
) -> Any:
    """The frames `start`, `start + stride` and so on, `num_frames` in all.

    A negative `start` counts from the end. A clip that runs past the end is an error, unless `pad`
    lets it repeat the last frame.
    """
    return apply(
        "read_clip",
        _plain(source),
        num_frames=num_frames,
        start=start,
        stride=stride,
        pad=pad,
        stream=stream,
    )


def random_clip(
    source: Source,
    num_frames: int,
    stride: int = 1,
    *,
    pad: bool = False,
    stream: int = 0,
    seed: int | None = None,
) -> Any:
    """`read_clip` from a start that is drawn evenly among those where the clip fits.

    With `pad`, a video that is too short is read from its first frame, and its last is repeated.
    """
    return apply(
        "random_clip",
        _plain(source),
        num_frames=num_frames,
        stride=stride,
        pad=pad,
        stream=stream,
        seed=seed,
    )


def read_frames(
    source: Source,
    indices: int | Sequence[int] | Any | None = None,
    times: float | Sequence[float] | Any | None = None,
    *,
    stream: int = 0,
) -> Any:
    """The clip of some frames, or of all. A single number gives one image instead.

    Args:
        source: A path, a URL or a file's bytes.
        indices: The frames' numbers, in any order and with any repeats. Negative ones count from
            the end.
        times: Instead of `indices`, the seconds at which the frames are on show. A time up to a
            millisecond before a frame means that frame, since containers round their times.
        stream: Which of the file's video streams to read.
    """
    if isinstance(indices, range):
        indices = list(indices)
    return apply("read_frames", _plain(source), indices, times, stream=stream)


def info(source: Source, *, stream: int = 0) -> dict[str, Any]:
    """A video's `num_frames`, `height`, `width`, `fps`, `duration`, `start_time` and `codec`.

    The count is exact, the size is that of the upright frames, and `fps` is the mean rate.
    `start_time` is the container's own time for the first frame.
    """
    return apply("video_info", _plain(source), stream=stream)


def frame_times(source: Source, *, stream: int = 0) -> Any:
    """When each frame is first shown, as float64 seconds from the first."""
    return apply("frame_times", _plain(source), stream=stream)
