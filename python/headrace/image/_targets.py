"""What moves along with an image. The package's docstring says what each argument means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypedDict

from headrace.image._types import Array, BoxFormat


class TargetOptions(TypedDict, total=False):
    """The keywords that say how boxes and keypoints are treated."""

    box_format: BoxFormat
    min_size: float
    min_area: float
    min_visibility: float
    flip_pairs: Sequence[tuple[int, int]] | None


def targets(
    masks: Array,
    boxes: Array,
    keypoints: Array,
    *,
    box_format: BoxFormat = "xyxy",
    min_size: float | None = None,
    min_area: float | None = None,
    min_visibility: float | None = None,
    flip_pairs: Sequence[tuple[int, int]] | None = None,
) -> tuple[Any, ...]:
    """A geometric kernel's inputs after the image."""
    if masks is None and boxes is None and keypoints is None:
        return ()
    return masks, boxes, box_format, keypoints, min_size, min_area, min_visibility, flip_pairs
