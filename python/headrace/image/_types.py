"""The types of the arguments that many image functions share."""

from collections.abc import Sequence
from typing import Any, Literal

Array = Any
"""A NumPy array, a Pillow image or, in a function that runs natively, a stand-in for one."""

Moved = Any
"""The image; or, if any targets were given, the tuple `(image, masks, boxes, kept, keypoints)` less
the parts that were not."""

PerChannel = float | Sequence[float]
Interval = tuple[float, float]
Method = Literal["bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5"]
BoxFormat = Literal[
    "xyxy", "yxyx", "xywh", "cxcywh", "rel_xyxy", "rel_yxyx", "rel_xywh", "rel_cxcywh"
]
Sampling = Literal["bilinear", "nearest", "bicubic"]
Spread = float | Interval
Amount = float | Interval
"""A number, or an interval to draw one from."""
