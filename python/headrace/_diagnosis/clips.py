"""Finding the clips in an element, and drawing each as a strip of frames."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace import image, video
from headrace._diagnosis import pictures
from headrace._diagnosis.markup import Markup, tag
from headrace._errors import Error

Array = np.ndarray[Any, Any]

_MOST_FRAMES = 8
_SMALLEST_SIDE = 8
_LONGEST_SIDE = 192
# Where the channels may be: last, as they are read, or where PyTorch's models take them.
_CHANNEL_AXES = (3, 0, 1)


def take(row: dict[str, Any]) -> list[Markup]:
    """Takes each clip, and each video file's bytes, out of `row`, and draws them."""
    found = {path: frames for path, leaf in row.items() if (frames := _frames(leaf)) is not None}
    for path in found:
        del row[path]
    return [_strip(frames) for frames in found.values()]


def overview(source: video.Source) -> Array:
    """As many frames as a strip shows, from all over a video."""
    return video.read_frames(source, _spread(video.info(source)["num_frames"]))


def _spread(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, _MOST_FRAMES)).round().astype(int)


def _frames(leaf: Any) -> Array | None:
    """Some frames from the first to the last, with their channels last."""
    if isinstance(leaf, bytes) and pictures.as_image(leaf) is None:
        try:
            return overview(leaf)
        except Error:
            return None
    if not isinstance(leaf, np.ndarray) or leaf.ndim != 4 or leaf.dtype.kind not in "iuf":
        return None
    for channels in (3, 1):
        for axis in _CHANNEL_AXES:
            frames = np.moveaxis(np.asarray(leaf), axis, -1)
            count, height, width, found = frames.shape
            if found == channels and count and min(height, width) >= _SMALLEST_SIDE:
                return frames[_spread(count)]
    return None


def _strip(frames: Array) -> Markup:
    # All are scaled alike, so that a change of brightness shows.
    frames, size = pictures.as_bytes(np.asarray(frames)), frames.shape[1:3]
    if (shrink := max(size) / _LONGEST_SIDE) > 1:
        frames = image.resize(frames, [max(1, round(side / shrink)) for side in size])
    return tag("div.strip", (tag("img", src=pictures.data_url(frame), alt="") for frame in frames))
